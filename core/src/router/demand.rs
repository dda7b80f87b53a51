//! What a call needs from the pools. It is checked before anything changes.

use super::report::Gauge;
use crate::arena::Storage;
use crate::index::extra_chunks;
use crate::pattern::{Pattern, Patterns};
use crate::types::sizes::CHUNK_LEN;
use crate::types::{Error, Overflow, Pool, Quantity, Queue, Quota, Start};

/// A listener's patterns all go in one step, which this bounds.
const PATTERNS_MAX: usize = 1024;

/// An amount of each pool that listeners and scopes draw on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Demand {
    pub(crate) scopes: usize,
    pub(crate) quotas: usize,
    pub(crate) waits: usize,
    pub(crate) subscriptions: usize,
    pub(crate) timers: usize,
    pub(crate) patterns: usize,
    pub(crate) chunks: usize,
    pub(crate) unanchored: usize,
    pub(crate) filters: usize,
    pub(crate) holding_patterns: usize,
    pub(crate) holding_entries: usize,
    /// A scope that is draining can still publish.
    pub(crate) is_for_sending: bool,
}

impl Demand {
    pub(crate) fn for_scope(quota: Quota) -> Self {
        Self { scopes: 1, quotas: (quota != Quota::UNLIMITED).into(), ..Self::default() }
    }

    #[inline(always)]
    pub(crate) fn for_wait<S: Storage>(
        patterns: &impl Patterns,
        has_filter: bool,
    ) -> Result<Self, Error> {
        let mut demand = Self { waits: 1, filters: has_filter.into(), ..Self::default() };
        demand.add_patterns::<S>(patterns, 0).map(|()| demand)
    }

    /// Also fails for a queue that this storage cannot have.
    #[inline]
    pub(crate) fn for_subscription<S: Storage>(
        patterns: &impl Patterns,
        has_filter: bool,
        queue: &Queue,
    ) -> Result<Self, Error> {
        if queue.events == 0 || queue.bytes == 0 {
            return Err(Error::Zero { what: Quantity::QueueBound });
        }
        let mut demand = Self { subscriptions: 1, filters: has_filter.into(), ..Self::default() };
        demand.add_patterns::<S>(patterns, 0)?;
        let pool = match (queue.overflow, queue.start) {
            (Overflow::Hold, _) if !S::PARTS.pressure => Pool::HoldingPatterns,
            (Overflow::KeepLatest, _) | (_, Start::Retained) if !S::PARTS.last_values => {
                Pool::Retained
            }
            _ => return Ok(demand),
        };
        Err(Error::Full { pool, capacity: 0 })
    }

    /// A ticket or a reservation.
    pub(crate) fn for_sender() -> Self {
        Self { waits: 1, is_for_sending: true, ..Self::default() }
    }

    /// In the order of [`Quota::POOLS`].
    #[inline]
    pub(crate) fn under_quota(&self) -> [usize; Quota::POOLS.len()] {
        [self.scopes, self.waits, self.subscriptions, self.timers, self.patterns, self.chunks]
    }

    /// Adds what it takes to store `patterns`, beside `others` that the listener already has.
    #[inline(always)]
    pub(super) fn add_patterns<S: Storage>(
        &mut self,
        patterns: &impl Patterns,
        others: usize,
    ) -> Result<(), Error> {
        let count = others.saturating_add(patterns.patterns().size_hint().0);
        Error::check_size(Quantity::Patterns, count, PATTERNS_MAX)?;
        for pattern in patterns.patterns() {
            Error::check_size(Quantity::PatternLen, pattern.text.len(), Pattern::LEN_MAX)?;
            self.patterns += 1;
            self.chunks += extra_chunks(pattern.text.len());
            self.unanchored += usize::from(S::PARTS.hashing && pattern.is_unanchored());
            self.filters += usize::from(pattern.as_regex().is_some());
        }
        Ok(())
    }

    /// Checks that the pools have room for it.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn check<S: Storage>(&self, gauge: impl Fn(Pool) -> Gauge) -> Result<(), Error> {
        let check = |pool, amount: usize| {
            if amount == 0 {
                return Ok(());
            }
            let gauge = gauge(pool);
            if amount > gauge.capacity - gauge.used {
                return Err(Error::Full { pool, capacity: gauge.capacity });
            }
            Ok(())
        };
        check(Pool::Scopes, self.scopes)?;
        check(Pool::Quotas, self.quotas)?;
        check(Pool::Waits, self.waits)?;
        check(Pool::Subscriptions, self.subscriptions)?;
        check(Pool::Timers, self.timers)?;
        check(Pool::Patterns, self.patterns)?;
        check(Pool::PatternBytes, self.chunks * CHUNK_LEN)?;
        check(Pool::Filters, self.filters)?;
        if S::PARTS.hashing {
            check(Pool::UnanchoredPatterns, self.unanchored)?;
        }
        if S::PARTS.pressure {
            check(Pool::HoldingPatterns, self.holding_patterns)?;
            check(Pool::HoldingEntries, self.holding_entries)?;
        }
        Ok(())
    }
}
