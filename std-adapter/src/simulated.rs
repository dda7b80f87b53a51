//! A bus whose clock moves only when it is told to, for tests and for replaying recordings.
//!
//! ```
//! use std::time::Duration;
//! use tagbus_std::{Ended, Limits, simulated};
//!
//! let bus = simulated::Bus::<&str>::new(Limits::default());
//! let scope = bus.scope("test")?;
//! let mut wait = scope.wait("never", Duration::from_secs(3600))?;
//! bus.host().advance(Duration::from_secs(3600));
//! assert_eq!(wait.try_take(), Err(Ended::TimedOut));
//! # Ok::<(), tagbus_std::Error>(())
//! ```

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::time::Duration;

use tagbus_core::__private::Lock;
use tagbus_core::adapter::{BusState, Drive, Launch};
use tagbus_core::raw::Heap;
use tagbus_core::{Host, Instant, Limits, LimitsError, Tagged};

tagbus_core::__host_aliases!(Simulated);

/// The [`Host`] behind this module's [`Bus`]. It has no thread, and a tick is a nanosecond.
pub struct Simulated<E>(Arc<Shared<E>>);

struct Shared<E> {
    state: Lock<BusState<E, Heap>>,
    ticks: AtomicU64,
}

impl<E: Tagged> Simulated<E> {
    /// Moves the clock on in one jump, and ends whatever is then due.
    ///
    /// Returns the next time at which something may be, which can be [`Instant::NEVER`].
    pub fn advance(&self, by: Duration) -> Instant {
        self.advance_to(self.now().plus(Instant::from_elapsed(by, Self::TICKS_PER_SECOND).ticks()))
    }

    /// Like [`advance`](Self::advance), to a given time. The clock never moves back.
    pub fn advance_to(&self, time: Instant) -> Instant {
        self.0.ticks.fetch_max(time.ticks(), Ordering::Relaxed);
        let bus = Bus::from_host(self.clone());
        loop {
            match bus.drive(Waker::noop()) {
                Drive::Again => {}
                Drive::Sleep(until) => return until,
                Drive::Stop => return Instant::NEVER,
            }
        }
    }
}

impl<E: Tagged> Host for Simulated<E> {
    type Event = E;
    type Storage = Heap;

    const TICKS_PER_SECOND: u32 = 1_000_000_000;

    fn now(&self) -> Instant {
        Instant::from_ticks(self.0.ticks.load(Ordering::Relaxed))
    }

    fn lock<R>(&self, work: impl FnOnce(&mut BusState<E, Heap>) -> R) -> R {
        self.0.state.with(work)
    }
}

impl<E: Tagged> Launch for Simulated<E> {
    type Error = LimitsError;

    fn launch(limits: Limits) -> Result<Self, LimitsError> {
        Ok(Self(Arc::new(Shared {
            state: Lock::new(BusState::with_limits(limits)?),
            ticks: AtomicU64::new(0),
        })))
    }
}

impl<E> Clone for Simulated<E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<E> fmt::Debug for Simulated<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulated").field("ticks", &self.0.ticks).finish_non_exhaustive()
    }
}
