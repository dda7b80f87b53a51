//! The daemon's own socket, which adds filters, positions and receipts to Salt's two.
//!
//! A client sends one [`Request`] as a line of JSON, and gets a [`Greeting`] or a refusal the
//! same way. What follows depends on the request.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, BufMut, BytesMut};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tagbus_core::{Gap, Position};

use crate::data::Event;
use crate::decoder::Decoder;
use crate::frame::Framing;
use crate::origin::Origin;

/// The socket that a master's readers connect to.
pub const PUB_SOCKET: &str = "master_event_pub.ipc";

/// The socket that its writers connect to.
pub const PULL_SOCKET: &str = "master_event_pull.ipc";

/// The daemon's own, beside those two.
pub const SOCKET: &str = "tagbus.ipc";

/// The socket of a daemon that is attached to another publisher. It writes one line of its
/// reactor's usage and Salt's `processes` to each client, and takes no request.
pub const ATTACHED_SOCKET: &str = "tagbus_attached.ipc";

/// The version of this protocol.
pub const VERSION: u32 = 1;

/// The longest line of JSON, either way.
pub const LINE_LEN_MAX: usize = 1 << 20;

/// The tag under which an edge minion takes jobs, before its id.
pub const LINK_JOB_PREFIX: &str = "tagbus/link/job/";

const HEADER_LEN: usize = 9;

/// The record that names the site of the event after it.
const SITE_KIND: u8 = 4;
const SITE_LEN_MAX: u64 = 255;

/// Where a stand-alone daemon has its sockets.
pub fn runtime_dir() -> PathBuf {
    match std::env::var_os("XDG_RUNTIME_DIR").filter(|dir| !dir.is_empty()) {
        Some(dir) => PathBuf::from(dir).join("tagbus"),
        None => std::env::temp_dir().join(format!("tagbus-{}", uzers::get_effective_uid())),
    }
}

/// The path of a socket in `dir`. On a minion's bus, Salt's two have a hash of its id in their
/// names. Where there are several of those, it is the newest.
pub fn socket_in(dir: &Path, name: &str) -> PathBuf {
    let (path, end) = (dir.join(name), name.strip_prefix("master_event"));
    let minions = || {
        let end = end.filter(|_| !path.exists())?;
        let is_wanted = |name: &str| name.starts_with("minion_event_") && name.ends_with(end);
        let files = dir
            .read_dir()
            .ok()?
            .flatten()
            .filter(|it| it.file_name().to_str().is_some_and(is_wanted));
        Some(files.max_by_key(|file| file.metadata().and_then(|it| it.modified()).ok())?.path())
    };
    minions().unwrap_or(path)
}

/// What a client wants of its connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    /// Only the greeting.
    Hello,
    /// A line of JSON with the daemon's usage follows.
    Stats,
    /// The client sends Salt's frames and shuts down its side. A [`Receipt`] follows.
    Publish,
    /// [`Record`]s follow.
    Subscribe {
        /// What is to match. With none, everything does.
        #[serde(default)]
        patterns: Vec<PatternText>,
        /// Where to start.
        #[serde(default)]
        start: Start,
    },
}

/// A pattern that has not been compiled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PatternText {
    /// The name of a [`MatchType`](crate::MatchType).
    pub match_type: String,
    /// The pattern.
    pub text: String,
}

/// Where a subscription starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Start {
    /// With the next event.
    #[default]
    Now,
    /// With the oldest that is retained.
    History,
    /// With the one after this.
    After(#[serde(with = "position_text")] Position),
}

/// The daemon's answer to a request that it grants.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    /// That of the newest event. A subscription has begun by then.
    #[serde(with = "position_text")]
    pub position: Position,
    /// How long it has been running. Its history reaches no further back.
    pub uptime_ms: u64,
    /// What it writes on Salt's pub socket.
    pub pub_framing: Framing,
    /// The ports of Salt's pub and pull sockets, if they are not files.
    pub tcp_ports: Option<(u16, u16)>,
    /// The largest frame that it takes.
    pub max_frame_bytes: usize,
    /// The ids of its edge minions.
    pub links: Vec<String>,
}

/// What became of a client's frames.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// How many were published.
    pub accepted: u64,
    /// How many were not.
    pub refused: u64,
    /// What was wrong with the first of those.
    pub reason: Option<String>,
}

impl Receipt {
    /// Counts a refusal.
    pub fn refuse(&mut self, reason: impl ToString) {
        self.refused += 1;
        self.reason.get_or_insert_with(|| reason.to_string());
    }
}

#[derive(Serialize)]
struct Line<T> {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(flatten)]
    body: T,
}

/// Writes a message, or a refusal in its place, as one line with the version in it.
///
/// # Panics
/// Unless the message is a map with text for keys.
pub fn write_line<T: Serialize>(message: Result<&T, &str>) -> Vec<u8> {
    let line =
        Line { version: VERSION, error: message.err().map(String::from), body: message.ok() };
    let mut line = serde_json::to_vec(&line).expect("every message is a map with text for keys");
    line.push(b'\n');
    line
}

/// Reads what [`write_line`] wrote. Keys that it does not know are ignored.
///
/// # Errors
/// The peer's refusal, or what is wrong with the line.
pub fn read_line<T: DeserializeOwned>(line: &[u8]) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
        error: Option<String>,
    }

    let misread = |error| format!("not a message of tagbus's protocol: {error}");
    match serde_json::from_slice(line).map_err(misread)? {
        Head { error: Some(error), .. } => Err(error),
        Head { version: VERSION, .. } => serde_json::from_slice(line).map_err(misread),
        Head { version, .. } => Err(format!(
            "one side speaks version {version} of the protocol and the other {VERSION}; upgrade the older"
        )),
    }
}

/// One item of a subscription: a kind, a number, and for an event a prefixed frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    /// An event and its sequence number.
    Event(u64, Event),
    /// Events are missing here.
    Gap(Gap),
}

/// The stream is not one of records, and cannot be read further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the daemon sent something that is not a record")]
pub struct NotARecord;

impl Record {
    /// Writes what comes before an event's frame.
    pub fn write_event_header(sequence: u64, site: Option<&str>, out: &mut impl BufMut) {
        if let Some(site) = site {
            out.put_u8(SITE_KIND);
            out.put_u64(site.len() as u64);
            out.put_slice(site.as_bytes());
        }
        out.put_u8(0);
        out.put_u64(sequence);
    }

    /// Writes a whole gap.
    pub fn write_gap(gap: Gap, out: &mut impl BufMut) {
        let (kind, number) = match gap {
            Gap::Lost(count) => (1, count),
            Gap::Restarted => (3, 0),
            _ => (2, 0),
        };
        out.put_u8(kind);
        out.put_u64(number);
    }
}

/// Reads [`Record`]s from a stream that may be split anywhere.
#[derive(Debug)]
pub struct Records {
    frames: Decoder,
    /// From the header of the event that is being read.
    sequence: Option<u64>,
    origin: Option<Arc<Origin>>,
}

impl Records {
    /// A reader for frames of up to `max_frame` bytes. A larger one becomes a gap.
    pub fn new(max_frame: usize) -> Self {
        Self { frames: Decoder::strict(max_frame), sequence: None, origin: None }
    }

    /// Takes the next record off `input`. `None` means that more bytes are needed.
    ///
    /// # Errors
    /// If the stream is damaged.
    pub fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Record>, NotARecord> {
        let sequence = match self.sequence {
            Some(sequence) => sequence,
            None if !self.frames.recover(input) || input.len() < HEADER_LEN => return Ok(None),
            None if input[0] == SITE_KIND => {
                return if self.take_site(input)? { self.decode(input) } else { Ok(None) };
            }
            None => match (input.get_u8(), input.get_u64()) {
                (0, sequence) => *self.sequence.insert(sequence),
                (1, count) => return Ok(Some(Record::Gap(Gap::Lost(count)))),
                (2, _) => return Ok(Some(Record::Gap(Gap::Evicted))),
                (3, _) => return Ok(Some(Record::Gap(Gap::Restarted))),
                _ => return Err(NotARecord),
            },
        };
        let record = match self.frames.decode(input) {
            Ok(None) => return Ok(None),
            Ok(Some(event)) if self.origin.is_none() => Record::Event(sequence, event),
            Ok(Some(event)) => Record::Event(sequence, Origin::put_on(event, self.origin.take())),
            Err(_) if self.frames.has_given_up() => return Err(NotARecord),
            Err(_) => Record::Gap(Gap::Lost(1)),
        };
        (self.sequence, self.origin) = (None, None);
        Ok(Some(record))
    }

    /// Returns false if more bytes are needed.
    fn take_site(&mut self, input: &mut BytesMut) -> Result<bool, NotARecord> {
        let len = (&input[1..]).get_u64();
        if len > SITE_LEN_MAX || self.origin.is_some() {
            return Err(NotARecord);
        }
        let Some(site) = input[HEADER_LEN..].get(..len as usize) else { return Ok(false) };
        self.origin = Some(Origin::at(str::from_utf8(site).map_err(|_| NotARecord)?));
        input.advance(HEADER_LEN + len as usize);
        Ok(true)
    }
}

/// A position as text, since not every reader of JSON keeps 64 bits.
mod position_text {
    use serde::{Deserialize, Deserializer, Serializer, de};
    use tagbus_core::Position;

    pub(super) fn serialize<S: Serializer>(position: &Position, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(position)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Position, D::Error> {
        String::deserialize(input)?.parse().map_err(de::Error::custom)
    }
}
