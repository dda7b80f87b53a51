//! The frames, and their bytes: `00`, COBS of postcard and a CRC-32C, `00`.
//!
//! `docs/link.md` is the specification. The order of variants and fields is part of it.

use crc::{CRC_32_ISCSI, Crc};
use heapless::Vec;
use postcard::ser_flavors::crc::CrcModifier;
use postcard::ser_flavors::{Cobs, Slice};
use serde::{Deserialize, Serialize};

use crate::pattern::{Kind, Pattern};

pub(super) const VERSION: u8 = 1;

static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);

/// The smallest buffer that holds every frame that has no text in it.
pub(super) const FRAME_LEN_MIN: usize = 64;

/// The room for a tag and payload in a frame of `frame_len`, whatever its counters have reached.
pub(super) const fn content_len_max(frame_len: usize) -> usize {
    let cobs_and_delimiters = frame_len / 254 + 3;
    let fields_and_crc = 1 + 3 + 3 + 10 + 3 + 3 + 4;
    frame_len - cobs_and_delimiters - fields_and_crc
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Frame<'a> {
    Hello(Hello),
    Status(Status),
    /// One of the sender's patterns. `None` stands for one that is too long for the receiver.
    Want {
        index: u16,
        #[serde(borrow)]
        pattern: Option<(u8, &'a str)>,
    },
    Event {
        /// As in [`Status`], counting this frame and this event.
        frames_sent: u16,
        offered: u64,
        credit: u16,
        tag: &'a str,
        payload: &'a [u8],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Hello {
    pub(super) version: u8,
    /// Never zero.
    pub(super) id: u32,
    /// The receiver's id as the sender knows it, or zero.
    pub(super) echo: u32,
    /// The sender has seen its own id echoed, and needs no answer.
    pub(super) is_confirmed: bool,
    /// The sender had an earlier session, whose events the receiver may have missed.
    pub(super) is_sequel: bool,
    pub(super) terms: Terms,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) heartbeat_ms: u32,
    pub(super) wants: u16,
    pub(super) tag_len_max: u16,
    pub(super) payload_len_max: u16,
    pub(super) content_len_max: u16,
}

/// Every field is a running total, so a lost status is made good by the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Status {
    /// Event frames sent, wrapping.
    pub(super) frames_sent: u16,
    /// Events that the receiver wanted: those sent, and those that could not be.
    pub(super) offered: u64,
    /// The receiver may send until its `frames_sent` is this.
    pub(super) credit: u16,
    /// The receiver's `offered`, as far as the sender has heard.
    pub(super) accounted: u64,
    /// The receiver's patterns that the sender has dealt with, and how many of them it refused.
    pub(super) wants_known: u16,
    pub(super) wants_refused: u16,
}

const KINDS: [Kind; 5] = [Kind::Exact, Kind::Prefix, Kind::Suffix, Kind::Contains, Kind::Glob];

pub(super) fn spell(pattern: Pattern<'_>) -> (u8, &str) {
    (pattern.kind as u8, pattern.text)
}

pub(super) fn unspell((kind, text): (u8, &str)) -> Option<Pattern<'_>> {
    KINDS.get(usize::from(kind)).map(|&kind| Pattern::new(kind, text))
}

/// Returns the frame's length, unless it does not fit.
pub(super) fn encode(frame: &Frame<'_>, out: &mut [u8]) -> Option<usize> {
    // The first delimiter ends whatever noise came before, so that it costs no frame.
    let (first, rest) = out.split_first_mut()?;
    *first = 0;
    let flavor = CrcModifier::new(Cobs::try_new(Slice::new(rest)).ok()?, CRC.digest());
    postcard::serialize_with_flavor(frame, flavor).ok().map(|bytes: &mut [u8]| 1 + bytes.len())
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum BadFrame {
    Corrupt,
    /// A hello of another version. Only its first two bytes mean the same in every version.
    Version(u8),
}

/// Collects the bytes between delimiters.
pub(super) struct Deframer<const LEN: usize> {
    bytes: Vec<u8, LEN>,
    has_overflowed: bool,
    is_spent: bool,
}

impl<const LEN: usize> Deframer<LEN> {
    pub(super) const fn new() -> Self {
        Self { bytes: Vec::new(), has_overflowed: false, is_spent: false }
    }

    /// Takes bytes off `input`, up to the end of one frame.
    pub(super) fn next(&mut self, input: &mut &[u8]) -> Option<Result<Frame<'_>, BadFrame>> {
        if core::mem::take(&mut self.is_spent) {
            self.bytes.clear();
            self.has_overflowed = false;
        }
        let end = input.iter().position(|&byte| byte == 0);
        let (piece, rest) = input.split_at(end.unwrap_or(input.len()));
        *input = rest.get(1..).unwrap_or_default();
        self.has_overflowed |= self.bytes.extend_from_slice(piece).is_err();
        self.is_spent = end.is_some();
        match (self.is_spent, self.has_overflowed) {
            (true, true) => Some(Err(BadFrame::Corrupt)),
            (true, false) if !self.bytes.is_empty() => Some(decode(&mut self.bytes)),
            _ => None,
        }
    }
}

fn decode(bytes: &mut [u8]) -> Result<Frame<'_>, BadFrame> {
    let len = cobs::decode_in_place(bytes).map_err(|_| BadFrame::Corrupt)?;
    let (body, crc) = bytes[..len].split_last_chunk().ok_or(BadFrame::Corrupt)?;
    match body {
        _ if CRC.checksum(body) != u32::from_le_bytes(*crc) => Err(BadFrame::Corrupt),
        &[0, version, ..] if version != VERSION => Err(BadFrame::Version(version)),
        _ => postcard::from_bytes(body).map_err(|_| BadFrame::Corrupt),
    }
}

#[cfg(test)]
mod tests {
    use std::format;
    use std::string::String;

    use super::*;

    const TERMS: Terms = Terms {
        heartbeat_ms: 1000,
        wants: 2,
        tag_len_max: 48,
        payload_len_max: 46,
        content_len_max: 98,
    };

    #[test]
    fn the_bytes_are_those_of_the_specification() {
        let specification = include_str!("../../../docs/link.md");
        let hello = Hello {
            version: 1,
            id: 7,
            echo: 0,
            is_confirmed: false,
            is_sequel: false,
            terms: TERMS,
        };
        let status = Status {
            frames_sent: 1,
            offered: 300,
            credit: 4,
            accounted: 5,
            wants_known: 2,
            wants_refused: 0,
        };
        for frame in [
            Frame::Hello(hello),
            Frame::Status(status),
            Frame::Want { index: 1, pattern: Some(spell(Pattern::prefix("job/"))) },
            Frame::Event { frames_sent: 2, offered: 301, credit: 4, tag: "up", payload: &[0, 255] },
        ] {
            let mut buffer = [0; FRAME_LEN_MIN];
            let len = encode(&frame, &mut buffer).unwrap();
            let hex: String = buffer[..len].iter().map(|byte| format!(" {byte:02x}")).collect();
            assert!(specification.contains(&format!("`{}`", hex.trim())), "{frame:?} is{hex}");
            assert_eq!(
                Deframer::<FRAME_LEN_MIN>::new().next(&mut &buffer[1..len]),
                Some(Ok(frame))
            );
        }
        assert!(KINDS.iter().enumerate().all(|(number, &kind)| kind as usize == number));
    }

    #[test]
    fn the_largest_frames_fit() {
        let (big, huge) = (u16::MAX, u64::MAX);
        let terms = Terms {
            heartbeat_ms: u32::MAX,
            wants: big,
            tag_len_max: big,
            payload_len_max: big,
            content_len_max: big,
        };
        let hello = Hello {
            version: 1,
            id: u32::MAX,
            echo: u32::MAX,
            is_confirmed: true,
            is_sequel: true,
            terms,
        };
        let status = Status {
            frames_sent: big,
            offered: huge,
            credit: big,
            accounted: huge,
            wants_known: big,
            wants_refused: big,
        };
        for frame in [Frame::Hello(hello), Frame::Status(status)] {
            assert!(encode(&frame, &mut [0; FRAME_LEN_MIN]).is_some());
        }
        for frame_len in (FRAME_LEN_MIN..1200).chain([40_000, 65_535]) {
            let text = "x".repeat(content_len_max(frame_len));
            let (tag, payload) = text.split_at(text.len() / 2);
            let event = Frame::Event {
                frames_sent: big,
                offered: huge,
                credit: big,
                tag,
                payload: payload.as_bytes(),
            };
            assert!(encode(&event, &mut std::vec![0; frame_len]).is_some(), "{frame_len}");
        }
    }

    #[test]
    fn no_flipped_bit_gets_through_and_another_version_is_recognised() {
        let mut hello = Hello {
            version: 1,
            id: 7,
            echo: 9,
            is_confirmed: true,
            is_sequel: false,
            terms: TERMS,
        };
        let mut buffer = [0; FRAME_LEN_MIN];
        let len = encode(&Frame::Hello(hello), &mut buffer).unwrap();
        for bit in 8..8 * (len - 1) {
            let (mut damaged, mut deframer) = (buffer, Deframer::<FRAME_LEN_MIN>::new());
            damaged[bit / 8] ^= 1 << (bit % 8);
            let mut input = &damaged[..len];
            while !input.is_empty() {
                assert!(
                    matches!(deframer.next(&mut input), None | Some(Err(BadFrame::Corrupt))),
                    "bit {bit}"
                );
            }
        }
        hello.version = 2;
        let len = encode(&Frame::Hello(hello), &mut buffer).unwrap();
        assert_eq!(
            Deframer::<FRAME_LEN_MIN>::new().next(&mut &buffer[1..len]),
            Some(Err(BadFrame::Version(2)))
        );
    }
}
