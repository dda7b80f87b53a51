//! The reactions that led to an event, which is what tells a loop from honest work.
//!
//! Each chain has a loop breaker to itself, which lives as long as any event or job of the chain
//! does. So a slow loop's count is never forgotten among other traffic.

pub(crate) mod expected;
pub(crate) mod travel;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use tagbus_core::{Cause, LoopBreaker, LoopLimit, Position};
use tagbus_service::lock;

use crate::text::excerpt;

type Breaker = Arc<Mutex<LoopBreaker<1>>>;

#[derive(Clone)]
pub(crate) struct Chain(Arc<Path>);

/// One way down from the root.
#[derive(Clone)]
struct Path {
    root: Arc<Root>,
    depth: u32,
    /// Each once, in the order in which they came in.
    rules: Vec<Arc<str>>,
    /// Those of them between a rule and its coming round again.
    cycle: Option<Range<usize>>,
    /// What counts its reactions until the chain has a cycle. The root's does from then on.
    branch: Breaker,
    /// Its last reaction was a bystander's, and was not counted.
    is_aside: bool,
}

struct Root {
    /// What all sites know the chain by.
    id: u64,
    tag: String,
    depth_max: u32,
    total_max: u32,
    breaker: Breaker,
    /// If the root reports a stop, the rules that were stopped. They may not answer it.
    barred: Vec<Arc<str>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The rules that have come round again, on any path.
    returning: BTreeSet<Arc<str>>,
    is_stopped: bool,
}

/// The data of a `tagbus/loop` event.
#[derive(Serialize)]
pub(crate) struct Stop {
    pub(crate) rules: Vec<Arc<str>>,
    /// If not, `rules` is the whole path.
    pub(crate) cycle: bool,
    pub(crate) limit: &'static str,
    pub(crate) max: u32,
    pub(crate) root: String,
}

impl Chain {
    pub(crate) fn begin(tag: &str, limits: [u32; 2]) -> Self {
        Self(Path::at(Root::new(fastrand::u64(..), tag, limits, Vec::new())).into())
    }

    /// The chain of the event that reports this one's stop. Each such chain bars more rules than
    /// the last, so reports cannot feed each other for ever.
    pub(crate) fn of_report(&self, tag: &str, stop: &Stop) -> Self {
        let Root { barred, depth_max, total_max, .. } = &*self.0.root;
        let barred = [&barred[..], &stop.rules].concat();
        Self(Path::at(Root::new(fastrand::u64(..), tag, [*depth_max, *total_max], barred)).into())
    }

    /// The chain of what `rule` is about to do. Only the refusal that stops a chain has a report.
    pub(crate) fn follow(&self, rule: &Arc<str>) -> Result<Self, Option<Stop>> {
        let (root, next) = (&self.0.root, self.0.with(rule));
        let mut state = lock(&root.state);
        if self.0.rules.contains(rule) {
            state.returning.insert(rule.clone());
        }
        let has_cycle = !state.returning.is_empty();
        // What a bystander does in turn is counted, so there are only so many of them.
        let is_bystander = has_cycle && !state.returning.contains(rule) && !self.0.is_aside;
        if root.barred.contains(rule) || state.is_stopped && !is_bystander {
            return Err(None);
        } else if is_bystander {
            return Ok(Self(Path { is_aside: true, ..next }.into()));
        }
        let breaker = if has_cycle { &root.breaker } else { &self.0.branch };
        let cause = Cause { root: Position { epoch: root.id, sequence: 0 }, depth: next.depth };
        match lock(breaker).allow(cause, &root.tag) {
            Ok(Cause { depth, .. }) => Ok(Self(Path { depth, is_aside: false, ..next }.into())),
            Err(runaway) => {
                state.is_stopped = true;
                Err(Some(next.stop(runaway.limit, &state.returning)))
            }
        }
    }

    /// Whether some rule has come round again on its path.
    pub(crate) fn has_cycle(&self) -> bool {
        self.0.cycle.is_some()
    }

    /// The chain of a report on `rule`, which is not counted.
    pub(crate) fn about(&self, rule: &Arc<str>) -> Self {
        Self(self.0.with(rule).into())
    }

    /// The chain of one event of a job or a worker, which may honestly have any number of them.
    /// Each has a total of its own.
    pub(crate) fn branch(&self) -> Self {
        let branch = new_breaker(self.0.root.depth_max, self.0.root.total_max);
        Self(Path { branch, ..Path::clone(&self.0) }.into())
    }
}

fn new_breaker(depth_max: u32, total_max: u32) -> Breaker {
    Arc::new(Mutex::new(LoopBreaker::new(depth_max, total_max)))
}

impl Root {
    fn new(id: u64, tag: &str, limits: [u32; 2], barred: Vec<Arc<str>>) -> Arc<Self> {
        let [depth_max, total_max] = limits;
        let (tag, breaker) = (excerpt(tag).into(), new_breaker(depth_max, total_max));
        Arc::new(Self { id, tag, depth_max, total_max, breaker, barred, state: Mutex::default() })
    }
}

impl Path {
    fn at(root: Arc<Root>) -> Self {
        let branch = root.breaker.clone();
        Self { root, depth: 0, rules: Vec::new(), cycle: None, branch, is_aside: false }
    }

    fn with(&self, rule: &Arc<str>) -> Self {
        let mut next = self.clone();
        match self.rules.iter().position(|name| name == rule) {
            None => next.rules.push(rule.clone()),
            Some(place) => {
                let start = self.cycle.as_ref().map_or(place, |cycle| cycle.start.min(place));
                next.cycle = Some(start..self.rules.len());
            }
        }
        next
    }

    /// The path that is refused first may be a short one that has not gone round itself.
    fn stop(&self, limit: LoopLimit, returning: &BTreeSet<Arc<str>>) -> Stop {
        let (limit, max) = match limit {
            LoopLimit::Total(max) => ("max_total", max),
            _ => ("max_depth", self.root.depth_max),
        };
        let mut rules = match &self.cycle {
            Some(cycle) => self.rules[cycle.clone()].to_vec(),
            None if returning.is_empty() => self.rules.clone(),
            None => Vec::new(),
        };
        let others = Vec::from_iter(returning.iter().filter(|rule| !rules.contains(rule)).cloned());
        rules.extend(others);
        Stop { rules, cycle: !returning.is_empty(), limit, max, root: self.root.tag.clone() }
    }
}
