//! Walking along a queue without taking from it, and taking afterwards.

use super::events::Store;
use super::missed::Uncounted;
use super::queues::Queues;
use super::staged::Staged;
use crate::arena::{Id, Storage};

/// How far a reader has peeked.
#[derive(Clone, Copy, Default)]
pub(crate) struct Peek {
    /// The events that it has seen in its log.
    logged: u64,
    /// The last entry that it has seen in its own queue.
    last: Option<Bookmark>,
}

#[derive(Clone, Copy)]
struct Bookmark {
    entry: Id,
    ordinal: u64,
}

impl<S: Storage> Queues<S> {
    /// Copies the queued events after `peek` while they fit `staged` and `weight_left`.
    /// It stops at a gap, and finds nothing while there is history to read.
    #[inline]
    pub(crate) fn peek<E: Clone>(
        &self,
        queue: Id,
        peek: &mut Peek,
        (store, epoch): (&Store<E, S>, u64),
        weight_left: &mut usize,
        staged: &mut Staged<E>,
    ) {
        self.walk(queue, peek, |id| {
            let has_room = *weight_left > 0 && staged.room() > 0;
            if has_room {
                let stored = &store.events[id];
                staged.push(stored.deliver(id, stored.value().clone(), epoch));
                *weight_left = weight_left.saturating_sub(stored.refs.weight);
            }
            has_room
        });
    }

    /// Shows `look` the events after `peek`, up to a gap, for as long as it returns true.
    #[inline]
    fn walk(&self, id: Id, peek: &mut Peek, mut look: impl FnMut(Id) -> bool) {
        // An event could be replaced between the look and `consume`.
        if self.backlogs[id].is_in_history() || self.backlogs[id].keeps_latest() {
            return;
        }
        if let Some((member, log)) = self.logs().and_then(|logs| logs.in_step(id)) {
            while log.event_at(member.next.events + peek.logged).is_some_and(&mut look) {
                peek.logged += 1;
            }
        } else if peek.logged == 0 {
            // A reader that has been set apart halfway stops there, and peeks again next time.
            let mut next = self.after(id, peek.last);
            while let Some(mark) = next.filter(|mark| look(self.entries[mark.entry].event)) {
                (peek.last, next) = (next, self.following(mark));
            }
        }
    }

    /// The entry that a reader meets after `last`, or first, unless there is a gap before it.
    #[inline]
    fn after(&self, id: Id, last: Option<Bookmark>) -> Option<Bookmark> {
        let backlog = &self.backlogs[id];
        let first = backlog.entries.front().filter(|_| backlog.gap_ahead == Uncounted::NONE)?;
        match last {
            None => self.bookmark(first, backlog.accounted),
            // Entries go from the front only, so the bookmark's is still there.
            Some(last) if self.entries[first].ordinal() <= last.ordinal => self.following(last),
            Some(last) => self.bookmark(first, last.ordinal + 1),
        }
    }

    #[inline]
    fn following(&self, mark: Bookmark) -> Option<Bookmark> {
        let entry = self.entries[mark.entry];
        let next = { entry.next }.get().filter(|_| entry.gap_after() == Uncounted::NONE)?;
        self.bookmark(next, mark.ordinal + 1)
    }

    #[inline]
    fn bookmark(&self, entry: Id, ordinal: u64) -> Option<Bookmark> {
        (self.entries[entry].ordinal() == ordinal).then_some(Bookmark { entry, ordinal })
    }

    /// Counts the next ordinals as received. Each was in the queue when it was peeked at.
    #[inline]
    pub(crate) fn consume<E: Clone>(&mut self, id: Id, count: usize, store: &mut Store<E, S>) {
        store.delivered.add(count as u64);
        if self.is_in_step(id) {
            return self.consume_logged(id, count, store);
        }
        for _ in 0..count {
            let backlog = &mut self.backlogs[id];
            let ordinal = backlog.accounted;
            backlog.accounted += 1;
            match backlog.entries.front() {
                Some(first) if self.entries[first].ordinal() == ordinal => {
                    self.remove_first(id, first, store);
                }
                _ => backlog.lost -= 1,
            }
        }
    }
}
