//! The lines that go to a worker and come back.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use serde::Serialize;
use tagbus_salt::{Data, Event, Value, json};
use tokio::sync::mpsc;

use crate::aside::LIGHT_LEN_MAX;
use crate::engine::Outcome;
use crate::text::excerpt;
use crate::trigger;

const FIRED_MAX: usize = 10_000;

/// With the events that the worker wants fired.
pub(super) type Answer = (Outcome, Vec<Event>);

/// The line, in pieces. JSON can be six times as long as its event, so a long one is made on another
/// thread, as the worker takes it. The event's data must have been checked.
pub(super) fn request_line(rule: Arc<str>, event: Event) -> mpsc::Receiver<Vec<u8>> {
    #[derive(Serialize)]
    struct Line<'a> {
        rule: &'a str,
        tag: &'a str,
        data: &'a Data,
        #[serde(skip_serializing_if = "Option::is_none")]
        site: Option<&'a str>,
    }
    let ((sender, pieces), len) = (mpsc::channel(2), event.payload().as_msgpack().len());
    let write = move |out: &mut dyn Write| {
        let data = event.payload();
        serde_json::to_writer(
            &mut *out,
            &Line { rule: &rule, tag: event.tag(), data, site: data.site() },
        )?;
        out.write_all(b"\n").and_then(|()| out.flush())
    };
    if len <= LIGHT_LEN_MAX {
        let mut line = Vec::new();
        _ = write(&mut line).map(|()| sender.try_send(line));
    } else {
        tokio::task::spawn_blocking(move || {
            write(&mut BufWriter::with_capacity(LIGHT_LEN_MAX, Pieces(sender)))
        });
    }
    pieces
}

struct Pieces(mpsc::Sender<Vec<u8>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(LIGHT_LEN_MAX)];
        self.0.blocking_send(piece.into()).map(|()| piece.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// It is an error if the line is no answer at all, since the real one may be yet to come.
pub(super) fn read_answer(line: &[u8]) -> Result<Answer, String> {
    let (text, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(line);
    // The parser says what is wrong with such bytes.
    let line = if is_malformed { line } else { text.as_bytes() };
    let not_json = |error: &dyn std::fmt::Display| {
        let start = String::from_utf8_lossy(&line[..line.len().min(100)]);
        format!(
            "answered {start:?}, which is not JSON ({error}); print anything else to standard error"
        )
    };
    let data = json::parse_data(line).map_err(|error| not_json(&error))?;
    let answer = data.value().map_err(|error| not_json(&error))?;
    let field =
        |key| answer.get(key).filter(|value| !value.is_null() && value.as_bool() != Some(false));
    let events = field("fire").map_or(Ok(Vec::new()), events);
    let outcome = match (field("error"), &events) {
        (Some(error), _) => Outcome::failed(excerpt(&error.to_string())),
        (None, Err(problem)) => Outcome::failed(problem),
        (None, Ok(_)) => Outcome::default(),
    };
    let shown = if field("fire").is_some() { trigger::without(answer, "fire") } else { data };
    Ok((Outcome { answer: Some(shown), ..outcome }, events.unwrap_or_default()))
}

fn events(fire: Value<'_>) -> Result<Vec<Event>, String> {
    if fire.items().nth(FIRED_MAX).is_some() {
        return Err(format!("an answer may fire at most {FIRED_MAX} events"));
    }
    let event = |event: Value<'_>| {
        let tag = event.as_str().or_else(|| event.get("tag")?.as_str());
        let tag = tag.ok_or(r#"an answer's "fire" must be a list of {"tag": ..., "data": ...}"#)?;
        if let Some((key, _)) =
            event.entries().find(|(key, _)| !matches!(key.as_str(), Some("tag" | "data")))
        {
            return Err(format!(
                "an event to fire has only a tag and data, and not {}",
                excerpt(&format!("{key:?}"))
            ));
        }
        let data = event.get("data").filter(|data| !data.is_null());
        let data = data.map_or_else(Data::empty, |it| Data::from_serde(&it));
        trigger::check_fired_tag(tag)?;
        Ok(Event::new(tag, trigger::fired_data(data)?.stamped()))
    };
    fire.one_or_many().map(event).collect()
}
