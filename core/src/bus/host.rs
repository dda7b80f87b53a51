//! The one extension point: what an adapter supplies to get a [`Bus`](crate::Bus).

use core::fmt;
use core::task::{Context, Poll, Waker};

use crate::arena::Storage;
use crate::router::{Reentry, Router};
use crate::types::{Instant, Limits, Tagged};

/// A cheap handle to a lock around a [`BusState`], and to a clock.
///
/// An adapter also runs a driver, which calls [`Bus::drive`](crate::Bus::drive) and sleeps as
/// it is told. Without one, events are still delivered, but a deadline fires only when a
/// later call happens to notice it.
pub trait Host: Clone {
    /// What is published.
    type Event: Tagged;
    /// Where the router's arenas live.
    type Storage: Storage;

    /// The rate of the clock.
    const TICKS_PER_SECOND: u32;

    /// Ticks that are added to each duration so that it cannot end early: 1 for a counter
    /// that may be about to tick when it is read, 0 for an exact or simulated clock.
    const CLOCK_LAG: u64 = 0;

    /// Reads the clock, perhaps under the lock. It may jump or stand still; a step backwards
    /// is ignored.
    fn now(&self) -> Instant;

    /// The ticks for which a busy bus may put off reading the clock for a wait's deadline, so that
    /// one reading serves many. The deadline is then that much late, or as late as the driver is.
    ///
    /// It applies only to durations of 100 times this or more, and to heap storage. It has to be 0
    /// if the bus has no driver, or if the clock can jump.
    #[inline]
    fn clock_slack(&self) -> u64 {
        0
    }

    /// Runs `work` with the state locked. The lock need not be re-entrant, and must stay
    /// usable after `work` panics.
    fn lock<R>(&self, work: impl FnOnce(&mut BusState<Self::Event, Self::Storage>) -> R) -> R;

    /// Wraps each poll of a future or stream. An executor's adapter can return `Pending` in
    /// place of calling `poll`, so that a task that always has events still yields.
    #[inline]
    fn cooperate<T>(
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        poll(cx)
    }
}

/// A [`Host`] that can build its own router and start its own driver, which gives its bus
/// [`Bus::new`](crate::Bus::new).
pub trait Launch: Host {
    /// Why it could not start.
    type Error: core::error::Error;

    /// Builds a router with these limits and starts its driver.
    ///
    /// # Errors
    /// If either fails.
    fn launch(limits: Limits) -> Result<Self, Self::Error>;
}

/// What a [`Host`] keeps under its lock. Dropping it wakes the driver, which can then end.
#[repr(C)]
pub struct BusState<E, S: Storage> {
    /// The driver, while it sleeps, and when it will wake by itself.
    pub(super) driver: Option<Waker>,
    pub(super) alarm: Instant,
    pub(super) reentry: Reentry,
    /// Last, so that a small core reaches the other fields in one instruction.
    pub(super) router: Router<E, S>,
}

impl<E, S: Storage> BusState<E, S> {
    /// The state of a bus around `router`.
    pub const fn new(router: Router<E, S>) -> Self {
        Self { router, driver: None, alarm: Instant::ZERO, reentry: Reentry::NONE }
    }
}

#[cfg(feature = "std")]
impl<E: Tagged> BusState<E, crate::arena::Heap> {
    /// The state of a bus on the heap, with a random epoch and hash key.
    ///
    /// # Errors
    /// If a pool is too large to index or to reserve.
    pub fn with_limits(limits: Limits) -> Result<Self, crate::types::LimitsError> {
        use std::hash::{BuildHasher, RandomState};

        let mut router = Router::with_limits(limits)?;
        let random = RandomState::new();
        // The epoch is kept to 53 bits, so that it survives a trip through JavaScript.
        router.seed(random.hash_one("epoch") >> 11, random.hash_one("hash key"));
        Ok(Self::new(router))
    }
}

impl<E, S: Storage> Drop for BusState<E, S> {
    fn drop(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }
}

impl<E, S: Storage> fmt::Debug for BusState<E, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BusState").field(&self.router).finish()
    }
}

/// Declares an adapter's aliases for every type that names a [`Host`], which is `$host<E>`.
#[doc(hidden)]
#[macro_export]
macro_rules! __host_aliases {
    ($host:ident) => {
        $crate::__host_aliases!($host: Bus, Periodic, Reservation, Scope, Sending, Subscription, Tick, Timer, Wait, Worker);

        /// [`tagbus_core::Gather`] on this adapter.
        pub type Gather<E = $crate::Event, R = $crate::HashRoster<E>> = $crate::Gather<$host<E>, R>;

        /// [`tagbus_core::Requests`] on this adapter, with replies of type `T`.
        pub type Requests<T, E = $crate::Event, const N: usize = 0> = $crate::Requests<$host<E>, T, N>;
        /// [`tagbus_core::Response`] on this adapter.
        pub type Response<'a, T, E = $crate::Event, const N: usize = 0> =
            $crate::Response<'a, $host<E>, T, N>;
        /// [`tagbus_core::Server`] on this adapter, for requests `Q` and replies `R`.
        pub type Server<Q, R, E = $crate::Event> = $crate::Server<$host<E>, Q, R>;
        /// [`tagbus_core::Caller`] on this adapter, for a reply of type `R`.
        pub type Caller<R, E = $crate::Event> = $crate::Caller<$host<E>, R>;
        /// [`tagbus_core::Within`] on this adapter.
        pub type Within<F, E = $crate::Event> = $crate::Within<$host<E>, F>;
    };
    ($host:ident: $($name:ident),*) => {$(
        #[doc = concat!("[`tagbus_core::", stringify!($name), "`] on this adapter, for events of type `E`.")]
        pub type $name<E = $crate::Event> = $crate::$name<$host<E>>;
    )*};
}

#[cfg(feature = "_audit")]
#[doc(hidden)]
impl<E: Tagged, S: Storage> BusState<E, S> {
    /// Panics if anything in the router is inconsistent.
    pub fn audit(&mut self) {
        self.router.audit();
    }
}
