//! The reactions that led to an event, which is what tells a loop from honest work.
//!
//! Each chain has a loop breaker to itself, which lives as long as any event or job of the chain
//! does. So a slow loop's count is never forgotten among other traffic.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use tagbus_core::{Cause, LoopBreaker, LoopLimit, Position};
use tagbus_service::lock;

use crate::excerpt;

#[derive(Clone)]
pub(crate) struct Chain(Arc<Path>);

/// One way down from the root.
#[derive(Clone)]
struct Path {
    root: Arc<Root>,
    cause: Cause,
    /// Each once, in the order in which they came in.
    rules: Vec<Arc<str>>,
    /// Those of them between a rule and its coming round again.
    cycle: Option<Range<usize>>,
    /// It has come through a job or a worker, which may honestly answer with any number of events.
    is_wide: bool,
}

struct Root {
    tag: String,
    depth_max: u32,
    breaker: Mutex<LoopBreaker<1>>,
    has_cycle: AtomicBool,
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
    pub(crate) fn begin(tag: &str, position: Position, depth_max: u32, total_max: u32) -> Self {
        let breaker = Mutex::new(LoopBreaker::new(depth_max, total_max));
        let root = Root { tag: excerpt(tag).into(), depth_max, breaker, has_cycle: false.into() };
        let cause = Cause { root: position, depth: 0 };
        Self(Arc::new(Path {
            root: root.into(),
            cause,
            rules: Vec::new(),
            cycle: None,
            is_wide: false,
        }))
    }

    /// The chain of what `rule` is about to do. Only the refusal that stops a chain has a report.
    ///
    /// A rule that is new to the path cannot be what keeps it going. So it is not counted in a wide
    /// chain, and once a cycle has shown itself it is not refused either: it is a bystander.
    pub(crate) fn follow(&self, rule: &Arc<str>) -> Result<Self, Option<Stop>> {
        let (mut next, is_new) = self.with(rule);
        let root = &self.0.root;
        let has_cycle = root.has_cycle.fetch_or(!is_new, Relaxed);
        if is_new && (has_cycle || next.is_wide && next.cause.depth < root.depth_max) {
            next.cause.depth = next.cause.depth.saturating_add(1);
            return Ok(Self(next.into()));
        }
        match lock(&root.breaker).allow(next.cause, &root.tag) {
            Ok(cause) => Ok(Self(Path { cause, ..next }.into())),
            Err(runaway) => Err(runaway.is_first.then(|| next.stop(runaway.limit))),
        }
    }

    /// The chain of a report on `rule`, which costs nothing.
    pub(crate) fn about(&self, rule: &Arc<str>) -> Self {
        Self(self.with(rule).0.into())
    }

    /// The chain of the report of its own stop, which any rule that has had no part may answer.
    pub(crate) fn stopped(&self, rule: &Arc<str>) -> Self {
        self.0.root.has_cycle.store(true, Relaxed);
        self.about(rule)
    }

    pub(crate) fn widened(&self) -> Self {
        Self(Path { is_wide: true, ..Path::clone(&self.0) }.into())
    }

    fn with(&self, rule: &Arc<str>) -> (Path, bool) {
        let mut next = Path::clone(&self.0);
        let earlier = next.rules.iter().position(|name| name == rule);
        match (earlier, &next.cycle) {
            (None, _) => next.rules.push(rule.clone()),
            (Some(place), cycle) => {
                let start = cycle.as_ref().map_or(place, |cycle| cycle.start.min(place));
                next.cycle = Some(start..next.rules.len());
            }
        }
        (next, earlier.is_none())
    }
}

impl Path {
    fn stop(&self, limit: LoopLimit) -> Stop {
        let (limit, max) = match limit {
            LoopLimit::Total(max) => ("max_total", max),
            _ => ("max_depth", self.root.depth_max),
        };
        let rules = self.rules[self.cycle.clone().unwrap_or(0..self.rules.len())].to_vec();
        Stop { rules, cycle: self.cycle.is_some(), limit, max, root: self.root.tag.clone() }
    }
}
