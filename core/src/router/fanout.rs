//! Fan-out: one cursor takes each accepted event, in order, to its listeners.

use super::Router;
use super::listener::{Role, State};
use crate::budget::Budget;
use crate::index::Owner;
use crate::slots::{Id, Link, Serial};
use crate::storage::Storage;
use crate::store::{Grip, Measure, Offer};
use crate::{Deferred, Ended, Overflow, Tagged};

/// What a listener needs that takes more of the router than the cursor's loop has borrowed.
enum Detour {
    /// A wait has been given the event, and is to end.
    Served(Id, Role),
    /// Its filter has failed.
    Broken(Id, Ended),
    /// A subscription's queue did not simply take the event.
    Offered(Id, Id, Offer),
}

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
                match self.hand_out(event, deferred, budget) {
                    None => {}
                    Some(Detour::Served(id, role)) => {
                        budget.spend(self.end_open(id, role, State::SERVED))
                    }
                    Some(Detour::Broken(id, reason)) => {
                        budget.spend(self.end_and_wake(id, State::ended(reason), deferred))
                    }
                    Some(Detour::Offered(id, queue, offer)) => {
                        self.follow_up(event, id, queue, offer, deferred)
                    }
                }
            }
            if budget.is_spent() || !deferred.has_room() {
                return;
            }
        }
    }

    /// Gives `event` to one matching listener after another. Their patterns are filed, so they
    /// are open.
    #[cfg_attr(feature = "alloc", inline(always))]
    fn hand_out(
        &mut self,
        event: Id,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) -> Option<Detour> {
        let (is_request, entries_max) =
            (self.asker_of(event).is_some(), self.limits().queue_entries);
        let (listeners, pinned) = (self.listeners.all_mut(), &mut self.store.pinned);
        let stored = &mut self.store.events[event];
        let (value, spared) =
            (stored.value.full(), if is_request { Link::NONE } else { stored.origin });
        let tag = value.tag().as_bytes();
        loop {
            let (Owner { listener: id, queue }, test) = self.index.next_match(tag, budget)?;
            let listener = &mut listeners[id.index()];
            let interest = listener.role.interest();
            // Another of a subscription's patterns may have matched before.
            let last_offered = self.queues.backlogs.at_mut(queue).map(|it| &mut it.last_offered);
            let is_due = listener.serial <= Serial(stored.serial)
                && id.link() != spared
                && last_offered.as_deref() != Some(&stored.sequence);
            let is_wanted = is_due
                && match self.tests.pass([test, interest.filter], value, budget) {
                    Ok(passes) => passes,
                    Err(reason) => return Some(Detour::Broken(id, reason)),
                };
            if is_wanted {
                stored.origin = spared;
                let (Some(last_offered), Some(queue)) = (last_offered, queue.get()) else {
                    stored.load.retain(Grip::Pinned, pinned);
                    listener.role = Role::Wait { interest, event: event.link() };
                    deferred.wake(listener.waker.take());
                    return Some(Detour::Served(id, Role::Wait { interest, event: event.link() }));
                };
                *last_offered = stored.sequence;
                match self.queues.offer(queue, (event, &mut stored.load), pinned, entries_max) {
                    Offer::Queued => deferred.wake(listener.waker.take()),
                    offer => return Some(Detour::Offered(id, queue, offer)),
                }
            }
            if budget.is_spent() || !deferred.has_room() {
                return None;
            }
        }
    }

    /// Whether a slot holds an open listener that was there when the event was accepted.
    fn was_listening(&self, id: Id, event: Id) -> bool {
        let listener = &self.listeners[id];
        listener.state == State::OPEN && listener.serial <= Serial(self.store.events[event].serial)
    }

    #[cfg_attr(feature = "alloc", inline(never))]
    fn offer_again(&mut self, event: Id, deferred: &mut Deferred<E>) {
        if let Some(id) = self.offered_to.take()
            && let Role::Subscription { queue, .. } = self.listeners[id].role
            && self.was_listening(id, event)
        {
            let (entries_max, store) = (self.limits().queue_entries, &mut self.store);
            let offered = (event, &mut store.events[event].load);
            let offer = self.queues.offer(queue, offered, &mut store.pinned, entries_max);
            self.follow_up(event, id, queue, offer, deferred);
        }
    }

    /// An event that was not queued is counted as lost, or else offered again once a little
    /// room has been made.
    #[cfg_attr(feature = "alloc", inline(never))]
    fn follow_up(
        &mut self,
        event: Id,
        id: Id,
        queue: Id,
        offer: Offer,
        deferred: &mut Deferred<E>,
    ) {
        match offer {
            Offer::Queued => {}
            Offer::Filled => self.set_holding(queue, true),
            Offer::Overflows => return self.overflow(event, id, queue, deferred),
            Offer::NoEntry => return self.free_an_entry(id, queue, deferred),
        }
        deferred.wake(self.listeners[id].waker.take());
    }

    fn overflow(&mut self, event: Id, id: Id, queue: Id, deferred: &mut Deferred<E>) {
        let (backlog, weight) =
            (&self.queues.backlogs[queue], self.store.events[event].load.weight);
        if backlog.overflow != Overflow::DropOldest || weight > backlog.bytes_max {
            return self.miss(id, queue, deferred);
        }
        self.queues.drop_oldest(queue, &mut self.store);
        self.offered_to = id.link();
    }

    fn free_an_entry(&mut self, id: Id, queue: Id, deferred: &mut Deferred<E>) {
        if self.queues.has_discarded() {
            self.queues.free_one_discarded(&mut self.store);
        } else if !self.shrink_largest_backlog(Measure::Events, deferred) {
            // Holding queues have every entry. They stay within their reservations, so this is
            // not one of them.
            return self.miss(id, queue, deferred);
        }
        if self.listeners[id].state == State::OPEN {
            self.offered_to = id.link();
        } else {
            self.queues.backlogs[queue].miss();
        }
    }

    fn miss(&mut self, id: Id, queue: Id, deferred: &mut Deferred<E>) {
        let backlog = &mut self.queues.backlogs[queue];
        backlog.miss();
        if backlog.overflow == Overflow::Close {
            self.end(id, State::ended(Ended::Overflowed));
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
            self.end_and_wake(asker, State::ended(Ended::Unheard), deferred);
        }
        self.store.finish_current(event);
    }
}
