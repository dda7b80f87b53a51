//! `GET /events`, as server-sent events.

use std::io::Write;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tagbus_tokio::Position;

use super::events::{Events, Item, resume_position};
use crate::app::App;
use crate::auth::CallerByQuery;
use crate::format::Query;
use crate::refusal::Refusal;

pub(crate) const CONTENT_TYPE: &str = "text/event-stream";
pub(crate) const BEAT: &str = ": heartbeat\n\n";

/// Events are gathered into pieces of about this length.
const PIECE_LEN: usize = 16 << 10;

pub(crate) async fn events(
    State(app): State<App>,
    CallerByQuery(caller): CallerByQuery,
    query: Query,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let (after, now) = (resume_position(&headers, &query)?, app.bus.position());
    let mut events = Events::open(app, caller, "GET /events", &query, after)?;
    // With an id from the start, a browser resumes even if it is cut off before its first event.
    let opening = format!("retry: 400\nid: {}\n\n", after.unwrap_or(now));
    let opening = stream::iter([[opening.into(), Bytes::new(), Bytes::new()]]);
    let heartbeat = events.heartbeat.take().expect("it has only just been opened");
    let pieces = stream::unfold(events, async |mut events| {
        let first = events.next().await?;
        Some((piece(first, &mut events).await, events))
    });
    Ok(heartbeat.respond(CONTENT_TYPE, BEAT, opening.chain(pieces)))
}

/// Small events, and then perhaps a large one and what ends it.
async fn piece(mut item: Item, events: &mut Events) -> [Bytes; 3] {
    let mut out = Vec::with_capacity(512);
    loop {
        let (tag, json, position) = item.render(&events.app).await;
        write_head(tag, &mut out);
        if json.len() > PIECE_LEN {
            let mut tail = Vec::new();
            write_tail(position, &mut tail);
            return [out.into(), json, tail.into()];
        }
        out.extend_from_slice(&json);
        write_tail(position, &mut out);
        match (out.len() < PIECE_LEN).then(|| events.try_next()).flatten() {
            Some(next) => item = next,
            None => return [out.into(), Bytes::new(), Bytes::new()],
        }
    }
}

/// What could end the line is escaped. The JSON has the tag as it is.
fn write_head(tag: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(b"tag: ");
    if tag.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        out.extend_from_slice(tag.as_bytes());
    } else {
        for character in tag.chars() {
            _ = match character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
                true => write!(out, "{}", character.escape_default()),
                false => write!(out, "{character}"),
            };
        }
    }
    out.extend_from_slice(b"\ndata: ");
}

/// The id is last, so that the first two lines are as Salt's.
fn write_tail(position: Option<Position>, out: &mut Vec<u8>) {
    _ = position.map(|position| write!(out, "\nid: {position}"));
    out.extend_from_slice(b"\n\n");
}
