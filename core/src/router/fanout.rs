//! Fan-out: one cursor takes each accepted event, in order, to its listeners.

use super::Router;
use super::listener::{Listener, Role, State};
use crate::budget::Budget;
use crate::slots::{Id, Link, Serial};
use crate::storage::Storage;
use crate::store::{Grip, Measure, Offer};
use crate::{Deferred, Ended, Overflow, Tagged};

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Goes on with `event` until it is finished, or the budget or the batch runs out.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn fan_out(&mut self, event: Id, deferred: &mut Deferred<E>, budget: &mut Budget) {
        self.index.start_probe();
        loop {
            if self.offered_to.is_some() {
                budget.spend(1);
                self.offer_again(event, deferred);
            } else if self.index.finish_probe() {
                budget.spend(1);
                return self.finish_fan_out(event, deferred);
            } else {
                let tag = self.store.events[event].value().tag().as_bytes();
                if let Some((owner, test)) = self.index.next_match(tag, budget) {
                    self.deliver(event, owner, test, deferred, budget);
                }
            }
            if budget.is_spent() || !deferred.has_room() {
                return;
            }
        }
    }

    /// Whether a slot holds an open listener that was there when the event was accepted.
    fn was_listening(&self, id: Id, event: Id) -> bool {
        let listener = &self.listeners[id];
        listener.state == State::Open && listener.serial <= Serial(self.store.events[event].serial)
    }

    /// Gives an event to the owner of a filed pattern, who is therefore open.
    #[cfg_attr(feature = "alloc", inline(always))]
    fn deliver(
        &mut self,
        event: Id,
        id: Id,
        test: Link,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) {
        let (stored, Listener { serial, role, .. }) =
            (&self.store.events[event], &self.listeners[id]);
        if *serial > Serial(stored.serial) {
            return;
        }
        let (sequence, has_origin) = (stored.sequence, stored.origin.is_some());
        let has_conditions = |filter: Link| has_origin | test.is_some() | filter.is_some();
        match *role {
            Role::Wait { interest, .. } => {
                if has_conditions(interest.filter)
                    && !self.screen(event, id, test, deferred, budget)
                {
                    return;
                }
                self.store.events[event].retain(Grip::Pinned, &mut self.store.pinned);
                let (role, listener) =
                    (Role::Wait { interest, event: event.link() }, &mut self.listeners[id]);
                listener.role = role;
                deferred.wake(listener.waker.take());
                budget.spend(self.end_open(id, role, State::Served));
            }
            Role::Subscription { interest, queue } => {
                // Another of its patterns may have matched before.
                let last_offered = &mut self.queues.backlogs[queue].last_offered;
                if *last_offered == sequence {
                    return;
                } else if !has_conditions(interest.filter) {
                    *last_offered = sequence;
                } else if self.screen(event, id, test, deferred, budget) {
                    self.queues.backlogs[queue].last_offered = sequence;
                } else {
                    return;
                }
                self.offer(event, id, queue, deferred);
            }
            Role::Timer | Role::Publisher { .. } => {}
        }
    }

    /// Whether a listener is to get an event that its pattern has matched, given the pattern's
    /// `test`, the listener's filter and the event's origin. If so, the event has been heard.
    #[cfg_attr(feature = "alloc", inline(never))]
    fn screen(
        &mut self,
        event: Id,
        id: Id,
        test: Link,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) -> bool {
        let (stored, is_request) = (&self.store.events[event], self.asker_of(event).is_some());
        if !is_request && stored.origin == id.link() {
            return false;
        }
        for test in [test, self.listeners[id].role.interest().filter] {
            match self.tests.passes(test, stored.value(), budget) {
                Ok(true) => {}
                Ok(false) => return false,
                Err(reason) => {
                    budget.spend(self.end_and_wake(id, State::Ended(reason), deferred));
                    return false;
                }
            }
        }
        if is_request {
            self.store.events[event].origin = Link::NONE;
        }
        true
    }

    /// Queues an event or counts it as lost, or else makes a little room and comes back.
    #[cfg_attr(feature = "alloc", inline(always))]
    fn offer(&mut self, event: Id, id: Id, queue: Id, deferred: &mut Deferred<E>) {
        let entries_max = self.limits().queue_entries;
        match self.queues.offer(queue, &mut self.store, event, entries_max) {
            Offer::Queued => {}
            Offer::Filled => self.set_holding(queue, true),
            Offer::Overflows => return self.overflow(event, id, queue, deferred),
            Offer::NoEntry => return self.free_an_entry(id, queue, deferred),
        }
        deferred.wake(self.listeners[id].waker.take());
    }

    #[cfg_attr(feature = "alloc", inline(never))]
    fn offer_again(&mut self, event: Id, deferred: &mut Deferred<E>) {
        if let Some(id) = self.offered_to.take()
            && let Role::Subscription { queue, .. } = self.listeners[id].role
            && self.was_listening(id, event)
        {
            self.offer(event, id, queue, deferred);
        }
    }

    #[cfg_attr(feature = "alloc", inline(never))]
    fn overflow(&mut self, event: Id, id: Id, queue: Id, deferred: &mut Deferred<E>) {
        let (backlog, weight) = (&self.queues.backlogs[queue], self.store.events[event].weight);
        if backlog.overflow != Overflow::DropOldest || weight > backlog.bytes_max {
            return self.miss(id, queue, deferred);
        }
        self.queues.drop_oldest(queue, &mut self.store);
        self.offered_to = id.link();
    }

    #[cfg_attr(feature = "alloc", cold)]
    fn free_an_entry(&mut self, id: Id, queue: Id, deferred: &mut Deferred<E>) {
        if self.queues.has_discarded() {
            self.queues.free_one_discarded(&mut self.store);
        } else if !self.shrink_largest_backlog(Measure::Events, deferred) {
            // Holding queues have every entry. They stay within their reservations, so this is
            // not one of them.
            return self.miss(id, queue, deferred);
        }
        if self.listeners[id].state == State::Open {
            self.offered_to = id.link();
        } else {
            self.queues.backlogs[queue].miss();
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

    #[cfg_attr(feature = "alloc", inline(always))]
    fn finish_fan_out(&mut self, event: Id, deferred: &mut Deferred<E>) {
        if let Some(asker) = self.asker_of(event)
            && self.was_listening(asker, event)
        {
            self.end_and_wake(asker, State::Ended(Ended::Unheard), deferred);
        }
        self.store.finish_current(event);
    }
}
