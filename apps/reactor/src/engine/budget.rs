//! The memory of the events that rules hold, queued or running.
//!
//! A rule may hold no more than it leaves free. So one that is stuck gets half of the budget, two
//! get a third each, and there is always room for the others.

use std::sync::{Arc, Mutex, MutexGuard};

use tagbus_core::Gauge;
use tagbus_service::lock;

use crate::stats::RuleStats;

pub(super) struct Budget(Mutex<Gauge>);

/// One rule's share, and its counts.
pub(super) struct Account {
    budget: Arc<Budget>,
    stats: Mutex<RuleStats>,
}

/// Bytes of an account, until this is dropped.
pub(super) struct Claim(Arc<Account>, usize);

impl Budget {
    pub(super) fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Gauge { used: 0, peak: 0, capacity: bytes })))
    }

    pub(super) fn gauge(&self) -> Gauge {
        *lock(&self.0)
    }

    pub(super) fn account(self: &Arc<Self>) -> Arc<Account> {
        Arc::new(Account { budget: self.clone(), stats: Mutex::default() })
    }
}

impl Account {
    pub(super) fn claim(self: &Arc<Self>, bytes: usize) -> Option<Claim> {
        let (mut all, mut own) = (lock(&self.budget.0), self.counts());
        if own.held_bytes + bytes > all.capacity - all.used {
            return None;
        }
        own.held_bytes += bytes;
        all.used += bytes;
        all.peak = all.peak.max(all.used);
        Some(Claim(self.clone(), bytes))
    }

    pub(super) fn counts(&self) -> MutexGuard<'_, RuleStats> {
        lock(&self.stats)
    }

    pub(super) fn stats(&self) -> RuleStats {
        self.counts().clone()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.0.budget.0).used -= self.1;
        self.0.counts().held_bytes -= self.1;
    }
}
