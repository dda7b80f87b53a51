//! The layout of one frame.
//!
//! A frame is the msgpack map `{"head": {}, "body": bin(tag + "\n\n" + msgpack(data))}`. In a
//! prefixed stream, its length comes first as a big-endian `u32`.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::{Buf, BufMut, BytesMut};
use memchr::memmem;

use crate::data::{Data, Event};
use crate::msgpack::{self, BadToken, Token};

/// How every frame that Salt's event bus sends begins.
pub(crate) const SIGNATURE: &[u8] = b"\x82\xa4head\x80\xa4body";

const TAG_END: &[u8] = b"\n\n";
pub(crate) const PREFIX_LEN: usize = size_of::<u32>();

/// The most that a frame may have before its body, and again after. Salt has 17 and 0.
const ENVELOPE_LEN_MAX: usize = 4096;

/// Data that is shorter than this is always copied out of its buffer.
const COPIED_LEN_MAX: usize = 256 << 10;

/// How frames follow each other. It depends on Salt's release, and on which socket it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Framing {
    /// Back to back.
    Bare,
    /// Each after its length.
    Prefixed,
}

/// What is wrong with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameProblem {
    /// The bytes are not a frame, so where the next one starts can only be guessed.
    #[error("not a Salt frame")]
    NotAFrame,
    /// The length before the frame is not the frame's.
    #[error("the length prefix says {0} bytes, and no frame of that size follows")]
    WrongPrefix(u32),
    /// The length in the frame runs on past its event, and over other frames.
    #[error("the frame's length is damaged")]
    WrongLength,
    /// The frame is over the decoder's limit.
    #[error("a frame of {len} bytes is over the limit of {max}")]
    TooLarge {
        /// The size that it declares.
        len: u64,
        /// The limit.
        max: usize,
    },
    /// The input ended inside the frame.
    #[error("the input ends in the middle of a frame")]
    Truncated,
    /// The frame has no `body` of bytes.
    #[error("the frame has no \"body\" of bytes")]
    NoBody,
    /// The body does not start with a tag.
    #[error("the frame's body does not start with a tag in UTF-8 and a blank line")]
    NoTag,
}

/// Where the parts of a whole frame are.
pub(crate) struct Layout {
    pub(crate) body: Option<Range<usize>>,
    pub(crate) len: usize,
}

/// Measures the bare frame at the start of `input`. It fails with `Truncated` until all of the
/// frame is there, and with `TooLarge` as soon as its header is.
pub(crate) fn measure(input: &[u8], max: usize) -> Result<Layout, FrameProblem> {
    let mut envelope = Envelope::starting_at(input, 0);
    let fields = match envelope.read(|rest| match rest.first() {
        Some(&marker) if !starts_bare_frame(marker) => Err(BadToken::Reserved),
        _ => Token::read(rest),
    })? {
        Token::Map(fields) => fields,
        _ => return Err(FrameProblem::NotAFrame),
    };
    let mut body = None;
    for _ in 0..fields {
        let key = envelope.read(|rest| match rest.first() {
            // Salt's keys are short. Junk must not leave the decoder waiting for a long one.
            Some(0xa0..=0xbf | 0xc4) | None => Token::read(rest),
            Some(_) => Err(BadToken::Reserved),
        })?;
        let is_body = matches!(key, Token::Str(b"body") | Token::Bin(b"body")) && body.is_none();
        match if is_body { envelope.read(msgpack::read_bytes_len)? } else { None } {
            None => envelope.read(msgpack::skip)?,
            Some(body_len) => {
                let (start, len) =
                    (envelope.position, envelope.position as u64 + u64::from(body_len));
                if len > max as u64 {
                    return Err(FrameProblem::TooLarge { len, max });
                } else if len > input.len() as u64 {
                    return Err(FrameProblem::Truncated);
                }
                body = Some(start..len as usize);
                envelope = Envelope::starting_at(input, len as usize);
            }
        }
    }
    Ok(Layout { body, len: envelope.position })
}

/// Whether a frame starts anywhere in `bytes`, which tells a capture from any text.
pub fn has_frame(bytes: &[u8]) -> bool {
    memmem::find(bytes, SIGNATURE).is_some()
}

/// Whether a frame that starts with this byte is bare. As a length, it would be over 2 GiB.
pub(crate) fn starts_bare_frame(first: u8) -> bool {
    matches!(rmp::Marker::from_u8(first), rmp::Marker::FixMap(1..))
}

/// Reads the small parts of a frame, within a window that bounds how long it waits for them.
struct Envelope<'a> {
    rest: &'a [u8],
    position: usize,
    is_window_full: bool,
}

impl<'a> Envelope<'a> {
    fn starting_at(input: &'a [u8], position: usize) -> Self {
        let rest = &input[position..];
        let window = rest.get(..ENVELOPE_LEN_MAX);
        Self { rest: window.unwrap_or(rest), position, is_window_full: window.is_some() }
    }

    fn read<T>(
        &mut self,
        read: impl FnOnce(&mut &'a [u8]) -> Result<T, BadToken>,
    ) -> Result<T, FrameProblem> {
        let before = self.rest.len();
        let result = read(&mut self.rest);
        self.position += before - self.rest.len();
        result.map_err(|problem| match problem {
            BadToken::Truncated if !self.is_window_full => FrameProblem::Truncated,
            _ => FrameProblem::NotAFrame,
        })
    }
}

/// If the frame at the start of `input` has another one after the end of its own event, that
/// other one's place. A frame inside the event's data is only data.
pub(crate) fn find_swallowed(input: &[u8]) -> Option<usize> {
    static FINDER: LazyLock<memmem::Finder<'_>> = LazyLock::new(|| memmem::Finder::new(SIGNATURE));
    let mut rest = input.strip_prefix(SIGNATURE)?;
    FINDER.find(rest)?;
    msgpack::read_bytes_len(&mut rest).ok()??;
    rest = &rest[memmem::find(rest, TAG_END)? + TAG_END.len()..];
    msgpack::skip(&mut rest).ok()?;
    Some(input.len() - rest.len() + FINDER.find(rest)?)
}

/// Takes the first `len` bytes off `input`, and returns the event in the `body` among them.
///
/// The event shares no buffer, so that its weight is all the memory that it keeps alive.
#[inline]
pub(crate) fn take_event(
    input: &mut BytesMut,
    body: Option<Range<usize>>,
    len: usize,
) -> Result<Event, FrameProblem> {
    let split = |body: Range<usize>| {
        let bytes = &input[body.clone()];
        let tag_len =
            memchr::memchr_iter(b'\n', bytes).find(|&at| bytes[at..].starts_with(TAG_END));
        let tag = str::from_utf8(&bytes[..tag_len.filter(|&len| len > 0)?]).ok()?;
        Some((tag.to_owned(), body.start + tag.len() + TAG_END.len()..body.end))
    };
    let parts =
        body.ok_or(FrameProblem::NoBody).and_then(|body| split(body).ok_or(FrameProblem::NoTag));
    let (tag, data) = parts.inspect_err(|_| input.advance(len))?;
    if data.len() < COPIED_LEN_MAX.max(input.len() - len) {
        let event = Event::new(tag, Data::from_msgpack(&input[data]));
        input.advance(len);
        return Ok(event);
    }
    // The event keeps the buffer and the rest is copied, so that a large one is never there twice.
    let rest = BytesMut::from(&input[len..]);
    let mut buffer = Vec::from(std::mem::replace(input, rest));
    buffer.truncate(data.end);
    buffer.drain(..data.start);
    Ok(Event::new(tag, Data::from_msgpack(buffer)))
}

/// Why an event cannot be written as a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// A reader would not get the same tag back.
    #[error("a Salt tag must not be empty, have a blank line in it, or end with a newline")]
    BadTag,
    /// The frame's length does not fit its header.
    #[error("a Salt frame must be under 4 GiB")]
    TooLarge,
}

/// Checks that a reader would get this tag back from a frame.
///
/// # Errors
/// If it would not.
pub fn check_tag(tag: &str) -> Result<(), EncodeError> {
    let is_bad = tag.is_empty() || tag.ends_with('\n') || tag.contains("\n\n");
    if is_bad { Err(EncodeError::BadTag) } else { Ok(()) }
}

/// Appends `event` to `out` as one frame, byte for byte as Salt would write it.
///
/// # Errors
/// If the format cannot carry the event. Nothing is written then.
pub fn encode(event: &Event, framing: Framing, out: &mut impl BufMut) -> Result<(), EncodeError> {
    check_tag(event.tag())?;
    encode_head(event, framing, out)?;
    out.put_slice(event.payload().as_msgpack());
    Ok(())
}

/// Appends a frame up to its data, for a caller that has checked the tag and sends
/// the data from where it lies.
///
/// # Errors
/// If the frame would be too large. Nothing is written then.
#[inline]
pub fn encode_head(
    event: &Event,
    framing: Framing,
    out: &mut impl BufMut,
) -> Result<(), EncodeError> {
    let body_len = event.tag().len() + TAG_END.len() + event.payload().as_msgpack().len();
    let (marker, width) = match body_len {
        0..=0xff => (rmp::Marker::Bin8, 1),
        0x100..=0xffff => (rmp::Marker::Bin16, 2),
        _ => (rmp::Marker::Bin32, 4),
    };
    let frame_len = SIGNATURE.len() + 1 + width + body_len;
    let frame_len = u32::try_from(frame_len).map_err(|_| EncodeError::TooLarge)?;

    if framing == Framing::Prefixed {
        out.put_u32(frame_len);
    }
    out.put_slice(SIGNATURE);
    out.put_u8(marker.to_u8());
    out.put_uint(body_len as u64, width);
    out.put_slice(event.tag().as_bytes());
    out.put_slice(TAG_END);
    Ok(())
}
