//! A job's returns as they come, in JSON Lines.

use axum::response::Response;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use serde::Serialize;

use super::Heartbeat;
use crate::Delivery;
use crate::app::App;
use crate::format::{LINES, write_ascii_json};
use crate::refusal::Refusal;

/// A line without its end.
pub(crate) struct Line(Bytes);

impl Line {
    pub(crate) fn of_event(app: &App, event: &Delivery) -> Result<Self, Refusal> {
        let mut small = Vec::new();
        Ok(Self(app.write_event(event, &mut small)?.unwrap_or_else(|| small.into())))
    }

    pub(crate) fn of(app: &App, value: &impl Serialize) -> Result<Self, Refusal> {
        let mut json = Vec::new();
        write_ascii_json(value, &mut json);
        Ok(Self(app.buffers.count(json)?))
    }
}

/// A refusal is a line too, since the status has been sent.
pub(crate) fn respond(
    heartbeat: Heartbeat,
    lines: impl Stream<Item = Result<Line, Refusal>> + Send + 'static,
) -> Response {
    let pieces = lines.map(|line| {
        let Line(json) = line.unwrap_or_else(|refusal| {
            let mut json = Vec::new();
            write_ascii_json(&serde_json::json!({"error": refusal.reason}), &mut json);
            Line(json.into())
        });
        [json, Bytes::from_static(b"\n")]
    });
    // A space before a line leaves it JSON, where a blank line would not be.
    heartbeat.respond(LINES, " ", pieces)
}
