//! Fan-out: one cursor takes each accepted event, in order, to its listeners.

use super::Router;
use super::listener::{Role, State};
use crate::budget::Budget;
use crate::index::Found;
use crate::slots::{Id, Link, Serial};
use crate::storage::Storage;
use crate::store::{Grip, Measure};
use crate::{Deferred, Ended, Overflow, Tagged};

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Goes on with `event` until it is finished, or the budget or the batch runs out.
    #[inline]
    pub(super) fn fan_out(&mut self, event: Id, deferred: &mut Deferred<E>, budget: &mut Budget) {
        while !budget.is_spent() && deferred.has_room() {
            if let Some(id) = self.offered_to.take() {
                budget.spend(1);
                if let Role::Subscription { queue, .. } = self.listeners[id].role
                    && self.was_listening(id, event)
                {
                    self.offer(event, id, queue, deferred);
                }
                continue;
            }
            match self.index.next_match(self.store.events[event].value().tag(), budget) {
                Found::Match(pattern) => self.deliver(event, pattern, deferred, budget),
                Found::Paused => return,
                Found::Done => return self.finish_fan_out(event, deferred),
            }
        }
    }

    /// Whether a slot holds an open listener that was there when the event was accepted.
    #[inline]
    fn was_listening(&self, id: Id, event: Id) -> bool {
        let listener = &self.listeners[id];
        listener.state == State::Open && listener.serial <= Serial(self.store.events[event].serial)
    }

    #[inline]
    fn deliver(&mut self, event: Id, pattern: Id, deferred: &mut Deferred<E>, budget: &mut Budget) {
        let entry = &self.index.entries[pattern];
        let (id, stored) = (entry.owner, &self.store.events[event]);
        let role = self.listeners[id].role;
        let is_spared = |queue| {
            self.queues.backlogs[queue].last_offered == stored.sequence
                || stored.origin == id.link()
        };
        if !self.was_listening(id, event)
            || matches!(role, Role::Subscription { queue, .. } if is_spared(queue))
        {
            return;
        }
        let mut passes = |test| self.tests.passes(test, stored.value(), budget);
        match passes(entry.test).and_then(|so_far| Ok(so_far && passes(role.interest().filter)?)) {
            Ok(true) => {}
            Ok(false) => return,
            Err(reason) => {
                return budget.spend(self.end_and_wake(id, State::Ended(reason), deferred));
            }
        }

        if self.asker_of(event).is_some() {
            self.store.events[event].origin = Link::NONE;
        }
        match role {
            Role::Wait { interest, .. } => {
                self.store.retain(event, Grip::Pinned);
                let event = event.link();
                self.listeners[id].role = Role::Wait { interest, event };
                budget.spend(self.end_and_wake(id, State::Served, deferred));
            }
            Role::Subscription { queue, .. } => {
                self.queues.backlogs[queue].last_offered = self.store.events[event].sequence;
                self.offer(event, id, queue, deferred);
            }
            Role::Timer | Role::Publisher { .. } => {}
        }
    }

    /// Queues an event or counts it as lost, or else makes a little room and comes back.
    #[inline]
    fn offer(&mut self, event: Id, id: Id, queue: Id, deferred: &mut Deferred<E>) {
        let (backlog, weight) = (&self.queues.backlogs[queue], self.store.events[event].weight);
        let holds = S::PARTS.holding && backlog.overflow == Overflow::Hold;
        if !holds && !backlog.fits(weight) {
            if backlog.overflow != Overflow::DropOldest || weight > backlog.bytes_max {
                return self.miss(id, queue, deferred);
            }
            self.queues.drop_oldest(queue, &mut self.store);
            self.offered_to = id.link();
        } else if self.queues.entries.len() == self.limits().queue_entries {
            if self.queues.has_discarded() {
                self.queues.free_one_discarded(&mut self.store);
            } else if !self.shrink_largest_backlog(Measure::Events, deferred) {
                // Holding queues have every entry. They stay within their reservations, so
                // this is not one of them.
                return self.miss(id, queue, deferred);
            }
            if self.listeners[id].state == State::Open {
                self.offered_to = id.link();
            } else {
                self.queues.backlogs[queue].miss();
            }
        } else {
            self.queues.push(queue, &mut self.store, event);
            if holds && self.queues.backlogs[queue].is_full() {
                self.set_holding(queue, true);
            }
            deferred.wake(self.listeners[id].waker.take());
        }
    }

    fn miss(&mut self, id: Id, queue: Id, deferred: &mut Deferred<E>) {
        let backlog = &mut self.queues.backlogs[queue];
        backlog.miss();
        if backlog.overflow == Overflow::Close {
            self.end(id, State::Ended(Ended::Overflowed));
        }
        deferred.wake(self.listeners[id].waker.take());
    }

    /// The wait that is to end if nobody gets the event.
    #[inline]
    fn asker_of(&self, event: Id) -> Option<Id> {
        self.store.events[event]
            .origin
            .get()
            .filter(|&id| matches!(self.listeners[id].role, Role::Wait { .. }))
    }

    #[inline]
    fn finish_fan_out(&mut self, event: Id, deferred: &mut Deferred<E>) {
        if let Some(asker) = self.asker_of(event)
            && self.was_listening(asker, event)
        {
            self.end_and_wake(asker, State::Ended(Ended::Unheard), deferred);
        }
        self.store.finish_current();
    }
}
