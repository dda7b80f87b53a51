//! Checks that every reference to an event is counted, and every count is a reference.

use std::collections::BTreeMap;
use std::vec::Vec;

use super::{Grip, History, Queues, Store};
use crate::Limits;
use crate::slots::Id;
use crate::storage::Storage;

impl<E: Clone, S: Storage> Store<E, S> {
    /// `waited` has the events that waits hold.
    pub(crate) fn audit(
        &mut self,
        queues: &mut Queues<S>,
        history: &History<S>,
        limits: &Limits,
        waited: Vec<Id>,
    ) {
        let pending = self.pending.audit(self.events.all_mut());
        let retained: Vec<_> = (0..).map_while(|age| history.get(age, limits)).collect();
        for newest_first in [&retained, &pending.iter().rev().copied().collect()] {
            assert!(
                (0..)
                    .zip(newest_first)
                    .all(|(age, &id)| self.events[id].sequence == self.sequence - age)
            );
        }
        assert_eq!(
            retained.iter().map(|&id| self.events[id].load.weight).sum::<usize>(),
            history.bytes.used
        );

        let mut references = queues.audit(self);
        references.extend(pending.into_iter().chain(retained).map(|id| (id, Grip::Loose)));
        references.extend(waited.into_iter().map(|id| (id, Grip::Pinned)));
        let mut counts = BTreeMap::new();
        for (id, grip) in references {
            counts.entry(id).or_insert([0; 2])[grip as usize] += 1;
        }
        for id in core::iter::successors(self.dead.get(), |&id| self.events[id].next.get()) {
            assert!(counts.insert(id, [0; 2]).is_none(), "a dead event is referred to");
        }
        assert!(self.events.audit().iter().eq(counts.keys()), "leaked or dangling events");

        let (mut bytes, mut pinned) = (0, (0, 0));
        for (id, count) in counts {
            let event = &self.events[id];
            assert!(
                event.value.get().is_some() == (event.sequence > 0)
                    && [event.load.references - event.load.pins, event.load.pins] == count,
                "an event's counts"
            );
            bytes += event.load.weight;
            if event.load.pins > 0 {
                pinned = (pinned.0 + 1, pinned.1 + event.load.weight);
            }
        }
        assert_eq!((bytes, pinned), (self.bytes.used, (self.pinned.events, self.pinned.bytes)));
    }
}
