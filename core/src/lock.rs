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
