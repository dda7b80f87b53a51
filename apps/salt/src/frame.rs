//! The layout of one frame.
//!
//! A frame is the msgpack map `{"head": {}, "body": bin(tag + "\n\n" + msgpack(data))}`. In a
//! prefixed stream, its length comes first as a big-endian `u32`.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::BufMut;
use memchr::memmem;

use crate::token::{self, BadToken, Token};
use crate::{Data, Event};

/// How every frame that Salt's event bus sends begins.
pub(crate) const SIGNATURE: &[u8] = b"\x82\xa4head\x80\xa4body";

const TAG_END: &[u8] = b"\n\n";
pub(crate) const PREFIX_LEN: usize = size_of::<u32>();

/// The most that a frame may have before its body, and again after. Salt has 17 and 0.
const ENVELOPE_LEN_MAX: usize = 4096;

/// How frames follow each other. It depends on Salt's release, and on which socket it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    #[error("not a Salt frame; skipping to the next one")]
    NotAFrame,
    /// The length before the frame is not the frame's.
    #[error(
        "the length prefix says {0} bytes, and no frame of that size follows; skipping to the next one"
    )]
    WrongPrefix(u32),
    /// The length in the frame runs on past its event, and over other frames.
    #[error("the frame's length is damaged; skipping to the next one")]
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
        match if is_body { envelope.read(token::read_bytes_len)? } else { None } {
            None => envelope.read(token::skip)?,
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
    token::read_bytes_len(&mut rest).ok()??;
    rest = &rest[memmem::find(rest, TAG_END)? + TAG_END.len()..];
    token::skip(&mut rest).ok()?;
    Some(input.len() - rest.len() + FINDER.find(rest)?)
}

/// The event is a copy, so that its weight is all the memory that it keeps alive.
pub(crate) fn parse_body(body: &[u8]) -> Result<Event, FrameProblem> {
    let tag_len = memchr::memchr_iter(b'\n', body).find(|&at| body[at..].starts_with(TAG_END));
    let (tag, rest) = body.split_at(tag_len.filter(|&len| len > 0).ok_or(FrameProblem::NoTag)?);
    let tag = str::from_utf8(tag).map_err(|_| FrameProblem::NoTag)?;
    Ok(Event::new(tag, Data::from_msgpack(&rest[TAG_END.len()..])))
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

/// Appends `event` to `out` as one frame, byte for byte as Salt would write it.
///
/// # Errors
/// If the format cannot carry the event. Nothing is written then.
pub fn encode(event: &Event, framing: Framing, out: &mut impl BufMut) -> Result<(), EncodeError> {
    let (tag, data) = (event.tag().as_bytes(), event.payload().as_msgpack());
    if tag.is_empty() || tag.ends_with(b"\n") || memmem::find(tag, TAG_END).is_some() {
        return Err(EncodeError::BadTag);
    }
    let fit = |len: usize| u32::try_from(len).map_err(|_| EncodeError::TooLarge);
    let body_len = tag.len() + TAG_END.len() + data.len();
    let mut buffer = [0; 5];
    let mut unused = &mut buffer[..];
    rmp::encode::write_bin_len(&mut unused, fit(body_len)?).map_err(|_| EncodeError::TooLarge)?;
    let header_len = 5 - unused.len();
    let frame_len = fit(SIGNATURE.len() + header_len + body_len)?;

    if framing == Framing::Prefixed {
        out.put_u32(frame_len);
    }
    for part in [SIGNATURE, &buffer[..header_len], tag, TAG_END, data] {
        out.put_slice(part);
    }
    Ok(())
}
