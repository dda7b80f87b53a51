//! What the lock takes from the system. Under `--cfg loom` these are modelled, and the lock itself
//! is checked as it is.

#[cfg(loom)]
pub(super) use self::modelled::*;
#[cfg(not(loom))]
pub(super) use self::real::*;

#[cfg(not(loom))]
mod real {
    pub(crate) use core::sync::atomic::AtomicBool;
    use core::time::Duration;
    pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};
    use std::time::Instant;

    use spin::mutex::SpinMutex;
    pub(crate) use spin::mutex::SpinMutexGuard as Guard;

    /// Pauses of the processor, of some 20 ns each. Together they outlast a common call.
    pub(crate) const BACKOFFS: &[u32] = &[1, 2, 4, 8, 16];

    /// So many pauses outlast a step that uses its whole budget.
    pub(crate) const SPINS: u32 = 512;

    /// A sleep this short lasts some 70 µs on Linux.
    const NAP: Duration = Duration::from_micros(20);

    #[derive(Debug)]
    pub(crate) struct RawLock<T>(SpinMutex<T>);

    impl<T> RawLock<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(SpinMutex::new(value))
        }

        #[inline]
        pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
            self.0.try_lock()
        }

        pub(crate) fn try_lock_after(&self, pauses: u32) -> Option<Guard<'_, T>> {
            (0..pauses).for_each(|_| core::hint::spin_loop());
            // Only looking leaves the owner's cache alone.
            if self.0.is_locked() { None } else { self.0.try_lock() }
        }
    }

    /// A sleep frees the core for a thread of any priority, which a yield does not.
    pub(crate) fn give_way() {
        std::thread::sleep(NAP);
    }

    /// The time for which a thread that has queued is left alone with the lock.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Slice(Option<Instant>);

    impl Slice {
        pub(crate) const OVER: Self = Self(None);

        pub(crate) fn begin() -> Self {
            Self(Some(Instant::now()))
        }

        pub(crate) fn wait_out(self) {
            if self.0.is_some_and(|start| start.elapsed() < 3 * NAP) {
                give_way();
            }
        }
    }

    #[test]
    fn a_free_lock_is_taken_at_once_and_a_fresh_slice_is_slept_through() {
        assert!(RawLock::new(()).try_lock().is_some());
        let start = Instant::now();
        Slice::begin().wait_out();
        assert!(start.elapsed() >= NAP);
    }
}

#[cfg(loom)]
mod modelled {
    pub(crate) use loom::sync::atomic::AtomicBool;
    pub(crate) use loom::sync::{Condvar, Mutex, MutexGuard, MutexGuard as Guard};
    pub(crate) use loom::thread::yield_now as give_way;

    pub(crate) const BACKOFFS: &[u32] = &[1];
    pub(crate) const SPINS: u32 = 1;

    #[derive(Debug)]
    pub(crate) struct RawLock<T>(Mutex<T>);

    impl<T> RawLock<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(Mutex::new(value))
        }

        pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
            self.0.try_lock().ok()
        }

        pub(crate) fn try_lock_after(&self, _pauses: u32) -> Option<Guard<'_, T>> {
            self.try_lock()
        }
    }

    /// Loom has no time, and tries every order of the threads anyway.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Slice;

    impl Slice {
        pub(crate) const OVER: Self = Self;

        pub(crate) fn begin() -> Self {
            Self
        }

        pub(crate) fn wait_out(self) {}
    }
}
