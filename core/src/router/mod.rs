//! The state machine: scopes, listeners, deadlines and the store, with no lock and no clock.
//!
//! Every call does a bounded amount of work, and what it leaves over is done by
//! [`Router::step`] in a fixed order: *chores* (reclaiming memory, waking held publishers),
//! then the deadlines that passed before the oldest undelivered event was accepted, then that
//! event, and the shutdown last of all. So events and deadlines take effect in the order of
//! their times, however the work is sliced.

#[cfg(feature = "_audit")]
mod audit;
mod claim;
mod fanout;
mod holding;
mod interest;
mod key;
mod listener;
mod peek;
mod priority;
mod publish;
#[cfg(feature = "alloc")]
mod reservation;
mod scope;
mod step;
mod subscription;
mod timer;
mod usage;
mod wait;

use core::fmt;
use core::num::NonZeroU64;

use self::claim::{Account, Meters};
pub use self::key::{Key, ScopeId, SubscriptionKey, TimerKey, WaitKey};
pub(crate) use self::key::{KeyKind, PublisherKey, RawKey};
use self::listener::Listener;
pub(crate) use self::publish::Origin;
use self::scope::Scope;
pub use self::subscription::Received;
pub use self::usage::{Gauge, Occupant, OccupantCursor, OccupantKind};
use crate::filter::Tests;
use crate::index::Index;
use crate::list::Fifo;
use crate::slots::{Annex, Link, Slots};
use crate::storage::{InlineStorage, Place, Storage};
use crate::store::{History, Queues, Store};
use crate::wheel::{Buckets, Timing, Wheel};
use crate::width::Count;
use crate::{Ended, Error, Instant, Limits, Position, Tagged};

/// The router itself, for programs that bring their own loop. Most want a [`Bus`](crate::Bus).
///
/// Feed it the time with [`advance`](Self::advance), and call [`step`](Self::step) while it
/// [`has_work`](Self::has_work). Nothing is released by being dropped here: a key is only a
/// name, and its slot is held until it is taken, cancelled, or its scope is closed.
///
/// ```
/// use core::task::Poll;
/// use tagbus_core::raw::{Deferred, Router};
/// use tagbus_core::{Instant, Quota, inline_storage};
///
/// inline_storage!(struct Pools {});
/// let mut router = Router::<&str, Pools>::new();
/// let mut deferred = Deferred::new();
///
/// let scope = router.open_scope(None, "main".into(), Quota::UNLIMITED, Instant::NEVER)?;
/// let wait = router.wait(scope, "door/open", None, Instant::from_ticks(100))?;
/// router.publish("door/open", &mut deferred)?;
/// while router.step(&mut deferred) {
///     deferred.run();
/// }
/// assert!(matches!(router.take(wait), Poll::Ready(Ok(door)) if door.event == "door/open"));
/// # Ok::<(), tagbus_core::Error>(())
/// ```
pub struct Router<E, S: Storage> {
    now: Instant,
    epoch: u64,
    /// The last serial number given to a scope or listener. At a billion a second, the
    /// numbers last 584 years; after that they are refused, and never wrap.
    serial: u64,
    stopped: Place<Ended>,
    /// How many listener slots the shutdown has visited.
    swept: Count,
    /// Closed scopes that still own something, each before any scope around it.
    closing: Fifo,
    /// The subscription that the current event has matched, and is waiting for room in.
    offered_to: Link,
    /// Full subscriptions that hold publishers.
    full_holders: Link,
    /// Held publishers that are to be woken.
    admitted: Link,
    meters: Meters,
    scopes: Slots<S::Scopes<Scope>>,
    accounts: Slots<S::Quotas<Account>>,
    /// Their ids come from the wheel.
    listeners: Annex<S::Listeners<Listener>>,
    index: Index<S>,
    tests: Tests<E, S>,
    store: Store<E, S>,
    queues: Queues<S>,
    history: History<S>,
    wheel: Wheel<S::Listeners<Timing>, S::Wheel<Buckets>>,
    storage: S,
}

impl<E: Tagged, S: InlineStorage> Router<E, S> {
    /// An empty router in inline storage. It is all zeroes, so a `static` one lands in `.bss`.
    pub const fn new() -> Self {
        Self::empty(S::VALUE)
    }
}

impl<E: Tagged, S: InlineStorage> Default for Router<E, S> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(feature = "alloc")]
impl<E: Tagged> Router<E, crate::Heap> {
    /// An empty router on the heap. It never allocates again.
    ///
    /// # Errors
    /// If a pool is too large to index or to reserve.
    pub fn with_limits(limits: Limits) -> Result<Self, crate::LimitsError> {
        use crate::Pool;
        use crate::storage::reserve;

        let lens = crate::lens::Lens::of(&limits)?;
        let mut router = Self::empty(crate::Heap(limits));
        reserve(&mut router.scopes.arena, lens.scopes, Pool::Scopes)?;
        reserve(&mut router.accounts.arena, lens.quotas, Pool::Quotas)?;
        reserve(&mut router.listeners.arena, lens.listeners, Pool::Waits)?;
        reserve(&mut router.wheel.slots.arena, lens.listeners, Pool::Waits)?;
        reserve(&mut router.index.entries.arena, lens.patterns, Pool::Patterns)?;
        reserve(&mut router.index.chunks.arena, lens.chunks, Pool::PatternBytes)?;
        reserve(&mut router.tests.slots.arena, lens.filters, Pool::Filters)?;
        reserve(&mut router.store.events.arena, lens.events, Pool::Events)?;
        reserve(&mut router.queues.backlogs.arena, lens.subscriptions, Pool::Subscriptions)?;
        reserve(&mut router.queues.ranking.rows, lens.ranks, Pool::Subscriptions)?;
        reserve(&mut router.queues.entries.arena, lens.entries, Pool::QueueEntries)?;
        reserve(&mut router.history.ring, lens.history, Pool::HistoryEvents)?;
        router.index.buckets = alloc::vec![0; lens.buckets];
        router.index.crowds = alloc::vec![0; lens.buckets];
        Ok(router)
    }
}

impl<E: Tagged, S: Storage> Router<E, S> {
    const fn empty(storage: S) -> Self {
        Self {
            now: Instant::ZERO,
            epoch: 0,
            serial: 0,
            stopped: Place::Empty,
            swept: 0,
            closing: Fifo::EMPTY,
            offered_to: Link::NONE,
            full_holders: Link::NONE,
            admitted: Link::NONE,
            meters: Meters::ZERO,
            scopes: Slots::EMPTY,
            accounts: Slots::EMPTY,
            listeners: Annex::EMPTY,
            index: Index::EMPTY,
            tests: Tests::EMPTY,
            store: Store::EMPTY,
            queues: Queues::EMPTY,
            history: History::EMPTY,
            wheel: Wheel::EMPTY,
            storage,
        }
    }

    /// Sets the epoch of [`Position`]s and the key of the tag hash, both zero at first.
    ///
    /// Give it two unrelated random numbers: the epoch is public, and the key is what keeps
    /// outsiders from choosing tags that collide. Returns false, and changes nothing, once
    /// there has been a pattern or an event.
    pub fn seed(&mut self, epoch: u64, hash_key: u64) -> bool {
        let is_fresh = self.index.entries.meter().peak == 0 && self.store.sequence == 0;
        if is_fresh {
            (self.epoch, self.index.seed) = (epoch, hash_key);
        }
        is_fresh
    }

    /// Tells the router the time. A time before the last one is ignored, and so is any
    /// after a shutdown, which ends whatever had not timed out by then.
    #[inline]
    pub fn advance(&mut self, now: Instant) {
        const LAST: Instant = Instant::from_ticks(Instant::NEVER.ticks() - 1);
        if self.shutdown_reason().is_none() {
            self.now = now.min(LAST).max(self.now);
        }
    }

    /// The latest time that the router has been told.
    pub fn now(&self) -> Instant {
        self.now
    }

    /// The position of the newest event. Its sequence number is 0 before the first.
    #[inline]
    pub fn position(&self) -> Position {
        Position { epoch: self.epoch, sequence: self.store.sequence }
    }

    /// The limits that it was built with.
    #[inline]
    pub fn limits(&self) -> &Limits {
        self.storage.limits()
    }

    /// Refuses all further work, and has later steps end every listener with `reason`.
    ///
    /// Events that were accepted are delivered first and stay readable. History is dropped.
    /// Only the first call counts.
    pub fn shutdown(&mut self, reason: Ended) {
        self.stopped = Place::Full(self.shutdown_reason().unwrap_or(reason));
    }

    /// Why the router was shut down, if it was.
    #[inline]
    pub fn shutdown_reason(&self) -> Option<Ended> {
        self.stopped.get().copied()
    }

    #[inline]
    fn check_running(&self) -> Result<(), Error> {
        self.shutdown_reason().map_or(Ok(()), |reason| Err(reason.into()))
    }

    #[inline]
    pub(crate) fn next_serial(&mut self) -> Result<NonZeroU64, Error> {
        let serial = NonZeroU64::new(self.serial.wrapping_add(1)).ok_or(Error::Exhausted)?;
        self.serial = serial.get();
        Ok(serial)
    }
}

impl<E, S: Storage> fmt::Debug for Router<E, S> {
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
    use crate::{Deferred, Quota};

    crate::inline_storage!(
        struct One {
            waits: 1,
        }
    );

    #[test]
    fn key_3_an_old_key_stays_stale_when_the_serials_run_out() {
        let mut router = Router::<&str, One>::new();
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
        let mut router = Router::<&str, One>::new();
        let deferred = &mut Deferred::new();
        router.store.sequence = 1;
        assert!(["x", "y"].into_iter().all(|tag| router.publish(tag, deferred).is_ok()));
        assert_eq!([1, 2, 3].map(|sequence| router.has_delivered(sequence)), [true, false, false]);
    }

    #[test]
    fn sequence_numbers_are_refused_rather_than_reused() {
        let mut router = Router::<&str, One>::new();
        let deferred = &mut Deferred::new();
        router.store.sequence = u64::MAX - 1;
        assert_eq!(router.publish("x", deferred).unwrap().sequence, u64::MAX);
        assert_eq!(router.publish("x", deferred).unwrap_err().error, Error::Exhausted);
    }
}
