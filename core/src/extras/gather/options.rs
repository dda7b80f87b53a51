//! What ends a gather, and what it yields.

use core::fmt;
use core::ops::Deref;
use core::time::Duration;

use crate::types::{Deadline, Delivery, Ended, Instant, Queue, Tagged};

/// How a gather runs. Where this is expected, a deadline alone will do.
///
/// ```
/// # use core::time::Duration;
/// # use tagbus_core::GatherOptions;
/// let options = GatherOptions::new(Duration::from_secs(60))
///     .stall(Duration::from_secs(5))
///     .quorum(3);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct GatherOptions {
    pub(super) deadline: Deadline,
    pub(super) stall: Option<Duration>,
    pub(super) quorum: usize,
    pub(super) queue: Queue,
    pub(super) is_sealed: bool,
    pub(super) yields_uncounted: bool,
}

impl GatherOptions {
    /// Ends when all have answered, or at `deadline`.
    pub fn new(deadline: impl Into<Deadline>) -> Self {
        Self {
            deadline: deadline.into(),
            stall: None,
            quorum: usize::MAX,
            queue: Queue::SHARED,
            is_sealed: true,
            yields_uncounted: false,
        }
    }

    /// Also ends once this many members have answered.
    pub const fn quorum(self, quorum: usize) -> Self {
        Self { quorum, ..self }
    }

    /// Also ends when no new sender has answered for this long. It takes a timer's slot.
    pub const fn stall(self, stall: Duration) -> Self {
        let stall = Some(stall);
        Self { stall, ..self }
    }

    /// Leaves the roster open: the gather neither completes nor reaches its quorum until it
    /// is [sealed](crate::Gather::seal).
    ///
    /// Meanwhile the roster keeps replies from unknown senders, up to the queue's bounds and
    /// the size of the store, and they count once their sender is [added](crate::Gather::add).
    pub const fn unsealed(self) -> Self {
        Self { is_sealed: false, ..self }
    }

    /// Sets how unread replies are queued, or starts in history. The default is [`Queue::SHARED`].
    pub const fn queue(self, queue: Queue) -> Self {
        Self { queue, ..self }
    }

    /// Yields duplicates and strangers too, marked by their [`Standing`]. Otherwise the gather
    /// only reports how many there were.
    pub const fn yield_uncounted(self) -> Self {
        Self { yields_uncounted: true, ..self }
    }
}

macro_rules! from_deadline {
    ($($deadline:ty),*) => {$(
        impl From<$deadline> for GatherOptions {
            fn from(deadline: $deadline) -> Self {
                Self::new(deadline)
            }
        }
    )*};
}

from_deadline!(Deadline, Duration, Option<Duration>, Instant);
#[cfg(feature = "std")]
from_deadline!(std::time::Instant);
#[cfg(feature = "_tokio")]
from_deadline!(tokio::time::Instant);

/// An answer to a gather. It dereferences to its [`Delivery`], and so to the event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply<E> {
    /// The event, with its position.
    pub delivery: Delivery<E>,
    /// Whether it counted.
    pub standing: Standing,
    pub(super) prefix_len: usize,
}

impl<E: Tagged> Reply<E> {
    /// For `tagbus-salt`, whose jobs learn their members from the bus. The tag ends with the sender.
    #[doc(hidden)]
    pub fn new(delivery: Delivery<E>, standing: Standing, sender_len: usize) -> Self {
        Self { prefix_len: delivery.tag().len().saturating_sub(sender_len), delivery, standing }
    }

    /// Who sent it: the tag after the gather's prefix.
    pub fn sender(&self) -> &str {
        self.delivery.tag().get(self.prefix_len..).unwrap_or_default()
    }
}

impl<E> Deref for Reply<E> {
    type Target = Delivery<E>;

    fn deref(&self) -> &Delivery<E> {
        &self.delivery
    }
}

/// What a [`Reply`] meant to its gather.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Standing {
    /// It is a member's first.
    Counted,
    /// Its sender had answered before.
    Duplicate,
    /// Its sender is not a member.
    Stranger,
}

/// How a gather ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Outcome {
    /// Every member answered.
    Complete,
    /// Enough members answered.
    Quorum,
    /// Nobody new answered for too long.
    Stalled,
    /// Its deadline passed ([`Ended::TimedOut`]), or something else cut it short.
    Ended(Ended),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Complete => f.write_str("all answered"),
            Self::Quorum => f.write_str("a quorum answered"),
            Self::Stalled => f.write_str("the answers stopped coming"),
            Self::Ended(reason) => reason.fmt(f),
        }
    }
}
