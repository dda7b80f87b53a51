//! Finds the frames in a byte stream that may be split anywhere, and may be damaged.

use bytes::{Buf, BytesMut};
use memchr::memmem;

use crate::data::Event;
use crate::frame::{self, FrameProblem, Framing, Layout, PREFIX_LEN, SIGNATURE};

/// The largest frame that a [`Decoder`] takes unless it is told otherwise: 64 MiB.
pub const FRAME_LEN_DEFAULT: usize = 64 << 20;

/// How much of a frame that is too large is read, to see whether it really is.
const LOOK_AHEAD_MAX: usize = 64 << 10;

/// A frame that could not be read. The decoder has moved past it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at byte {offset}: {problem}")]
#[non_exhaustive]
pub struct FrameError {
    /// Where in the stream it starts.
    pub offset: u64,
    /// What is wrong with it.
    pub problem: FrameProblem,
}

/// Reads events from a stream in either [`Framing`], which it tells from each frame's first byte.
///
/// An error costs only the bad frame: call again for the next. A frame over the limit is
/// discarded as it arrives, so the buffer never has to hold more than the limit and one read.
#[derive(Clone, Debug)]
pub struct Decoder {
    frame_len_max: usize,
    /// The place in the stream of the buffer's first byte.
    offset: u64,
    last: Option<u64>,
    recovery: Recovery,
    is_strict: bool,
}

#[derive(Clone, Copy, Debug)]
enum Recovery {
    None,
    /// This much of a frame that is too large has yet to be discarded.
    Skip(u64),
    /// The next frame is to be found by its signature.
    Search,
    /// Nothing tells where the next frame starts.
    GivenUp,
}

impl Default for Decoder {
    /// Takes frames of up to 64 MiB.
    fn default() -> Self {
        Self::new(FRAME_LEN_DEFAULT)
    }
}

impl Decoder {
    /// A decoder that refuses frames of more than `frame_len_max` bytes.
    pub fn new(frame_len_max: usize) -> Self {
        Self { frame_len_max, offset: 0, last: None, recovery: Recovery::None, is_strict: false }
    }

    /// A decoder for a live connection, whose lengths are to be trusted.
    ///
    /// It never searches for a frame, so no event's data can pass for one. Where lengths cannot
    /// take it past a bad frame, it [gives up](Self::has_given_up).
    pub fn strict(frame_len_max: usize) -> Self {
        Self { is_strict: true, ..Self::new(frame_len_max) }
    }

    /// Whether it is discarding all further input.
    pub fn has_given_up(&self) -> bool {
        matches!(self.recovery, Recovery::GivenUp)
    }

    /// The least that the unfinished frame in `input` will come to, as far as it says.
    pub fn expected_len(&self, input: &[u8]) -> usize {
        let declared = match input.first_chunk::<PREFIX_LEN>() {
            Some(&[first, ..]) if frame::starts_bare_frame(first) => match frame::measure(input, 0)
            {
                Err(FrameProblem::TooLarge { len, .. }) => len as usize,
                _ => 0,
            },
            Some(&prefix) => PREFIX_LEN + u32::from_be_bytes(prefix) as usize,
            None => 0,
        };
        input.len().max(if declared <= self.frame_len_max + PREFIX_LEN { declared } else { 0 })
    }

    /// Takes the next event off `input`. `None` means that more bytes are needed.
    ///
    /// # Errors
    /// For a bad frame, which is taken off too.
    pub fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Event>, FrameError> {
        self.next(input, false)
    }

    /// Like [`decode`](Self::decode), when no more bytes will come. `None` is the end.
    ///
    /// # Errors
    /// As for [`decode`](Self::decode), and for a frame that is cut short.
    pub fn decode_eof(&mut self, input: &mut BytesMut) -> Result<Option<Event>, FrameError> {
        self.next(input, true)
    }

    /// Where in the stream the last whole frame started.
    pub fn frame_offset(&self) -> Option<u64> {
        self.last
    }

    fn next(&mut self, input: &mut BytesMut, is_end: bool) -> Result<Option<Event>, FrameError> {
        if !self.recover(input) || input.is_empty() {
            if let (Recovery::Skip(_), true) = (self.recovery, is_end) {
                self.recovery = Recovery::None;
                return Err(FrameError { offset: self.offset, problem: FrameProblem::Truncated });
            }
            return Ok(None);
        }
        if self.is_strict {
            return self.next_strictly(input, is_end);
        }
        let offset = self.offset;
        let is_bare = frame::starts_bare_frame(input[0]);
        let (framing, start) =
            if is_bare { (Framing::Bare, 0) } else { (Framing::Prefixed, PREFIX_LEN) };
        let layout = if is_bare {
            frame::measure(input, self.frame_len_max)
        } else {
            self.measure_prefixed(input, is_end)
        };
        // A damaged length must not take the frames after it along.
        let claimed = match layout {
            Ok(Layout { len, .. }) => len,
            Err(FrameProblem::TooLarge { .. }) => self.frame_len_max.min(LOOK_AHEAD_MAX),
            Err(_) => 0,
        };
        let frame = input.get(start..).unwrap_or_default();
        if frame.len() < claimed && !is_end {
            return Ok(None);
        }
        if let Some(next) = frame::find_swallowed(&frame[..claimed.min(frame.len())]) {
            self.discard(input, start + next);
            return Err(FrameError { offset, problem: FrameProblem::WrongLength });
        }
        let problem = match layout {
            Ok(layout) => return self.take(input, framing, layout),
            Err(FrameProblem::Truncated) if !is_end => return Ok(None),
            Err(problem) => problem,
        };
        if let FrameProblem::TooLarge { len, .. } = problem {
            self.recovery = Recovery::Skip(start as u64 + len);
        } else {
            // A frame that was cut short is not to be found again behind its own prefix.
            let own_prefix = if problem == FrameProblem::Truncated { start } else { 0 };
            self.discard(input, input.len().min(own_prefix + 1));
            self.recovery = Recovery::Search;
        }
        Err(FrameError { offset, problem })
    }

    fn next_strictly(
        &mut self,
        input: &mut BytesMut,
        is_end: bool,
    ) -> Result<Option<Event>, FrameError> {
        use FrameProblem::{NotAFrame, TooLarge, Truncated, WrongPrefix};

        let max = self.frame_len_max;
        let (problem, recovery) = match input.split_first_chunk() {
            _ if frame::starts_bare_frame(input[0]) => match frame::measure(input, max) {
                Ok(layout) => return self.take(input, Framing::Bare, layout),
                Err(problem @ TooLarge { len, .. }) => (problem, Recovery::Skip(len)),
                Err(problem) => (problem, Recovery::GivenUp),
            },
            Some((&prefix, rest)) => {
                let prefix = u32::from_be_bytes(prefix);
                let skip = Recovery::Skip(PREFIX_LEN as u64 + u64::from(prefix));
                match (rest.first(), rest.get(..prefix as usize)) {
                    (Some(&first), _) if prefix as usize > max => {
                        match frame::starts_bare_frame(first) {
                            true => (TooLarge { len: prefix.into(), max }, skip),
                            false => (NotAFrame, Recovery::GivenUp),
                        }
                    }
                    (_, None) => (Truncated, Recovery::GivenUp),
                    (_, Some(frame)) => match frame::measure(frame, max) {
                        Ok(layout) if layout.len == frame.len() => {
                            return self.take(input, Framing::Prefixed, layout);
                        }
                        _ => (WrongPrefix(prefix), skip),
                    },
                }
            }
            None => (Truncated, Recovery::GivenUp),
        };
        if problem == Truncated && !is_end {
            return Ok(None);
        }
        self.recovery = recovery;
        Err(FrameError { offset: self.offset, problem })
    }

    #[inline]
    fn take(
        &mut self,
        input: &mut BytesMut,
        framing: Framing,
        Layout { body, len }: Layout,
    ) -> Result<Option<Event>, FrameError> {
        let (offset, start) = (self.offset, if framing == Framing::Bare { 0 } else { PREFIX_LEN });
        (self.last, self.offset) = (Some(offset), offset + (start + len) as u64);
        let body = body.map(|body| start + body.start..start + body.end);
        let event = frame::take_event(input, body, start + len);
        event.map(Some).map_err(|problem| FrameError { offset, problem })
    }

    /// The frame's own lengths are believed, and its prefix only has to agree. A damaged prefix
    /// thereby costs no more than its frame.
    fn measure_prefixed(&self, input: &[u8], is_end: bool) -> Result<Layout, FrameProblem> {
        let (prefix, rest) = input.split_first_chunk().ok_or(FrameProblem::Truncated)?;
        let (prefix, max) = (u32::from_be_bytes(*prefix), self.frame_len_max);
        match frame::measure(rest, max.min(prefix as usize)) {
            Ok(layout) if layout.len == prefix as usize => Ok(layout),
            Err(FrameProblem::TooLarge { len, .. }) if len <= prefix.into() => {
                Err(FrameProblem::TooLarge { len, max })
            }
            Err(FrameProblem::Truncated) if is_end && prefix as usize > max => {
                Err(FrameProblem::TooLarge { len: prefix.into(), max })
            }
            Ok(_) | Err(FrameProblem::TooLarge { .. }) => Err(FrameProblem::WrongPrefix(prefix)),
            Err(problem) => Err(problem),
        }
    }

    /// Returns whether `input` now starts where a frame should.
    pub(crate) fn recover(&mut self, input: &mut BytesMut) -> bool {
        let (junk, recovery) = match self.recovery {
            Recovery::None => return true,
            Recovery::Skip(left) if left > input.len() as u64 => {
                (input.len(), Recovery::Skip(left - input.len() as u64))
            }
            Recovery::Skip(left) => (left as usize, Recovery::None),
            Recovery::GivenUp => (input.len(), Recovery::GivenUp),
            Recovery::Search => match memmem::find(input, SIGNATURE) {
                Some(start) => (start, Recovery::None),
                None => (input.len().saturating_sub(SIGNATURE.len() - 1), Recovery::Search),
            },
        };
        self.discard(input, junk);
        self.recovery = recovery;
        matches!(recovery, Recovery::None)
    }

    fn discard(&mut self, input: &mut BytesMut, len: usize) {
        input.advance(len);
        self.offset += len as u64;
    }
}
