//! Accounting: what a call needs from the pools and quotas, checked before anything changes.

use super::Router;
use crate::slots::{Chained, Link, Meter};
use crate::storage::{Blank, Storage};
use crate::width::CHUNK_LEN;
use crate::width::Count;
use crate::{Error, Pool, Quota, Tagged};

/// An amount of each pool that listeners and scopes draw on.
#[derive(Clone, Copy, Default)]
pub(super) struct Claim {
    pub(super) scopes: usize,
    pub(super) quotas: usize,
    pub(super) waits: usize,
    pub(super) subscriptions: usize,
    pub(super) timers: usize,
    pub(super) patterns: usize,
    pub(super) chunks: usize,
    pub(super) unanchored: usize,
    pub(super) filters: usize,
    pub(super) holding_patterns: usize,
    pub(super) holding_entries: usize,
}

impl Claim {
    /// In the order of [`Quota::POOLS`].
    #[inline]
    fn under_quota(&self) -> [usize; Quota::POOLS.len()] {
        [self.scopes, self.waits, self.subscriptions, self.timers, self.patterns, self.chunks]
    }
}

/// A scope's quota, and what it and the scopes inside it have used of that.
pub(super) struct Account {
    pub(super) quota: Quota,
    pub(super) used: [Count; Quota::POOLS.len()],
    /// The next account around it.
    pub(super) outer: Link,
}

impl Blank for Account {
    const BLANK: Self = Self {
        quota: Quota([0; Quota::POOLS.len()]),
        used: [0; Quota::POOLS.len()],
        outer: Link::NONE,
    };
}

impl Chained for Account {
    fn next_mut(&mut self) -> &mut Link {
        &mut self.outer
    }
}

/// The use of the pools that have no arena of their own to count it.
pub(super) struct Meters {
    pub(super) waits: Meter,
    pub(super) timers: Meter,
    pub(super) unanchored: Meter,
    pub(super) holding_patterns: Meter,
    pub(super) holding_entries: Meter,
}

impl Meters {
    pub(super) const ZERO: Self = Self {
        waits: Meter::ZERO,
        timers: Meter::ZERO,
        unanchored: Meter::ZERO,
        holding_patterns: Meter::ZERO,
        holding_entries: Meter::ZERO,
    };

    #[cfg_attr(feature = "alloc", inline(always))]
    fn each<S: Storage>(&mut self, claim: &Claim, change: impl Fn(&mut Meter, Count)) {
        let apply = |meter, amount: usize| {
            if amount > 0 {
                change(meter, amount as Count);
            }
        };
        apply(&mut self.waits, claim.waits);
        apply(&mut self.timers, claim.timers);
        if S::PARTS.hashing {
            apply(&mut self.unanchored, claim.unanchored);
        }
        if S::PARTS.holding {
            apply(&mut self.holding_patterns, claim.holding_patterns);
            apply(&mut self.holding_entries, claim.holding_entries);
        }
    }
}

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Checks that `owner` can have all of `claim`.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn check_claim(&self, owner: Link, claim: &Claim) -> Result<(), Error> {
        let refusal = self.check_quotas(owner, claim).and_then(|()| self.check_pools(claim));
        // Teardown may be about to give back what is missing.
        refusal.map_err(|error| if self.has_chores() { Error::Busy } else { error })
    }

    /// Books a claim that has been checked. The arenas count their own slots.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn charge(&mut self, owner: Link, claim: &Claim) {
        self.meters.each::<S>(claim, Meter::add);
        self.book(owner, claim, |used, amount| *used += amount);
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn refund(&mut self, owner: Link, claim: &Claim) {
        self.meters.each::<S>(claim, |meter, amount| meter.used -= amount);
        self.book(owner, claim, |used, amount| *used -= amount);
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn book(&mut self, owner: Link, claim: &Claim, change: impl Fn(&mut Count, Count)) {
        let mut next = self.account_of(owner);
        while let Some(id) = next.get() {
            let account = &mut self.accounts[id];
            for (used, amount) in account.used.iter_mut().zip(claim.under_quota()) {
                change(used, amount as Count);
            }
            next = account.outer;
        }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn check_quotas(&self, owner: Link, claim: &Claim) -> Result<(), Error> {
        let mut next = self.account_of(owner);
        while let Some(id) = next.get() {
            let account = &self.accounts[id];
            for (index, amount) in claim.under_quota().into_iter().enumerate() {
                let (pool, cap) = (Quota::POOLS[index], account.quota.0[index]);
                if cap != Count::MAX && amount > (cap - account.used[index]) as usize {
                    let unit = if pool == Pool::PatternBytes { CHUNK_LEN } else { 1 };
                    let quota = (cap as usize).saturating_mul(unit);
                    return Err(Error::OverQuota { pool, quota });
                }
            }
            next = account.outer;
        }
        Ok(())
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn check_pools(&self, claim: &Claim) -> Result<(), Error> {
        let check = |pool, amount: usize| {
            if amount == 0 {
                return Ok(());
            }
            let gauge = self.gauge(pool);
            if amount > gauge.capacity - gauge.used {
                return Err(self.full(pool));
            }
            Ok(())
        };
        check(Pool::Scopes, claim.scopes)?;
        check(Pool::Quotas, claim.quotas)?;
        check(Pool::Waits, claim.waits)?;
        check(Pool::Subscriptions, claim.subscriptions)?;
        check(Pool::Timers, claim.timers)?;
        check(Pool::Patterns, claim.patterns)?;
        check(Pool::PatternBytes, claim.chunks * CHUNK_LEN)?;
        check(Pool::Filters, claim.filters)?;
        if S::PARTS.hashing {
            check(Pool::UnanchoredPatterns, claim.unanchored)?;
        }
        if S::PARTS.holding {
            check(Pool::HoldingPatterns, claim.holding_patterns)?;
            check(Pool::HoldingEntries, claim.holding_entries)?;
        }
        Ok(())
    }

    #[cold]
    pub(super) fn full(&self, pool: Pool) -> Error {
        let capacity = self.limits().capacity(pool);
        Error::Full { pool, capacity }
    }

    /// The account of the innermost scope with a quota, from `scope` outwards.
    #[inline]
    pub(super) fn account_of(&self, scope: Link) -> Link {
        // Most routers have no quota, and need not look at the scope.
        if !S::PARTS.quotas || self.accounts.len() == 0 {
            return Link::NONE;
        }
        self.scopes.at(scope).map_or(Link::NONE, |scope| scope.account)
    }
}
