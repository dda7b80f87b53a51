//! The counters that a call's demand is booked on.

use crate::arena::{Blank, Chained, MaybeId, Meter, Storage};
use crate::router::demand::Demand;
use crate::types::Quota;
use crate::types::sizes::Count;

/// A scope's quota, and what it and the scopes inside it have used of that.
pub(crate) struct Account {
    pub(crate) quota: Quota,
    pub(crate) slots: [Meter; Quota::POOLS.len()],
    /// Counted only if the quota caps them.
    pub(crate) event_bytes: Meter<usize>,
    /// The next account around it.
    pub(crate) outer: MaybeId,
}

impl Account {
    pub(crate) fn caps_bytes(&self) -> bool {
        self.quota.0.event_bytes != usize::MAX
    }
}

impl Blank for Account {
    const BLANK: Self = Self {
        quota: Quota::ZERO,
        slots: [Meter::ZERO; Quota::POOLS.len()],
        event_bytes: Meter::NO_BYTES,
        outer: MaybeId::NONE,
    };
}

impl Chained for Account {
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.outer
    }
}

/// The use of the pools that have no arena of their own to count it.
pub(crate) struct Meters {
    pub(crate) waits: Meter,
    pub(crate) timers: Meter,
    pub(crate) unanchored: Meter,
    pub(crate) holding_patterns: Meter,
    pub(crate) holding_entries: Meter,
    /// The accounts that cap event bytes. While there is none, no delivery looks for one.
    pub(crate) byte_quotas: Count,
}

impl Meters {
    pub(crate) const ZERO: Self = Self {
        waits: Meter::ZERO,
        timers: Meter::ZERO,
        unanchored: Meter::ZERO,
        holding_patterns: Meter::ZERO,
        holding_entries: Meter::ZERO,
        byte_quotas: 0,
    };

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn each<S: Storage>(&mut self, demand: &Demand, change: impl Fn(&mut Meter, Count)) {
        let apply = |meter, amount: usize| {
            if amount > 0 {
                change(meter, amount as Count);
            }
        };
        apply(&mut self.waits, demand.waits);
        apply(&mut self.timers, demand.timers);
        if S::PARTS.hashing {
            apply(&mut self.unanchored, demand.unanchored);
        }
        if S::PARTS.pressure {
            apply(&mut self.holding_patterns, demand.holding_patterns);
            apply(&mut self.holding_entries, demand.holding_entries);
        }
    }
}
