//! The growth of each process of a master or a minion, and the evidence for each role.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::census::{Identity, Member};
use super::evidence::{Evidence, Suspect, Tally};
use super::growth::Growth;

/// A role is reported again only once it has not grown steadily for this long.
const CALM_TIME: Duration = Duration::from_secs(3600);
/// Up to this age, a process is loading what it needs, which is no growth.
const SETTLED_AGE: Duration = Duration::from_secs(5);
/// On a busy machine, it loads for longer. Up to this age, it is taken to be at that until the bus
/// shows some work.
const LOADING_MAX: Duration = Duration::from_secs(60);

/// One of Salt's processes. Its fields are the JSON format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ProcessStats {
    /// Its pid.
    pub pid: u32,
    /// Its role.
    pub name: String,
    /// What it has in memory.
    pub resident_bytes: u64,
    /// What it has swapped out.
    pub swapped_bytes: u64,
    /// How much the sum of the two has changed while it has been watched.
    pub growth_bytes: i64,
    /// How long that is.
    pub watched_s: f64,
    /// How long it has been growing steadily, if it is.
    pub growing_s: Option<f64>,
    /// If so, what its role has grown with.
    pub grew_with: Vec<Suspect>,
    /// Its limit, if it has one.
    pub max_memory_bytes: Option<u64>,
    /// Its size at even times since the watching began.
    pub history: Vec<u64>,
    /// The time between two of those.
    pub history_step_s: f64,
}

/// A process, and what has been seen of it.
pub struct Watched {
    /// As it was last measured.
    pub member: Member,
    /// Its size when it was new, if it was seen then.
    pub size_when_new: Option<u64>,
    /// Its present growth, in bytes a second.
    pub rate: f64,
    growth: Growth,
}

impl Watched {
    /// What it has resident or swapped out.
    pub fn size(&self) -> u64 {
        self.member.resident + self.member.swapped
    }
}

#[derive(Default)]
struct Role {
    evidence: Evidence,
    /// When one of its processes was last growing steadily.
    grew_at: Option<Duration>,
}

/// Follows the processes over time.
#[derive(Default)]
pub struct Watch {
    now: Duration,
    processes: BTreeMap<Identity, Watched>,
    roles: BTreeMap<String, Role>,
}

impl Watch {
    /// Takes in a census, with what has happened since the last. It is meant to be called each
    /// second. Returns a process of each role that has begun to grow steadily.
    pub fn update(&mut self, now: Duration, members: &[Member], tally: &Tally) -> Vec<Identity> {
        let (mut known, mut gains, mut alarms) =
            (std::mem::take(&mut self.processes), BTreeMap::new(), Vec::new());
        self.now = now;
        for member in members {
            let size = member.resident + member.swapped;
            let (mut growth, size_when_new) = match known.remove(&member.id) {
                _ if member.age <= SETTLED_AGE => (Growth::new(now, size), Some(size)),
                Some(earlier) => (earlier.growth, earlier.size_when_new),
                None => (Growth::new(now, size), None),
            };
            if !tally.is_empty() || member.age > LOADING_MAX {
                growth.loaded_at.get_or_insert(now);
            }
            let gain = growth.add(now, size);
            *gains.entry(&member.name).or_default() += growth.loaded_at.map_or(0, |_| gain);
            let role = self.roles.entry(member.name.clone()).or_default();
            if growth.steady_since.is_some()
                && role.grew_at.replace(now).is_none_or(|last| now - last > CALM_TIME)
            {
                alarms.push(member.id);
            }
            let rate = growth.rate(now);
            self.processes
                .insert(member.id, Watched { member: member.clone(), size_when_new, rate, growth });
        }
        self.roles.retain(|name, role| {
            gains.contains_key(name) || role.grew_at.is_some_and(|last| now - last <= CALM_TIME)
        });
        for (name, role) in &mut self.roles {
            role.evidence.add(gains.get(name).copied().unwrap_or(0), tally.clone());
        }
        alarms
    }

    /// Each process of the last census.
    pub fn processes(&self) -> impl Iterator<Item = &Watched> + Clone {
        self.processes.values()
    }

    /// What a role has lately grown with.
    pub fn suspects(&self, role: &str) -> Vec<Suspect> {
        self.roles.get(role).map(|role| role.evidence.suspects()).unwrap_or_default()
    }

    /// Each process, by its role.
    pub fn stats(&self) -> Vec<ProcessStats> {
        let mut suspects = BTreeMap::new();
        let mut all = Vec::from_iter(self.processes().map(|process| {
            let Watched { member: Member { id, name, resident, swapped, .. }, growth, .. } =
                process;
            let grew_with = growth
                .steady_since
                .map(|_| suspects.entry(name).or_insert_with(|| self.suspects(name)).clone());
            ProcessStats {
                pid: id.pid,
                name: name.clone(),
                resident_bytes: *resident,
                swapped_bytes: *swapped,
                growth_bytes: process.size().cast_signed() - growth.first.1.cast_signed(),
                watched_s: (self.now - growth.first.0).as_secs_f64(),
                growing_s: growth.steady_since.map(|since| (self.now - since).as_secs_f64()),
                grew_with: grew_with.unwrap_or_default(),
                max_memory_bytes: None,
                history: growth.points.clone(),
                history_step_s: growth.point_gap.as_secs_f64(),
            }
        }));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }
}

#[cfg(test)]
mod tests {
    use tagbus_salt::{Data, Event};

    use super::*;

    /// Three workers that gain 1 MiB a second while they load, and then 3 MiB for each compile.
    /// Returns the second of the alarm, and what it names.
    fn alarm(loading_s: u64, shows_compiles: bool) -> Option<(u64, Vec<String>)> {
        let (mut watch, mut mebibytes) = (Watch::default(), [50; 3]);
        (0..200).find_map(|second| {
            let (age, mut tally) = (Duration::from_secs(second), Tally::default());
            if second < loading_s {
                mebibytes = mebibytes.map(|size| size + 1);
            } else {
                mebibytes[[0, 1, 0, 2][second as usize % 4]] += 3;
                if shows_compiles {
                    tally.see(&Event::new("minion/refresh/web-1", Data::empty()));
                }
            }
            let members = [0, 1, 2].map(|pid| Member {
                id: Identity { pid, started: 0 },
                name: "MWorker".into(),
                age,
                resident: mebibytes[pid as usize] << 20,
                swapped: 0,
            });
            let alarms = watch.update(age, &members, &tally);
            let kinds = watch.suspects("MWorker").into_iter().map(|it| it.kind);
            (!alarms.is_empty()).then(|| (second, kinds.collect()))
        })
    }

    #[test]
    fn a_slow_start_is_no_part_of_a_leak_and_does_not_hide_its_cause() {
        for loading_s in 0..55 {
            let (second, kinds) = alarm(loading_s, true).unwrap();
            assert!((30..42).contains(&(second - loading_s)), "{second} after {loading_s}");
            assert_eq!(kinds, ["pillar"], "after {loading_s}");
        }
    }

    #[test]
    fn a_leak_that_the_bus_does_not_show_is_still_reported() {
        assert!(matches!(alarm(0, false), Some((90..100, kinds)) if kinds.is_empty()));
    }
}
