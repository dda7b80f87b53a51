//! Events as people have them in text: JSON Lines, a JSON array, a saved `/events` stream, and
//! what `salt-run state.event` or `tagbus listen` prints.

use bytes::BytesMut;
use tagbus_salt::{Event, json};

use super::items::Items;
use super::lines::{Line, Lines};

/// The lines of server-sent events that say nothing that `data` does not.
const STREAM_FIELDS: [&[u8]; 5] = [b":", b"event:", b"id:", b"retry:", b"tag:"];

pub struct Text {
    pieces: Pieces,
    len_max: usize,
    /// The line that the last record started on, from 1.
    pub line: u64,
    /// A tag with its data so far, where that is spread over lines.
    spread: Option<BytesMut>,
    /// A line that has ended such a record without being a part of it.
    next_line: Option<Line>,
}

enum Pieces {
    Lines(Lines),
    Items(Items),
}

/// What is wrong with a record, and where in its line.
pub struct Problem {
    pub column: Option<usize>,
    pub message: String,
}

impl Text {
    pub fn new(start: &[u8], len_max: usize) -> Self {
        let pieces = match Items::is_start(start) {
            Some(true) => Pieces::Items(Items::new(len_max)),
            _ => Pieces::Lines(Lines::new(len_max)),
        };
        Self { pieces, len_max, line: 0, spread: None, next_line: None }
    }

    /// Takes the next record off `input`. `None` means that more bytes are needed.
    pub fn next(&mut self, input: &mut BytesMut, is_end: bool) -> Option<Result<Event, Problem>> {
        loop {
            let (piece, number) = match &mut self.pieces {
                Pieces::Lines(lines) => {
                    (self.next_line.take().or_else(|| lines.next(input, is_end)), lines.number)
                }
                Pieces::Items(items) => (items.next(input, is_end), items.number),
            };
            let record = match (piece, self.spread.take()) {
                (None, spread) if !is_end => {
                    self.spread = spread;
                    return None;
                }
                (Some(Line::Text(line)), Some(mut spread))
                    if matches!(line.first(), None | Some(b' ' | b'}')) =>
                {
                    // Past the limit, the rest is dropped as it comes.
                    if spread.len() <= self.len_max {
                        spread.extend_from_slice(&line);
                    }
                    if !line.starts_with(b"}") {
                        self.spread = Some(spread);
                        continue;
                    }
                    Line::Text(spread)
                }
                (piece, Some(spread)) => {
                    self.next_line = piece;
                    Line::Text(spread)
                }
                (piece, None) => {
                    self.line = number;
                    match piece? {
                        Line::Text(line) if line.trim_ascii_end().ends_with(b"\t{") => {
                            self.spread = Some(line);
                            continue;
                        }
                        piece => piece,
                    }
                }
            };
            if let Some(event) = self.read(record).transpose() {
                return Some(event);
            }
        }
    }

    fn read(&self, record: Line) -> Result<Option<Event>, Problem> {
        let record = match record {
            Line::Text(record) if record.len() <= self.len_max => record,
            _ => {
                let message = format!(
                    "longer than the limit of {} bytes; raise --max-frame to read it",
                    self.len_max
                );
                return Err(Problem { column: None, message });
            }
        };
        // Files that were joined together have a byte order mark in the middle.
        let record = record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&record);
        let is_object = record.trim_ascii_start().starts_with(b"{");
        let tab = (!is_object).then(|| memchr::memmem::find(record, b"\t{")).flatten();
        let tagged = tab.and_then(|tab| Some((str::from_utf8(&record[..tab]).ok()?, tab + 1)));
        let (start, event) = match tagged {
            Some((tag, start)) => {
                (start, json::parse_data(&record[start..]).map(|data| Event::new(tag, data)))
            }
            None if record.trim_ascii().is_empty() => return Ok(None),
            None if STREAM_FIELDS.iter().any(|field| record.starts_with(field)) => return Ok(None),
            None => {
                let json = record.strip_prefix(b"data:").unwrap_or(record);
                (record.len() - json.len(), json::parse_event(json))
            }
        };
        let is_line = matches!(self.pieces, Pieces::Lines(_));
        event.map(Some).map_err(|error| Problem {
            column: is_line.then_some(start + error.column),
            message: error.to_string(),
        })
    }
}
