//! One subscription's queue, and the gaps in it.
//!
//! Each event that a subscription matches gets the next *ordinal*, whether it is queued or
//! not. A reader that meets a jump in the ordinals has found a gap and its exact size, so
//! recording a loss takes no room. A gap with no count is a mark on the entry before it, which
//! passes to the backlog when that entry leaves.

use super::events::Retention;
use super::missed::{Missed, Uncounted};
use super::ranking::Measure;
use crate::arena::{Arena, Blank, Chained, Fifo, Id, MaybeId, Storage};
use crate::types::sizes::Count;
use crate::types::{Gap, Overflow, Priority};

/// The top two bits of an entry's ordinal are the mark. The rest last 146 years at a billion a second.
const MARK_SHIFT: u32 = 62;
const ORDINAL_MAX: u64 = (1 << MARK_SHIFT) - 1;

#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub(crate) struct QueueEntry {
    marked_ordinal: u64,
    pub(super) event: Id,
    pub(super) next: MaybeId,
}

impl QueueEntry {
    #[inline]
    pub(super) fn new(ordinal: u64, event: Id) -> Self {
        Self { marked_ordinal: ordinal, event, next: MaybeId::NONE }
    }

    #[inline]
    pub(super) fn ordinal(&self) -> u64 {
        self.marked_ordinal & ORDINAL_MAX
    }

    /// The uncounted gap that follows it, if any.
    #[inline]
    pub(super) fn gap_after(&self) -> Uncounted {
        Uncounted((self.marked_ordinal >> MARK_SHIFT) as u8)
    }
}

impl Blank for QueueEntry {
    const BLANK: Self = Self { marked_ordinal: 0, event: Id::BLANK, next: MaybeId::NONE };
}

impl Chained for QueueEntry {
    #[inline]
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.next
    }
}

/// The part of history that a subscription has yet to read: `after + 1 ..= through`.
#[derive(Clone, Copy)]
pub(crate) struct Replay {
    pub(crate) after: u64,
    pub(crate) through: u64,
}

pub(crate) struct Backlog<S: Storage> {
    pub(super) entries: Fifo,
    pub(crate) len: Count,
    pub(crate) len_max: Count,
    pub(crate) bytes: usize,
    pub(crate) bytes_max: usize,
    pub(crate) overflow: Overflow,
    pub(crate) priority: Priority,
    /// Events that have been given an ordinal.
    pub(crate) matched: u64,
    /// The reader has received, or been told of the loss of, every ordinal below this.
    pub(super) accounted: u64,
    pub(crate) lost: u64,
    /// The uncounted gap that the reader meets next, if any.
    pub(super) gap_ahead: Uncounted,
    /// The newest event that was offered, so that a second matching pattern changes nothing.
    pub(super) last_offered: S::Stepped<u64>,
    pub(crate) replay: Replay,
    /// The reader has yet to be told that its position came from another epoch.
    pub(crate) restarted: bool,
    pub(crate) is_timestamped: bool,
    /// It takes the general way in and out, since it holds publishers, is under a quota of bytes, or
    /// has workers.
    pub(crate) is_watched: bool,
    /// Its listener or, while the slot is vacant, the next free slot.
    pub(crate) listener: MaybeId,
}

impl<S: Storage> Blank for Backlog<S> {
    const BLANK: Self = Self {
        entries: Fifo::EMPTY,
        len: 0,
        len_max: 0,
        bytes: 0,
        bytes_max: 0,
        overflow: Overflow::DropOldest,
        priority: Priority::Normal,
        matched: 0,
        accounted: 0,
        lost: 0,
        gap_ahead: Uncounted::NONE,
        last_offered: Arena::EMPTY,
        replay: Replay { after: 0, through: 0 },
        restarted: false,
        is_timestamped: false,
        is_watched: false,
        listener: MaybeId::NONE,
    };
}

impl<S: Storage> Chained for Backlog<S> {
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.listener
    }
}

impl<S: Storage> Backlog<S> {
    /// The listener of a backlog that is in use.
    #[inline]
    pub(crate) fn owner(&self) -> Id {
        Id(self.listener.index() as Count)
    }

    #[inline]
    pub(crate) fn was_offered(&self, sequence: u64) -> bool {
        self.last_offered.as_ref().first() == Some(&sequence)
    }

    /// Returns whether that is news.
    #[inline]
    pub(crate) fn note_offer(&mut self, sequence: u64) -> bool {
        self.last_offered
            .as_mut()
            .iter_mut()
            .all(|last| core::mem::replace(last, sequence) != sequence)
    }

    #[inline]
    pub(crate) fn holds_publishers(&self) -> bool {
        self.overflow == Overflow::Hold
    }

    #[inline]
    pub(crate) fn keeps_latest(&self) -> bool {
        S::PARTS.last_values && self.overflow == Overflow::KeepLatest
    }

    #[inline]
    pub(crate) fn retention(&self) -> Retention {
        if self.holds_publishers() { Retention::Pinned } else { Retention::Evictable }
    }

    #[inline]
    pub(crate) fn is_protected(&self) -> bool {
        self.priority == Priority::Protected
    }

    #[inline]
    pub(crate) fn is_in_history(&self) -> bool {
        self.replay.after < self.replay.through || self.restarted
    }

    /// For a reader that is in history: moves it past the events up to `evicted`, and returns the gap
    /// that it meets, if any.
    pub(crate) fn skip_history(&mut self, evicted: u64) -> Option<Gap> {
        let gap = if self.restarted { Gap::Restarted } else { Gap::Evicted };
        (self.restarted || self.replay.after < evicted).then(|| {
            (self.replay.after, self.restarted) = (evicted.min(self.replay.through), false);
            gap
        })
    }

    /// Whether it has neither an event nor a gap, unless history has some.
    #[inline]
    pub(crate) fn has_nothing_to_read(&self) -> bool {
        self.accounted == self.matched && self.gap_ahead == Uncounted::NONE
    }

    /// How many matching events the reader has got past. It grows with every read.
    pub(crate) fn progress(&self) -> u64 {
        self.accounted
    }

    /// Puts a published gap behind all that is queued.
    pub(super) fn add_gap(&mut self, missed: Missed, entries: &mut [QueueEntry]) {
        let kind = match (missed.kind, missed.count) {
            // Counts from outside may use half of the ordinals, which leaves enough for events.
            (Uncounted::NONE, count) if self.matched < ORDINAL_MAX / 2 => {
                self.matched += u64::from(count);
                self.lost += u64::from(count);
                return;
            }
            (Uncounted::NONE, _) => Uncounted(1),
            (kind, _) => kind,
        };
        self.mark_gap_after(self.entries.back().map(|last| &mut entries[last.index()]), kind);
    }

    /// Puts an uncounted gap after one of its entries, or ahead of them all.
    pub(super) fn mark_gap_after(&mut self, entry: Option<&mut QueueEntry>, kind: Uncounted) {
        match entry {
            Some(entry) => {
                let mark = u64::from(entry.gap_after().max(kind).0);
                entry.marked_ordinal = entry.ordinal() | mark << MARK_SHIFT;
            }
            None => self.gap_ahead = self.gap_ahead.max(kind),
        }
    }

    /// Whether the reader meets `first`, its oldest entry, before any gap.
    #[inline]
    pub(super) fn is_next(&self, first: &QueueEntry) -> bool {
        first.ordinal() == self.accounted && self.gap_ahead == Uncounted::NONE
    }

    /// Leaves `first`, its oldest entry, behind.
    #[inline]
    pub(super) fn pass(&mut self, first: &QueueEntry, weight: usize) {
        self.entries.pass(first.next);
        self.gap_ahead = self.gap_ahead.max(first.gap_after());
        self.len -= 1;
        self.bytes -= weight;
    }

    /// How strong a candidate for eviction it is. It is zero if it has nothing to lose.
    pub(super) fn rank(&self, measure: Measure) -> usize {
        match (self.retention(), measure) {
            (Retention::Pinned, _) => 0,
            (Retention::Evictable, Measure::Events) => self.rank_of(self.len as usize),
            (Retention::Evictable, Measure::Bytes) => self.rank_of(self.bytes),
        }
    }

    #[inline]
    pub(super) fn rank_of(&self, size: usize) -> usize {
        let goes_first = S::PARTS.pressure && self.priority == Priority::Expendable && size > 0;
        if goes_first { size.saturating_add(usize::MAX / 2) } else { size }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::inline_storage!(
        struct Pools {}
    );

    #[test]
    fn counts_from_outside_take_only_half_of_the_ordinals() {
        let is_counted = [ORDINAL_MAX / 2 - 1, ORDINAL_MAX / 2].map(|matched| {
            let mut backlog = Backlog::<Pools> { matched, ..Backlog::BLANK };
            backlog.add_gap(Gap::Lost(1).into(), &mut []);
            (backlog.lost, backlog.gap_ahead.gap())
        });
        assert_eq!(is_counted, [(1, None), (0, Some(Gap::Uncounted))]);
    }

    #[test]
    fn one_that_has_been_read_to_its_end_has_nothing_to_read() {
        assert!(Backlog::<Pools>::BLANK.has_nothing_to_read());
    }
}
