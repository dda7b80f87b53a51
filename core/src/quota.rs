//! Caps on what one scope may hold.

use crate::Pool;
use crate::width::CHUNK_LEN;
use crate::width::{Count, saturate};

/// The most that a scope and all the scopes inside it may hold together.
///
/// A quota reserves nothing. It keeps one owner from using up a pool that others share.
///
/// ```
/// # use tagbus_core::Quota;
/// let per_connection = Quota::UNLIMITED.waits(100).subscriptions(4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Quota(pub(crate) [Count; Self::POOLS.len()]);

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
    pub const UNLIMITED: Self = Self([Count::MAX; Self::POOLS.len()]);

    const fn cap(mut self, pool: Pool, slots: usize) -> Self {
        self.0[pool as usize] = saturate(slots);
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
}

const _: () = assert!(Pool::PatternBytes as usize == Quota::POOLS.len() - 1);

impl Default for Quota {
    fn default() -> Self {
        Self::UNLIMITED
    }
}
