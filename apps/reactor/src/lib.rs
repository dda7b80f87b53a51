//! Reactions, schedules and workers for SaltStack's event bus that cannot run away.
//!
//! Each rule is a task with a scope on a bus of the reactor's own, so nothing that a rule does
//! can take a reader's room. A `trigger` is an event with the `chain` of reactions that led to
//! it. The `engine` decides what is done and when, and leaves the doing to its world: the live
//! [`Reactor`], or a [`DryRun`] on a simulated clock.
//!
//! This is a part of the `tagbus` command, and has no API: anything here may change.

#![doc(hidden)]

mod action;
mod calendar;
mod chain;
mod config;
mod cron;
mod dry_run;
mod engine;
mod job;
mod live;
mod rate;
mod stats;
mod storm;
mod template;
mod trigger;
mod workers;

pub use self::calendar::Times;
pub use self::config::{Limit, Options, Reaction, Rules, Schedule, Worker};
pub use self::dry_run::{DryRun, Step};
pub use self::live::{Outlet, Reactor};
pub use self::stats::{PoolStats, RuleStats, Stats};
pub use self::workers::become_keeper_if_asked;

/// The start of a text from outside, for a log line or a reason.
fn excerpt(text: &str) -> &str {
    tagbus_service::excerpt(text, 500)
}

/// Whether a character can be part of a word in any script, with its accents. Nothing outside
/// ASCII means anything to a glob or a shell, unless it is a space.
fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || !(character.is_ascii() || character.is_whitespace() || character.is_control())
}
