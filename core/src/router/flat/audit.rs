//! Checks every set and count of a flat router. It may run between any two calls.

use std::vec::Vec;

use super::state::Flat;
use crate::arena::{Serial, SlotSet, Storage};
use crate::router::key::{KeyKind, SubscriptionKey};
use crate::router::outcome::State;
use crate::store::History;
use crate::types::Tagged;

impl<E: Tagged, S: Storage> Flat<E, S> {
    pub(crate) fn audit(&mut self) {
        let open_scopes = self.all_scopes().filter(|&id| self.scopes[id].serial != Serial::VACANT);
        assert_eq!(open_scopes.clone().count(), self.scope_meter.used as usize, "scopes");
        for id in open_scopes {
            let scope = &self.scopes[id];
            assert!(
                scope.path.has(id)
                    && scope.path.clone().all(|outer| self.scopes[outer].path.has(outer))
            );
        }

        let (mut pinned, mut queues, mut counts) = (Vec::new(), Vec::new(), (0, 0));
        for id in SlotSet::below(self.listeners.arena.as_ref().len()) {
            let listener = &self.listeners[id];
            let (is_occupied, is_open) = (self.occupied.has(id), self.open.has(id));
            assert_eq!(is_occupied, listener.serial != Serial::VACANT, "occupied listeners");
            assert_eq!(is_open, is_occupied && listener.state == State::OPEN, "open listeners");
            assert!(
                is_open || listener.waker.is_none() || self.to_wake.has(id),
                "a waker is left behind"
            );
            assert!(
                !is_open || self.now < listener.deadline && self.floor <= listener.deadline,
                "a deadline is overdue"
            );
            assert!(
                !is_occupied || !self.scopes[listener.scope()].path.is_empty(),
                "a listener has no scope"
            );
            match listener.kind {
                _ if !is_occupied => {}
                KeyKind::Timer => counts.1 += 1,
                KeyKind::Subscription => queues.push((listener.slot(), id)),
                _ => {
                    counts.0 += 1;
                    pinned.extend((listener.state == State::SERVED).then(|| listener.slot()));
                }
            }
        }
        assert_eq!(counts, (self.wait_meter.used, self.timer_meter.used));
        queues.sort();
        let backlogs = self.queues.backlogs.audit().into_iter();
        assert!(
            backlogs.map(|queue| (queue, self.queues.backlogs[queue].owner())).eq(queues),
            "backlogs"
        );
        let in_use = (self.patterns.meter.used as usize, self.patterns.chunks.audit().len());
        assert_eq!(self.patterns.share_of(self.occupied), in_use, "patterns");
        self.store.audit(&mut self.queues, &History::EMPTY, self.storage.limits(), pinned);
    }

    pub(crate) fn start_counting_at(&mut self, serial: u64, sequence: u64) {
        (self.serial, self.store.sequence) = (serial, sequence);
    }

    pub(crate) fn eviction_order(&self, key: SubscriptionKey) -> Option<usize> {
        self.queue_of(key).map(|queue| queue.index())
    }
}
