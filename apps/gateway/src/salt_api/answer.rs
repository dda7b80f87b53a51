//! Turns the steps of a dispatch into a reply: in Salt's shape at the end, or line by line.

use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde::{Serialize, Serializer};
use tagbus_salt::internal::{Entries, Plain};
use tagbus_salt::{Data, Event, Names, Summary};
use tagbus_tokio::Tagged;

use super::dispatch::{Dispatch, Step};
use crate::app::App;
use crate::bus::{Delivery, Reply};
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
    Job(Vec<Reply>, Box<Summary>),
    Runner { event: Delivery, wants_event: bool },
    Value(Data),
}

pub(super) async fn whole(mut dispatch: Dispatch, format: Format) -> Result<Response, Refusal> {
    let app = dispatch.app.clone();
    let (mut answers, mut replies, mut room) =
        (Vec::new(), Vec::new(), app.buffers.shared.try_reserve(0)?);
    while let Some(step) = dispatch.next().await {
        let (weight, answer) = match step? {
            Step::Started => continue,
            Step::Return(reply) => {
                let weight = reply.weight();
                replies.push(reply);
                (weight, None)
            }
            Step::JobEnded(job) => (0, Some(Answer::Job(std::mem::take(&mut replies), job))),
            Step::RunnerEnded { event, wants_event } => {
                (event.weight(), Some(Answer::Runner { event, wants_event }))
            }
            Step::Value(value) => (value.as_msgpack().len(), Some(Answer::Value(value))),
        };
        answers.extend(answer);
        room.try_grow(weight).map_err(|full| has_run(full.into(), replies.last()))?;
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
        Ok(Step::Started) => return None,
        Ok(Step::Return(reply)) => return Some(app.line_of(&reply).await),
        Ok(Step::JobEnded(job)) => return Some(lines::line_of(&app.buffers, &job)),
        Ok(Step::RunnerEnded { event, wants_event }) => Answer::Runner { event, wants_event },
        Ok(Step::Value(value)) => Answer::Value(value),
    };
    Some(lines::line_of(&app.buffers, &Single { r#return: &answer }))
}

impl Answer {
    fn job(&self) -> Option<&Summary> {
        let Self::Job(_, job) = self else { return None };
        Some(job)
    }
}

impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Job(replies, _) => {
                Entries(replies.iter().map(|reply| (reply.sender(), Returned(reply))))
                    .serialize(out)
            }
            Self::Runner { event, wants_event: true } => Shown(event).serialize(out),
            Self::Runner { event, .. } => Returned(event).serialize(out),
            Self::Value(value) => value.serialize(out),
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
