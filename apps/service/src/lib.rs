//! What tagbus's daemon and gateway share: config files, the log, and facts about the process.

pub mod file;
pub mod log;
pub mod process;
pub mod sample;
pub mod texts;
pub mod units;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The daemon's budget for events, unless one is set.
pub const BUDGET_DEFAULT: usize = 128 << 20;

/// Takes a lock whose contents no panic leaves half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
