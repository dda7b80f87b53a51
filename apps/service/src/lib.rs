//! What the parts of the command share: config files, the log, and facts about the process.
//!
//! This is a part of the `tagbus` command, and has no API: anything here may change.

#![doc(hidden)]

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

/// The start of a text from outside, for a log line or a message.
pub fn excerpt(text: &str, len_max: usize) -> &str {
    &text[..text.floor_char_boundary(len_max)]
}
