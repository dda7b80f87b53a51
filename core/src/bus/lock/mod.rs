//! The lock that the adapters put around a bus.
//!
//! The lock is only ever kept for one bounded step, so its owner never has to wake anyone, and
//! taking and releasing it cost one atomic instruction together. Std's mutex needs two.
//!
//! A thread that finds it taken backs off for a moment. If that is not enough, the thread joins a
//! queue and sleeps. The first in the queue asks for the lock, and all others then stand back.
//! So however many threads there are, only one of them spins, and none can starve.

mod system;
mod turnstile;

use core::panic::{RefUnwindSafe, UnwindSafe};
use core::sync::atomic::Ordering::Relaxed;

use self::system::{AtomicBool, BACKOFFS, Guard, RawLock, SPINS, give_way};
use self::turnstile::Turnstile;

/// A fair lock for short critical sections. A panic does not poison it: user code runs before the
/// router changes anything.
#[derive(Debug)]
pub struct Lock<T> {
    /// The first thread in the queue is asking for the lock. It is only a hint.
    is_wanted: AtomicBool,
    raw: RawLock<T>,
    turnstile: Turnstile,
}

impl<T> Lock<T> {
    /// An open lock.
    pub fn new(value: T) -> Self {
        Self {
            is_wanted: AtomicBool::new(false),
            raw: RawLock::new(value),
            turnstile: Turnstile::new(),
        }
    }

    /// Runs `work` with the lock taken.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let guard = if self.is_wanted.load(Relaxed) { None } else { self.raw.try_lock() };
        work(&mut guard.unwrap_or_else(|| self.wait()))
    }

    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        let backoffs = BACKOFFS.iter().take_while(|_| !self.is_wanted.load(Relaxed));
        if let Some(guard) = backoffs.copied().find_map(|pauses| self.raw.try_lock_after(pauses)) {
            return guard;
        }
        self.turnstile.pass(|| {
            self.is_wanted.store(true, Relaxed);
            let guard = loop {
                match (0..SPINS).find_map(|_| self.raw.try_lock_after(1)) {
                    Some(guard) => break guard,
                    // No step takes this long, so the lock's owner has lost its core.
                    None => give_way(),
                }
            };
            self.is_wanted.store(false, Relaxed);
            guard
        })
    }
}

impl<T> UnwindSafe for Lock<T> {}

impl<T> RefUnwindSafe for Lock<T> {}

#[cfg(test)]
mod tests {
    use core::time::Duration;
    use std::thread;
    use std::vec::Vec;

    use super::*;

    #[test]
    fn threads_get_in_one_at_a_time_however_long_each_stays() {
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
    fn threads_that_have_queued_get_in_in_order_and_before_one_that_comes_back() {
        let lock = &Lock::new(Vec::new());
        thread::scope(|threads| {
            lock.with(|_| {
                for number in 0..100 {
                    threads.spawn(move || lock.with(|order| order.push(number)));
                    while lock.turnstile.len() <= number || !lock.is_wanted.load(Relaxed) {
                        thread::yield_now();
                    }
                }
            });
            assert_eq!(lock.with(|order| order.first().copied()), Some(0));
        });
        assert!(lock.with(|order| order.iter().copied().eq(0..100)));
    }

    #[test]
    fn it_can_be_used_after_a_panic() {
        let lock = Lock::new(1);
        assert!(std::panic::catch_unwind(|| lock.with(|_| panic!("under the lock"))).is_err());
        assert_eq!(lock.with(|value| *value), 1);
    }
}
