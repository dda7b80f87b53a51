//! What a link is given, and what it reports.

use core::time::Duration;

use crate::types::{Gap, InlineEvent, Queue, Tagged};

/// An event that is a tag and bytes, and so can cross a link.
pub trait Portable: Tagged {
    /// The longest tag that it can hold.
    const TAG_LEN_MAX: usize = usize::MAX;
    /// The longest payload that it can hold.
    const PAYLOAD_LEN_MAX: usize = usize::MAX;

    /// The payload.
    fn bytes(&self) -> &[u8];

    /// Builds an event that has arrived. `None` refuses it, and it is counted as lost.
    fn from_parts(tag: &str, payload: &[u8]) -> Option<Self>;
}

impl<const TAG: usize, const PAYLOAD: usize> Portable for InlineEvent<TAG, PAYLOAD> {
    const TAG_LEN_MAX: usize = TAG;
    const PAYLOAD_LEN_MAX: usize = PAYLOAD;

    fn bytes(&self) -> &[u8] {
        self.payload()
    }

    fn from_parts(tag: &str, payload: &[u8]) -> Option<Self> {
        Self::new(tag, payload).ok()
    }
}

#[cfg(feature = "alloc")]
impl Portable for crate::types::Event {
    fn bytes(&self) -> &[u8] {
        self.payload()
    }

    fn from_parts(tag: &str, payload: &[u8]) -> Option<Self> {
        Some(Self::new(tag, payload.to_vec()))
    }
}

/// How one end of a link behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(super) heartbeat: Duration,
    pub(super) queue: Queue,
}

impl Options {
    /// A heartbeat each second, and a queue of 1,024 events that drops the oldest.
    pub const DEFAULT: Self = Self { heartbeat: Duration::from_secs(1), queue: Queue::new(1024) };

    /// Sets the heartbeat, in whole milliseconds. Both ends use the slower of their two, and
    /// the link is down once three have passed in silence.
    pub const fn heartbeat(self, heartbeat: Duration) -> Self {
        Self { heartbeat, ..self }
    }

    /// Sets how events wait while the peer is slow or away. What overflows is a gap there.
    pub const fn queue(self, queue: Queue) -> Self {
        Self { queue, ..self }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Something that has happened to a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Notice {
    /// Each side has the other's patterns, and events cross.
    Up,
    /// The peer has fallen silent or has restarted, or the stream has ended.
    Down,
    /// Events from the peer are missing. It is reported before the next one is published.
    Gap(Gap),
    /// The peer speaks this version of the protocol, which is not ours.
    Incompatible(u8),
    /// The counters, at each heartbeat, since a running link cannot be asked for them.
    Stats(Stats),
}

/// A link's counters, over all its sessions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Stats {
    /// Events from the peer that were published here.
    pub received: u64,
    /// Events from the peer that were not, for whatever reason: the sum of the counted gaps.
    pub lost: u64,
    /// Events that were sent.
    pub sent: u64,
    /// Events that overflowed the queue.
    pub overflowed: u64,
    /// Events that were refused as too large for the peer, or for a frame.
    pub too_large: u64,
    /// Events for a peer that then restarted, without having said what became of them. Some
    /// may be among the two counts above as well.
    pub stranded: u64,
    /// Frames that were damaged.
    pub corrupt_frames: u64,
    /// Patterns of ours that the present peer has no room for.
    pub patterns_refused: u64,
}
