//! One rule's counts, and its share of the budget for the events that it has queued or running.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tagbus_core::adapter::Launch;
use tagbus_core::{Bus, Error, Gauge, Host, Limits, Pool, Quota, Reservation, Scope};
use tagbus_service::lock;

use crate::config::RULES_MAX;
use crate::stats::RuleStats;
use crate::trigger;

pub(super) struct Account<H: Host> {
    pub(super) share: Scope<H>,
    stats: Mutex<RuleStats>,
}

/// It is on a bus of its own, so that a rule's queue does not compete with events on their way.
pub(super) fn open_budget<H: Launch>(bytes: usize) -> Result<Scope<H>, H::Error> {
    let (scopes, events) = (RULES_MAX + 1, bytes / trigger::OVERHEAD);
    let limits = Limits::SMALL.scopes(scopes).quotas(scopes).waits(events).events(events);
    let bus = Bus::try_new(limits.patterns(0).step_budget(256))?;
    let budget = bus.scope_with("budget", Quota::UNLIMITED.event_bytes(bytes), None);
    Ok(budget.expect("a new bus has room for it"))
}

pub(super) fn bytes_in<H: Host>(scope: &Scope<H>) -> Gauge {
    scope.gauge(Pool::EventBytes).unwrap_or_default()
}

impl<H: Host> Account<H> {
    pub(super) fn open(budget: &Scope<H>) -> Result<Self, Error> {
        let quota = Quota::UNLIMITED.event_bytes(bytes_in(budget).capacity);
        Ok(Self { share: budget.scope_with("share", quota, None)?, stats: Mutex::default() })
    }

    /// A rule may take no more than it leaves free. So one that is stuck gets half of the budget,
    /// two get a third each, and there is always room for the others.
    pub(super) fn reserve(&self, bytes: usize, budget: &Scope<H>) -> Option<Reservation<H>> {
        let (all, own) = (bytes_in(budget), bytes_in(&self.share));
        (own.used + bytes <= all.capacity - all.used).then(|| self.share.try_reserve(bytes).ok())?
    }

    pub(super) fn counts(&self) -> MutexGuard<'_, RuleStats> {
        lock(&self.stats)
    }

    pub(super) fn note_time(&self, elapsed: Duration) {
        let (is_holding, counts) = (bytes_in(&self.share).used > 0, &mut *self.counts());
        counts.held_s = if is_holding { counts.held_s + elapsed.as_secs_f64() } else { 0.0 };
    }

    pub(super) fn stats(&self) -> RuleStats {
        RuleStats { held_bytes: bytes_in(&self.share).used, ..self.counts().clone() }
    }
}
