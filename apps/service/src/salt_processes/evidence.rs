//! What a role's processes have grown with, as far as the bus shows.
//!
//! Each step of growth has the counts of what happened while memory rose, and of what happened
//! while it did not. A suspect is something whose counts rise and fall with the steps, and which
//! seldom happens without growth. That is no proof, and things that always go together are all named.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;

use serde::{Deserialize, Serialize};
use tagbus_salt::{Event, Value};

use super::growth::{SMOOTHING, STEP};
use crate::units::show_size;

/// In one step. With more, the rest go uncounted.
const ACTIVITIES_MAX: usize = 256;
const NAME_LEN_MAX: usize = 128;
/// Reading a longer return would hold up the bus.
const RETURN_LEN_MAX: usize = 4 << 20;
/// An event may come this many seconds after the growth that goes with it.
const LAG_MAX: u32 = 2;
/// Unbroken growth is cut into steps of so many seconds, in which that lag matters little.
const STEP_TIME: u32 = 5;
const STEPS_MIN: usize = 4;
const STEPS_KEPT: usize = 32;
/// The square of the cosine between a suspect's counts and the growth.
const FIT_MIN: f64 = 0.7;
/// A suspect that fits this much worse than the best is left out.
const FIT_LEAD: f64 = 0.15;
const SUSPECTS_MAX: usize = 8;
const SCHEDULES_MAX: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    PillarCompile,
    SignIn,
    LargeReturn,
    Function(String),
    Schedule { name: String, function: String },
}

/// How often each thing has happened.
#[derive(Clone, Debug, Default)]
pub struct Tally(BTreeMap<Activity, u64>);

impl Tally {
    /// Counts an event of a master's or a minion's bus.
    pub fn see(&mut self, event: &Event) {
        let tag = event.tag();
        // A minion's scheduled return is on its bus twice: as the first, and on its way to the master.
        let is_on_its_way = tag.starts_with("__master_req_channel_payload");
        let is_return = tag == "__schedule_return"
            || is_on_its_way
            || tag.starts_with("salt/job/") && tag.contains("/ret/");
        if event.payload().site().is_some() {
            // Another site's master has done the work.
        } else if tag.starts_with("minion/refresh/") {
            self.add(&Activity::PillarCompile, 1);
        } else if tag == "salt/auth" {
            self.add(&Activity::SignIn, 1);
        } else if is_return && event.payload().as_msgpack().len() > RETURN_LEN_MAX {
            self.add(&Activity::LargeReturn, 1);
        } else if is_return && let Ok(data) = event.payload().value() {
            let text = |key| {
                data.get(key)
                    .and_then(Value::as_str)
                    .map(|it| crate::text::excerpt(it, NAME_LEN_MAX).to_owned())
            };
            let (Some(function), schedule) = (text("fun"), text("schedule")) else { return };
            if schedule.is_none() || !is_on_its_way {
                self.add(&Activity::Function(function.clone()), 1);
                schedule.into_iter().for_each(|name| {
                    self.add(&Activity::Schedule { name, function: function.clone() }, 1)
                });
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, activity: &Activity, count: u64) {
        if let Some(known) = self.0.get_mut(activity) {
            *known += count;
        } else if self.0.len() < ACTIVITIES_MAX {
            self.0.insert(activity.clone(), count);
        }
    }

    fn count(&self, activity: &Activity) -> f64 {
        self.0.get(activity).copied().unwrap_or(0) as f64
    }
}

/// Something that a role has grown with. Its fields are the JSON format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Suspect {
    /// `pillar`, `sign_in`, `large_return`, `function` or `schedule`.
    pub kind: String,
    /// That of a function or a schedule.
    pub name: Option<String>,
    /// The schedules that have run a function.
    pub schedules: Vec<String>,
    /// The growth for each time that it has happened.
    pub bytes_each: u64,
}

impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&*self.kind, &self.name) {
            (kind, Some(name)) => write!(f, "the {kind} {name}"),
            ("pillar", None) => f.write_str("pillar compiles"),
            ("sign_in", None) => f.write_str("minions' sign-ins"),
            (_, None) => f.write_str("returns of over 4 MiB"),
        }?;
        write!(f, " ({} each", show_size(self.bytes_each))?;
        match &self.schedules[..] {
            [] => f.write_str(")"),
            [one] => write!(f, ", run by the schedule {one})"),
            several => write!(f, ", run by the schedules {})", several.join(", ")),
        }
    }
}

/// Says as much as some suspects show.
pub fn describe(suspects: &[Suspect]) -> String {
    let all = Vec::from_iter(suspects.iter().map(Suspect::to_string)).join("; ");
    match suspects.len() {
        0 => "nothing on the bus is known to go with it".into(),
        1 => format!("it grew with {all}"),
        _ => format!("it grew with these, which the evidence does not tell apart: {all}"),
    }
}

#[derive(Default)]
struct Step {
    growth: u64,
    rising_s: u32,
    rising: Tally,
    level: Tally,
}

#[derive(Default)]
pub(super) struct Evidence {
    /// Growth shows this many seconds after its cause, because it is smoothed.
    delayed: VecDeque<Tally>,
    /// For so many more seconds, it counts as rising.
    lag_left: u32,
    open: Step,
    steps: VecDeque<Step>,
}

/// How well an activity goes with the growth, from 0 to 1, and the growth for each time.
struct Fit<'a> {
    activity: &'a Activity,
    quality: f64,
    bytes_each: u64,
}

impl Evidence {
    /// Takes in one second.
    pub(super) fn add(&mut self, gain: u64, tally: Tally) {
        self.delayed.push_back(tally);
        let tally = (self.delayed.len() >= SMOOTHING)
            .then(|| self.delayed.pop_front())
            .flatten()
            .unwrap_or_default();
        let is_rising = gain > 0 || self.lag_left > 0;
        self.lag_left = if gain > 0 { LAG_MAX } else { self.lag_left.saturating_sub(1) };
        self.open.rising_s += u32::from(is_rising);
        let counts = if is_rising { &mut self.open.rising } else { &mut self.open.level };
        tally.0.iter().for_each(|(activity, &count)| counts.add(activity, count));
        self.open.growth += gain;
        if self.open.growth >= STEP && (self.lag_left == 0 || self.open.rising_s >= STEP_TIME) {
            self.steps.push_back(std::mem::take(&mut self.open));
            self.steps.drain(..self.steps.len().saturating_sub(STEPS_KEPT));
        }
    }

    /// The best first.
    pub(super) fn suspects(&self) -> Vec<Suspect> {
        // The largest steps may be a new process's warm-up.
        let mut steps = Vec::from_iter(&self.steps);
        steps.sort_by_key(|step| step.growth);
        steps.truncate(steps.len() - steps.len() / 4);
        if steps.len() < STEPS_MIN {
            return Vec::new();
        }
        let seen = BTreeSet::from_iter(steps.iter().flat_map(|step| step.rising.0.keys()));
        let mut fits = Vec::from_iter(seen.iter().map(|activity| Fit::of(activity, &steps)));
        fits.sort_by(|a, b| b.quality.total_cmp(&a.quality));
        let least = fits.first().map_or(1.0, |best| FIT_MIN.max(best.quality - FIT_LEAD));
        fits.retain(|fit| fit.quality >= least);
        let is_named = |function| {
            fits.iter().any(|it| matches!(it.activity, Activity::Function(its) if its == function))
        };
        let suspect = |&Fit { activity, bytes_each, .. }| {
            let (kind, name) = match activity {
                Activity::PillarCompile => ("pillar", None),
                Activity::SignIn => ("sign_in", None),
                Activity::LargeReturn => ("large_return", None),
                Activity::Function(name) => ("function", Some(name)),
                Activity::Schedule { function, .. } if is_named(function) => return None,
                Activity::Schedule { name, .. } => ("schedule", Some(name)),
            };
            let schedules = seen.iter().filter_map(|it| match it {
                Activity::Schedule { name: schedule, function }
                    if kind == "function" && Some(function) == name =>
                {
                    Some(schedule.clone())
                }
                _ => None,
            });
            Some(Suspect {
                kind: kind.into(),
                name: name.cloned(),
                schedules: schedules.take(SCHEDULES_MAX).collect(),
                bytes_each,
            })
        };
        fits.iter().filter_map(suspect).take(SUSPECTS_MAX).collect()
    }
}

impl<'a> Fit<'a> {
    fn of(activity: &'a Activity, steps: &[&Step]) -> Self {
        let sum = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
            steps.iter().map(|step| term(step.rising.count(activity), step.growth as f64)).sum()
        };
        // The longest rest may be the time before the leak began.
        let idle = steps.iter().map(|step| step.level.count(activity).powi(2));
        let counts =
            sum(&|count, _| count * count) + idle.clone().sum::<f64>() - idle.fold(0.0, f64::max);
        let quality = sum(&|count, growth| count * growth).powi(2)
            / (counts * sum(&|_, growth| growth * growth));
        Self {
            activity,
            quality,
            bytes_each: (sum(&|_, growth| growth) / sum(&|count, _| count)) as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use tagbus_salt::Data;

    use super::*;

    /// `second` gives the function and schedule of what happens in each, and the MiB that it leaks.
    /// No function is a pillar compile.
    fn verdict(second: impl Fn(usize) -> (Vec<(&'static str, &'static str)>, u64)) -> String {
        let mut evidence = Evidence::default();
        for now in 0..300 {
            let mut tally = Tally::default();
            for (function, schedule) in second(now).0 {
                let tag = if function.is_empty() { "minion/refresh/a" } else { "salt/job/1/ret/a" };
                let fields = [("fun", function), ("schedule", schedule)]
                    .into_iter()
                    .filter(|it| !it.1.is_empty());
                tally.see(&Event::new(tag, Data::from_words(fields)));
            }
            evidence
                .add(now.checked_sub(SMOOTHING - 1).map_or(0, |then| second(then).1 << 20), tally);
        }
        describe(&evidence.suspects())
    }

    #[test]
    fn what_goes_on_while_nothing_grows_is_not_named() {
        let compiles = |now: usize| if now % 20 < 3 { 3 } else { 0 };
        let said = verdict(|now| {
            (
                [vec![("", ""); compiles(now)], vec![("test.ping", "")]].concat(),
                compiles(now) as u64,
            )
        });
        assert_eq!(said, "it grew with pillar compiles (1 MiB each)");
    }

    #[test]
    fn schedules_are_named_with_their_function_or_by_themselves() {
        let in_turn = verdict(|now| (vec![("a.keep", ["p", "q", "r", "s"][now % 4])], 1));
        assert_eq!(
            in_turn,
            "it grew with the function a.keep (1 MiB each, run by the schedules p, q, r, s)"
        );
        let one_of_two = verdict(|now| {
            if now % 10 == 0 {
                (vec![("cmd.run", "bad")], 2)
            } else {
                (vec![("cmd.run", "good")], 0)
            }
        });
        assert_eq!(one_of_two, "it grew with the schedule bad (2 MiB each)");
    }

    #[test]
    fn returns_that_come_after_their_growth_are_still_named() {
        let said = verdict(|now| {
            (vec![("a.keep", ""); if now % 3 == 2 { 10 } else { 0 }], [4, 6, 0][now % 3])
        });
        assert!(said.starts_with("it grew with the function a.keep"), "{said}");
    }

    #[test]
    fn no_more_is_said_than_the_evidence_shows() {
        assert!(
            verdict(|_| (vec![("", ""), ("test.ping", "")], 2)).contains("does not tell apart")
        );
        assert!(
            verdict(|now| (if now % 9 == 0 { vec![("", "")] } else { vec![] }, 2))
                .starts_with("nothing")
        );
    }
}
