//! The lock that the adapters put around a bus.

use core::hint::spin_loop;
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use spin::mutex::{SpinMutex, SpinMutexGuard};

/// Pauses of the processor, of some 20 ns each: between polite tries, and for all of an insistent one.
const POLITE_PAUSES: usize = 128;
const INSISTENT_PAUSES: usize = 512;
const POLITE_TRIES: usize = 4;

/// A holder who outlasts an insistent try has probably lost its core. Yielding gives it one
/// unless it has a lower priority, and sleeping always does.
const YIELDS: usize = 4;
const NAP: Duration = Duration::from_micros(20);

/// A lock for holds that are short and bounded. Its holder never has to wake anyone, so a hold
/// costs one atomic instruction.
///
/// Two busy threads that took turns call by call would spend their time moving the router between
/// their caches, so one that finds the lock taken first stays away while the other makes many
/// calls. Then it insists, and goes before a thread that is only coming back for its next step.
#[derive(Debug)]
pub struct Lock<T> {
    /// Only a hint. Whoever gets in after waiting clears it, in case its setter has lost its core.
    is_wanted: AtomicBool,
    mutex: SpinMutex<T>,
}

impl<T> Lock<T> {
    /// An open lock.
    pub fn new(value: T) -> Self {
        Self { is_wanted: AtomicBool::new(false), mutex: SpinMutex::new(value) }
    }

    /// A panic does not poison it: user code runs before any link changes.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.try_politely().unwrap_or_else(|| self.wait()))
    }

    #[inline(always)]
    fn try_politely(&self) -> Option<SpinMutexGuard<'_, T>> {
        if self.is_wanted.load(Relaxed) { None } else { self.mutex.try_lock() }
    }

    fn try_insistently(&self) -> Option<SpinMutexGuard<'_, T>> {
        let guard = (0..INSISTENT_PAUSES).find_map(|_| {
            if !self.is_wanted.load(Relaxed) {
                self.is_wanted.store(true, Relaxed);
            }
            self.try_after(1)
        });
        self.is_wanted.store(false, Relaxed);
        guard
    }

    fn try_after(&self, pauses: usize) -> Option<SpinMutexGuard<'_, T>> {
        (0..pauses).for_each(|_| spin_loop());
        // Only looking leaves the holder's cache alone.
        let guard = if self.mutex.is_locked() { None } else { self.mutex.try_lock() };
        guard.inspect(|_| self.is_wanted.store(false, Relaxed))
    }

    #[cold]
    fn wait(&self) -> SpinMutexGuard<'_, T> {
        let mut guard = (0..POLITE_TRIES).find_map(|_| self.try_after(POLITE_PAUSES));
        let mut yields = 0..YIELDS;
        loop {
            if let Some(guard) = guard.take().or_else(|| self.try_insistently()) {
                return guard;
            }
            match yields.next() {
                Some(_) => std::thread::yield_now(),
                None => std::thread::sleep(NAP),
            }
        }
    }
}

impl<T> UnwindSafe for Lock<T> {}

impl<T> RefUnwindSafe for Lock<T> {}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn threads_get_in_one_at_a_time_however_long_the_holds() {
        let lock = Lock::new(0);
        let add = |turn: u32| {
            lock.with(|count| {
                let before = *count;
                if turn.is_multiple_of(1000) {
                    thread::sleep(Duration::from_millis(2));
                }
                *count = before + 1;
            });
        };
        thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(|| (0..5000).for_each(add))));
        assert_eq!(lock.with(|count| *count), 20_000);
    }

    #[test]
    fn a_newcomer_stands_back_for_a_thread_that_insists_but_only_once() {
        let lock = Lock::new(());
        lock.is_wanted.store(true, Relaxed);
        assert!(lock.try_politely().is_none());
        lock.with(|()| {});
        assert!(lock.try_politely().is_some());
    }

    #[test]
    fn it_can_be_used_after_a_panic() {
        let lock = Lock::new(1);
        assert!(std::panic::catch_unwind(|| lock.with(|_| panic!("in a hold"))).is_err());
        assert_eq!(lock.with(|value| *value), 1);
    }
}
