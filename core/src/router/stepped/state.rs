//! The router's fields, its clock, and its counters.

use core::fmt;
use core::num::NonZeroU64;

use super::filters::Filters;
use super::records::account::{Account, Meters};
use super::records::cursor::{Cursor, Spreading, Sweep};
use super::records::endpoint::Endpoints;
use super::records::lazy_clock::LazyClock;
use super::records::listener::Listener;
use super::records::pressure::Pressure;
use super::records::scope::ScopeSlot;
use super::records::watchers::Watchers;
use crate::arena::{Arena, Blank, Id, MaybeId, Serial, SideTable, Slots, Storage, ZeroOption};
use crate::index::Index;
use crate::router::key::next_serial;
use crate::store::{History, Queues, Retained, Store};
use crate::types::sizes::Count;
use crate::types::{Ended, Error, Instant, Limits, Position, Tagged, Total};
use crate::wheel::{Buckets, Timing, Wheel};

pub(crate) struct Stepped<E, S: Storage> {
    pub(super) now: Instant,
    pub(super) epoch: u64,
    /// The last serial number given to a scope or listener.
    pub(crate) serial: u64,
    stopped: ZeroOption<Ended>,
    pub(super) is_draining: bool,
    /// Something has happened since a polling loop last asked, so a listener may have news.
    pub(crate) has_news: bool,
    /// How many listener slots the shutdown has visited.
    pub(super) swept: Count,
    /// The list of closed scopes that still own something.
    pub(super) closing: MaybeId,
    /// Set when a scope is first detached. Through this, only firmware that does so links the code.
    pub(super) free_if_abandoned: Option<fn(&mut Self, Id)>,
    pub(super) cursor: Cursor,
    pub(super) spreading: Spreading<Self, E>,
    pub(super) sweep: S::Sweeps<Sweep>,
    pub(super) meters: Meters,
    pub(super) gaps_published: Total,
    pub(super) timed_out: Total,
    pub(super) scopes: Slots<S::Scopes<ScopeSlot>>,
    pub(super) accounts: Slots<S::Quotas<Account>>,
    /// Their ids come from the wheel.
    pub(super) listeners: SideTable<S::Listeners<Listener>>,
    pub(super) index: Index<S>,
    pub(super) filters: Filters<E, S>,
    pub(super) store: Store<E, S>,
    pub(super) queues: Queues<S>,
    pub(super) history: History<S>,
    pub(super) retained: Retained<S>,
    pub(super) pressure: Pressure<S>,
    pub(super) watchers: S::Watchers<Watchers>,
    pub(super) endpoints: Endpoints<S>,
    pub(super) wheel: Wheel<S::Listeners<Timing>, S::Wheel<Buckets>>,
    /// The ticks of the own deadlines of scopes, and then of listeners whose scopes cap theirs.
    pub(super) uncapped: S::Uncapped<u64>,
    pub(super) lazy_clock: S::HeapOnly<LazyClock>,
    pub(super) storage: S,
}

#[cfg(feature = "alloc")]
impl<E: Tagged> Stepped<E, crate::arena::Heap> {
    pub(crate) fn with_limits(limits: Limits) -> Result<Self, crate::types::LimitsError> {
        use crate::arena::{ArenaLengths, Heap, reserve, zeroed};
        use crate::types::Pool;
        use crate::types::sizes::LOGS_MAX;

        let lengths = ArenaLengths::of(&limits)?;
        let mut router = Self::empty(Heap(limits));
        // The first hash in a process makes foldhash's seed, which allocates.
        foldhash::SharedSeed::global_random();
        reserve(&mut router.scopes.arena, lengths.scopes, Pool::Scopes)?;
        reserve(&mut router.accounts.arena, lengths.quotas, Pool::Quotas)?;
        reserve(&mut router.listeners.arena, lengths.listeners, Pool::Waits)?;
        reserve(&mut router.wheel.slots.arena, lengths.listeners, Pool::Waits)?;
        reserve(&mut router.filters.slots.arena, lengths.filters, Pool::Filters)?;
        reserve(&mut router.store.events.arena, lengths.events, Pool::Events)?;
        reserve(&mut router.queues.backlogs.arena, lengths.subscriptions, Pool::Subscriptions)?;
        reserve(&mut router.queues.ranking.rows, lengths.ranks, Pool::Subscriptions)?;
        reserve(&mut router.queues.entries.arena, lengths.entries, Pool::QueueEntries)?;
        reserve(&mut router.history.ring, lengths.history, Pool::HistoryEvents)?;
        reserve(&mut router.pressure.gates.arena, lengths.gates, Pool::Subscriptions)?;
        reserve(&mut router.retained.slots.arena, lengths.retained, Pool::Retained)?;
        router.retained.by_tag.heads = zeroed(lengths.retained, Pool::Retained)?;
        reserve(&mut router.endpoints.slots.arena, lengths.endpoints, Pool::Endpoints)?;
        router.endpoints.by_name.heads = zeroed(lengths.endpoints, Pool::Endpoints)?;
        router.uncapped = zeroed(lengths.uncapped, Pool::Waits)?;
        let latest = &mut router.queues.latest;
        reserve(&mut latest.queues.arena, lengths.latest_queues, Pool::Subscriptions)?;
        reserve(&mut latest.notes.arena, lengths.latest_entries, Pool::QueueEntries)?;
        latest.by_tag.heads = zeroed(lengths.latest_entries, Pool::QueueEntries)?;
        let [logs] = &mut router.queues.logs;
        reserve(&mut logs.slots.arena, lengths.subscriptions.min(LOGS_MAX), Pool::Subscriptions)?;
        reserve(&mut logs.members.arena, lengths.subscriptions, Pool::Subscriptions)?;
        logs.directory = zeroed(lengths.subscriptions.saturating_mul(2), Pool::Subscriptions)?;
        router.index.reserve(&lengths)?;
        Ok(router)
    }
}

impl<E, S: Storage> Blank for Stepped<E, S> {
    const BLANK: Self = Self::empty(S::UNSET);
}

impl<E, S: Storage> Stepped<E, S> {
    const fn empty(storage: S) -> Self {
        Self {
            now: Instant::ZERO,
            epoch: 0,
            serial: 0,
            stopped: ZeroOption::None,
            is_draining: false,
            has_news: false,
            swept: 0,
            closing: MaybeId::NONE,
            free_if_abandoned: None,
            cursor: Cursor::IDLE,
            spreading: Spreading::IDLE,
            sweep: Arena::EMPTY,
            meters: Meters::ZERO,
            gaps_published: Total::ZERO,
            timed_out: Total::ZERO,
            scopes: Slots::EMPTY,
            accounts: Slots::EMPTY,
            listeners: SideTable::EMPTY,
            index: Index::EMPTY,
            filters: Filters::EMPTY,
            store: Store::EMPTY,
            queues: Queues::EMPTY,
            history: History::EMPTY,
            retained: Retained::EMPTY,
            pressure: Pressure::EMPTY,
            watchers: Arena::EMPTY,
            endpoints: Endpoints::EMPTY,
            wheel: Wheel::EMPTY,
            uncapped: Arena::EMPTY,
            lazy_clock: Arena::EMPTY,
            storage,
        }
    }
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    pub(crate) fn seed(&mut self, epoch: u64, hash_key: u64) -> bool {
        let is_fresh = self.index.entries.meter().peak == 0 && self.store.sequence == 0;
        if is_fresh {
            (self.epoch, self.index.seed) = (epoch, hash_key);
        }
        is_fresh
    }

    #[cfg_attr(feature = "alloc", inline)]
    #[cfg_attr(not(feature = "alloc"), inline(never))]
    pub(crate) fn advance(&mut self, now: Instant) {
        if self.shutdown_reason().is_none() {
            self.now = self.now.advanced_to(now);
        }
    }

    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    #[inline]
    pub(crate) fn position(&self) -> Position {
        Position { epoch: self.epoch, sequence: self.store.sequence }
    }

    #[inline]
    pub(crate) fn limits(&self) -> &Limits {
        self.storage.limits()
    }

    pub(crate) fn shutdown(&mut self, reason: Ended) {
        self.stopped = ZeroOption::Some(self.shutdown_reason().unwrap_or(reason));
    }

    #[inline(always)]
    pub(crate) fn shutdown_reason(&self) -> Option<Ended> {
        self.stopped.get().copied()
    }

    pub(crate) fn is_sweeping(&self) -> bool {
        self.sweep.as_ref().iter().any(|sweep| sweep.root.1 != Serial::VACANT)
    }

    /// A sweep may be about to move a deadline, so none passes while one is under way.
    #[inline]
    pub(super) fn has_passed(&self, deadline: Instant) -> bool {
        deadline <= self.now && (!self.is_sweeping() || deadline <= { self.spreading.at })
    }

    #[inline]
    pub(super) fn check_running(&self) -> Result<(), Error> {
        self.shutdown_reason().map_or(Ok(()), |reason| Err(reason.into()))
    }

    #[inline]
    pub(crate) fn next_serial(&mut self) -> Result<NonZeroU64, Error> {
        next_serial(&mut self.serial)
    }
}

impl<E, S: Storage> fmt::Debug for Stepped<E, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router")
            .field("now", &self.now)
            .field("scopes", &self.scopes.len())
            .field("listeners", &self.wheel.slots.len())
            .field("events", &self.store.events.len())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::router::deferred::Deferred;
    use crate::types::Quota;

    crate::inline_storage!(
        struct One {
            waits: 1,
        }
    );

    #[test]
    fn an_old_key_stays_stale_when_the_serials_run_out() {
        let mut router = Stepped::<&str, One>::BLANK;
        let scope = router.open_scope(None, "s".into(), Quota::UNLIMITED, Instant::NEVER).unwrap();
        let old = router.wait(scope, "x", None, Instant::NEVER).unwrap();
        assert!(router.cancel(old).is_ok());

        router.serial = u64::MAX - 3;
        for _ in 0..3 {
            let new = router.wait(scope, "x", None, Instant::NEVER).unwrap();
            assert!(router.cancel(old).is_err());
            assert!(router.cancel(new).is_ok());
        }
        assert_eq!(router.wait(scope, "x", None, Instant::NEVER), Err(Error::Exhausted));
        assert!(router.cancel(old).is_err());
    }

    #[test]
    fn an_event_counts_as_delivered_while_only_later_ones_are_on_their_way() {
        let mut router = Stepped::<&str, One>::BLANK;
        let deferred = &mut Deferred::new();
        router.store.sequence = 1;
        assert!(
            ["x", "y"].into_iter().all(|tag| router.publish_lent(&mut Some(tag), deferred).is_ok())
        );
        assert_eq!([1, 2, 3].map(|sequence| router.has_delivered(sequence)), [true, false, false]);
    }

    #[test]
    fn sequence_numbers_are_refused_rather_than_reused() {
        let mut router = Stepped::<&str, One>::BLANK;
        let deferred = &mut Deferred::new();
        router.store.sequence = u64::MAX - 1;
        assert_eq!(router.publish_lent(&mut Some("x"), deferred).unwrap().sequence, u64::MAX);
        assert_eq!(router.publish_lent(&mut Some("x"), deferred).unwrap_err(), Error::Exhausted);
    }
}
