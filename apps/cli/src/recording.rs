//! Reads a recording, which is Salt's own frames or JSON Lines, a buffer at a time.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use bytes::BytesMut;
use tagbus_salt::{Decoder, Event, FrameProblem, json};
use tagbus_std::Limits;

use crate::lines::{Line, Lines};
use crate::{Status, flags, output};

const READ_LEN: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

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
    Json(Lines),
}

#[derive(Clone, Copy)]
pub enum Place {
    Byte(u64),
    Line(u64),
}

pub struct Recording {
    name: String,
    source: Box<dyn Read>,
    buffer: BytesMut,
    is_at_end: bool,
    format: Format,
    max_frame: usize,
    bad_records: u64,
}

impl Recording {
    /// Opens a file, or standard input for `-`, and works out its format.
    pub fn open(path: &Path, args: &Args) -> Result<Self> {
        let (name, source): (String, Box<dyn Read>) = if path == Path::new("-") {
            ("standard input".into(), Box::new(io::stdin().lock()))
        } else {
            let file =
                File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
            (path.display().to_string(), Box::new(file))
        };
        let mut recording = Self {
            name,
            source,
            buffer: BytesMut::new(),
            is_at_end: false,
            format: Format::Json(Lines::new(args.max_frame)),
            max_frame: args.max_frame,
            bad_records: 0,
        };
        while recording.buffer.len() < 4 && recording.fill()? {}
        if recording.is_binary()? {
            recording.format = Format::Frames(Decoder::new(args.max_frame));
        }
        Ok(recording)
    }

    fn is_binary(&self) -> Result<bool> {
        let (name, start) = (&self.name, &self.buffer[..]);
        if tagbus_salt::internal::has_frame(start) {
            return Ok(true);
        } else if memchr::memmem::find(start, br#""tag""#).is_some() {
            return Ok(false);
        }
        match start {
            [0xff, 0xfe, b'{' | b' ' | b'\r' | b'\n', 0, ..]
            | [0xfe, 0xff, 0, ..]
            | [b'{', 0, ..]
            | [0, b'{', 0, ..] => {
                bail!("{name} is in UTF-16; save it as UTF-8")
            }
            [0x1f, 0x8b, ..] => {
                bail!("{name} is compressed with gzip; pipe it through zcat and read `-`")
            }
            _ => {}
        }
        let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start();
        let first_line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let is_utf8 =
            |text| str::from_utf8(text).err().is_none_or(|error| error.error_len().is_none());
        Ok(!text.starts_with(b"{\"") && (first_line.contains(&0) || !is_utf8(text)))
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
                Format::Json(lines) => match lines.next(&mut self.buffer, self.is_at_end)? {
                    Line::TooLong => format!(
                        "line {}: longer than the limit of {} bytes; raise --max-frame to read it",
                        lines.number, self.max_frame
                    ),
                    Line::Text(line) => {
                        // Files that were joined together have a mark in the middle, too.
                        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line);
                        if line.trim_ascii().is_empty() {
                            continue;
                        }
                        match json::parse_event(line) {
                            Ok(event) => return Some(event),
                            Err(error) => {
                                format!("line {}, column {}: {error}", lines.number, error.column)
                            }
                        }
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

    /// Where the event that was returned last came from.
    pub fn place(&self) -> Place {
        match &self.format {
            Format::Frames(decoder) => Place::Byte(decoder.frame_offset().unwrap_or(0)),
            Format::Json(lines) => Place::Line(lines.number),
        }
    }

    /// Reports an event as a bad record.
    pub fn reject(&mut self, place: Place, problem: impl Display) {
        self.report(match place {
            Place::Byte(offset) => format!("at byte {offset}: {problem}"),
            Place::Line(number) => format!("line {number}: {problem}"),
        });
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
