//! The keys of a rule that say what it does.

use std::sync::Arc;

use tagbus_salt::Data;
use tagbus_salt::client::TargetType;
use tagbus_salt::internal::Arguments;

use super::read::Texts;
use crate::action::{Action, JobAction};
use crate::template::{Shape, TargetTemplate, Template};
use crate::trigger::check_fired_tag;

const FIRED_MAX: usize = 100;

pub(super) struct JobKeys {
    pub(super) target: Option<Texts>,
    pub(super) target_type: Option<TargetType>,
    pub(super) args: Option<toml::Value>,
    pub(super) kwargs: Option<toml::Table>,
    pub(super) wait: Option<bool>,
}

pub(super) fn read(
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
