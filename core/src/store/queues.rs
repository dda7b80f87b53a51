//! All subscriptions' queues: lists of references to stored events, from one shared pool.

use super::backlog::{Backlog, QueueEntry, Replay};
use super::events::{RefCounts, Retention, Room, Store};
use super::logs::{Logs, Member};
use super::missed::{Missed, Uncounted};
use super::notes::{Latest, LatestQueue};
use super::ranking::{Measure, Ranking, Row};
use crate::arena::{Arena, Blank, Fifo, Id, Meter, Slots, Storage};
use crate::types::sizes::{Count, saturate};
use crate::types::{Delivery, Gap, Position, Priority, Queue, QueueStats, Start, Total};

/// What became of an event that a queue was offered.
pub(crate) enum Offer {
    Queued,
    /// It would pass the queue's own bound.
    Overflows,
    NoEntry,
}

/// What is known of the largest backlog.
pub(crate) enum Largest {
    Found(Id),
    /// The ranking is out of date, and has to be [corrected](Queues::correct_ranking) first.
    Unknown,
    Nothing,
}

pub(crate) struct Queues<S: Storage> {
    pub(crate) backlogs: Slots<S::Subscriptions<Backlog<S>>>,
    pub(crate) entries: Slots<S::Entries<QueueEntry>>,
    pub(crate) ranking: Ranking<S::Ranks<Row>>,
    /// One, or none in inline storage.
    pub(crate) logs: S::HeapOnly<Logs<S>>,
    pub(crate) latest: Latest<S>,
    pub(crate) lost: Total,
    /// How many of the backlogs are timestamped.
    pub(crate) timestamped: Count,
    /// How many of them are protected.
    pub(crate) protected: Count,
    /// The entries of discarded backlogs, by [`Retention`], for later steps to free.
    pub(super) discarded: [Fifo; 2],
    pub(crate) discarded_len: Count,
}

impl<S: Storage> Queues<S> {
    pub(crate) const EMPTY: Self = Self {
        backlogs: Slots::EMPTY,
        entries: Slots::EMPTY,
        ranking: Ranking::EMPTY,
        logs: Arena::EMPTY,
        latest: Latest::EMPTY,
        lost: Total::ZERO,
        timestamped: 0,
        protected: 0,
        discarded: [Fifo::EMPTY; 2],
        discarded_len: 0,
    };

    /// `newest` is the position of the router's newest event.
    pub(crate) fn open(&mut self, queue: &Queue, listener: Id, newest: Position) -> Id {
        let through = newest.sequence;
        let (after, restarted) = match queue.start {
            Start::Now => (through, false),
            Start::Beginning | Start::Retained => (0, false),
            Start::After(seen) if seen.epoch == newest.epoch && seen.sequence <= through => {
                (seen.sequence, false)
            }
            Start::After(_) => (0, true),
        };
        let id = self.backlogs.insert(Backlog {
            replay: Replay { after, through },
            restarted,
            len_max: saturate(queue.events),
            bytes_max: queue.bytes,
            overflow: queue.overflow,
            is_timestamped: queue.is_timestamped,
            listener: listener.some(),
            ..Backlog::BLANK
        });
        self.timestamped += Count::from(queue.is_timestamped);
        if S::PARTS.ranking {
            self.ranking.enrol(id);
        }
        if S::PARTS.last_values {
            let latest = self.latest.queues.occupy(id);
            *latest = LatestQueue::BLANK;
            latest.starts_retained = queue.start == Start::Retained;
            if self.backlogs[id].keeps_latest() {
                latest.tags_max = core::mem::replace(&mut self.backlogs[id].len_max, 1);
            }
        }
        if let Some(logs) = self.logs_mut() {
            *logs.members.occupy(id) = Member::new(listener);
        }
        id
    }

    /// An event in a log counts as an entry for each member that has yet to read it.
    #[inline]
    pub(crate) fn entries_used(&self) -> usize {
        self.entries.len() + self.logs().map_or(0, |logs| logs.entries)
    }

    pub(crate) fn entries_meter(&self) -> Meter<usize> {
        let peak = self.logs().map_or(self.entries.meter().peak as usize, |it| it.entries_peak);
        Meter { used: self.entries_used(), peak }
    }

    pub(crate) fn stats(&self, queue: Id) -> QueueStats {
        let (backlog, (read, unread)) = (&self.backlogs[queue], self.in_log(queue));
        let holes = self.latest.queues.get(queue).map_or(0, |latest| latest.holes);
        let matched = backlog.matched - holes + read;
        QueueStats {
            matched: matched + unread.events as u64,
            received: matched - backlog.lost - u64::from(backlog.len),
            lost: backlog.lost,
            queued: backlog.len as usize + unread.events,
            queued_bytes: backlog.bytes + unread.bytes,
        }
    }

    pub(crate) fn close(&mut self, id: Id) {
        self.empty(id);
        self.timestamped -= Count::from(self.backlogs[id].is_timestamped);
        self.backlogs.remove(id);
    }

    pub(crate) fn set_priority(&mut self, id: Id, priority: Priority) {
        self.set_apart(id);
        let backlog = &mut self.backlogs[id];
        self.protected -= Count::from(backlog.is_protected());
        backlog.priority = priority;
        self.protected += Count::from(backlog.is_protected());
        if S::PARTS.ranking {
            self.ranking.grew(id, Measure::ALL.map(|measure| backlog.rank(measure)));
        }
    }

    /// Queues an event if it fits. A queue that holds publishers takes it whatever its size,
    /// since admission has seen to it that the queue was not full.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn offer(
        &mut self,
        id: Id,
        event: (Id, &mut RefCounts),
        pinned: &mut Room,
        entries_max: usize,
    ) -> Offer {
        self.offer_within(id, event, pinned, (self.backlogs[id].len_max, entries_max))
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn offer_within(
        &mut self,
        id: Id,
        (event, refs): (Id, &mut RefCounts),
        pinned: &mut Room,
        (len_max, entries_max): (Count, usize),
    ) -> Offer {
        let (entries_used, backlog) = (self.entries_used(), &mut self.backlogs[id]);
        let holds_publishers = S::PARTS.pressure && backlog.holds_publishers();
        // Each stored event is in a queue at most once, so the store's own limit bounds the sum.
        let (len, bytes) = (backlog.len + 1, backlog.bytes + refs.weight);
        if (len > len_max || bytes > backlog.bytes_max) && !holds_publishers {
            return Offer::Overflows;
        } else if entries_used == entries_max {
            return Offer::NoEntry;
        }
        if let [logs] = self.logs.as_mut() {
            logs.entries_peak = logs.entries_peak.max(entries_used + 1);
        }
        let ordinal = backlog.matched;
        (backlog.len, backlog.bytes, backlog.matched) = (len, bytes, ordinal + 1);
        let entry = self.entries.insert(QueueEntry::new(ordinal, event));
        backlog.entries.push_back(self.entries.all_mut(), entry);
        if holds_publishers {
            refs.retain(Retention::Pinned, pinned);
            return Offer::Queued;
        }
        refs.retain(Retention::Evictable, pinned);
        if S::PARTS.ranking {
            self.ranking.grew(id, [len as usize, bytes].map(|size| backlog.rank_of(size)));
        }
        Offer::Queued
    }

    pub(crate) fn add_gap(&mut self, id: Id, missed: Missed) {
        self.set_apart(id);
        self.backlogs[id].add_gap(missed, self.entries.all_mut());
        self.lost.add(missed.count.into());
    }

    /// Counts a matching event that is not queued.
    pub(crate) fn miss(&mut self, id: Id) {
        let backlog = &mut self.backlogs[id];
        backlog.matched += 1;
        backlog.lost += 1;
        self.lost.add(1);
    }

    /// Takes the event that the reader meets next, unless there is a gap before it. Returns whether
    /// it has.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn take<E: Clone>(
        &mut self,
        id: Id,
        (store, epoch): (&mut Store<E, S>, u64),
        put: impl FnOnce(Delivery<E>),
    ) -> bool {
        let backlog = &mut self.backlogs[id];
        let first = backlog.entries.head();
        let Some(&entry) = self.entries.at(first).filter(|entry| backlog.is_next(entry)) else {
            return false;
        };
        let weight = store.events[entry.event].refs.weight;
        // First, since it may run a `clone` that panics.
        store.take(entry.event, backlog.retention(), epoch, put);
        backlog.accounted += 1;
        backlog.pass(&entry, weight);
        self.entries.remove(Id(first.index() as Count));
        self.after_front_has_left(id);
        true
    }

    #[inline]
    pub(super) fn after_front_has_left(&mut self, id: Id) {
        if S::PARTS.last_values && self.backlogs[id].keeps_latest() {
            self.pass_holes(id);
        }
    }

    /// Moves the reader past the holes that replaced events have left ahead of the new front.
    fn pass_holes(&mut self, id: Id) {
        let (backlog, counts) = (&mut self.backlogs[id], &mut self.latest.queues[id]);
        let holes = match backlog.entries.front() {
            Some(front) => self.latest.notes[front].holes_ahead,
            None => counts.holes_ahead,
        };
        backlog.accounted += holes;
        counts.holes_ahead -= holes;
    }

    /// The gap that the reader meets next, if any, and the ordinal at which it ends.
    #[inline]
    pub(crate) fn gap_ahead(&self, id: Id) -> Option<(Gap, u64)> {
        let backlog = &self.backlogs[id];
        let first = self.entries.at(backlog.entries.head());
        let end = first.map_or(backlog.matched, QueueEntry::ordinal);
        if end == backlog.accounted && backlog.gap_ahead == Uncounted::NONE {
            return None;
        }
        Some((backlog.gap_ahead.gap().unwrap_or(Gap::Lost(end - backlog.accounted)), end))
    }

    #[inline]
    pub(crate) fn take_gap(&mut self, id: Id) -> Option<Gap> {
        let (gap, end) = self.gap_ahead(id)?;
        let backlog = &mut self.backlogs[id];
        (backlog.accounted, backlog.gap_ahead) = (end, Uncounted::NONE);
        Some(gap)
    }

    /// The oldest event of a queue.
    pub(crate) fn oldest(&self, id: Id) -> Option<Id> {
        let first = self.entries.at(self.backlogs[id].entries.head());
        first.map(|first| first.event).or_else(|| self.oldest_logged(id))
    }

    /// Loses the oldest event of a queue.
    pub(crate) fn drop_oldest<E: Clone>(&mut self, id: Id, store: &mut Store<E, S>) {
        if let Some(first) = self.backlogs[id].entries.front() {
            self.backlogs[id].lost += 1;
            self.lost.add(1);
            self.remove_first(id, first, store);
        }
    }

    #[inline]
    pub(super) fn remove_first<E: Clone>(&mut self, id: Id, first: Id, store: &mut Store<E, S>) {
        let (backlog, entry) = (&mut self.backlogs[id], self.entries[first]);
        backlog.pass(&entry, store.events[entry.event].refs.weight);
        self.entries.remove(first);
        store.release(entry.event, backlog.retention());
        self.after_front_has_left(id);
    }

    /// Loses all of a queue's events, in constant time.
    pub(crate) fn discard(&mut self, id: Id) {
        let len = self.empty(id);
        self.lost.add(len.into());
    }

    /// Returns how many events it had.
    fn empty(&mut self, id: Id) -> Count {
        let backlog = &mut self.backlogs[id];
        let entries = core::mem::replace(&mut backlog.entries, Fifo::EMPTY);
        // A queue that closes when it overflows also closes at a gap, so only its last entry can
        // have a mark.
        if let Some(last) = entries.back() {
            backlog.gap_ahead = backlog.gap_ahead.max(self.entries[last].gap_after());
        }
        self.discarded[backlog.retention() as usize].append(self.entries.all_mut(), entries);
        self.discarded_len += backlog.len;
        backlog.lost += u64::from(backlog.len);
        let len = backlog.len;
        (backlog.len, backlog.bytes) = (0, 0);
        self.after_front_has_left(id);
        len
    }

    pub(crate) fn free_one_discarded<E: Clone>(&mut self, store: &mut Store<E, S>) {
        let is_pinned =
            S::PARTS.pressure && self.discarded[Retention::Evictable as usize].is_empty();
        let retention = if is_pinned { Retention::Pinned } else { Retention::Evictable };
        if let Some(entry) = self.discarded[retention as usize].pop_front(self.entries.all_mut()) {
            store.release(self.entries[entry].event, retention);
            self.entries.remove(entry);
            self.discarded_len -= 1;
        }
    }

    pub(crate) fn largest(&self, measure: Measure) -> Largest {
        if !S::PARTS.ranking {
            let mut largest = (Largest::Nothing, 0);
            for id in (0..self.backlogs.meter().peak).map(Id) {
                let size = self.backlogs[id].rank(measure);
                if size > largest.1 {
                    largest = (Largest::Found(id), size);
                }
            }
            return largest.0;
        }
        match self.ranking.top(measure) {
            None | Some((_, 0)) => Largest::Nothing,
            Some((id, ceiling)) if ceiling == self.backlogs[id].rank(measure) => Largest::Found(id),
            Some(_) => Largest::Unknown,
        }
    }

    /// Makes one move towards knowing the largest backlog.
    pub(crate) fn correct_ranking(&mut self, measure: Measure) {
        if let (true, Some((id, _))) = (S::PARTS.ranking, self.ranking.top(measure)) {
            // In step, it could grow again without the ranking being told.
            self.set_apart(id);
            self.ranking.lower_top(measure, self.backlogs[id].rank(measure));
        }
    }
}
