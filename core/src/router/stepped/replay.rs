//! Reading history, for a subscription that starts before its first queued event.

use super::state::Stepped;
use crate::arena::{Budget, Id, Storage};
use crate::router::outcome::State;
use crate::router::received::Received;
use crate::store::{Recorded, Replay};
use crate::types::{Ended, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Reads on in history. `None` means that it has all been read.
    #[cfg_attr(feature = "alloc", cold)]
    pub(super) fn replay(&mut self, id: Id, queue: Id) -> Option<Received<E>> {
        if self.starts_retained(queue) {
            let read = self.replay_retained(self.listeners[id].role.interest(), queue);
            return read.unwrap_or_else(|reason| Some(self.abandon_replay(id, queue, reason)));
        } else if self.must_trim_history() {
            self.history.evict(&mut self.store, self.storage.limits());
            return Some(Received::Busy);
        }
        let recorded = if S::PARTS.history { self.history.events.used } else { 0 };
        let evicted = self.store.sequence - u64::from(recorded);
        let backlog = &mut self.queues.backlogs[queue];
        if let Some(gap) = backlog.skip_history(evicted) {
            return Some(Received::Gap(gap));
        }
        let Replay { after, through } = backlog.replay;

        if !S::PARTS.history {
            return None;
        }
        let interest = self.listeners[id].role.interest();
        let mut budget = Budget::new(self.limits().step_budget);
        for before in after..through {
            if budget.is_spent() {
                return Some(Received::Busy);
            }
            budget.spend(1);
            let event = match self.history.get(self.store.sequence - before - 1, self.limits())? {
                Recorded::Event(event) => event,
                Recorded::Gap(missed) => {
                    self.queues.backlogs[queue].replay.after = before + 1;
                    return Some(Received::Gap(missed.into()));
                }
            };
            let stored = &self.store.events[event];
            let found = match self.wants(interest, stored.value(), &mut budget) {
                Ok(is_wanted) => {
                    is_wanted.then(|| stored.deliver(event, stored.value().clone(), self.epoch))
                }
                Err(reason) => return Some(self.abandon_replay(id, queue, reason)),
            };
            self.queues.backlogs[queue].replay.after = before + 1;
            if let Some(delivery) = found {
                self.store.delivered.add(1);
                return Some(Received::Event(delivery));
            }
        }
        None
    }

    /// Ends a subscription in the middle of history. What it has queued would follow a hole.
    fn abandon_replay(&mut self, id: Id, queue: Id, reason: Ended) -> Received<E> {
        self.end(id, State::ended(reason));
        self.shrink(queue, |queues, _| queues.discard(queue));
        let backlog = &mut self.queues.backlogs[queue];
        backlog.replay.after = backlog.replay.through;
        Received::Busy
    }
}
