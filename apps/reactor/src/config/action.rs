//! The keys of a rule that say what it does.

use std::sync::Arc;

use serde::Deserializer;
use tagbus_salt::client::TargetType;
use tagbus_salt::internal::BatchSize;
use tagbus_salt::{Data, internal};
use tagbus_service::units::parsed;

use super::read::Texts;
use crate::action::{Action, Client, JobAction};
use crate::arguments::Arguments;
use crate::template::{Shape, TargetTemplate, Template};
use crate::trigger::check_fired_tag;

const FIRED_MAX: usize = 100;

pub(super) struct ActionKeys {
    pub(super) fire: Option<Texts>,
    pub(super) worker: Option<Arc<str>>,
    pub(super) data: Option<toml::Value>,
    pub(super) run: Option<String>,
    pub(super) runner: Option<String>,
    pub(super) wheel: Option<String>,
    pub(super) target: Option<Texts>,
    pub(super) target_type: Option<TargetType>,
    pub(super) args: Option<toml::Value>,
    pub(super) kwargs: Option<toml::Table>,
    pub(super) wait: Option<bool>,
    pub(super) ret: Option<Texts>,
    pub(super) batch: Option<(String, BatchSize)>,
}

/// Declares a table with the keys of an action beside its own. Serde's `flatten` would let misspelt
/// keys through.
macro_rules! table_with_action {
    ($table:ident { $($own:tt)* }) => {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct $table {
            $($own)*
            fire: Option<Texts>,
            #[serde(deserialize_with = "read::name")]
            worker: Option<Arc<str>>,
            data: Option<toml::Value>,
            #[serde(alias = "function")]
            run: Option<String>,
            runner: Option<String>,
            wheel: Option<String>,
            #[serde(alias = "tgt")]
            target: Option<Texts>,
            #[serde(alias = "tgt_type", deserialize_with = "read::target_type")]
            target_type: Option<TargetType>,
            #[serde(alias = "arg", alias = "job_args")]
            args: Option<toml::Value>,
            #[serde(alias = "kwarg", alias = "job_kwargs")]
            kwargs: Option<toml::Table>,
            wait: Option<bool>,
            ret: Option<Texts>,
            #[serde(deserialize_with = "action::batch")]
            batch: Option<(String, BatchSize)>,
        }

        impl $table {
            fn take_action(&mut self) -> ActionKeys {
                ActionKeys {
                    fire: self.fire.take(),
                    worker: self.worker.take(),
                    data: self.data.take(),
                    run: self.run.take(),
                    runner: self.runner.take(),
                    wheel: self.wheel.take(),
                    target: self.target.take(),
                    target_type: self.target_type,
                    args: self.args.take(),
                    kwargs: self.kwargs.take(),
                    wait: self.wait,
                    ret: self.ret.take(),
                    batch: self.batch.take(),
                }
            }
        }
    };
}

pub(super) use table_with_action;

pub(super) fn batch<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<(String, BatchSize)>, D::Error> {
    parsed(input, |text| Ok(Some((text.trim().into(), text.parse()?))))
}

impl ActionKeys {
    pub(super) fn is_empty(&self) -> bool {
        self.kinds() == 0 && self.data.is_none() && !self.has_arguments() && !self.has_job_keys()
    }

    fn kinds(&self) -> usize {
        let functions = [&self.run, &self.runner, &self.wheel].into_iter().flatten();
        functions.count() + usize::from(self.fire.is_some()) + usize::from(self.worker.is_some())
    }

    fn has_arguments(&self) -> bool {
        self.args.is_some() || self.kwargs.is_some() || self.wait.is_some()
    }

    fn has_job_keys(&self) -> bool {
        self.target.is_some()
            || self.target_type.is_some()
            || self.ret.is_some()
            || self.batch.is_some()
    }

    pub(super) fn read(mut self) -> Result<Action, String> {
        let data = self.data.take().map(Shape::parse).transpose()?;
        let has_function = self.fire.is_none() && self.worker.is_none();
        if self.kinds() != 1 {
            return Err("there must be exactly one of `fire`, `run`, `runner`, `wheel` and `worker`; for several, give each an `action` table".into());
        } else if data.as_ref().is_some_and(|data| !data.may_be_map()) {
            return Err("`data` must be a table, such as { id = \"{{ data.id }}\" }".into());
        } else if has_function && data.is_some() {
            return Err("a function takes `args` and `kwargs`, and not `data`".into());
        } else if self.run.is_none() && self.has_job_keys() {
            return Err("target, target_type, ret and batch go only with `run`".into());
        } else if !has_function && self.has_arguments() {
            return Err(
                "args, kwargs and wait go only with `run`, `runner` and `wheel`; use `data`".into(),
            );
        }
        if let Some(tags) = self.fire {
            Ok(Action::Fire {
                tags: fired_tags(tags.as_slice())?,
                data: data.unwrap_or(Shape::Map(Vec::new())),
            })
        } else if let Some(pool) = self.worker {
            Ok(Action::Worker { pool, data })
        } else if self.run.is_some() {
            self.job()
        } else {
            let client = if self.runner.is_some() { Client::Runner } else { Client::Wheel };
            Ok(Action::Call {
                client,
                arguments: self.arguments()?.into(),
                waits: self.wait.unwrap_or(true),
            })
        }
    }

    fn job(mut self) -> Result<Action, String> {
        let arguments = self.arguments()?;
        let target =
            self.target.ok_or("a job needs a `target`, such as \"{{ data.id }}\" or \"*\"")?;
        let is_keyword = |arg: &Shape| match arg {
            Shape::Text(text) if arg.is_filled_text() => Data::from_serde(&text.outline(" "))
                .value()
                .is_ok_and(internal::Arguments::is_keyword),
            _ => false,
        };
        if arguments.args.iter().any(is_keyword) {
            return Err(
                "a minion reads what follows name= as YAML; put that argument in `kwargs`".into()
            );
        } else if self.batch.is_some() && self.wait == Some(false) {
            return Err(
                "a batch begins when the last has returned, so leave out `wait = false`".into()
            );
        }
        Ok(Action::Job(Box::new(JobAction {
            arguments,
            target: TargetTemplate::parse(target.as_slice(), self.target_type)?,
            ret: self.ret.map(|names| names.as_slice().join(",")),
            batch: self.batch,
            waits: self.wait.unwrap_or(true),
        })))
    }

    fn arguments(&mut self) -> Result<Arguments, String> {
        let functions = [
            (&self.run, "a minion's function, such as \"state.apply\""),
            (&self.runner, "a runner, such as \"state.orchestrate\""),
            (&self.wheel, "a wheel function, such as \"key.accept\""),
        ];
        let (function, expected) = functions
            .into_iter()
            .find_map(|(name, expected)| Some((name.as_ref()?.trim(), expected)))
            .unwrap_or_default();
        let is_name = |part: &str| {
            !part.is_empty() && part.chars().all(|it| it.is_alphanumeric() || it == '_')
        };
        match function.split_once('.') {
            Some((client @ ("local" | "cmd" | "runner" | "wheel"), rest)) if rest.contains('.') => {
                let key = if ["local", "cmd"].contains(&client) { "run" } else { client };
                return Err(format!("leave out `{client}.`, and write {key} = {rest:?}"));
            }
            Some((module, name)) if is_name(module) && is_name(name) => {}
            _ => {
                return Err(format!(
                    "cannot run {function:?}: expected {expected}, with its arguments in `args`"
                ));
            }
        }
        let args = match self.args.take().map(Shape::parse).transpose()? {
            Some(Shape::List(args)) => args,
            one => Vec::from_iter(one),
        };
        let kwargs = Shape::parse_entries(self.kwargs.take().unwrap_or_default())?;
        let arguments = Arguments {
            function: function.into(),
            is_for_minions: self.run.is_some(),
            args,
            kwargs,
        };
        arguments.check_quoting().map(|()| arguments)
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
