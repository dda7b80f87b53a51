//! The router that programs see. It passes each call to the one engine that its storage has room for.

use core::fmt;
use core::num::NonZeroU64;
use core::task::{Poll, Waker};

use super::deferred::Deferred;
use super::flat::Flat;
use super::goal::Goal;
use super::key::{
    Key, KeyKind, RawKey, ReservationKey, ScopeId, SubscriptionKey, TimerKey, WaitKey,
};
use super::received::Received;
use super::report::{Gauge, Occupant, OccupantCursor};
use super::sender::{Ask, Sender};
use super::stepped::Stepped;
use crate::arena::{Arena, Budget, InlineStorage, Storage};
use crate::pattern::{AsPattern, Filter, Patterns};
use crate::store::{Peek, Staged};
use crate::types::{
    Delivery, Ended, Error, Gap, Instant, Label, Limits, Pool, Position, Queue, QueueStats, Quota,
    Refused, Tagged,
};

/// The router itself, for programs that bring their own loop. Most want a [`Bus`](crate::Bus).
///
/// Feed it the time with [`advance`](Self::advance), and call [`step`](Self::step) while it
/// [`has_work`](Self::has_work). Nothing is released by being dropped here: a key is only a
/// name, and its slot is in use until it is taken, cancelled, or its scope is closed.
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
    /// One of these two arrays has an engine, and the other is empty.
    pub(super) flat: S::Flat<Flat<E, S>>,
    pub(super) stepped: S::Stepped<Stepped<E, S>>,
    #[cfg(feature = "link")]
    pub(super) link_sessions: u16,
}

/// Evaluates `$work` on the router's engine. The code for the other one is not compiled.
macro_rules! either {
    (mut $router:ident, $engine:ident => $work:expr) => { either!(as_mut, $router, $engine => $work) };
    ($router:ident, $engine:ident => $work:expr) => { either!(as_ref, $router, $engine => $work) };
    ($borrow:ident, $router:ident, $engine:ident => $work:expr) => {
        if S::PARTS.flat {
            let [$engine] = $router.flat.$borrow() else { unreachable!() };
            $work
        } else {
            let [$engine] = $router.stepped.$borrow() else { unreachable!() };
            $work
        }
    };
}
#[cfg(any(feature = "link", feature = "_audit"))]
pub(super) use either;

/// Declares methods that both engines have.
macro_rules! forward {
    ($($(#[$attribute:meta])* $vis:vis fn $name:ident(&self $(, $argument:ident: $type:ty)* $(,)?) $(-> $output:ty)?;)*) => {$(
        $(#[$attribute])*
        #[inline(always)]
        $vis fn $name(&self $(, $argument: $type)*) $(-> $output)? {
            either!(self, engine => engine.$name($($argument),*))
        }
    )*};
    ($($(#[$attribute:meta])* $vis:vis fn $name:ident(&mut self $(, $argument:ident: $type:ty)* $(,)?) $(-> $output:ty)?;)*) => {$(
        $(#[$attribute])*
        #[inline(always)]
        $vis fn $name(&mut self $(, $argument: $type)*) $(-> $output)? {
            either!(mut self, engine => engine.$name($($argument),*))
        }
    )*};
}

impl<E: Tagged, S: InlineStorage> Router<E, S> {
    /// An empty router in inline storage. It is all zeroes, so a `static` one lands in `.bss`.
    pub const fn new() -> Self {
        Self::around(Arena::EMPTY)
    }
}

impl<E: Tagged, S: InlineStorage> Default for Router<E, S> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(feature = "alloc")]
impl<E: Tagged> Router<E, crate::arena::Heap> {
    /// An empty router on the heap. It never allocates again.
    ///
    /// # Errors
    /// If a pool is too large to index or to reserve.
    pub fn with_limits(limits: Limits) -> Result<Self, crate::types::LimitsError> {
        Ok(Self::around([Stepped::with_limits(limits)?]))
    }
}

impl<E: Tagged, S: Storage> Router<E, S> {
    const fn around(stepped: S::Stepped<Stepped<E, S>>) -> Self {
        Self {
            flat: Arena::EMPTY,
            stepped,
            #[cfg(feature = "link")]
            link_sessions: 0,
        }
    }

    forward! {
        /// Sets the epoch of [`Position`]s and the key of the tag hash, both zero at first.
        ///
        /// Give it two unrelated random numbers: the epoch is public, and the key is what keeps
        /// outsiders from choosing tags that collide. Returns false, and changes nothing, once
        /// there has been a pattern or an event.
        pub fn seed(&mut self, epoch: u64, hash_key: u64) -> bool;

        /// Tells the router the time. A time before the last one is ignored, and so is any
        /// after a shutdown, which ends whatever had not timed out by then.
        pub fn advance(&mut self, now: Instant);

        /// Opens a scope, inside `parent` if there is one. Scopes nest 32 deep.
        ///
        /// # Errors
        /// If there is no room, or the parent or the router has ended.
        pub fn open_scope(
            &mut self,
            parent: Option<ScopeId>,
            label: Label,
            quota: Quota,
            deadline: Instant,
        ) -> Result<ScopeId, Error>;

        /// Closes a scope and those inside it. Returns whether it was open.
        ///
        /// All their keys are stale at once, and outcomes and events that were not taken are
        /// dropped. Later steps wake their tasks and reclaim the memory.
        pub fn close_scope(&mut self, scope: ScopeId) -> bool;

        /// Waits for the next event that matches one of `patterns` and passes `filter`.
        ///
        /// # Errors
        /// If there is no room, a pattern is too long, or the scope or the router has ended.
        pub fn wait(
            &mut self,
            scope: ScopeId,
            patterns: impl Patterns,
            filter: Option<&Filter<E>>,
            deadline: Instant,
        ) -> Result<WaitKey, Error>;

        /// Takes a wait's outcome, if it has one, and frees the wait.
        pub fn take(&mut self, key: WaitKey) -> Poll<Result<Delivery<E>, Ended>>;

        /// Subscribes to the events that match one of `patterns` and pass `filter`.
        ///
        /// # Errors
        /// If there is no room, a pattern is too long, a bound is zero, or the scope or the
        /// router has ended.
        pub fn subscribe(
            &mut self,
            scope: ScopeId,
            patterns: impl Patterns,
            filter: Option<&Filter<E>>,
            queue: Queue,
            deadline: Instant,
        ) -> Result<SubscriptionKey, Error>;

        /// Takes what comes next in a subscription.
        pub fn recv(&mut self, key: SubscriptionKey) -> Received<E>;

        /// Starts a timer.
        ///
        /// # Errors
        /// If there is no room, or the scope or the router has ended.
        pub fn timer(&mut self, scope: ScopeId, deadline: Instant) -> Result<TimerKey, Error>;

        /// Arms a timer anew in its own slot, whether or not it has fired.
        ///
        /// # Errors
        /// If the key is stale, or the scope or the router has ended.
        pub fn reset(&mut self, key: TimerKey, deadline: Instant) -> Result<(), Ended>;

        /// Has a later step wake `waker`, once, when the listener has something new.
        ///
        /// Returns the waker that it replaces, to be dropped outside the lock. It does nothing for
        /// a listener that has ended, so look at the listener before the lock is released.
        pub fn set_waker(&mut self, key: impl Key, waker: &Waker) -> Option<Waker>;

        /// Moves a listener's deadline, though not past its scope's.
        ///
        /// Returns false if it has ended, or its deadline has already passed.
        ///
        /// # Errors
        /// [`Error::Busy`] while events are on their way, since they may yet end it.
        pub fn set_deadline(&mut self, key: impl Key, deadline: Instant) -> Result<bool, Error>;

        /// Refuses all further work, and has later steps end every listener with `reason`.
        ///
        /// Events that were accepted are delivered first and stay readable. History and retained events are
        /// dropped. Only the first call counts.
        pub fn shutdown(&mut self, reason: Ended);
    }

    forward! {
        /// The latest time that the router has been told.
        pub fn now(&self) -> Instant;

        /// The position of the newest event. Its sequence number is 0 before the first.
        pub fn position(&self) -> Position;

        /// The limits that it was built with.
        pub fn limits(&self) -> &Limits;

        /// Whether [`step`](Self::step) has anything to do at the router's present time.
        pub fn has_work(&self) -> bool;

        /// When time alone will next give the router work: at its earliest deadline or, if many
        /// lie close together, somewhat before. It is [`Instant::NEVER`] if there is none.
        pub fn next_deadline(&self) -> Instant;

        /// Whether a timer has fired, or why it never will. It keeps its slot until cancelled.
        pub fn fired(&self, key: TimerKey) -> Poll<Result<(), Ended>>;

        /// A subscription's counters, unless the key is stale.
        pub fn queue_stats(&self, key: SubscriptionKey) -> Option<QueueStats>;

        /// Why `scope` would refuse new work, if it would.
        pub fn scope_ended(&self, scope: ScopeId) -> Option<Ended>;

        /// Why the router was shut down, if it was.
        pub fn shutdown_reason(&self) -> Option<Ended>;

        /// The use of one pool.
        pub fn gauge(&self, pool: Pool) -> Gauge;
    }

    /// Accepts an event. Later steps deliver it to those who are listening now.
    ///
    /// If the store is full, history is evicted first, and then the oldest events of the
    /// largest backlog. What a wait or a holding subscription was given is never evicted.
    ///
    /// # Errors
    /// Hands the event back if it is held, too large, or cannot be given room, or if the
    /// router has been shut down. After [`Error::Busy`], run `deferred`, step, and try again.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub fn publish(
        &mut self,
        event: E,
        deferred: &mut Deferred<E>,
    ) -> Result<Position, Refused<E>> {
        let mut event = Some(event);
        self.publish_lent(&mut event, deferred).map_err(|error| Refused::from_lent(error, event))
    }

    /// Does a bounded amount of unfinished work. Returns whether there is more.
    ///
    /// It stops at [`Limits::step_budget`](crate::Limits::step_budget), or when `deferred` is
    /// full. Run `deferred` before the next step.
    #[inline]
    pub fn step(&mut self, deferred: &mut Deferred<E>) -> bool {
        self.step_towards(Goal::EVERYTHING, deferred) && self.has_work()
    }

    /// Frees a listener, with any outcome or events that it has.
    ///
    /// Returns the waker that it had, to be dropped outside the lock.
    ///
    /// # Errors
    /// [`Ended::Closed`] if the key is stale, in which case nothing changes.
    #[inline]
    pub fn cancel<K: Key>(&mut self, key: K) -> Result<Option<Waker>, Ended> {
        self.cancel_raw(key.raw(), K::KIND)
    }

    /// Widens a subscription. Returns false if it already has the pattern.
    ///
    /// # Errors
    /// If there is no room, the pattern is too long, or the subscription has ended.
    /// [`Error::Busy`] while events are on their way, since they must not match it.
    pub fn add_pattern(
        &mut self,
        key: SubscriptionKey,
        pattern: impl AsPattern,
    ) -> Result<bool, Error> {
        self.has_delivered(u64::MAX).then_some(()).ok_or(Error::Busy)?;
        self.add_pattern_now(key, &pattern)
    }

    /// Narrows a subscription. Returns false if it does not have the pattern. Events that
    /// are already queued stay.
    ///
    /// # Errors
    /// If the subscription has ended. [`Error::Busy`] while events are on their way, since
    /// they must still match it.
    pub fn remove_pattern(
        &mut self,
        key: SubscriptionKey,
        pattern: impl AsPattern,
    ) -> Result<bool, Error> {
        self.has_delivered(u64::MAX).then_some(()).ok_or(Error::Busy)?;
        self.remove_pattern_now(key, &pattern)
    }

    /// Finds the next scope or listener, within one step's budget.
    ///
    /// `None` does not mean the end: go on until the cursor is finished. Other calls may come
    /// in between, and whatever lives through the whole walk is found exactly once.
    pub fn next_occupant(&self, cursor: &mut OccupantCursor) -> Option<Occupant> {
        self.next_occupant_within(cursor, &mut Budget::new(self.limits().step_budget))
    }

    /// Has the system back the whole index with memory now.
    ///
    /// Every other arena fills from its start, so resident memory follows the peak use. The index
    /// is filled at random, so without this a server seems to grow until each page has been hit.
    #[cfg(feature = "alloc")]
    pub fn prefault(&mut self) {
        self.stepped().into_iter().for_each(Stepped::prefault);
    }
}

/// The calls that only a bus makes. The stepped engine has the comments on them.
impl<E: Tagged, S: Storage> Router<E, S> {
    /// The engine that has the fast paths, and every part that small storage can leave out.
    #[inline(always)]
    pub(crate) fn stepped(&mut self) -> Option<&mut Stepped<E, S>> {
        self.stepped.as_mut().first_mut()
    }

    /// For a call that needs `pool`, of which a flat router has none.
    #[inline(always)]
    pub(crate) fn stepped_for(&mut self, pool: Pool) -> Result<&mut Stepped<E, S>, Error> {
        self.stepped().ok_or(Error::Full { pool, capacity: 0 })
    }

    /// A shutdown is the first reason to refuse any event.
    #[inline(always)]
    pub(crate) fn stepped_to_retain(&mut self) -> Result<&mut Stepped<E, S>, Error> {
        self.shutdown_reason().map_or(Ok(()), Err)?;
        self.stepped_for(Pool::Retained)
    }

    /// For the owner of a key that only the stepped engine gives out.
    #[inline(always)]
    pub(crate) fn known_stepped(&mut self) -> &mut Stepped<E, S> {
        &mut self.stepped.as_mut()[0]
    }

    /// Whether something has happened since a polling loop last asked.
    #[inline(always)]
    pub(crate) fn has_news(&mut self) -> &mut bool {
        either!(mut self, engine => &mut engine.has_news)
    }

    forward! {
        pub(crate) fn step_towards(&mut self, goal: Goal, deferred: &mut Deferred<E>) -> bool;
        pub(crate) fn next_serial(&mut self) -> Result<NonZeroU64, Error>;
        pub(crate) fn stamp_waits(&mut self, now: Instant);
        pub(crate) fn detach_scope(&mut self, scope: ScopeId);
        pub(crate) fn ticker(&mut self, scope: ScopeId, deadline: Instant) -> Result<TimerKey, Error>;
        pub(crate) fn set_deadline_now(&mut self, key: impl Key, deadline: Instant, deferred: &mut Deferred<E>) -> bool;
        pub(crate) fn cancel_raw(&mut self, key: RawKey, kind: KeyKind) -> Result<Option<Waker>, Ended>;
        pub(crate) fn cancel_if_listening(&mut self, key: WaitKey) -> Option<Option<Waker>>;
        pub(crate) fn take_end(&mut self, key: WaitKey) -> Poll<Ended>;
        pub(crate) fn add_pattern_now(&mut self, key: SubscriptionKey, pattern: &impl AsPattern) -> Result<bool, Error>;
        pub(crate) fn remove_pattern_now(&mut self, key: SubscriptionKey, pattern: &impl AsPattern) -> Result<bool, Error>;
        pub(crate) fn recv_queued(&mut self, key: SubscriptionKey, limit: usize, staged: &mut Staged<E>);
        pub(crate) fn consume(&mut self, key: SubscriptionKey, count: usize) -> usize;
        pub(crate) fn would_hear(&mut self, tag: &str) -> Result<bool, Error>;
        pub(crate) fn publish_gap(&mut self, gap: Gap) -> Result<Position, Error>;
        pub(crate) fn publish_lent(&mut self, lent: &mut Option<E>, deferred: &mut Deferred<E>) -> Result<Position, Error>;
        pub(crate) fn publish_request(
            &mut self,
            lent: &mut Option<E>,
            asker: WaitKey,
            deferred: &mut Deferred<E>,
        ) -> Result<Position, Error>;
        pub(crate) fn send(
            &mut self,
            sender: &mut Sender,
            lent: &mut Option<E>,
            except: Option<SubscriptionKey>,
            waker: &Waker,
            deferred: &mut Deferred<E>,
        ) -> Result<Poll<Position>, Error>;
        pub(crate) fn reserve(
            &mut self,
            sender: &mut Sender,
            ask: Ask<'_>,
            waker: Option<&Waker>,
            deferred: &mut Deferred<E>,
        ) -> Result<Poll<ReservationKey>, Error>;
        pub(crate) fn grow(
            &mut self,
            sender: &mut Sender,
            more: usize,
            waker: Option<&Waker>,
            deferred: &mut Deferred<E>,
        ) -> Result<Poll<()>, Error>;
        #[cfg(feature = "alloc")]
        pub(crate) fn pin(&mut self, scope: ScopeId, delivery: &Delivery<E>) -> Result<Option<ReservationKey>, Error>;
    }

    forward! {
        pub(crate) fn goal(&self) -> Goal;
        pub(crate) fn has_reached(&self, goal: Goal) -> bool;
        pub(crate) fn has_delivered(&self, sequence: u64) -> bool;
        pub(crate) fn driver_alarm(&self) -> Instant;
        pub(crate) fn needs_exact_stamps(&self) -> bool;
        pub(crate) fn ended_at(&self, key: impl Key) -> Option<Instant>;
        pub(crate) fn read_position(&self, key: SubscriptionKey) -> Option<Position>;
        pub(crate) fn peek(&self, key: SubscriptionKey, peek: &mut Peek, weight_left: &mut usize, staged: &mut Staged<E>);
        pub(crate) fn next_occupant_within(&self, cursor: &mut OccupantCursor, budget: &mut Budget) -> Option<Occupant>;
        #[cfg(feature = "alloc")]
        pub(crate) fn counters(&self) -> crate::types::Counters;
    }
}

impl<E, S: Storage> fmt::Debug for Router<E, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        either!(self, engine => engine.fmt(f))
    }
}
