//! The events that the status page shows, a few times a second. A flood is thinned here and not in
//! the browser: it gets the newest events cut short, and can ask for one whole.

use std::collections::VecDeque;
use std::io::Write;
use std::time::{Duration, SystemTime};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream;
use serde::Serialize;
use tagbus_salt::internal::{JobData, Plain};
use tagbus_tokio::{Gap, Pattern, Position, Queue, RecvError};

use super::page_jobs::indented;
use crate::app::App;
use crate::auth::Caller;
use crate::buffers::Buffer;
use crate::bus::{Delivery, Scope, Subscription};
use crate::format::{Query, write_ascii_json};
use crate::refusal::Refusal;
use crate::streams::{Heartbeat, patterns_or_all, sse, starting_at};

const PERIOD: Duration = Duration::from_millis(250);
const EVENTS_MAX: usize = 50;
const TAG_LEN_MAX: usize = 300;
const PREVIEW_LEN_MAX: usize = 300;

struct Feed {
    app: App,
    events: Subscription,

    is_first: bool,
    scope: Scope,
    _caller: Caller,
}

#[derive(Default, Serialize)]
struct Update {
    events: Vec<Row>,
    /// Events before these that are not shown.
    skipped: u64,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Row {
    Event { id: String, at: f64, tag: String, bytes: usize, preview: String },
    Gap { gap: bool },
}

pub(super) async fn feed(
    State(app): State<App>,
    caller: Caller,
    query: Query,
) -> Result<Response, Refusal> {
    let (patterns, filter) = (patterns_or_all(&query, &caller)?, &caller.grant.filter);
    let floor = app.history_floor(caller.grant.events_since)?;
    let scope = caller.open("status page")?;
    let queue = starting_at(Queue::new(EVENTS_MAX), floor);
    let events = scope.subscribe_where(patterns, filter, queue)?;

    let heartbeat = Heartbeat::start(&app, &scope)?;
    let feed = Feed { app, events, is_first: true, scope, _caller: caller.clone() };
    let pieces = stream::unfold(feed, async |mut feed| Some(([feed.next().await?], feed)));
    Ok(heartbeat.respond(sse::CONTENT_TYPE, sse::BEAT, pieces))
}

/// One event's data, while history has it.
pub(super) async fn event(
    State(app): State<App>,
    caller: Caller,
    query: Query,
) -> Result<Response, Refusal> {
    let gone = || {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "the gateway's history no longer has this event, or your token may not see it",
        )
    };
    let wanted: Position = query.last("id").and_then(|id| id.parse().ok()).ok_or_else(gone)?;
    let (floor, now) = (app.history_floor(caller.grant.events_since)?, app.bus.position());
    if wanted.epoch != now.epoch
        || !(floor.map_or(0, |it| it.sequence) + 1..=now.sequence).contains(&wanted.sequence)
    {
        return Err(gone());
    }
    let (scope, queue) = (
        caller.open("status page")?,
        app.client_queue().after(Position { sequence: wanted.sequence - 1, ..wanted }),
    );
    let mut events = scope.subscribe_where(Pattern::ALL, &caller.grant.filter, queue)?;
    events.set_deadline(PERIOD);
    let event =
        events.recv().await.ok().filter(|event| event.position == wanted).ok_or_else(gone)?;
    indented(&app, &event)
}

impl Feed {
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            let is_first = std::mem::take(&mut self.is_first);
            self.scope.timer(if is_first { Duration::ZERO } else { PERIOD }).ok()?.await.ok()?;
            let mut update = Update::default();
            self.add_events(&mut update);

            if is_first || !update.events.is_empty() {
                let block = |out: &mut Buffer| {
                    write!(out, "data: ")?;
                    write_ascii_json(&update, out).and_then(|()| write!(out, "\n\n"))
                };
                return self.app.buffers.write(0, block).ok();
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
        let (tag, bytes) = (
            tagbus_service::excerpt(event.tag(), TAG_LEN_MAX).into(),
            event.payload().as_msgpack().len(),
        );
        Self::Event {
            id: event.position.to_string(),
            at: at.unwrap_or_default().as_secs_f64(),
            tag,
            bytes,
            preview,
        }
    }
}
