//! What a link is given, and what it reports.

use core::time::Duration;

use crate::types::{Gap, Queue};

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
    /// The link hears its own frames, as on a looped cable or two-wire RS-485, and ignores them. It is
    /// reported once for each stream.
    Echo,
    /// The two buses have different types of event, so none crosses. Calls still do.
    WrongEvents,
    /// The peer has called the endpoint of this name with other types, and has been refused.
    WrongTypes(&'static str),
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
    /// Events for a peer that then restarted, without having said what became of them, and events
    /// that were still queued when the link ended. Some may be among the two counts above as well.
    pub stranded: u64,
    /// Frames that were damaged.
    pub corrupt_frames: u64,
    /// Patterns of ours that the present peer has no room for.
    pub patterns_refused: u64,
}
