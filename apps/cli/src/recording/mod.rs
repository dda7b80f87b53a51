//! Reads a recording, which is Salt's own frames or text, a buffer at a time.

mod items;
mod lines;
mod text;

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::BytesMut;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use rustix::event::{PollFd, PollFlags, poll};
use tagbus_salt::{Decoder, Event, FrameProblem};
use tagbus_std::Limits;

use self::items::Items;
use self::text::{Problem, Text};
use crate::status::Status;
use crate::{flags, output};

const READ_LEN: usize = 64 << 10;
const GZIP_START: &[u8] = b"\x1f\x8b";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Refuse a frame or line that is larger than this
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = flags::frame_size)]
    pub max_frame: usize,
}

impl Args {
    /// Limits under which a bus takes whatever the recording may hold.
    pub fn bus_limits(&self) -> Limits {
        // Short numbers in JSON can be twice as long in msgpack.
        let event_bytes = self.max_frame.saturating_mul(3).max(1 << 20);
        Limits::default().event_bytes(event_bytes).tag_len(u16::MAX)
    }
}

enum Format {
    Frames(Decoder),
    Text(Text),
}

#[derive(Clone, Copy)]
pub enum Place {
    Byte(u64),
    Line(u64),
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Byte(offset) => write!(f, "at byte {offset}"),
            Self::Line(number) => write!(f, "line {number}"),
        }
    }
}

pub struct Recording {
    name: String,
    file: File,
    /// What has no byte order mark passes through it unchanged.
    source: DecodeReaderBytes<File, Vec<u8>>,
    buffer: BytesMut,
    is_at_end: bool,
    format: Format,
    bad_records: u64,
}

impl Recording {
    /// Opens a file, or standard input for `-`, and works out its format.
    pub fn open(path: &Path, args: &Args) -> Result<Self> {
        let (name, file) = match path == Path::new("-") {
            true => {
                ("standard input".into(), io::stdin().as_fd().try_clone_to_owned().map(File::from))
            }
            false => (path.display().to_string(), File::open(path)),
        };
        let file = file.with_context(|| format!("cannot open {name}"))?;
        let source = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file.try_clone()?);
        let format = Format::Frames(Decoder::new(args.max_frame));
        let mut recording = Self {
            name,
            file,
            source,
            buffer: BytesMut::new(),
            is_at_end: false,
            format,
            bad_records: 0,
        };
        let is_unclear = |start: &[u8]| {
            start.len() < 4 || start.len() < READ_LEN && Items::is_start(start).is_none()
        };
        while is_unclear(&recording.buffer) && recording.fill()? {}
        let (name, start) = (&recording.name, &recording.buffer[..]);
        ensure!(
            !start.starts_with(GZIP_START),
            "{name} is compressed with gzip; pipe it through zcat and read `-`"
        );
        if !is_binary(start) {
            recording.format = Format::Text(Text::new(start, args.max_frame));
        }
        Ok(recording)
    }

    /// The next event among the bytes read so far. Bad records are reported and passed over.
    pub fn next_buffered(&mut self) -> Option<Event> {
        loop {
            let message = match &mut self.format {
                Format::Frames(decoder) => {
                    let decode = if self.is_at_end { Decoder::decode_eof } else { Decoder::decode };
                    match decode(decoder, &mut self.buffer) {
                        Ok(event) => return event,
                        Err(error) if matches!(error.problem, FrameProblem::TooLarge { .. }) => {
                            format!("{error}; raise --max-frame to read it")
                        }
                        Err(error) => error.to_string(),
                    }
                }
                Format::Text(text) => match text.next(&mut self.buffer, self.is_at_end)? {
                    Ok(event) => return Some(event),
                    Err(Problem { column: Some(column), message }) => {
                        format!("line {}, column {column}: {message}", text.line)
                    }
                    Err(Problem { column: None, message }) => {
                        format!("line {}: {message}", text.line)
                    }
                },
            };
            self.report(message);
        }
    }

    /// Reads more, which may block. Returns false if an earlier call met the end.
    pub fn fill(&mut self) -> Result<bool> {
        if self.is_at_end {
            return Ok(false);
        }
        let kept = self.buffer.len();
        self.buffer.resize(kept + READ_LEN, 0);
        let len = loop {
            match self.source.read(&mut self.buffer[kept..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result.with_context(|| format!("cannot read {}", self.name))?,
            }
        };
        self.buffer.truncate(kept + len);
        self.is_at_end = len == 0;
        Ok(true)
    }

    /// Waits up to `time` for more to read, as from a pipe. True if none has come.
    pub fn stays_quiet_for(&self, time: Duration) -> bool {
        poll(&mut [PollFd::new(&self.file, PollFlags::IN)], time.try_into().ok().as_ref()) == Ok(0)
    }

    /// Where the event that was returned last came from.
    pub fn place(&self) -> Place {
        match &self.format {
            Format::Frames(decoder) => Place::Byte(decoder.frame_offset().unwrap_or(0)),
            Format::Text(text) => Place::Line(text.line),
        }
    }

    /// Reports an event as a bad record.
    pub fn reject(&mut self, place: Place, problem: impl Display) {
        self.report(format!("{place}: {problem}"));
    }

    fn report(&mut self, message: String) {
        self.bad_records += 1;
        output::warn(format_args!("{}: {message}", self.name));
    }

    /// `status`, unless there were bad records.
    pub fn finish(self, status: Status) -> Status {
        if self.bad_records == 0 {
            return status;
        }
        let records = if self.bad_records == 1 { "record" } else { "records" };
        output::warn(format_args!("{}: {} bad {records}", self.name, self.bad_records));
        Status::Failed
    }
}

/// A capture may start in the middle of a frame, and a text may have a line that is not UTF-8.
fn is_binary(start: &[u8]) -> bool {
    let text = start.trim_ascii_start();
    let is_json = text.starts_with(b"{\"") || memchr::memmem::find(text, br#""tag""#).is_some();
    let first_line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let is_utf8 = str::from_utf8(text).err().is_none_or(|error| error.error_len().is_none());
    tagbus_salt::internal::has_frame(start) || !is_json && (first_line.contains(&0) || !is_utf8)
}
