//! How large each of a router's pools is.

use core::fmt;

use super::pool::Pool;
use super::sizes::{CHUNK_LEN, SLOTS_MAX, STEP_BUDGET_MAX, least};

/// The capacity of each [`Pool`], chosen once.
///
/// Start from [`Limits::default`] on a host or [`Limits::SMALL`] on a device. Each method
/// gives its value in both, in that order.
///
/// ```
/// # use tagbus_core::{Limits, Pool};
/// let limits = Limits::default().waits(1_000_000).event_bytes(512 << 20);
/// assert!(limits.capacity(Pool::Patterns) > 1_000_000);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(crate) scopes: usize,
    pub(crate) waits: usize,
    pub(crate) subscriptions: usize,
    pub(crate) timers: usize,
    pub(crate) patterns: usize,
    pub(crate) chunks: usize,
    quotas: usize,
    pub(crate) unanchored_patterns: usize,
    pub(crate) holding_patterns: usize,
    pub(crate) filters: usize,
    pub(crate) events: usize,
    pub(crate) event_bytes: usize,
    pub(crate) queue_entries: usize,
    pub(crate) history_events: usize,
    pub(crate) history_bytes: usize,
    pub(crate) retained: usize,
    pub(crate) endpoints: usize,
    pub(crate) tag_len: u16,
    pub(crate) step_budget: usize,
    /// While these are set, the pattern pools follow the number of listeners.
    spare_patterns: Option<usize>,
    derives_chunks: bool,
}

impl Default for Limits {
    /// Limits for a server. Memory is reserved for all of it, and used as it is needed.
    fn default() -> Self {
        Self {
            scopes: 65_536,
            waits: 65_536,
            subscriptions: 16_384,
            timers: 65_536,
            quotas: usize::MAX,
            unanchored_patterns: 256,
            holding_patterns: 1024,
            filters: 65_536,
            events: 262_144,
            event_bytes: 128 << 20,
            queue_entries: 1 << 20,
            retained: 65_536,
            endpoints: 4096,
            tag_len: 1024,
            step_budget: 256,
            spare_patterns: Some(1024),

            ..Self::SMALL
        }
        .derive()
    }
}

impl Limits {
    /// Limits for a microcontroller.
    pub const SMALL: Self = Self {
        scopes: 4,
        waits: 16,
        subscriptions: 4,
        timers: 4,
        patterns: 0,
        chunks: 0,
        quotas: 0,
        unanchored_patterns: 4,
        holding_patterns: 0,
        filters: 0,
        events: 8,
        event_bytes: usize::MAX,
        queue_entries: 16,
        history_events: 0,
        history_bytes: usize::MAX,
        retained: 0,
        endpoints: 0,
        tag_len: 255,
        step_budget: 4,
        spare_patterns: Some(0),
        derives_chunks: true,
    }
    .derive();

    const fn derive(mut self) -> Self {
        if let Some(spare) = self.spare_patterns {
            let listeners = self.waits.saturating_add(self.subscriptions.saturating_mul(2));
            self.patterns = listeners.saturating_add(spare);
        }
        if self.derives_chunks {
            self.chunks = self.patterns;
        }
        self
    }

    /// Sizes [`Pool::Scopes`]: 65,536 or 4.
    pub const fn scopes(self, scopes: usize) -> Self {
        Self { scopes, ..self }
    }

    /// Sizes [`Pool::Waits`]: 65,536 or 16.
    pub const fn waits(self, waits: usize) -> Self {
        Self { waits, ..self }.derive()
    }

    /// Sizes [`Pool::Subscriptions`]: 16,384 or 4.
    pub const fn subscriptions(self, subscriptions: usize) -> Self {
        Self { subscriptions, ..self }.derive()
    }

    /// Sizes [`Pool::Timers`]: 65,536 or 4.
    pub const fn timers(self, timers: usize) -> Self {
        Self { timers, ..self }
    }

    /// Sizes [`Pool::Patterns`]: one a wait and two a subscription, and on a host 1,024 more.
    pub const fn patterns(mut self, patterns: usize) -> Self {
        self.spare_patterns = None;
        Self { patterns, ..self }.derive()
    }

    /// Sizes [`Pool::PatternBytes`]: 48 for each pattern, or 16 without `alloc`.
    pub const fn pattern_bytes(mut self, bytes: usize) -> Self {
        self.derives_chunks = false;
        self.chunks = bytes.div_ceil(CHUNK_LEN);
        self
    }

    /// Sizes [`Pool::Quotas`]: one for each scope, or 0.
    pub const fn quotas(self, quotas: usize) -> Self {
        Self { quotas, ..self }
    }

    /// Sizes [`Pool::UnanchoredPatterns`]: 256 or 4.
    pub const fn unanchored_patterns(self, unanchored_patterns: usize) -> Self {
        Self { unanchored_patterns, ..self }
    }

    /// Sizes [`Pool::HoldingPatterns`]: 1,024 or 0. One admission tries at most this many.
    pub const fn holding_patterns(self, holding_patterns: usize) -> Self {
        Self { holding_patterns, ..self }
    }

    /// Sizes [`Pool::Filters`]: 65,536 or 0.
    pub const fn filters(self, filters: usize) -> Self {
        Self { filters, ..self }
    }

    /// Sizes [`Pool::Events`]: 262,144 or 8.
    pub const fn events(self, events: usize) -> Self {
        Self { events, ..self }
    }

    /// Sizes [`Pool::EventBytes`]: 128 MiB or no limit.
    pub const fn event_bytes(self, event_bytes: usize) -> Self {
        Self { event_bytes, ..self }
    }

    /// Sizes [`Pool::QueueEntries`]: 1,048,576 or 16.
    pub const fn queue_entries(self, queue_entries: usize) -> Self {
        Self { queue_entries, ..self }
    }

    /// Sizes [`Pool::HistoryEvents`]. It is 0 in both, so there is no history.
    pub const fn history_events(self, history_events: usize) -> Self {
        Self { history_events, ..self }
    }

    /// Sizes [`Pool::HistoryBytes`]. Unless this is set, history may fill the whole store.
    pub const fn history_bytes(self, history_bytes: usize) -> Self {
        Self { history_bytes, ..self }
    }

    /// Sizes [`Pool::Retained`]: 65,536 or 0.
    pub const fn retained(self, retained: usize) -> Self {
        Self { retained, ..self }
    }

    /// Sizes [`Pool::Endpoints`]: 4,096 or 0.
    pub const fn endpoints(self, endpoints: usize) -> Self {
        Self { endpoints, ..self }
    }

    /// Sets the longest tag, in bytes: 1,024 or 255.
    pub const fn tag_len(self, tag_len: u16) -> Self {
        Self { tag_len, ..self }
    }

    /// Sets about how many slots one step may touch: 256 or 4, and at least 1.
    ///
    /// A smaller budget keeps the lock for less time and takes it more often.
    pub const fn step_budget(self, units: usize) -> Self {
        let step_budget = match units {
            0 => 1,
            1..STEP_BUDGET_MAX => units,
            _ => STEP_BUDGET_MAX,
        };
        Self { step_budget, ..self }
    }

    /// The longest tag, in bytes.
    pub const fn tag_len_max(&self) -> usize {
        self.tag_len as usize
    }

    /// The capacity of `pool`.
    #[inline]
    pub const fn capacity(&self, pool: Pool) -> usize {
        match pool {
            Pool::Scopes => self.scopes,
            Pool::Waits => self.waits,
            Pool::Subscriptions => self.subscriptions,
            Pool::Timers => self.timers,
            Pool::Patterns => self.patterns,
            Pool::PatternBytes => self.chunks.saturating_mul(CHUNK_LEN),
            Pool::Quotas => least(self.quotas, self.scopes),
            Pool::UnanchoredPatterns => self.unanchored_patterns,
            Pool::HoldingPatterns => self.holding_patterns,
            Pool::Filters => self.filters,
            Pool::Events => self.events,
            Pool::EventBytes => self.event_bytes,
            Pool::QueueEntries | Pool::HoldingEntries => self.queue_entries,
            Pool::HistoryEvents => self.history_events,
            Pool::HistoryBytes if self.history_events == 0 => 0,
            Pool::HistoryBytes => least(self.history_bytes, self.event_bytes),
            Pool::Retained => self.retained,
            Pool::Endpoints => self.endpoints,
        }
    }
}

/// Why a router cannot be built with some [`Limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum LimitsError {
    /// The pool has more slots than an index can name. Waits, subscriptions and timers
    /// count together.
    TooLarge {
        /// The pool to shrink.
        pool: Pool,
    },
    /// The allocator refused the pool's memory.
    OutOfMemory {
        /// The pool to shrink.
        pool: Pool,
    },
}

impl fmt::Display for LimitsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge { pool } => {
                write!(
                    f,
                    "the {pool} pool needs more than {SLOTS_MAX} slots; lower `Limits::{pool}`"
                )
            }
            Self::OutOfMemory { pool } => {
                write!(f, "cannot reserve memory for the {pool} pool; lower `Limits::{pool}`")
            }
        }
    }
}

impl core::error::Error for LimitsError {}
