//! Caps on what one scope may use.

use super::pool::Pool;
use super::sizes::{CHUNK_LEN, Count, saturate};

/// The most that a scope and all the scopes inside it may use together.
///
/// A quota reserves nothing. It keeps one owner from using up a pool that others share.
///
/// ```
/// # use tagbus_core::Quota;
/// let per_connection = Quota::UNLIMITED.waits(100).subscriptions(4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Quota(pub(crate) Caps);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Caps {
    /// For each of [`Quota::POOLS`].
    pub(crate) slots: [Count; Quota::POOLS.len()],
    pub(crate) event_bytes: usize,
}

impl Quota {
    /// In the order of [`Pool`]'s own numbering.
    pub(crate) const POOLS: [Pool; 6] = [
        Pool::Scopes,
        Pool::Waits,
        Pool::Subscriptions,
        Pool::Timers,
        Pool::Patterns,
        Pool::PatternBytes,
    ];

    /// No caps but those of the pools.
    pub const UNLIMITED: Self =
        Self(Caps { slots: [Count::MAX; Self::POOLS.len()], event_bytes: usize::MAX });

    /// All zeroes, for a slot that is not in use.
    pub(crate) const ZERO: Self = Self(Caps { slots: [0; Self::POOLS.len()], event_bytes: 0 });

    const fn cap(mut self, pool: Pool, slots: usize) -> Self {
        self.0.slots[pool as usize] = saturate(slots);
        self
    }

    /// Caps the scopes inside it, at any depth.
    pub const fn scopes(self, scopes: usize) -> Self {
        self.cap(Pool::Scopes, scopes)
    }

    /// Caps its use of [`Pool::Waits`].
    pub const fn waits(self, waits: usize) -> Self {
        self.cap(Pool::Waits, waits)
    }

    /// Caps its use of [`Pool::Subscriptions`].
    pub const fn subscriptions(self, subscriptions: usize) -> Self {
        self.cap(Pool::Subscriptions, subscriptions)
    }

    /// Caps its use of [`Pool::Timers`].
    pub const fn timers(self, timers: usize) -> Self {
        self.cap(Pool::Timers, timers)
    }

    /// Caps its use of [`Pool::Patterns`].
    pub const fn patterns(self, patterns: usize) -> Self {
        self.cap(Pool::Patterns, patterns)
    }

    /// Caps its use of [`Pool::PatternBytes`].
    pub const fn pattern_bytes(self, bytes: usize) -> Self {
        self.cap(Pool::PatternBytes, bytes.div_ceil(CHUNK_LEN))
    }

    /// Caps the weight of its unread events and its [reservations](crate::Reservation). An event
    /// with two readers in the scope counts twice.
    ///
    /// | at the cap | |
    /// | --- | --- |
    /// | a reservation | is refused with [`Error::OverQuota`](crate::Error::OverQuota) |
    /// | a subscription | overflows, as it would at its own bound |
    /// | a wait | ends with [`Ended::Overflowed`](crate::Ended::Overflowed) |
    ///
    /// A subscription that [holds](crate::Overflow::Hold) publishers takes its bound in bytes from
    /// the quota when it starts. If it has no such bound, it takes all that is left.
    pub const fn event_bytes(self, event_bytes: usize) -> Self {
        Self(Caps { event_bytes, ..self.0 })
    }
}

const _: () = assert!(Pool::PatternBytes as usize == Quota::POOLS.len() - 1);

impl Default for Quota {
    fn default() -> Self {
        Self::UNLIMITED
    }
}
