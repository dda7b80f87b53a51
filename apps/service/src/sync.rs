//! Locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Takes a lock whose contents no panic leaves half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
