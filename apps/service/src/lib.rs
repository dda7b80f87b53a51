//! What the parts of the command share: config files, the log, and facts about the process.
//!
//! This is a part of the `tagbus` command, and has no API: anything here may change.

#![doc(hidden)]

pub mod file;
pub mod housekeeping;
pub mod log;
pub mod process;
pub mod sample;
mod sync;
pub mod texts;
pub mod units;
pub mod window;

pub use self::sample::BUDGET_DEFAULT;
pub use self::sync::lock;

/// The start of a text from outside, for a log line or a message.
pub fn excerpt(text: &str, len_max: usize) -> &str {
    &text[..text.floor_char_boundary(len_max)]
}
