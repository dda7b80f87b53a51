//! What a rule does: as it is written, and as it is filled in for one event.

use std::collections::BTreeMap;
use std::sync::Arc;

use minijinja::Value;
use serde::Serialize;
use tagbus_salt::client::TargetType;
use tagbus_salt::internal::{Arguments, encode_within};
use tagbus_salt::{Data, Event};

use crate::template::{Context, Cost, Guard, Shape, TargetTemplate, Template};
use crate::trigger;

/// The keyword arguments of Salt's `cmd` functions that are only data to the command.
const DATA_KEYWORDS: [&str; 3] = ["stdin", "env", "context"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Fire { tags: Vec<Template>, data: Shape },
    Job(Box<JobAction>),
    Worker { pool: Arc<str>, data: Option<Shape> },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JobAction {
    pub(crate) function: String,
    pub(crate) target: TargetTemplate,
    pub(crate) args: Vec<Shape>,
    pub(crate) kwargs: Vec<(String, Shape)>,
    pub(crate) waits: bool,
}

pub(crate) enum Deed {
    /// The data has no stamp yet.
    Fire {
        tags: Vec<String>,
        data: Data,
    },
    Job(Job),
    Worker {
        pool: Arc<str>,
        event: Event,
    },
}

/// It serialises as a dry run shows it.
#[derive(Serialize)]
pub(crate) struct Job {
    pub(crate) function: String,
    pub(crate) target: Vec<String>,
    pub(crate) target_type: TargetType,
    pub(crate) args: Vec<Data>,
    pub(crate) kwargs: BTreeMap<String, Data>,
    #[serde(skip)]
    pub(crate) waits: bool,
}

impl Deed {
    /// The length of the data that it has.
    pub(crate) fn len(&self) -> usize {
        let len = |data: &Data| data.as_msgpack().len();
        match self {
            Self::Fire { data, .. } => len(data),
            Self::Job(job) => job.args.iter().chain(job.kwargs.values()).map(len).sum(),
            Self::Worker { event, .. } => len(event.payload()),
        }
    }
}

impl Action {
    pub(crate) fn cost(&self) -> Cost {
        match self {
            Self::Fire { tags, data } => tags.iter().map(Template::cost).chain([data.cost()]).sum(),
            Self::Job(job) => {
                let shapes = job.args.iter().chain(job.kwargs.iter().map(|(_, shape)| shape));
                shapes.map(Shape::cost).chain([job.target.cost()]).sum()
            }
            Self::Worker { data, .. } => data.iter().map(Shape::cost).sum(),
        }
    }

    pub(crate) fn fill(&self, event: &Event) -> Result<Deed, String> {
        let context = Context::of(event);
        match self {
            Self::Fire { tags, data } => {
                let tag = |tag: &Template| {
                    let tag = tag.text(&context, None)?;
                    trigger::check_fired_tag(&tag).map(|()| tag)
                };
                let tags = tags.iter().map(tag).collect::<Result<_, _>>()?;
                Ok(Deed::Fire { tags, data: trigger::fired_data(data.fill(&context, None)?)? })
            }
            Self::Job(job) => job.fill(&context).map(Deed::Job),
            Self::Worker { pool, data } => {
                let event = match data {
                    Some(data) => Event::new(event.tag(), data.fill(&context, None)?),
                    None => event
                        .payload()
                        .value()
                        .map(|_| event.clone())
                        .map_err(|it| it.to_string())?,
                };
                Ok(Deed::Worker { pool: pool.clone(), event })
            }
        }
    }
}

impl JobAction {
    fn is_command(&self) -> bool {
        let state = self
            .kwargs
            .iter()
            .find(|(name, _)| name == "fun")
            .map(|it| &it.1)
            .or(self.args.first());
        let function = match state {
            Some(Shape::Text(state)) if self.function == "state.single" => state.outline(""),
            _ => self.function.clone(),
        };
        function.starts_with("cmd.")
    }

    /// Inside other quotes, the ones that `quote` adds would protect nothing.
    pub(crate) fn check_quoting(&self) -> Result<(), String> {
        let named = self.kwargs.iter().filter(|(name, _)| !DATA_KEYWORDS.contains(&name.as_str()));
        let mut words = self.args.iter().chain(named.map(|(_, shape)| shape));
        match self.is_command()
            && words.any(|it| matches!(it, Shape::Text(text) if text.quotes_within_quotes()))
        {
            true => Err(
                "a value with `| quote` must not stand inside other quotes; close them before it"
                    .into(),
            ),
            false => Ok(()),
        }
    }

    fn fill(&self, context: &Context) -> Result<Job, String> {
        let command: Guard<'_> = self.is_command().then_some(&check_shell_word);
        let arg = |shape: &Shape| {
            let arg = shape.fill(context, command)?;
            match shape.is_filled_text() && arg.value().is_ok_and(Arguments::is_keyword) {
                true => Err(format!(
                    "a minion would take {} for a keyword argument; pass it by name, in kwargs",
                    crate::text::excerpt(&format!("{arg:?}"))
                )),
                false => Ok(arg),
            }
        };
        let kwarg = |(name, shape): &(String, Shape)| {
            let guard = command.filter(|_| !DATA_KEYWORDS.contains(&name.as_str()));
            Ok((name.clone(), shape.fill(context, guard)?))
        };
        let job = Job {
            function: self.function.clone(),
            target: self.target.fill(context)?,
            target_type: self.target.kind,
            args: self.args.iter().map(arg).collect::<Result<_, String>>()?,
            kwargs: self.kwargs.iter().map(kwarg).collect::<Result<_, String>>()?,
            waits: self.waits,
        };
        // A request to the master has the arguments this many levels down.
        encode_within(&[[&job]], usize::MAX)
            .map_err(|problem| format!("cannot send the arguments: {problem}"))?;
        Ok(job)
    }
}

fn check_shell_word(value: &Value, text: &str) -> Result<(), &'static str> {
    let is_plain = !text.is_empty()
        && text.chars().all(|it| crate::text::is_in_word(it) || "-_.,:/@+".contains(it));
    (is_plain || value.is_safe())
        .then_some(())
        .ok_or("is not one plain word of a command; add `| quote`, with no quotes around it")
}
