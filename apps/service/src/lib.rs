//! What the parts of the command share: config files, the log, and facts about the process.
//!
//! This is a part of the `tagbus` command, and has no API: anything here may change.

#![doc(hidden)]

pub mod file;
pub mod highstate;
pub mod housekeeping;
pub mod log;
pub mod process;
pub mod process_tree;
pub mod salt_processes;
pub mod sample;
mod sync;
mod text;
pub mod texts;
pub mod units;
pub mod window;

pub use self::sample::BUDGET_DEFAULT;
pub use self::sync::lock;
pub use self::text::excerpt;
