//! `[[reaction]]` and `[[schedule]]`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use tagbus_salt::client::TargetType;
use tagbus_salt::{Arguments, Data, MatchType, TagPattern};
use tagbus_service::units::read::some_duration;

use super::read::{self, Texts};
use super::timing::{Splay, Timing};
use crate::action::{Action, JobAction};
use crate::rate::Rate;
use crate::template::{Expression, Shape, TargetTemplate, Template};
use crate::trigger::check_fired_tag;

const FIRED_MAX: usize = 100;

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
    pub(crate) action: Action,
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

/// Serde's `flatten` would let misspelt keys through, so the shared keys are written out in both.
macro_rules! rule_table {
    ($table:ident { $($own:tt)* }) => {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct $table {
            #[serde(deserialize_with = "read::name")]
            name: Option<Arc<str>>,
            enabled: Option<bool>,
            $($own)*
            fire: Option<Texts>,
            #[serde(deserialize_with = "read::name")]
            worker: Option<Arc<str>>,
            data: Option<toml::Value>,
            #[serde(alias = "function")]
            run: Option<String>,
            #[serde(alias = "tgt")]
            target: Option<Texts>,
            #[serde(alias = "tgt_type", deserialize_with = "read::target_type")]
            target_type: Option<TargetType>,
            #[serde(alias = "arg", alias = "job_args")]
            args: Option<toml::Value>,
            #[serde(alias = "kwarg", alias = "job_kwargs")]
            kwargs: Option<toml::Table>,
            wait: Option<bool>,
            #[serde(alias = "maxrunning", deserialize_with = "read::count::<_, 10_000>")]
            concurrency: Option<usize>,
            #[serde(deserialize_with = "some_duration")]
            timeout: Option<Duration>,
        }

        impl $table {
            /// Takes the shared keys, and has `finish` read the rest.
            fn read<T>(
                mut self,
                kind: Kind,
                finish: impl FnOnce(Self, Arc<Rule>) -> Result<T, String>,
            ) -> Result<T, String> {
                let name = self.name.take().ok_or_else(|| format!("a {} needs a `name`", kind.word()))?;
                let job = JobKeys {
                    target: self.target.take(),
                    target_type: self.target_type,
                    args: self.args.take(),
                    kwargs: self.kwargs.take(),
                    wait: self.wait,
                };
                let action = action(self.fire.take(), self.run.take(), self.worker.take(), self.data.take(), job);
                let rule = action.and_then(|action| {
                    Rule::new(kind, name.clone(), action, self.enabled, self.concurrency, self.timeout)
                });
                (rule.and_then(|rule| finish(self, rule.into())))
                    .map_err(|problem| format!("in the {} {name:?}, {problem}", kind.word()))
            }
        }
    };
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
                    (table.queue.unwrap_or(10_000), debounce.filter(|it| !it.is_zero()));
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
    fn new(
        kind: Kind,
        name: Arc<str>,
        action: Action,
        enabled: Option<bool>,
        concurrency: Option<usize>,
        timeout: Option<Duration>,
    ) -> Result<Self, String> {
        let timeout = timeout.unwrap_or(Duration::from_secs(60));
        if timeout.is_zero() {
            return Err("the timeout must be more than zero".into());
        }
        let concurrency = concurrency.unwrap_or(if kind == Kind::Schedule { 1 } else { 16 });
        Ok(Self { kind, name, is_enabled: enabled.unwrap_or(true), action, concurrency, timeout })
    }
}

struct JobKeys {
    target: Option<Texts>,
    target_type: Option<TargetType>,
    args: Option<toml::Value>,
    kwargs: Option<toml::Table>,
    wait: Option<bool>,
}

fn action(
    fire: Option<Texts>,
    run: Option<String>,
    worker: Option<Arc<str>>,
    data: Option<toml::Value>,
    job: JobKeys,
) -> Result<Action, String> {
    let data = data.map(Shape::parse).transpose()?;
    if data.as_ref().is_some_and(|data| !data.may_be_map()) {
        return Err("`data` must be a table, such as { id = \"{{ data.id }}\" }".into());
    }
    match (fire, run, worker) {
        (None, Some(_), None) if data.is_some() => {
            Err("a job takes `args` and `kwargs`, and not `data`".into())
        }
        (None, Some(function), None) => {
            job.finish(function.trim()).map(|job| Action::Job(job.into()))
        }
        (Some(_), None, None) | (None, None, Some(_)) if job.has_any() => {
            Err("target, target_type, args, kwargs and wait go only with `run`; use `data`".into())
        }
        (Some(tags), None, None) => Ok(Action::Fire {
            tags: fired_tags(tags.as_slice())?,
            data: data.unwrap_or(Shape::Map(Vec::new())),
        }),
        (None, None, Some(pool)) => Ok(Action::Worker { pool, data }),
        _ => Err("there must be exactly one of `fire`, `run` and `worker`".into()),
    }
}

fn fired_tags(texts: &[String]) -> Result<Vec<Template>, String> {
    if !(1..=FIRED_MAX).contains(&texts.len()) {
        return Err(format!("`fire` takes from 1 to {FIRED_MAX} tags"));
    }
    let tag = |text: &String| {
        let tag = Template::parse(text.trim())?;
        check_fired_tag(&tag.outline("x")).map(|()| tag)
    };
    texts.iter().map(tag).collect()
}

impl JobKeys {
    fn has_any(&self) -> bool {
        self.target.is_some()
            || self.target_type.is_some()
            || self.args.is_some()
            || self.kwargs.is_some()
            || self.wait.is_some()
    }

    fn finish(self, function: &str) -> Result<JobAction, String> {
        let is_name = |part: &str| {
            !part.is_empty() && part.chars().all(|it| it.is_alphanumeric() || it == '_')
        };
        if let Some((client @ ("local" | "cmd" | "runner" | "wheel" | "caller"), rest)) =
            function.split_once('.')
            && rest.contains('.')
        {
            return Err(match client {
                "local" | "cmd" => format!("leave out `{client}.`, and write run = {rest:?}"),
                _ => format!("only minions' functions can be run; a worker can call a {client}"),
            });
        } else if !function
            .split_once('.')
            .is_some_and(|(module, name)| is_name(module) && is_name(name))
        {
            return Err(format!(
                "cannot run {function:?}: expected a minion's function, such as \"state.apply\", with its arguments in `args`"
            ));
        }
        let target =
            self.target.ok_or("a job needs a `target`, such as \"{{ data.id }}\" or \"*\"")?;
        let args = match self.args.map(Shape::parse).transpose()? {
            Some(Shape::List(args)) => args,
            one => Vec::from_iter(one),
        };
        for arg in args.iter().filter(|arg| arg.is_filled_text()) {
            if let Shape::Text(text) = arg
                && Data::from_serde(&text.outline(" ")).value().is_ok_and(Arguments::is_keyword)
            {
                return Err(
                    "a minion reads what follows name= as YAML; put that argument in `kwargs`"
                        .into(),
                );
            }
        }
        let job = JobAction {
            function: function.into(),
            target: TargetTemplate::parse(target.as_slice(), self.target_type)?,
            args,
            kwargs: Shape::parse_entries(self.kwargs.unwrap_or_default())?,
            waits: self.wait.unwrap_or(true),
        };
        job.check_quoting().map(|()| job)
    }
}
