//! What a rule does: as it is written, and as it is filled in for one event.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use tagbus_salt::client::TargetType;
use tagbus_salt::internal::{BatchSize, encode_within};
use tagbus_salt::{Data, Event};

use crate::arguments::Arguments;
use crate::sls::entry::Entry;
use crate::template::{Context, Cost, Shape, TargetTemplate, Template};
use crate::trigger;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Fire {
        tags: Vec<Template>,
        data: Shape,
    },
    Job(Box<JobAction>),
    Call {
        client: Client,
        arguments: Box<Arguments>,
        waits: bool,
    },
    Worker {
        pool: Arc<str>,
        data: Option<Shape>,
    },
    /// What a master's SLS files say. It is its rule's only action.
    Sls(Arc<Entry>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JobAction {
    pub(crate) arguments: Arguments,
    pub(crate) target: TargetTemplate,
    pub(crate) ret: Option<String>,
    pub(crate) batch: Option<(String, BatchSize)>,
    pub(crate) waits: bool,
}

/// The two kinds of function that run on the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Client {
    Runner,
    Wheel,
}

impl Client {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Runner => "runner",
            Self::Wheel => "wheel",
        }
    }
}

pub(crate) enum Deed {
    /// The data has no stamp yet.
    Fire {
        tags: Vec<String>,
        data: Data,
    },
    Job(Box<Job>),
    Call(Call),
    Worker {
        pool: Arc<str>,
        event: Event,
    },
    Render {
        entry: Arc<Entry>,
        request: Event,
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
    /// `ret`, `batch`, and what else an SLS file has for the master.
    #[serde(flatten)]
    pub(crate) options: BTreeMap<String, Data>,
    #[serde(skip)]
    pub(crate) batch: Option<BatchSize>,
    #[serde(skip)]
    pub(crate) waits: bool,
}

/// It serialises as a dry run shows it.
#[derive(Serialize)]
pub(crate) struct Call {
    #[serde(skip)]
    pub(crate) client: Client,
    pub(crate) function: String,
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
            Self::Call(call) => call.args.iter().chain(call.kwargs.values()).map(len).sum(),
            Self::Worker { event, .. } | Self::Render { request: event, .. } => {
                len(event.payload())
            }
        }
    }
}

impl Action {
    pub(crate) fn needs_master(&self) -> bool {
        matches!(self, Self::Job(_) | Self::Call { .. } | Self::Sls(_))
    }

    pub(crate) fn cost(&self) -> Cost {
        match self {
            Self::Fire { tags, data } => tags.iter().map(Template::cost).chain([data.cost()]).sum(),
            Self::Job(job) => [job.arguments.cost(), job.target.cost()].into_iter().sum(),
            Self::Call { arguments, .. } => arguments.cost(),
            Self::Worker { data, .. } => data.iter().map(Shape::cost).sum(),
            Self::Sls(_) => Cost::default(),
        }
    }

    /// Fills in all of a rule's actions, which share one limit on what that may make.
    pub(crate) fn fill_all(actions: &[Self], event: &Event) -> Result<Vec<Deed>, String> {
        let context = Context::of(event);
        actions.iter().map(|action| action.fill(event, &context)).collect()
    }

    fn fill(&self, event: &Event, context: &Context) -> Result<Deed, String> {
        Ok(match self {
            Self::Fire { tags, data } => {
                let tag = |tag: &Template| {
                    let tag = tag.text(context, None)?;
                    trigger::check_fired_tag(&tag).map(|()| tag)
                };
                let tags = tags.iter().map(tag).collect::<Result<_, _>>()?;
                Deed::Fire { tags, data: trigger::fired_data(data.fill(context, None)?)? }
            }
            Self::Job(job) => Deed::Job(sendable(job.fill(context)?)?.into()),
            &Self::Call { client, ref arguments, waits } => {
                let ((args, kwargs), function) =
                    (arguments.fill(context)?, arguments.function.clone());
                Deed::Call(sendable(Call { client, function, args, kwargs, waits })?)
            }
            Self::Worker { pool, data } => {
                let event = match data {
                    Some(data) => Event::new(event.tag(), data.fill(context, None)?),
                    None => event
                        .payload()
                        .value()
                        .map(|_| event.clone())
                        .map_err(|it| it.to_string())?,
                };
                Deed::Worker { pool: pool.clone(), event }
            }
            Self::Sls(entry) => {
                Deed::Render { entry: entry.clone(), request: entry.request(event) }
            }
        })
    }
}

impl JobAction {
    fn fill(&self, context: &Context) -> Result<Job, String> {
        let (target, (args, kwargs)) = (self.target.fill(context)?, self.arguments.fill(context)?);
        let options = [("ret", self.ret.as_ref()), ("batch", self.batch.as_ref().map(|it| &it.0))];
        Ok(Job {
            function: self.arguments.function.clone(),
            target,
            target_type: self.target.kind,
            args,
            kwargs,
            options: options
                .into_iter()
                .filter_map(|(key, text)| Some((key.into(), Data::from_serde(text?))))
                .collect(),
            batch: self.batch.as_ref().map(|it| it.1),
            waits: self.waits,
        })
    }
}

/// A request to the master has the arguments this many levels down.
fn sendable<T: Serialize>(work: T) -> Result<T, String> {
    let checked = encode_within(&[[&work]], usize::MAX);
    checked.map(|_| work).map_err(|problem| format!("cannot send the arguments: {problem}"))
}
