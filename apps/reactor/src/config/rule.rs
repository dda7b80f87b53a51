//! `[[reaction]]` and `[[schedule]]`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use tagbus_salt::client::TargetType;
use tagbus_salt::internal::BatchSize;
use tagbus_salt::{MatchType, TagPattern};
use tagbus_service::units::read::some_duration;

use super::action::{self, ActionKeys, table_with_action};
use super::read::{self, Texts};
use super::timing::Timing;
use crate::action::Action;
use crate::calendar::Splay;
use crate::rate::Rate;
use crate::template::Expression;

const ACTIONS_MAX: usize = 100;
pub(super) const QUEUE_DEFAULT: usize = 10_000;

/// A rule that answers events.
#[derive(Clone, Debug, PartialEq)]
pub struct Reaction(pub(crate) Arc<ReactionSpec>);

/// A rule that keeps time.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule(pub(crate) Arc<ScheduleSpec>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Reaction,
    Schedule,
}

impl Kind {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Reaction => "reaction",
            Self::Schedule => "schedule",
        }
    }
}

/// What the two have in common.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    pub(crate) kind: Kind,
    pub(crate) name: Arc<str>,
    pub(crate) is_enabled: bool,
    pub(crate) actions: Vec<Action>,
    pub(crate) concurrency: usize,
    pub(crate) timeout: Duration,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {:?}", self.kind.word(), self.name)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct ReactionSpec {
    pub(crate) rule: Arc<Rule>,
    pub(crate) patterns: Vec<TagPattern>,
    pub(crate) when: Option<Expression>,
    pub(crate) queue: usize,
    pub(crate) debounce: Option<Duration>,
    pub(crate) debounce_by: Option<Expression>,
    pub(crate) rate: Option<Rate>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct ScheduleSpec {
    pub(crate) rule: Arc<Rule>,
    pub(crate) timing: Timing,
    pub(crate) runs_on_start: bool,
}

table_with_action!(ActionTable {});

/// Declares a table with the keys that all rules have beside its own.
macro_rules! rule_table {
    ($table:ident { $($own:tt)* }) => {
        table_with_action!($table {
            #[serde(deserialize_with = "read::name")]
            name: Option<Arc<str>>,
            enabled: Option<bool>,
            $($own)*
            #[serde(rename = "action")]
            actions: Vec<ActionTable>,
            #[serde(alias = "maxrunning", deserialize_with = "read::count::<_, 10_000>")]
            concurrency: Option<usize>,
            #[serde(deserialize_with = "some_duration")]
            timeout: Option<Duration>,
        });

        impl $table {
            /// Takes the shared keys, and has `finish` read the rest.
            fn read<T>(
                mut self,
                kind: Kind,
                finish: impl FnOnce(Self, Arc<Rule>) -> Result<T, String>,
            ) -> Result<T, String> {
                let name =
                    self.name.take().ok_or_else(|| format!("a {} needs a `name`", kind.word()))?;
                let Self { enabled, concurrency, timeout, .. } = self;
                let rule = read_actions(self.take_action(), &mut self.actions).and_then(|it| {
                    Rule::new(kind, name.clone(), it, enabled, concurrency, timeout)
                });
                (rule.and_then(|rule| finish(self, rule.into())))
                    .map_err(|problem| format!("in the {} {name:?}, {problem}", kind.word()))
            }
        }
    };
}

fn read_actions(own: ActionKeys, tables: &mut [ActionTable]) -> Result<Vec<Action>, String> {
    if tables.is_empty() {
        return Ok(vec![own.read()?]);
    } else if !own.is_empty() {
        return Err("with `action` tables, each action's keys go in its own table".into());
    } else if tables.len() > ACTIONS_MAX {
        return Err(format!("there may be at most {ACTIONS_MAX} actions"));
    }
    let read = |(table, number): (&mut ActionTable, usize)| {
        table.take_action().read().map_err(|problem| format!("in action {number}, {problem}"))
    };
    tables.iter_mut().zip(1..).map(read).collect()
}

rule_table!(ReactionTable {
    on: Option<Texts>,
    #[serde(deserialize_with = "read::match_type")]
    match_type: Option<MatchType>,
    #[serde(deserialize_with = "read::expression")]
    when: Option<Expression>,
    #[serde(deserialize_with = "read::count::<_, 10_000_000>")]
    queue: Option<usize>,
    #[serde(deserialize_with = "some_duration")]
    debounce: Option<Duration>,
    #[serde(deserialize_with = "read::expression")]
    debounce_by: Option<Expression>,
    #[serde(deserialize_with = "read::rate")]
    rate: Option<Rate>,
});

rule_table!(ScheduleTable {
    #[serde(deserialize_with = "some_duration")]
    every: Option<Duration>,
    #[serde(deserialize_with = "read::amount")]
    seconds: Option<f64>,
    #[serde(deserialize_with = "read::amount")]
    minutes: Option<f64>,
    #[serde(deserialize_with = "read::amount")]
    hours: Option<f64>,
    #[serde(deserialize_with = "read::amount")]
    days: Option<f64>,
    cron: Option<String>,
    timezone: Option<String>,
    splay: Splay,
    run_on_start: bool,
    when: Option<serde::de::IgnoredAny>,
});

impl<'de> Deserialize<'de> for Reaction {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        read::table(input, |table: ReactionTable| {
            table.read(Kind::Reaction, |table, rule| {
                let ReactionTable { when, debounce, debounce_by, rate, .. } = table;
                if debounce_by.is_some() && debounce.is_none() {
                    return Err("`debounce_by` needs a `debounce`, such as \"2s\"".into());
                }
                let patterns = read::patterns(table.on, table.match_type)?;
                let (queue, debounce) =
                    (table.queue.unwrap_or(QUEUE_DEFAULT), debounce.filter(|it| !it.is_zero()));
                Ok(Self(
                    ReactionSpec { rule, patterns, when, queue, debounce, debounce_by, rate }
                        .into(),
                ))
            })
        })
    }
}

impl<'de> Deserialize<'de> for Schedule {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        read::table(input, |table: ScheduleTable| {
            table.read(Kind::Schedule, |table, rule| {
                if table.when.is_some() {
                    return Err(
                        "in place of Salt's `when`, a schedule has `cron`, as in \"0 17 * * *\""
                            .into(),
                    );
                }
                let parts = [
                    (table.seconds, 1.0),
                    (table.minutes, 60.0),
                    (table.hours, 3600.0),
                    (table.days, 86_400.0),
                ];
                let sum = parts
                    .iter()
                    .filter_map(|(amount, unit)| Some((*amount)? * unit))
                    .reduce(|a, b| a + b);
                let intervals = [table.every, sum.map(Duration::from_secs_f64)];
                let timing = Timing::new(intervals, table.cron, table.timezone, table.splay)?;
                Ok(Self(ScheduleSpec { rule, timing, runs_on_start: table.run_on_start }.into()))
            })
        })
    }
}

impl Rule {
    pub(super) fn new(
        kind: Kind,
        name: Arc<str>,
        actions: Vec<Action>,
        enabled: Option<bool>,
        concurrency: Option<usize>,
        timeout: Option<Duration>,
    ) -> Result<Self, String> {
        let timeout = timeout.unwrap_or(Duration::from_secs(60));
        if timeout.is_zero() {
            return Err("the timeout must be more than zero".into());
        }
        let concurrency = concurrency.unwrap_or(if kind == Kind::Schedule { 1 } else { 16 });
        Ok(Self { kind, name, is_enabled: enabled.unwrap_or(true), actions, concurrency, timeout })
    }
}
