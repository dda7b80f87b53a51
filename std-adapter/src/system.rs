//! What the adapter takes from the system. Under `--cfg loom` it is all modelled, and the rest
//! of the crate is checked as it is.

#[cfg(loom)]
pub(crate) use modelled::*;
#[cfg(not(loom))]
pub(crate) use real::*;

#[cfg(not(loom))]
mod real {
    use std::sync::PoisonError;
    pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};
    use std::time::Duration;
    pub(crate) use std::time::Instant as Stopwatch;
    pub(crate) use std::{thread, thread_local};

    /// Sleeps until it is notified, or for at most `timeout`. It may also wake for no reason.
    pub(crate) fn wait_for<'a, T>(
        condvar: &Condvar,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> MutexGuard<'a, T> {
        condvar.wait_timeout(guard, timeout).unwrap_or_else(PoisonError::into_inner).0
    }
}

#[cfg(loom)]
mod modelled {
    use std::cell::Cell;
    use std::time::Duration;

    pub(crate) use loom::sync::{Condvar, Mutex, MutexGuard};
    pub(crate) use loom::thread;

    /// Loom's own does not take a `const` block.
    macro_rules! modelled_thread_local {
        ($(#[$meta:meta])* static $name:ident: $type:ty = $value:expr;) => {
            loom::thread_local!(static $name: $type = { $value });
        };
    }
    pub(crate) use modelled_thread_local as thread_local;

    std::thread_local! {
        /// Loom runs all of a model's threads on one of the system's.
        static ELAPSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    }

    pub(crate) struct Stopwatch;

    impl Stopwatch {
        pub(crate) fn now() -> Self {
            ELAPSED.set(Duration::ZERO);
            Self
        }

        pub(crate) fn elapsed(&self) -> Duration {
            ELAPSED.get()
        }
    }

    /// A short sleep passes at once. A long one never does, so relying on it is a deadlock.
    pub(crate) fn wait_for<'a, T>(
        condvar: &Condvar,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> MutexGuard<'a, T> {
        if timeout > Duration::from_secs(10) {
            return condvar.wait(guard).unwrap();
        }
        ELAPSED.set(ELAPSED.get() + timeout);
        guard
    }
}
