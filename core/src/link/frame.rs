//! The frames, and their bytes: `00`, COBS of postcard and a CRC-32C, `00`.
//!
//! `docs/devices/link-protocol.md` specifies them, including the order of variants and fields.

use crc::{CRC_32_ISCSI, Crc};
use heapless::Vec;
use postcard::ser_flavors::crc::CrcModifier;
use postcard::ser_flavors::{Cobs, Slice};
use serde::{Deserialize, Serialize};

use super::portable::TypeKey;
use crate::pattern::{Kind, Pattern};
use crate::types::Ended;

pub(super) const VERSION: u8 = 1;

static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);

/// The smallest buffer that holds every frame that has no text in it.
pub(super) const FRAME_LEN_MIN: usize = 64;

/// The room for a tag and payload in a frame of `frame_len`, whatever its counters have reached.
/// The trailer has the last three of the ten bytes for `offered`, which it would take 2^49 events to fill.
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
    Event(#[serde(borrow)] EventFrame<'a>),
    /// From here on, these go only to a peer whose hello has had [`Abilities`].
    Retained(#[serde(borrow)] EventFrame<'a>),
    Call {
        flow: Flow,
        channel: u8,
        key: EndpointKey,
        request: &'a [u8],
    },
    Reply {
        flow: Flow,
        channel: u8,
        #[serde(borrow)]
        outcome: Result<&'a [u8], Failure>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct EventFrame<'a> {
    /// As in [`Status`], counting this frame and this event.
    pub(super) frames_sent: u16,
    pub(super) offered: u64,
    pub(super) credit: u16,
    pub(super) tag: &'a str,
    pub(super) payload: &'a [u8],
}

/// As in [`Status`], counting this frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Flow {
    pub(super) frames_sent: u16,
    pub(super) credit: u16,
}

/// The room in a frame's content that a call takes beside its request or its reply.
pub(super) const CALL_OVERHEAD: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct EndpointKey {
    /// A hash of its name.
    pub(super) name: [u8; 8],
    pub(super) types: TypeKey,
}

/// Why a call has no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Failure {
    Unheard,
    Unanswered,
    WrongTypes,
    TooLarge,
    Full,
}

impl Failure {
    pub(super) fn reason(self) -> Ended {
        match self {
            Self::Unheard => Ended::Unheard,
            Self::Unanswered => Ended::Unanswered,
            Self::WrongTypes => Ended::WrongTypes,
            Self::TooLarge => Ended::TooLarge,
            Self::Full => Ended::PeerFull,
        }
    }
}

/// What follows a frame's last field. The first release sends none, and ignores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Trailer {
    Hello(Abilities),
    Status(Side, Progress),
    Other(Side),
    /// With the low byte of [`Progress::gaps`], so that a gap is in its place even if its status is lost.
    Event(Side, u8),
}

/// The two ends of a session take different sides, so that each knows an echo of its own frames.
pub(super) type Side = bool;

pub(super) type Nonce = [u8; 4];

/// A bit for each of the channels that calls go by.
pub(super) type ChannelSet = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Abilities {
    /// It tells two ends apart even if they have the same id.
    pub(super) nonce: Nonce,
    /// The sessions that the sender's bus had before this one.
    pub(super) earlier_sessions: u16,
    /// The type of its events, unless they are bytes.
    pub(super) events: Option<TypeKey>,
    /// How many calls it takes at a time.
    pub(super) channels: u8,
}

/// More running totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// Gaps that have no count, wrapping.
    pub(super) gaps: u16,
    /// The receiver's `frames_sent`, as far as the sender has heard.
    pub(super) frames_seen: u16,
    /// The sender's calls that still want a reply.
    pub(super) awaited: ChannelSet,
    /// The receiver's calls that the sender has yet to answer.
    pub(super) working: ChannelSet,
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
    /// Frames with an event, a call or a reply, wrapping.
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

const KINDS: [Kind; 6] =
    [Kind::Exact, Kind::Prefix, Kind::Suffix, Kind::Contains, Kind::Glob, Kind::Topic];

pub(super) fn spell(pattern: Pattern<'_>) -> (u8, &str) {
    (pattern.kind as u8, pattern.text)
}

pub(super) fn unspell((kind, text): (u8, &str)) -> Option<Pattern<'_>> {
    match *KINDS.get(usize::from(kind))? {
        Kind::Topic => Pattern::topic(text).ok(),
        kind => Some(Pattern::new(kind, text)),
    }
}

/// Returns the frame's length, unless it does not fit.
pub(super) fn encode(frame: &Frame<'_>, trailer: &Trailer, out: &mut [u8]) -> Option<usize> {
    // The first delimiter ends whatever noise came before, so that it costs no frame.
    let (first, rest) = out.split_first_mut()?;
    *first = 0;
    let flavor = CrcModifier::new(Cobs::try_new(Slice::new(rest)).ok()?, CRC.digest());
    let bytes: &mut [u8] = postcard::serialize_with_flavor(&(frame, trailer), flavor).ok()?;
    Some(1 + bytes.len())
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum BadFrame {
    Corrupt,
    /// A hello of another version. Only its first two bytes mean the same in every version.
    Version(u8),
}

pub(super) type Decoded<'a> = Result<(Frame<'a>, Option<Trailer>), BadFrame>;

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
    pub(super) fn next(&mut self, input: &mut &[u8]) -> Option<Decoded<'_>> {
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

fn decode(bytes: &mut [u8]) -> Decoded<'_> {
    let len = cobs::decode_in_place(bytes).map_err(|_| BadFrame::Corrupt)?;
    let (body, crc) = bytes[..len].split_last_chunk().ok_or(BadFrame::Corrupt)?;
    match body {
        _ if CRC.checksum(body) != u32::from_le_bytes(*crc) => Err(BadFrame::Corrupt),
        &[0, version, ..] if version != VERSION => Err(BadFrame::Version(version)),
        _ => {
            let (frame, rest) = postcard::take_from_bytes(body).map_err(|_| BadFrame::Corrupt)?;
            Ok((frame, postcard::from_bytes(rest).ok()))
        }
    }
}
