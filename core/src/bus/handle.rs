//! The handle to a bus, and the calls that only look at it.

use core::fmt;
use core::time::Duration;

use super::host::{Host, Launch};
use crate::arena::Budget;
use crate::router::{Gauge, Occupant, OccupantCursor};
use crate::types::sizes::BATCH_LEN;
use crate::types::{Deadline, Instant, Limits, Pool, Position, duration_of};

/// A handle to an event bus. Clones share the bus, which lives until the last handle, scope
/// and future are gone.
///
/// Each adapter has an alias that fills in `H`. To bound or end several listeners together, open a
/// [`Scope`](crate::Scope).
///
/// ```
/// use tagbus_std::{Bus, Event, Limits, Pattern};
///
/// let bus = Bus::new(Limits::default());
/// let mut readings = bus.subscribe(Pattern::prefix("sensor/"), 100)?;
///
/// bus.publish(Event::new("sensor/7", 21.5))?;
/// assert_eq!(readings.try_recv()?.map(|reading| *reading.payload()), Some(21.5));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Bus<H> {
    pub(super) host: H,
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

    /// As [`Router::prefault`](crate::raw::Router::prefault). It keeps the lock throughout, so call it
    /// at the start.
    #[cfg(feature = "alloc")]
    pub fn prefault(&self) {
        self.host.lock(|state| state.router.prefault());
    }

    /// The limits that it was built with.
    pub fn limits(&self) -> Limits {
        self.host.lock(|state| *state.router.limits())
    }

    /// The use of one pool.
    pub fn gauge(&self, pool: Pool) -> Gauge {
        self.host.lock(|state| state.router.gauge(pool))
    }

    /// How much it has published, delivered, lost and timed out in its whole life.
    #[cfg(feature = "alloc")]
    pub fn counters(&self) -> crate::types::Counters {
        self.host.lock(|state| state.router.counters())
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
        deadline.resolve(now, H::TICKS_PER_SECOND, H::CLOCK_LAG)
    }
}

impl<H> fmt::Debug for Bus<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bus").finish_non_exhaustive()
    }
}
