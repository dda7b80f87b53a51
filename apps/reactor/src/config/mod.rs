//! The tables of the daemon's config that are the reactor's, and the rules between them.

mod action;
mod options;
mod read;
mod rule;
mod salt_reactor;
mod timing;
mod worker;

use std::collections::HashSet;

pub use self::options::{Limit, Options};
pub(crate) use self::rule::{Kind, ReactionSpec, Rule, ScheduleSpec};
pub use self::rule::{Reaction, Schedule};
pub use self::salt_reactor::SaltReactor;
pub(crate) use self::timing::Timing;
pub use self::worker::Worker;
use crate::action::Action;

pub(crate) const RULES_MAX: usize = 50_000;
pub(crate) const PATTERNS_MAX: usize = 50_000;
const PROCESSES_MAX: usize = 1024;
const LIMITS_MAX: usize = 100;

/// All that a reactor is told to do.
#[derive(Clone, Copy, Debug)]
pub struct Rules<'a> {
    /// The `[[reaction]]` tables.
    pub reactions: &'a [Reaction],
    /// The `[[schedule]]` tables.
    pub schedules: &'a [Schedule],
    /// The `[[worker]]` tables.
    pub workers: &'a [Worker],
    /// The `[[limit]]` tables.
    pub limits: &'a [Limit],
    /// The `[reactor]` table.
    pub options: &'a Options,
}

impl Rules<'_> {
    /// Checks what holds between the tables. Each has been checked by itself as it was read.
    ///
    /// # Errors
    /// What is wrong, and in which table.
    pub fn check(&self) -> Result<(), String> {
        for (count, max, what) in [
            (self.all().count(), RULES_MAX, "reactions and schedules"),
            (self.reactions.iter().map(|it| it.0.patterns.len()).sum(), PATTERNS_MAX, "patterns"),
            (self.workers.iter().map(|it| it.processes).sum(), PROCESSES_MAX, "worker processes"),
            (
                self.limits.iter().map(|it| it.patterns.len()).sum(),
                LIMITS_MAX,
                "patterns under [[limit]]",
            ),
        ] {
            if count > max {
                return Err(format!("there are {count} {what}, and the limit is {max}"));
            }
        }
        let mut names = HashSet::new();
        let pools = self.workers.iter().map(|pool| ("worker", &*pool.name));
        for (kind, name) in pools.chain(self.all().map(|rule| (rule.kind.word(), &*rule.name))) {
            if !names.insert((kind, name)) {
                return Err(format!("two {kind}s are named {name:?}; give each its own name"));
            }
        }
        for rule in self.all().filter(|rule| rule.is_enabled) {
            for action in &rule.actions {
                if let Action::Worker { pool, .. } = action
                    && !names.contains(&("worker", pool))
                {
                    return Err(format!(
                        "{rule} needs a [[worker]] with name = {pool:?}, and there is none"
                    ));
                }
            }
        }
        Ok(())
    }

    /// Checks that the workers can be started on this machine.
    ///
    /// # Errors
    /// What one of them lacks.
    pub fn check_workers(&self) -> Result<(), String> {
        self.workers.iter().try_for_each(Worker::check_startable)
    }

    /// Names a rule that runs Salt jobs or functions on the master, if there is one.
    pub fn job_rule(&self) -> Option<String> {
        let rule = self
            .all()
            .find(|rule| rule.is_enabled && rule.actions.iter().any(Action::needs_master));
        rule.map(Rule::to_string)
    }

    fn all(&self) -> impl Iterator<Item = &Rule> {
        self.reactions
            .iter()
            .map(|it| &*it.0.rule)
            .chain(self.schedules.iter().map(|it| &*it.0.rule))
    }
}
