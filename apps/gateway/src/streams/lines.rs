//! A job's returns as they come, in JSON Lines.

use std::io::Write;

use axum::response::Response;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use serde::Serialize;

use super::heartbeat::Heartbeat;
use crate::buffers::Buffers;
use crate::format::{LINES, write_ascii_json};
use crate::refusal::Refusal;

pub(crate) type Line = Result<Bytes, Refusal>;

pub(crate) fn line_of(buffers: &Buffers, value: &impl Serialize) -> Line {
    buffers.write(0, |out| write_ascii_json(value, out).and_then(|()| writeln!(out)))
}

/// A refusal is a line too, since the status has been sent.
pub(crate) fn respond(
    heartbeat: Heartbeat,
    lines: impl Stream<Item = Line> + Send + 'static,
) -> Response {
    let pieces = lines.map(|line| {
        [line.unwrap_or_else(|refusal| {
            let mut json = Vec::new();
            _ = write_ascii_json(&serde_json::json!({"error": refusal.reason}), &mut json);
            [json, b"\n".into()].concat().into()
        })]
    });
    // A space before a line leaves it JSON, where a blank line would not be.
    heartbeat.respond(LINES, " ", pieces)
}
