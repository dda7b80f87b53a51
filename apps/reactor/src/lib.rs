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
mod arguments;
mod aside;
mod calendar;
mod call;
mod chain;
mod config;
mod cron;
mod dry_run;
mod engine;
mod job;
mod live;
mod rate;
mod sls;
mod stats;
mod storm;
mod template;
mod text;
mod trigger;
mod workers;

pub use self::calendar::Times;
pub use self::config::{Limit, Options, Reaction, Rules, SaltReactor, Schedule, Worker};
pub use self::dry_run::{DryRun, Step};
pub use self::live::{Outlet, Reactor};
pub use self::stats::{PoolStats, RuleStats, Stats};

/// Workers and costly expressions are run by way of the program that runs the reactor, so its `main`
/// must call this first. It returns at once unless the process is such a helper.
pub fn become_helper_if_asked() {
    workers::become_keeper_if_asked();
    template::become_evaluator_if_asked();
}
