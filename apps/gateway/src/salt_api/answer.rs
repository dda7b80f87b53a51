//! Turns the steps of a dispatch into a reply: in Salt's shape at the end, or line by line.

use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::json;
use tagbus_salt::internal::{Entries, Plain};
use tagbus_salt::{Data, Event, Names, Summary, Value};
use tagbus_tokio::Tagged;

use super::dispatch::{Dispatch, Listing, Step};
use super::keys;
use crate::app::App;
use crate::bus::{Delivery, Reply};
use crate::dialect::{Dialect, Reshape};
use crate::format::{Format, Shown};
use crate::refusal::Refusal;
use crate::streams::Heartbeat;
use crate::streams::lines::{self, Line};

/// The last three have an item for each command, and are there only if some minion is silent.
#[derive(Serialize)]
struct Whole<'a> {
    r#return: &'a [Answer],
    #[serde(skip_serializing_if = "Option::is_none")]
    jids: Option<Vec<Option<&'a str>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    missing: Option<Vec<&'a Names>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unknown: Option<Vec<&'a Names>>,
}

#[derive(Serialize)]
struct Single<'a> {
    r#return: &'a Answer,
}

enum Answer {
    Job { replies: Vec<Reply>, job: Option<Box<Summary>>, is_full: bool, dialect: Dialect },
    Runner { event: Delivery, wants_event: bool },
    Value(Data),
}

/// How a route's reply has its commands' results.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// As a list, unless the dialect has another shape for this route.
    List(Option<Reshape>),
    /// Only what the one wheel function has returned.
    Keys,
    /// The pair of keys that it has returned.
    Archive,
}

pub(super) async fn whole(
    mut dispatch: Dispatch,
    format: Format,
    shape: Shape,
) -> Result<Response, Refusal> {
    let (app, mut listing) = (dispatch.app.clone(), Listing::Values);
    let returns = |replies, job, listing| Answer::Job {
        replies,
        job,
        is_full: listing == Listing::Full,
        dialect: app.config.dialect,
    };
    let (mut answers, mut replies, mut room) =
        (Vec::new(), Vec::new(), app.buffers.shared.try_reserve(0)?);
    while let Some(step) = dispatch.next().await {
        let (weight, answer) = match step? {
            Step::Started(its_own) => {
                listing = its_own;
                continue;
            }
            Step::Return(reply) if listing == Listing::OneByOne => {
                (reply.weight(), Some(returns(vec![reply], None, listing)))
            }
            Step::JobEnded(job) if listing == Listing::OneByOne && job.complete => continue,
            Step::Return(reply) => {
                let weight = reply.weight();
                replies.push(reply);
                (weight, None)
            }
            Step::JobEnded(job) => {
                (0, Some(returns(std::mem::take(&mut replies), Some(job), listing)))
            }
            Step::RunnerEnded { event, wants_event } => {
                (event.weight(), Some(Answer::Runner { event, wants_event }))
            }
            Step::Value(value) => (value.as_msgpack().len(), Some(Answer::Value(value))),
        };
        answers.extend(answer);
        room.try_grow(weight).map_err(|full| has_run(full.into(), replies.last()))?;
    }
    let values = Vec::from_iter(answers.iter().filter_map(Answer::value));
    match shape {
        Shape::List(None) => {}
        Shape::List(Some(reshape)) => {
            let (status, body) = reshape(&values);
            return Ok((status, format.reply(&app.buffers, &body.value().ok().map(Plain))?)
                .into_response());
        }
        Shape::Keys => {
            return format.reply(&app.buffers, &json!({"return": keys::returned(&values)?}));
        }
        Shape::Archive => return keys::archive(keys::returned(&values)?),
    }
    let nobody = Names::default();
    let jobs = || answers.iter().map(Answer::job);
    let names = |pick: fn(&Summary) -> &Names| {
        let all: Vec<_> = jobs().map(|job| job.map_or(&nobody, pick)).collect();
        all.iter().any(|names| !names.is_empty()).then_some(all)
    };
    let (missing, unknown) = (names(|job| &job.missing), names(|job| &job.unknown));
    let jids = (missing.is_some() || unknown.is_some())
        .then(|| jobs().map(|job| Some(&*job?.jid)).collect());
    // The text takes the place of what it is made from.
    drop(room);
    let reply = format.reply(&app.buffers, &Whole { r#return: &answers, jids, missing, unknown });
    reply.map_err(|refusal| has_run(refusal, None))
}

fn has_run(refusal: Refusal, reply: Option<&Reply>) -> Refusal {
    let jid = reply.and_then(|reply| reply.tag().split('/').nth(2));
    let what = jid.map_or("the command".into(), |jid| format!("the job {jid}"));
    Refusal::interrupted(format!("{what} has been run, but {}", refusal.reason))
}

pub(super) async fn streamed(mut dispatch: Dispatch) -> Result<Response, Refusal> {
    dispatch.is_streamed = true;
    let (app, heartbeat) =
        (dispatch.app.clone(), Heartbeat::start(&dispatch.app, &dispatch.scope)?);
    // Before the status is sent, since it depends on this.
    let first = dispatch.next().await.transpose()?;
    let rest =
        stream::unfold(dispatch, async |mut dispatch| Some((dispatch.next().await?, dispatch)));
    let lines =
        stream::iter(first.map(Ok)).chain(rest).filter_map(move |step| line_of(step, app.clone()));
    Ok(lines::respond(heartbeat, lines))
}

async fn line_of(step: Result<Step, Refusal>, app: App) -> Option<Line> {
    let answer = match step {
        Err(refusal) => return Some(Err(refusal)),
        Ok(Step::Started(_)) => return None,
        Ok(Step::Return(reply)) => return Some(app.line_of(&reply).await),
        Ok(Step::JobEnded(job)) => return Some(lines::line_of(&app.buffers, &job)),
        Ok(Step::RunnerEnded { event, wants_event }) => Answer::Runner { event, wants_event },
        Ok(Step::Value(value)) => Answer::Value(value),
    };
    Some(lines::line_of(&app.buffers, &Single { r#return: &answer }))
}

impl Answer {
    fn job(&self) -> Option<&Summary> {
        let Self::Job { job, .. } = self else { return None };
        job.as_deref()
    }

    fn value(&self) -> Option<Value<'_>> {
        match self {
            Self::Job { .. } => None,
            Self::Runner { event, .. } => event.payload().value().ok()?.get("return"),
            Self::Value(value) => value.value().ok(),
        }
    }
}

impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Job { replies, job, is_full, dialect } => {
                let silent =
                    Vec::from_iter(job.iter().flat_map(|job| dialect.shown_as_silent(job)));
                let mut minions = out.serialize_map(Some(replies.len() + silent.len()))?;
                for reply in replies {
                    match is_full {
                        true => minions.serialize_entry(reply.sender(), &in_full(reply)),
                        false => minions.serialize_entry(reply.sender(), &Returned(reply)),
                    }?;
                }
                silent.iter().try_for_each(|minion| minions.serialize_entry(minion, &false))?;
                minions.end()
            }
            Self::Runner { event, wants_event: true } => Shown(event).serialize(out),
            Self::Runner { event, .. } => Returned(event).serialize(out),
            Self::Value(value) => value.value().ok().map(Plain).serialize(out),
        }
    }
}

/// An event's `return`, or why it cannot be read.
struct Returned<'a>(&'a Event);

impl Serialize for Returned<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.payload().value() {
            Ok(data) => data.get("return").map(Plain).serialize(out),
            Err(error) => out.collect_str(&error),
        }
    }
}

/// A return as `full_return` has it. One that cannot be read has no `retcode`.
fn in_full(event: &Event) -> impl Serialize {
    let data = event.payload().value().ok();
    let fields = [("ret", "return"), ("retcode", "retcode"), ("jid", "jid"), ("out", "out")];
    Entries(fields.into_iter().filter_map(move |(name, key)| Some((name, Plain(data?.get(key)?)))))
}
