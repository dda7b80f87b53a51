//! What the status page shows, a few times a second. A flood is thinned here and not in the
//! browser: it gets the newest events cut short, and of jobs only who has returned.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream;
use serde::Serialize;
use tagbus_salt::internal::{JobData, JobTag, Plain};
use tagbus_tokio::{Gap, Pattern, Queue, RecvError};

use crate::app::App;
use crate::auth::Caller;
use crate::format::{Query, write_ascii_json};
use crate::refusal::Refusal;
use crate::streams::{Heartbeat, patterns_or_all, resume_position, sse};
use crate::{Delivery, Scope, Subscription};

const PERIOD: Duration = Duration::from_millis(250);
const EVENTS_MAX: usize = 50;
const TAG_LEN_MAX: usize = 300;
const PREVIEW_LEN_MAX: usize = 2000;

/// The names in one update, and in one job.
const NAMES_MAX: usize = 5000;
const JOB_NAMES_MAX: usize = 100_000;
const NAME_LEN_MAX: usize = 255;

struct Feed {
    app: App,
    events: Subscription,
    jobs: Subscription,
    is_first: bool,
    scope: Scope,
    _caller: Caller,
}

#[derive(Default, Serialize)]
struct Update {
    events: Vec<Row>,
    /// Events before these that are not shown.
    skipped: u64,
    jobs: Vec<Fact>,
    /// Where a later feed's jobs are to resume.
    after: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Row {
    Event { at: f64, tag: String, bytes: usize, preview: String },
    Gap { gap: bool },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Fact {
    New { jid: String, fun: Option<String>, age_s: f64, expected: Vec<String> },
    Return { jid: String, fun: Option<String>, minion: String, failed: bool },
    Gap { gap: bool },
}

pub(super) async fn feed(
    State(app): State<App>,
    caller: Caller,
    query: Query,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let (patterns, filter) = (patterns_or_all(&query, &caller)?, &caller.grant.filter);
    app.upstream.check()?;
    let scope = caller.open("status page")?;
    let events = scope.subscribe_where(patterns, filter, Queue::new(EVENTS_MAX).with_history())?;
    let queue = match resume_position(&headers, &query)? {
        Some(position) => app.client_queue().after(position),
        None => app.client_queue().with_history(),
    };
    let jobs = scope.subscribe_where(Pattern::prefix("salt/job/"), filter, queue)?;
    let heartbeat = Heartbeat::start(&app, &scope)?;
    let feed = Feed { app, events, jobs, is_first: true, scope, _caller: caller.clone() };
    let pieces = stream::unfold(feed, async |mut feed| Some(([feed.next().await?], feed)));
    Ok(heartbeat.respond(sse::CONTENT_TYPE, sse::BEAT, pieces))
}

impl Feed {
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            let is_first = std::mem::take(&mut self.is_first);
            self.scope.timer(if is_first { Duration::ZERO } else { PERIOD }).ok()?.await.ok()?;
            let mut update = Update::default();
            self.add_events(&mut update);
            self.add_jobs(&mut update);
            if is_first || !update.events.is_empty() || !update.jobs.is_empty() {
                let mut out = b"data: ".to_vec();
                write_ascii_json(&update, &mut out);
                out.extend_from_slice(b"\n\n");
                return self.app.buffers.count(out).ok();
            }
        }
    }

    fn add_events(&mut self, update: &mut Update) {
        let mut newest = VecDeque::new();
        loop {
            match self.events.try_recv() {
                Ok(Some(event)) => newest.push_back(Some(event)),
                Err(RecvError::Gap(Gap::Uncounted | Gap::Restarted)) => newest.push_back(None),
                Err(RecvError::Gap(gap)) => update.skipped += gap.count().unwrap_or(0),
                Ok(None) | Err(RecvError::Ended(_)) => break,
            }
            if newest.len() > EVENTS_MAX {
                newest.pop_front();
                update.skipped += 1;
            }
        }
        update.events =
            newest.iter().map(|it| it.as_ref().map_or(Row::Gap { gap: true }, Row::of)).collect();
    }

    fn add_jobs(&mut self, update: &mut Update) {
        let mut names = 0;
        while names < NAMES_MAX {
            let fact = match self.jobs.try_recv() {
                Ok(Some(event)) => {
                    update.after = Some(event.position.to_string());
                    Fact::of(&event)
                }
                Err(RecvError::Gap(_)) => {
                    update.after =
                        self.jobs.position().map(|it| it.to_string()).or(update.after.take());
                    Some(Fact::Gap { gap: true })
                }
                Ok(None) | Err(RecvError::Ended(_)) => break,
            };
            names +=
                1 + if let Some(Fact::New { expected, .. }) = &fact { expected.len() } else { 0 };
            update.jobs.extend(fact);
        }
    }
}

impl Row {
    fn of(event: &Delivery) -> Self {
        let mut buffer = [0; PREVIEW_LEN_MAX];
        let mut room = &mut buffer[..];
        let preview = match event.payload().value() {
            Ok(data) => {
                // It fails when the room is used up.
                let end =
                    if serde_json::to_writer(&mut room, &Plain(data)).is_ok() { "" } else { "…" };
                let len = PREVIEW_LEN_MAX - room.len();
                String::from_utf8_lossy(&buffer[..len]).into_owned() + end
            }
            Err(error) => error.to_string(),
        };
        let stamp = JobData::read(event.payload()).ok().and_then(|data| data.stamp());
        let at = stamp.unwrap_or_else(SystemTime::now).duration_since(SystemTime::UNIX_EPOCH);
        let (tag, bytes) = (cut(event.tag(), TAG_LEN_MAX), event.payload().as_msgpack().len());
        Self::Event { at: at.unwrap_or_default().as_secs_f64(), tag, bytes, preview }
    }
}

impl Fact {
    fn of(event: &Delivery) -> Option<Self> {
        let (tag, data) = (JobTag::parse(event.tag())?, JobData::read(event.payload()));
        let failed = data.as_ref().is_err() || data.is_ok_and(|data| data.has_failed());
        let (data, name) = (data.unwrap_or_default(), |name| cut(name, NAME_LEN_MAX));
        let fun = data.function().map(|fun| cut(&fun, NAME_LEN_MAX));
        Some(match tag {
            JobTag::New { jid } => Self::New {
                jid: name(jid),
                fun,
                age_s: data
                    .stamp()
                    .and_then(|at| at.elapsed().ok())
                    .unwrap_or_default()
                    .as_secs_f64(),
                expected: data.expected().take(JOB_NAMES_MAX).map(name).collect(),
            },
            JobTag::Return { jid, minion } => {
                Self::Return { jid: name(jid), fun, minion: name(minion), failed }
            }
        })
    }
}

fn cut(text: &str, len_max: usize) -> String {
    let kept = tagbus_service::excerpt(text, len_max);
    [kept, if kept.len() < text.len() { "…" } else { "" }].concat()
}
