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
            *gains.entry(&member.name).or_default() += growth.add(now, size);
            let role = self.roles.entry(member.name.clone()).or_default();
            if growth.steady_since.is_some()
                && role.grew_at.replace(now).is_none_or(|last| now - last > CALM_TIME)
            {
                alarms.push(member.id);
            }
            self.processes.insert(
                member.id,
                Watched { member: member.clone(), size_when_new, rate: growth.rate(now), growth },
            );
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
