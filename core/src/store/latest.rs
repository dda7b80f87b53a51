//! Queues that keep only the latest event of each tag.
//!
//! To all other code such a queue has room for one event. So a reader that keeps up takes the same
//! fast paths as any other, and only a second unread event comes here.
//!
//! An entry that is queued behind another has a note, by which it is found from its tag and cut out of
//! the middle. Notes are not removed when their entries leave. Entries leave in the order of publishing,
//! so a note is stale unless its event is newer than the front of its queue.
//!
//! An entry that is cut out leaves a hole in the ordinals, which must not be taken for a gap. The
//! next entry's note counts those holes, and the reader is moved past them when that entry comes first.

use super::events::{Retention, Store};
use super::notes::{Latest, Note};
use super::queues::{Offer, Queues};
use crate::arena::{Arena, Blank, Id, MaybeId, Storage, scramble};
use crate::types::sizes::Count;
use crate::types::{Tagged, Words};

/// Makes one tag's hash differ from queue to queue.
fn hash_in(queue: Id, hash: Count) -> Count {
    hash ^ scramble(queue.0.into())
}

impl<S: Storage> Queues<S> {
    /// Notes on the heap are written when they are first needed. If more than `limit` are missing, this
    /// writes that many and returns true.
    #[inline]
    pub(crate) fn prepare_notes(&mut self, limit: usize) -> bool {
        let ready = self.latest.notes.arena.as_ref().len() + limit;
        let is_short = ready < self.entries.meter().peak as usize;
        if is_short {
            self.latest.notes.arena.touch(ready);
        }
        is_short
    }

    /// The entry of a queue whose event has `tag`.
    #[inline]
    pub(crate) fn entry_with_tag<E: Tagged>(
        &self,
        queue: Id,
        store: &Store<E, S>,
        (tag, hash): (&str, Count),
    ) -> Option<Id> {
        let (event_of, notes) =
            (|entry: Id| &store.events[self.entries[entry].event], &self.latest.notes);
        let has_tag = |&entry: &Id| {
            Words::are_equal(event_of(entry).value().tag().as_bytes(), tag.as_bytes())
        };
        let front = self.backlogs[queue].entries.front()?;
        // The newest notes are first in a chain, so after this queue's first stale one all are.
        (self.latest.by_tag.with_hash(notes.arena.as_ref(), hash_in(queue, hash)))
            .filter(|&entry| notes[entry].queue == queue)
            .take_while(|&entry| notes[entry].sequence > event_of(front).sequence())
            .chain([front])
            .find(has_tag)
    }

    /// Takes an entry out of its queue, as if its event had never matched.
    pub(crate) fn cut_out<E: Clone>(&mut self, queue: Id, entry: Id, store: &mut Store<E, S>) {
        let (backlog, latest) = (&mut self.backlogs[queue], &mut self.latest);
        let (cut, counts) = (self.entries[entry], &mut latest.queues[queue]);
        let (mut ahead, mut holes_ahead) = (MaybeId::NONE, 0);
        if backlog.entries.head() != entry.some() {
            Note { ahead, holes_ahead, .. } = latest.notes[entry];
            latest.by_tag.unfile(latest.notes.all_mut(), entry);
        }
        if let Some(next) = { cut.next }.get() {
            latest.notes[next].ahead = ahead;
            latest.notes[next].holes_ahead += holes_ahead + 1;
            (counts.holes, counts.holes_ahead) = (counts.holes + 1, counts.holes_ahead + 1);
        } else {
            // With no entry behind it, its ordinals can simply be given out again.
            backlog.matched -= holes_ahead + 1;
            (counts.holes, counts.holes_ahead) =
                (counts.holes - holes_ahead, counts.holes_ahead - holes_ahead);
        }
        backlog.entries.remove(self.entries.all_mut(), ahead, entry);
        backlog.mark_gap_after(self.entries.at_mut(ahead), cut.gap_after());
        (backlog.len, backlog.bytes) =
            (backlog.len - 1, backlog.bytes - store.events[cut.event].refs.weight);
        self.entries.remove(entry);
        store.release(cut.event, Retention::Evictable);
        if !ahead.is_some() {
            self.after_front_has_left(queue);
        }
    }

    /// Queues an event within the real bound, once any with the same tag has been cut out.
    #[inline]
    pub(crate) fn offer_latest<E>(
        &mut self,
        queue: Id,
        (event, hash): (Id, Count),
        store: &mut Store<E, S>,
        entries_max: usize,
    ) -> Offer {
        let (stored, ahead) = (&mut store.events[event], self.backlogs[queue].entries.back());
        let bounds = (self.latest.queues[queue].tags_max, entries_max);
        let offer = self.offer_within(queue, (event, &mut stored.refs), &mut store.pinned, bounds);
        let newest = self.backlogs[queue].entries.back();
        if let (Offer::Queued, Some(ahead), Some(entry)) = (&offer, ahead, newest) {
            let Latest { notes, by_tag, .. } = &mut self.latest;
            notes.occupy(entry);
            by_tag.unfile(notes.all_mut(), entry);
            notes[entry] =
                Note { queue, ahead: ahead.some(), sequence: stored.sequence(), ..Note::BLANK };
            by_tag.file(notes.all_mut(), entry, hash_in(queue, hash));
        }
        offer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tag_of_each_queue_has_its_own_hash() {
        let hashes = (1..9).flat_map(|queue| (0..99).map(move |hash| hash_in(Id(queue), hash)));
        assert!(std::collections::BTreeSet::from_iter(hashes).len() > 700);
    }
}
