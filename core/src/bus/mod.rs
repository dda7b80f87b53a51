//! The shared router, with handles that clean up after themselves and can be awaited.
//!
//! All of it is written once, over [`Host`].

mod driver;
mod host;
mod listening;
mod locking;
mod peek;
#[cfg(feature = "alloc")]
mod reservation;
mod scope;
mod send;
#[cfg(feature = "critical-section")]
mod static_bus;
mod subscription;
mod timer;
mod wait;

use core::fmt;
use core::task::Poll;
use core::time::Duration;

pub use self::driver::Drive;
pub use self::host::{BusState, Host, Launch};
use self::locking::RouterOf;
pub use self::peek::Peeked;
#[cfg(feature = "alloc")]
pub use self::reservation::Reservation;
pub use self::scope::Scope;
pub use self::send::Sending;
#[cfg(feature = "critical-section")]
pub use self::static_bus::{Clock, StaticBus};
pub use self::subscription::Subscription;
pub use self::timer::{Timer, Within};
pub use self::wait::Wait;
use crate::budget::Budget;
use crate::router::Origin;
use crate::time::{Ticks, duration_of};
use crate::width::BATCH_LEN;
use crate::{
    Deadline, Ended, Error, Gauge, Instant, Label, Limits, Occupant, OccupantCursor, Pool,
    Position, Quota, Refused, ScopeId,
};

/// A handle to an event bus. Clones share the bus, which lives until the last handle, scope
/// and future are gone.
///
/// Each adapter has an alias that fills in `H`.
#[derive(Clone, Copy)]
pub struct Bus<H> {
    host: H,
}

impl<H: Launch> Bus<H> {
    /// Starts a bus. It reserves all its memory now, and never allocates again.
    ///
    /// # Panics
    /// Where [`try_new`](Self::try_new) would fail.
    #[track_caller]
    pub fn new(limits: Limits) -> Self {
        match Self::try_new(limits) {
            Ok(bus) => bus,
            Err(error) => panic!("cannot start the bus: {error}"),
        }
    }

    /// Starts a bus, for limits that come from outside.
    ///
    /// # Errors
    /// If the memory cannot be reserved, or the adapter cannot start its driver.
    pub fn try_new(limits: Limits) -> Result<Self, H::Error> {
        H::launch(limits).map(Self::from_host)
    }
}

impl<H: Host> Bus<H> {
    /// The bus that `host` is a handle to.
    pub const fn from_host(host: H) -> Self {
        Self { host }
    }

    /// The adapter's own handle.
    pub fn host(&self) -> &H {
        &self.host
    }

    /// Opens a scope with no quota and no deadline.
    ///
    /// # Errors
    /// If there is no room, or the bus has been shut down.
    pub fn scope(&self, label: impl Into<Label>) -> Result<Scope<H>, Error> {
        self.scope_with(label, Quota::UNLIMITED, None)
    }

    /// Opens a scope with a quota and a deadline.
    ///
    /// At the deadline, all that the scope owns ends with [`Ended::ScopeTimedOut`] and the
    /// scope refuses new work. What had arrived by then stays readable until it is closed.
    ///
    /// # Errors
    /// If there is no room, or the bus has been shut down.
    pub fn scope_with(
        &self,
        label: impl Into<Label>,
        quota: Quota,
        deadline: impl Into<Deadline>,
    ) -> Result<Scope<H>, Error> {
        Scope::open(self, None, label.into(), quota, deadline.into())
    }

    /// Closes a scope by its id, as when a report shows that it was forgotten. Returns
    /// whether it was open.
    pub fn close_scope(&self, id: ScopeId) -> bool {
        self.run(|router| router.close_scope(id))
    }

    /// Publishes an event to those who are listening now. It never waits for a reader.
    ///
    /// The caller does the delivering, a bounded step for each hold of the lock.
    ///
    /// # Errors
    /// Hands the event back if a subscription [holds](crate::Overflow::Hold) it, if it is too
    /// large, if the store is full of what cannot be evicted, or after a shutdown.
    #[inline]
    pub fn publish(&self, event: H::Event) -> Result<Position, Refused<H::Event>> {
        self.publish_for(event, None)
    }

    #[inline]
    pub(crate) fn publish_for(
        &self,
        event: H::Event,
        origin: Option<Origin>,
    ) -> Result<Position, Refused<H::Event>> {
        // It is lent to the lock, so that neither a refusal nor a panic drops it in there.
        let mut event = Some(event);
        let result = self.retry(|router, deferred| {
            self.stamp(router);
            router.publish_lent(&mut event, origin, deferred)
        });
        result.map_err(|error| Refused::from_lent(error, event))
    }

    /// Reads the clock for an event that is about to be published, if that is needed.
    ///
    /// A reading costs as much as the rest of the publish, and the driver notices deadlines
    /// anyway. One now and then keeps them firing when a hot publisher keeps the driver out.
    #[inline]
    fn stamp(&self, router: &mut RouterOf<H>) {
        if router.needs_exact_stamps() || router.position().sequence % 32 == 31 {
            router.advance(self.host.now());
        }
    }

    /// Ends everything on the bus with [`Ended::Shutdown`], and refuses all further work.
    ///
    /// Events that were already accepted are delivered first, and stay readable.
    pub fn shutdown(&self) {
        self.stop(Ended::Shutdown);
    }

    /// The position of the newest event, from which a subscription can later resume.
    pub fn position(&self) -> Position {
        self.host.lock(|state| state.router.position())
    }

    /// The time on the bus's clock, which never goes back.
    pub fn now(&self) -> Instant {
        let now = self.host.now();
        self.host.lock(|state| {
            state.router.advance(now);
            state.router.now().max(now)
        })
    }

    /// The instant that is at least `duration` from now.
    pub fn after(&self, duration: Duration) -> Instant {
        Self::resolve(duration.into(), self.now())
    }

    /// The time between two instants of this bus, or zero if they are in the wrong order.
    pub fn between(&self, earlier: Instant, later: Instant) -> Duration {
        duration_of(later.since(earlier), H::TICKS_PER_SECOND)
    }

    /// As [`Router::prefault`](crate::Router::prefault). It holds the lock throughout, so call it
    /// at the start.
    #[cfg(feature = "alloc")]
    pub fn prefault(&self) {
        self.host.lock(|state| state.router.prefault());
    }

    /// The use of one pool.
    pub fn gauge(&self, pool: Pool) -> Gauge {
        self.host.lock(|state| state.router.gauge(pool))
    }

    /// The use of every pool, all taken at one moment.
    pub fn gauges(&self) -> impl Iterator<Item = (Pool, Gauge)> + use<H> {
        let gauges: [_; Pool::ALL.len()] = self
            .host
            .lock(|state| core::array::from_fn(|index| state.router.gauge(Pool::ALL[index])));
        Pool::ALL.iter().copied().zip(gauges)
    }

    /// Calls `visit`, outside the lock, for each scope and listener. It does not allocate.
    ///
    /// The bus goes on working meanwhile. Whatever lives through the whole walk is visited once.
    pub fn for_each_occupant(&self, mut visit: impl FnMut(Occupant)) {
        let mut cursor = OccupantCursor::default();
        let mut batch = heapless::Vec::<_, BATCH_LEN>::new();
        while !cursor.is_finished() {
            self.host.lock(|state| {
                let budget = &mut Budget::new(state.router.limits().step_budget);
                let found =
                    core::iter::from_fn(|| state.router.next_occupant_within(&mut cursor, budget));
                batch.extend(found.take(BATCH_LEN));
            });
            batch.drain(..).for_each(&mut visit);
        }
    }

    #[inline]
    pub(crate) fn resolve(deadline: Deadline, now: Instant) -> Instant {
        match deadline {
            Deadline::Never => Instant::NEVER,
            Deadline::At(instant) => instant,
            Deadline::After(duration) => {
                now.plus(Ticks::of(duration, H::TICKS_PER_SECOND).rounded_up()).plus(H::CLOCK_LAG)
            }
        }
    }
}

impl<H> fmt::Debug for Bus<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bus").finish_non_exhaustive()
    }
}

/// What every call that never waits returns.
#[inline]
pub(crate) fn ready_now<T, E>(poll: Poll<Result<T, E>>) -> Result<Option<T>, E> {
    match poll {
        Poll::Ready(outcome) => outcome.map(Some),
        Poll::Pending => Ok(None),
    }
}
