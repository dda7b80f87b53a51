//! How the adapters take their mutex.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

/// Pauses of the processor before each further try. Together they take some microseconds.
const PAUSES: [u32; 3] = [128, 128, 256];

/// Locks `mutex`, poisoned or not. User code runs before any link changes, so a panic leaves the
/// state whole.
///
/// Two busy threads that took turns call by call would spend their time moving the router
/// between their caches. One that finds the lock taken therefore stays away long enough for
/// the other to make many calls, and only then joins the queue.
#[inline(always)]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    try_lock(mutex).unwrap_or_else(|| lock_later(mutex))
}

#[inline(always)]
fn try_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

#[cold]
fn lock_later<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let guard = PAUSES.into_iter().find_map(|pauses| {
        (0..pauses).for_each(|_| core::hint::spin_loop());
        try_lock(mutex)
    });
    guard.unwrap_or_else(|| mutex.lock().unwrap_or_else(PoisonError::into_inner))
}
