//! The things that a router has a fixed amount of.

use core::fmt;

use super::sizes::CHUNK_LEN;

/// Something that a router has a fixed amount of. Each is sized by the method of
/// [`Limits`](crate::Limits) with the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Pool {
    /// Open scopes.
    Scopes,
    /// Waits and calls until their outcome is taken, senders that wait for room, reservations, servers
    /// and workers.
    Waits,
    /// Subscriptions and gathers.
    Subscriptions,
    /// Timers.
    Timers,
    /// The patterns of all waits and subscriptions.
    Patterns,
    /// The text of those patterns beyond the first 48 bytes of each, in chunks of 48. Without
    /// `alloc`, both are 16.
    PatternBytes,
    /// Scopes that have a [`Quota`](crate::Quota).
    Quotas,
    /// Patterns that the index cannot single out, so that they are tried one by one: those with
    /// no literal text, such as `[ab]?`, and those that share all of theirs with 32 other,
    /// different patterns.
    UnanchoredPatterns,
    /// Patterns of subscriptions that hold publishers, which admission may have to try.
    HoldingPatterns,
    /// Filters and regular expressions in use.
    Filters,
    /// Stored events. An event is stored once, however many readers it has.
    Events,
    /// The weight of the stored events.
    EventBytes,
    /// Places in subscriptions' queues: one for each event and reader.
    QueueEntries,
    /// The part of [`Pool::QueueEntries`] that is promised to holding subscriptions.
    HoldingEntries,
    /// The newest events, kept for late subscribers. They count as stored, too.
    HistoryEvents,
    /// The weight of the events in history.
    HistoryBytes,
    /// Tags that have a [retained](crate::Bus::publish_retained) event. Those count as stored, too.
    Retained,
    /// Endpoints that have a server, or calls that their last server left unfinished.
    Endpoints,
}

impl Pool {
    /// Every pool, in the order of reports.
    pub const ALL: &[Self] = &[
        Self::Scopes,
        Self::Waits,
        Self::Subscriptions,
        Self::Timers,
        Self::Patterns,
        Self::PatternBytes,
        Self::Quotas,
        Self::UnanchoredPatterns,
        Self::HoldingPatterns,
        Self::Filters,
        Self::Events,
        Self::EventBytes,
        Self::QueueEntries,
        Self::HoldingEntries,
        Self::HistoryEvents,
        Self::HistoryBytes,
        Self::Retained,
        Self::Endpoints,
    ];

    /// The pool's name in reports and messages.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Scopes => "scopes",
            Self::Waits => "waits",
            Self::Subscriptions => "subscriptions",
            Self::Timers => "timers",
            Self::Patterns => "patterns",
            Self::PatternBytes => "pattern_bytes",
            Self::Quotas => "quotas",
            Self::UnanchoredPatterns => "unanchored_patterns",
            Self::HoldingPatterns => "holding_patterns",
            Self::Filters => "filters",
            Self::Events => "events",
            Self::EventBytes => "event_bytes",
            Self::QueueEntries => "queue_entries",
            Self::HoldingEntries => "holding_entries",
            Self::HistoryEvents => "history_events",
            Self::HistoryBytes => "history_bytes",
            Self::Retained => "retained",
            Self::Endpoints => "endpoints",
        }
    }

    /// How much of the pool one slot is.
    pub(crate) const fn slot_size(self) -> usize {
        if matches!(self, Self::PatternBytes) { CHUNK_LEN } else { 1 }
    }

    /// The pool whose limit sizes this one.
    pub(crate) const fn sized_by(self) -> Self {
        match self {
            Self::HoldingEntries => Self::QueueEntries,
            pool => pool,
        }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
