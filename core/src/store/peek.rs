//! Walking along a queue without taking from it, and taking afterwards.

use super::events::Store;
use super::missed::Uncounted;
use super::queues::Queues;
use crate::arena::{Id, Storage};

/// An entry that has been peeked at.
#[derive(Clone, Copy)]
pub(crate) struct Bookmark {
    entry: Id,
    ordinal: u64,
}

impl<S: Storage> Queues<S> {
    /// The entry that a reader meets after `last`, or first, unless there is a gap before it.
    #[inline]
    pub(crate) fn after(&self, id: Id, last: Option<Bookmark>) -> Option<Bookmark> {
        let backlog = &self.backlogs[id];
        if backlog.is_in_history() || backlog.gap_ahead != Uncounted::NONE {
            return None;
        }
        let first = backlog.entries.front()?;
        match last {
            None => self.bookmark(first, backlog.accounted),
            // Entries go from the front only, so the bookmark's is still there.
            Some(last) if self.entries[first].ordinal() <= last.ordinal => self.following(last),
            Some(last) => self.bookmark(first, last.ordinal + 1),
        }
    }

    #[inline]
    pub(crate) fn following(&self, mark: Bookmark) -> Option<Bookmark> {
        let entry = self.entries[mark.entry];
        let next = { entry.next }.get().filter(|_| entry.gap_after() == Uncounted::NONE)?;
        self.bookmark(next, mark.ordinal + 1)
    }

    #[inline]
    pub(crate) fn event_at(&self, mark: Bookmark) -> Id {
        self.entries[mark.entry].event
    }

    #[inline]
    fn bookmark(&self, entry: Id, ordinal: u64) -> Option<Bookmark> {
        (self.entries[entry].ordinal() == ordinal).then_some(Bookmark { entry, ordinal })
    }

    /// Counts the next ordinals as received. Each was in the queue when it was peeked at.
    #[inline]
    pub(crate) fn consume<E: Clone>(&mut self, id: Id, count: usize, store: &mut Store<E, S>) {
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
