//! The lock that the adapters put around a bus.

use core::hint::spin_loop;
use core::sync::atomic::AtomicU32;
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
    insisting: AtomicU32,
    mutex: SpinMutex<T>,
}

impl<T> Lock<T> {
    /// An open lock.
    pub fn new(value: T) -> Self {
        Self { insisting: AtomicU32::new(0), mutex: SpinMutex::new(value) }
    }

    /// A panic does not poison it: user code runs before any link changes.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.try_politely().unwrap_or_else(|| self.wait()))
    }

    #[inline(always)]
    fn try_politely(&self) -> Option<SpinMutexGuard<'_, T>> {
        if self.insisting.load(Relaxed) > 0 { None } else { self.mutex.try_lock() }
    }

    fn try_insistently(&self) -> Option<SpinMutexGuard<'_, T>> {
        self.insisting.fetch_add(1, Relaxed);
        let guard = (0..INSISTENT_PAUSES).find_map(|_| {
            spin_loop();
            if self.mutex.is_locked() { None } else { self.mutex.try_lock() }
        });
        self.insisting.fetch_sub(1, Relaxed);
        guard
    }

    #[cold]
    fn wait(&self) -> SpinMutexGuard<'_, T> {
        let mut guard = (0..POLITE_TRIES).find_map(|_| {
            (0..POLITE_PAUSES).for_each(|_| spin_loop());
            self.try_politely()
        });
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
        assert_eq!((lock.with(|count| *count), lock.insisting.load(Relaxed)), (20_000, 0));
    }

    #[test]
    fn a_newcomer_stands_back_for_a_thread_that_insists() {
        let lock = Lock::new(());
        assert!(lock.try_politely().is_some());
        lock.insisting.store(1, Relaxed);
        assert!(lock.try_politely().is_none() && lock.try_insistently().is_some());
    }
}
