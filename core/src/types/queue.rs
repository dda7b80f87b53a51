//! How a subscription queues events, and where it starts.

use super::position::Position;

/// What happens to an event that a subscription has no room for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Overflow {
    /// The oldest queued events make way for it.
    #[default]
    DropOldest = 0,
    /// It is dropped.
    DropNewest,
    /// It is dropped and the subscription ends, so the reader never sees an event after a lost one.
    Close,
    /// Nothing is lost: while the queue is full, matching events are not admitted.
    ///
    /// [`Bus::publish`](crate::Bus::publish) then fails, and [`Scope::send`](crate::Scope::send)
    /// waits. The bound in events is reserved from [`Pool::QueueEntries`](crate::Pool), and
    /// the event that fills the queue may take it past its bound in bytes.
    Hold,
    /// Each event replaces any unread one with the same tag, and that is not a loss. The bound is thus
    /// on tags, and past it the oldest events make way. Events stay in the order of publishing.
    ///
    /// Inline storage has room for this only if it has some for [`retained`](crate::Limits::retained)
    /// events.
    KeepLatest,
}

/// What becomes of a subscription's backlog when the whole store runs out, and history has gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Priority {
    /// It loses its oldest events if it is the largest.
    #[default]
    Normal = 0,
    /// If it is the largest, publishers are [held](crate::Error::Held) until it is read.
    ///
    /// Unlike [`Overflow::Hold`] this sets nothing aside, so thousands can share the store.
    /// While any is protected, one queue entry is kept free for each subscription.
    Protected,
    /// It loses its events before any other does or holds anyone, as for a reader that has stalled.
    Expendable,
}

/// The bounds, overflow policy and starting point of a subscription.
///
/// Where one is expected, a plain number is a bound in events.
///
/// ```
/// # use tagbus_core::{Overflow, Queue};
/// let queue = Queue::new(1000).bytes(8 << 20).overflow(Overflow::Close);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Queue {
    pub(crate) events: usize,
    pub(crate) bytes: usize,
    pub(crate) overflow: Overflow,
    pub(crate) start: Start,
    pub(crate) is_timestamped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    Now,
    After(Position),
    Beginning,
    Retained,
}

impl Queue {
    /// No bound of its own: the queue loses events only when the store runs out.
    pub const SHARED: Self = Self::new(usize::MAX);

    /// Room for exactly `events` events of any weight. It drops the oldest, and starts now.
    pub const fn new(events: usize) -> Self {
        Self {
            events,
            bytes: usize::MAX,
            overflow: Overflow::DropOldest,
            start: Start::Now,
            is_timestamped: false,
        }
    }

    /// Room for the newest event of each of `tags` tags. See [`Overflow::KeepLatest`].
    pub const fn latest(tags: usize) -> Self {
        Self::new(tags).overflow(Overflow::KeepLatest)
    }

    /// Bounds the total weight as well. An event that is heavier by itself overflows.
    pub const fn bytes(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    /// Chooses what happens at either bound.
    pub const fn overflow(self, overflow: Overflow) -> Self {
        Self { overflow, ..self }
    }

    /// Starts with the events in history that came after `position`.
    ///
    /// History is matched as it is read, and takes no room in the queue. Whatever is gone
    /// by then is reported as a [`Gap`](crate::Gap). A position from another bus, or from
    /// before a restart, gives a gap and then all of history.
    pub const fn after(self, position: Position) -> Self {
        let start = Start::After(position);
        Self { start, ..self }
    }

    /// Starts with all of history, after a gap if there were earlier ones.
    pub const fn with_history(self) -> Self {
        let start = Start::Beginning;
        Self { start, ..self }
    }

    /// Starts with the [retained](crate::Bus::publish_retained) event of each tag that matches, oldest
    /// first, in place of any history.
    ///
    /// They take no room in the queue. One that is replaced or cleared before it is read is left out.
    pub const fn with_retained(self) -> Self {
        let start = Start::Retained;
        Self { start, ..self }
    }

    /// Makes [`Delivery::published_at`](crate::Delivery::published_at) exact. While such a
    /// subscription exists, every publish on the bus reads the clock.
    pub const fn timestamped(self) -> Self {
        Self { is_timestamped: true, ..self }
    }
}

impl From<usize> for Queue {
    fn from(events: usize) -> Self {
        Self::new(events)
    }
}

/// A subscription's counters. They leave out the history and the retained events that it started with,
/// and events that were [replaced](Overflow::KeepLatest) before they were read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct QueueStats {
    /// Events that matched: always `received + lost + queued`.
    pub matched: u64,
    /// Events that the reader has taken.
    pub received: u64,
    /// Events that were dropped or that a bridge counted as lost, whether or not the reader has
    /// reached the gap.
    pub lost: u64,
    /// Events waiting to be read.
    pub queued: usize,
    /// Their weight.
    pub queued_bytes: usize,
}
