//! From limits to the length of each arena.

use super::storage::Parts;
use crate::types::sizes::SLOTS_MAX;
use crate::types::{Limits, LimitsError, Pool};

/// Up to this many slots in each pool, a whole call keeps interrupts off for about as long as a step.
const FLAT_SLOTS_MAX: usize = 24;

// Up to these sizes, a search is about as quick as a lookup, and far smaller.
const SEARCHED_DEADLINES_MAX: usize = 32;
const SEARCHED_PATTERNS_MAX: usize = 32;
const SEARCHED_BACKLOGS_MAX: usize = 8;

/// The length of each arena.
#[doc(hidden)]
#[derive(Debug)]
pub struct ArenaLengths {
    pub is_flat: bool,
    pub scopes: usize,
    pub listeners: usize,
    pub subscriptions: usize,
    pub patterns: usize,
    pub chunks: usize,
    pub filters: usize,
    pub events: usize,
    pub entries: usize,
    pub history: usize,
    pub quotas: usize,
    pub buckets: usize,
    pub ranks: usize,
    pub wheels: usize,
    pub pattern_notes: usize,
    pub gates: usize,
    pub endpoints: usize,
    pub retained: usize,
    pub latest_queues: usize,
    pub latest_entries: usize,
    pub uncapped: usize,
}

impl ArenaLengths {
    pub(crate) const fn of(limits: &Limits) -> Result<Self, LimitsError> {
        let listeners =
            limits.waits.saturating_add(limits.subscriptions).saturating_add(limits.timers);
        let lengths = Self {
            is_flat: false,
            scopes: limits.scopes,
            listeners,
            subscriptions: limits.subscriptions,
            patterns: limits.patterns,
            chunks: limits.chunks,
            filters: limits.filters,
            events: limits.events,
            entries: limits.queue_entries,
            history: limits.history_events,
            quotas: limits.capacity(Pool::Quotas),
            // Half empty, so that few probes meet a pattern that they do not want.
            buckets: limits.patterns.saturating_mul(2),
            ranks: limits.subscriptions,
            wheels: 1,
            pattern_notes: limits.patterns,
            gates: limits.subscriptions,
            endpoints: limits.endpoints,
            retained: limits.retained,
            latest_queues: limits.subscriptions,
            latest_entries: limits.queue_entries,
            uncapped: listeners.saturating_add(limits.scopes),
        };
        let checks = [
            (lengths.scopes, Pool::Scopes),
            (lengths.subscriptions, Pool::Subscriptions),
            (limits.timers, Pool::Timers),
            (lengths.listeners, Pool::Waits),
            (lengths.patterns, Pool::Patterns),
            (lengths.chunks, Pool::PatternBytes),
            (lengths.filters, Pool::Filters),
            (lengths.events, Pool::Events),
            (lengths.entries, Pool::QueueEntries),
            (lengths.history, Pool::HistoryEvents),
            (lengths.retained, Pool::Retained),
            (lengths.endpoints, Pool::Endpoints),
        ];
        let mut index = 0;
        while index < checks.len() {
            let (len, pool) = checks[index];
            if len > SLOTS_MAX {
                return Err(LimitsError::TooLarge { pool });
            }
            index += 1;
        }
        Ok(lengths)
    }

    pub const fn parts(&self) -> Parts {
        Parts {
            flat: self.is_flat,
            queues: self.subscriptions > 0,
            quotas: self.quotas > 0,
            filters: self.filters > 0,
            pressure: self.gates > 0,
            history: self.history > 0,
            last_values: self.retained > 0,
            endpoints: self.endpoints > 0,
            hashing: self.buckets > 0,
            ranking: self.ranks > 0,
        }
    }

    /// A budget below the default asks for shorter holds of the lock than a flat table can give.
    const fn fit_a_flat_table(&self, limits: &Limits) -> bool {
        let is_small = self.scopes <= FLAT_SLOTS_MAX
            && self.listeners <= FLAT_SLOTS_MAX
            && self.patterns <= FLAT_SLOTS_MAX
            && self.chunks <= FLAT_SLOTS_MAX
            && self.events <= FLAT_SLOTS_MAX
            && self.entries <= FLAT_SLOTS_MAX
            && self.subscriptions <= SEARCHED_BACKLOGS_MAX;
        let optional = [
            self.quotas,
            self.filters,
            limits.holding_patterns,
            self.history,
            self.retained,
            self.endpoints,
        ];
        is_small
            && matches!(optional, [0, 0, 0, 0, 0, 0])
            && limits.step_budget >= Limits::SMALL.step_budget
    }

    /// # Panics
    /// If a pool is too large, which in a constant fails the build.
    pub const fn inline(limits: &Limits) -> Self {
        match Self::of(limits) {
            Ok(lengths) => Self {
                is_flat: lengths.fit_a_flat_table(limits),
                buckets: if lengths.patterns > SEARCHED_PATTERNS_MAX { lengths.buckets } else { 0 },
                ranks: if lengths.ranks > SEARCHED_BACKLOGS_MAX { lengths.ranks } else { 0 },
                wheels: (lengths.listeners > SEARCHED_DEADLINES_MAX) as usize,
                pattern_notes: if lengths.patterns > SEARCHED_PATTERNS_MAX {
                    lengths.patterns
                } else {
                    0
                },
                gates: if limits.holding_patterns > 0 { lengths.gates } else { 0 },
                latest_queues: if limits.retained > 0 { lengths.latest_queues } else { 0 },
                latest_entries: if limits.retained > 0 { lengths.latest_entries } else { 0 },
                uncapped: if lengths.quotas > 0 { lengths.uncapped } else { 0 },
                ..lengths
            },
            Err(_) => panic!("a pool is too large: without `alloc`, the most is 65,534 slots"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_storage_is_searched_and_larger_storage_is_indexed() {
        let structures = |limits| {
            let lengths = ArenaLengths::inline(&limits);
            let parts = lengths.parts();
            assert_eq!((parts.hashing, parts.ranking), (lengths.buckets > 0, lengths.ranks > 0));
            [parts.hashing, parts.ranking, lengths.wheels > 0]
        };
        let largest_searched = Limits::SMALL.patterns(32).subscriptions(8).waits(20).timers(4);
        assert_eq!(structures(largest_searched), [false; 3]);
        assert_eq!(structures(largest_searched.patterns(33)), [true, false, false]);
        assert_eq!(structures(largest_searched.subscriptions(9).waits(19)), [false, true, false]);
        assert_eq!(structures(largest_searched.timers(5)), [false, false, true]);
    }

    #[test]
    fn only_small_storage_with_no_optional_part_is_flat() {
        let (small, is_flat) = (Limits::SMALL, |limits| ArenaLengths::inline(&limits).is_flat);
        assert!(
            is_flat(small)
                && is_flat(small.scopes(24).events(24).queue_entries(24).step_budget(99))
        );
        let others = [
            small.scopes(25),
            small.timers(5),
            small.patterns(25).pattern_bytes(0),
            small.pattern_bytes(2000),
            small.events(25),
            small.queue_entries(25),
            small.waits(0).subscriptions(9),
            small.quotas(1),
            small.filters(1),
            small.holding_patterns(1),
            small.history_events(1),
            small.retained(1),
            small.endpoints(1),
            small.step_budget(3),
        ];
        assert_eq!(others.map(is_flat), [false; 14]);
    }

    #[test]
    fn a_part_is_there_only_if_it_has_room() {
        let parts = |limits| {
            let lengths @ ArenaLengths {
                pattern_notes,
                latest_queues,
                latest_entries,
                uncapped,
                ..
            } = ArenaLengths::inline(&limits);
            let Parts {
                queues, quotas, filters, pressure, history, last_values, endpoints, ..
            } = lengths.parts();
            let arenas = [pattern_notes, lengths.gates, latest_queues, latest_entries, uncapped]
                .map(|len| len > 0);
            ([queues, quotas, filters, pressure, history, last_values, endpoints], arenas)
        };
        assert_eq!(parts(Limits::SMALL.subscriptions(0)), ([false; 7], [false; 5]));
        assert_eq!(parts(Limits::SMALL.patterns(32)).1, [false; 5]);
        let with_all = Limits::SMALL.quotas(1).filters(1).holding_patterns(1).history_events(1);
        assert_eq!(parts(with_all.retained(1).endpoints(1).patterns(33)), ([true; 7], [true; 5]));
    }

    #[test]
    fn the_largest_pool_is_accepted() {
        assert!(
            crate::types::sizes::Count::try_from(SLOTS_MAX + 1).is_ok(),
            "a `MaybeId` is an index + 1"
        );
        assert!(ArenaLengths::of(&Limits::SMALL.events(SLOTS_MAX)).is_ok());
        assert!(ArenaLengths::of(&Limits::SMALL.events(SLOTS_MAX + 1)).is_err());
    }
}
