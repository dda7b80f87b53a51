//! Subscriptions' queues: lists of references to stored events, from one shared pool.
//!
//! Each event that a subscription matches gets the next *ordinal*, whether it is queued or
//! not. A reader that meets a jump in the ordinals has found a gap and its exact size, so
//! recording a loss takes no room.

use super::ranking::{Measure, Ranking, Row};
use super::{Grip, Load, Pinned, Store};
use crate::list::{Fifo, Links};
use crate::slots::{Chained, Id, Link, Slots};
use crate::storage::{Blank, Storage};
use crate::width::{Count, saturate};
use crate::{Delivery, Overflow, Priority, Queue};

#[repr(Rust, packed(4))]
pub(crate) struct Entry {
    ordinal: u64,
    event: Id,
    next: Link,
}

impl Blank for Entry {
    const BLANK: Self = Self { ordinal: 0, event: Id::BLANK, next: Link::NONE };
}

impl Chained for Entry {
    #[inline]
    fn next_mut(&mut self) -> &mut Link {
        &mut self.next
    }
}

/// An entry that has been peeked at.
#[derive(Clone, Copy)]
pub(crate) struct Bookmark {
    entry: Id,
    ordinal: u64,
}

/// The part of history that a subscription has yet to read: `after + 1 ..= through`.
#[derive(Clone, Copy)]
pub(crate) struct Replay {
    pub(crate) after: u64,
    pub(crate) through: u64,
}

pub(crate) struct Backlog {
    entries: Fifo,
    pub(crate) len: Count,
    pub(crate) len_max: Count,
    pub(crate) bytes: usize,
    pub(crate) bytes_max: usize,
    pub(crate) overflow: Overflow,
    /// Events that have been given an ordinal.
    pub(crate) matched: u64,
    /// The reader has received, or been told of the loss of, every ordinal below this.
    accounted: u64,
    pub(crate) lost: u64,
    /// The newest event that was offered, so that a second matching pattern changes nothing.
    pub(crate) last_offered: u64,
    pub(crate) replay: Replay,
    /// The reader has yet to be told that its position came from another epoch.
    pub(crate) restarted: bool,
    pub(crate) is_timed: bool,
    pub(crate) listener: Id,
    /// Its place among the full queues that are holding publishers.
    pub(crate) holding: Links,
    pub(crate) is_holding: bool,
    pub(crate) priority: Priority,
    pub(crate) publishers: Line,
}

/// The ends of a list of held publishers.
pub(crate) struct Line {
    pub(crate) newest: Link,
    pub(crate) oldest: Link,
}

impl Blank for Backlog {
    const BLANK: Self = Self {
        entries: Fifo::EMPTY,
        len: 0,
        len_max: 0,
        bytes: 0,
        bytes_max: 0,
        overflow: Overflow::DropOldest,
        matched: 0,
        accounted: 0,
        lost: 0,
        last_offered: 0,
        replay: Replay { after: 0, through: 0 },
        restarted: false,
        is_timed: false,
        listener: Id::BLANK,
        holding: Links::NONE,
        is_holding: false,
        priority: Priority::Normal,
        publishers: Line { newest: Link::NONE, oldest: Link::NONE },
    };
}

impl Chained for Backlog {
    fn next_mut(&mut self) -> &mut Link {
        &mut self.holding.next
    }
}

impl Backlog {
    #[inline]
    pub(crate) fn grip(&self) -> Grip {
        if self.overflow == Overflow::Hold { Grip::Pinned } else { Grip::Loose }
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.len >= self.len_max || self.bytes >= self.bytes_max
    }

    #[inline]
    pub(crate) fn is_in_history(&self) -> bool {
        self.replay.after < self.replay.through || self.restarted
    }

    /// Counts a matching event that is not queued.
    pub(crate) fn miss(&mut self) {
        self.matched += 1;
        self.lost += 1;
    }

    /// Leaves the front entry behind.
    #[inline]
    fn pass(&mut self, second: Link, weight: usize) {
        self.entries.pass(second);
        self.len -= 1;
        self.bytes -= weight;
    }

    #[inline]
    pub(crate) fn is_protected(&self) -> bool {
        self.priority == Priority::Protected
    }

    /// Its claim to be evicted from next, which is zero if it has nothing to lose.
    fn rank<S: Storage>(&self, measure: Measure) -> usize {
        match (self.grip(), measure) {
            (Grip::Pinned, _) => 0,
            (Grip::Loose, Measure::Events) => self.rank_of::<S>(self.len as usize),
            (Grip::Loose, Measure::Bytes) => self.rank_of::<S>(self.bytes),
        }
    }

    #[inline]
    fn rank_of<S: Storage>(&self, size: usize) -> usize {
        let goes_first = S::PARTS.holding && self.priority == Priority::Expendable && size > 0;
        if goes_first { size.saturating_add(usize::MAX / 2) } else { size }
    }
}

/// What became of an event that a queue was offered.
pub(crate) enum Offer {
    Queued,
    /// It is queued, and has filled a queue that holds publishers.
    Filled,
    /// It would pass the queue's own bound.
    Overflows,
    NoEntry,
}

/// One move in the search for the largest backlog.
pub(crate) enum Largest {
    Found(Id),
    Searching,
    Nothing,
}

pub(crate) struct Queues<S: Storage> {
    pub(crate) backlogs: Slots<S::Subscriptions<Backlog>>,
    pub(crate) entries: Slots<S::Entries<Entry>>,
    pub(crate) ranking: Ranking<S::Ranks<Row>>,
    /// How many of the backlogs are timed.
    pub(crate) timed: Count,
    /// How many of them are protected.
    pub(crate) protected: Count,
    /// The entries of discarded backlogs, by [`Grip`], for later steps to free.
    discarded: [Fifo; 2],
}

impl<S: Storage> Queues<S> {
    pub(crate) const EMPTY: Self = Self {
        backlogs: Slots::EMPTY,
        entries: Slots::EMPTY,
        ranking: Ranking::EMPTY,
        timed: 0,
        protected: 0,
        discarded: [Fifo::EMPTY; 2],
    };

    pub(crate) fn open(&mut self, queue: &Queue, listener: Id) -> Id {
        let id = self.backlogs.insert(Backlog {
            len_max: saturate(queue.events),
            bytes_max: queue.bytes,
            overflow: queue.overflow,
            is_timed: queue.is_timed,
            listener,
            ..Backlog::BLANK
        });
        self.timed += Count::from(queue.is_timed);
        if S::PARTS.ranking {
            self.ranking.enrol(id);
        }
        id
    }

    pub(crate) fn close(&mut self, id: Id) {
        self.discard(id);
        self.timed -= Count::from(self.backlogs[id].is_timed);
        self.backlogs.remove(id);
    }

    pub(crate) fn set_priority(&mut self, id: Id, priority: Priority) {
        let backlog = &mut self.backlogs[id];
        self.protected -= Count::from(backlog.is_protected());
        backlog.priority = priority;
        self.protected += Count::from(backlog.is_protected());
        if S::PARTS.ranking {
            self.ranking
                .grew(id, [Measure::Events, Measure::Bytes].map(|it| backlog.rank::<S>(it)));
        }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn offer(
        &mut self,
        id: Id,
        (event, load): (Id, &mut Load),
        pinned: &mut Pinned,
        entries_max: usize,
    ) -> Offer {
        let backlog = &mut self.backlogs[id];
        let holds = S::PARTS.holding && backlog.overflow == Overflow::Hold;
        // Each stored event is in a queue at most once, so the store's own limit bounds the sum.
        let (len, bytes) = (backlog.len + 1, backlog.bytes + load.weight);
        if (len > backlog.len_max || bytes > backlog.bytes_max) && !holds {
            return Offer::Overflows;
        } else if self.entries.len() == entries_max {
            return Offer::NoEntry;
        }
        let ordinal = backlog.matched;
        (backlog.len, backlog.bytes, backlog.matched) = (len, bytes, ordinal + 1);
        let entry = self.entries.insert(Entry { ordinal, event, next: Link::NONE });
        backlog.entries.push_back(self.entries.all_mut(), entry);
        if holds {
            load.retain(Grip::Pinned, pinned);
            return if backlog.is_full() { Offer::Filled } else { Offer::Queued };
        }
        load.retain(Grip::Loose, pinned);
        if S::PARTS.ranking {
            self.ranking.grew(id, [len as usize, bytes].map(|size| backlog.rank_of::<S>(size)));
        }
        Offer::Queued
    }

    /// Takes the event that the reader meets next, unless there is a gap before it.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn take<E: Clone>(
        &mut self,
        id: Id,
        store: &mut Store<E, S>,
        epoch: u64,
    ) -> Option<Delivery<E>> {
        let backlog = &mut self.backlogs[id];
        let first = backlog.entries.front()?;
        let Entry { ordinal, event, next } = self.entries[first];
        if ordinal != backlog.accounted {
            return None;
        }
        let weight = store.events[event].load.weight;
        let delivery = store.take(event, backlog.grip(), epoch);
        backlog.accounted += 1;
        backlog.pass(next, weight);
        self.entries.remove(first);
        Some(delivery)
    }

    /// The entry that a reader meets after `last`, or first, unless there is a gap before it.
    #[inline]
    pub(crate) fn after(&self, id: Id, last: Option<Bookmark>) -> Option<Bookmark> {
        let backlog = &self.backlogs[id];
        let first = backlog.entries.front().filter(|_| !backlog.is_in_history())?;
        match last {
            None => self.bookmark(first, backlog.accounted),
            // Entries go from the front only, so the bookmark's is still there.
            Some(last) if { self.entries[first].ordinal } <= last.ordinal => self.following(last),
            Some(last) => self.bookmark(first, last.ordinal + 1),
        }
    }

    #[inline]
    pub(crate) fn following(&self, mark: Bookmark) -> Option<Bookmark> {
        self.bookmark({ self.entries[mark.entry].next }.get()?, mark.ordinal + 1)
    }

    #[inline]
    pub(crate) fn event_at(&self, mark: Bookmark) -> Id {
        self.entries[mark.entry].event
    }

    #[inline]
    fn bookmark(&self, entry: Id, ordinal: u64) -> Option<Bookmark> {
        ({ self.entries[entry].ordinal } == ordinal).then_some(Bookmark { entry, ordinal })
    }

    /// Counts the next ordinals as received. Each was in the queue when it was peeked at.
    #[inline]
    pub(crate) fn consume<E: Clone>(&mut self, id: Id, count: usize, store: &mut Store<E, S>) {
        let backlog = &mut self.backlogs[id];
        for _ in 0..count {
            match backlog.entries.front() {
                Some(first) if { self.entries[first].ordinal } == backlog.accounted => {
                    let Entry { event, next, .. } = self.entries[first];
                    backlog.pass(next, store.events[event].load.weight);
                    self.entries.remove(first);
                    store.release(event, backlog.grip());
                }
                _ => backlog.lost -= 1,
            }
            backlog.accounted += 1;
        }
    }

    /// Takes the gap that the reader meets next. Returns its size, which is zero if there is none.
    #[inline]
    pub(crate) fn take_gap(&mut self, id: Id) -> u64 {
        let backlog = &mut self.backlogs[id];
        let first = self.entries.at(backlog.entries.head());
        let end = first.map_or(backlog.matched, |first| first.ordinal);
        if end == backlog.accounted {
            return 0;
        }
        end - core::mem::replace(&mut backlog.accounted, end)
    }

    /// Loses the oldest event of a queue.
    pub(crate) fn drop_oldest<E: Clone>(&mut self, id: Id, store: &mut Store<E, S>) {
        let backlog = &mut self.backlogs[id];
        if let Some(first) = backlog.entries.front() {
            let Entry { event, next, .. } = self.entries[first];
            backlog.lost += 1;
            backlog.pass(next, store.events[event].load.weight);
            self.entries.remove(first);
            store.release(event, backlog.grip());
        }
    }

    /// Loses all of a queue's events, in constant time.
    pub(crate) fn discard(&mut self, id: Id) {
        let backlog = &mut self.backlogs[id];
        let entries = core::mem::replace(&mut backlog.entries, Fifo::EMPTY);
        self.discarded[backlog.grip() as usize].append(self.entries.all_mut(), entries);
        backlog.lost += u64::from(backlog.len);
        (backlog.len, backlog.bytes) = (0, 0);
    }

    #[inline]
    pub(crate) fn has_discarded(&self) -> bool {
        !self.discarded[Grip::Loose as usize].is_empty()
            | (S::PARTS.holding && !self.discarded[Grip::Pinned as usize].is_empty())
    }

    pub(crate) fn free_one_discarded<E: Clone>(&mut self, store: &mut Store<E, S>) {
        let grip = if S::PARTS.holding && self.discarded[Grip::Loose as usize].is_empty() {
            Grip::Pinned
        } else {
            Grip::Loose
        };
        if let Some(entry) = self.discarded[grip as usize].pop_front(self.entries.all_mut()) {
            store.release(self.entries[entry].event, grip);
            self.entries.remove(entry);
        }
    }

    pub(crate) fn seek_largest(&mut self, measure: Measure) -> Largest {
        if !S::PARTS.ranking {
            let mut largest = (Largest::Nothing, 0);
            for id in (0..self.backlogs.meter().peak).map(Id) {
                let size = self.backlogs[id].rank::<S>(measure);
                if size > largest.1 {
                    largest = (Largest::Found(id), size);
                }
            }
            return largest.0;
        }
        let Some((id, ceiling @ 1..)) = self.ranking.top(measure) else {
            return Largest::Nothing;
        };
        let size = self.backlogs[id].rank::<S>(measure);
        if size == ceiling {
            return Largest::Found(id);
        }
        self.ranking.lower_top(measure, size);
        Largest::Searching
    }
}

#[cfg(feature = "_audit")]
impl<S: Storage> Queues<S> {
    /// The references that the entries hold, once each queue is found to add up.
    pub(super) fn audit<E>(&mut self, store: &Store<E, S>) -> std::vec::Vec<(Id, Grip)> {
        let mut linked = std::vec::Vec::new();
        for id in self.backlogs.audit() {
            let backlog = &self.backlogs[id];
            let entries = backlog.entries.audit(self.entries.all_mut());
            let bytes = entries
                .iter()
                .map(|&entry| store.events[self.entries[entry].event].load.weight)
                .sum();
            assert_eq!(
                (entries.len(), bytes),
                (backlog.len as usize, backlog.bytes),
                "a backlog's size"
            );
            assert!(
                entries.iter().map(|&entry| self.entries[entry].ordinal).is_sorted_by(|a, b| a < b)
            );
            assert!(backlog.len <= backlog.len_max && backlog.accounted <= backlog.matched);
            linked.extend(entries.into_iter().map(|entry| (entry, backlog.grip())));
        }
        for grip in [Grip::Loose, Grip::Pinned] {
            linked.extend(
                self.discarded[grip as usize]
                    .audit(self.entries.all_mut())
                    .into_iter()
                    .map(|entry| (entry, grip)),
            );
        }
        linked.sort_by_key(|&(entry, _)| entry);
        assert!(
            self.entries.audit().iter().eq(linked.iter().map(|(entry, _)| entry)),
            "leaked or shared entries"
        );
        linked.into_iter().map(|(entry, grip)| (self.entries[entry].event, grip)).collect()
    }
}
