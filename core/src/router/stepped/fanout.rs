//! Fan-out: one cursor takes each accepted event, in order, to its listeners.
//!
//! It never waits for a reader. This is the general fan-out, which can pause anywhere; most events
//! take the fast path in `direct`. [`Stepped::hand_out`] serves a crowd in a tight loop, and leaves
//! all else to [`Stepped::offer`].

use super::records::cursor::Cursor;
use super::records::listener::{Interest, Role};
use super::state::Stepped;
use crate::arena::{Budget, Id, MaybeId, Storage};
use crate::index::Owner;
use crate::router::deferred::Deferred;
use crate::router::outcome::State;
use crate::store::{Offer, Retention};
use crate::types::{Ended, Instant, Overflow, Tagged};

/// What `hand_out` has stopped for, since it takes more of the router than the loop has borrowed.
enum Next {
    /// A wait is to be given the event.
    Serve(Id, Interest),
    /// A listener wants the event, but may not simply be able to take it.
    Offer(Id),
    /// A log's patterns match, with the regex and the filter that remain to be passed.
    Share(Id, [MaybeId; 2]),
    /// A listener's filter has failed.
    End(Id, Ended),
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Goes on with `event` until it is finished, or the budget or the batch runs out.
    #[cfg_attr(feature = "alloc", inline(never))]
    pub(super) fn fan_out(&mut self, event: Id, deferred: &mut Deferred<E>, budget: &mut Budget) {
        if !self.deliver_directly(event, deferred, budget) {
            self.fan_out_in_steps(event, deferred, budget);
        }
    }

    #[cfg_attr(feature = "alloc", inline(never))]
    fn fan_out_in_steps(&mut self, event: Id, deferred: &mut Deferred<E>, budget: &mut Budget) {
        self.index.start_probe();
        while deferred.has_room() {
            let cost = if let Some(id) = self.cursor.offered_to.get() {
                self.offer(event, id, deferred)
            } else if let Some(log) = self.log_in_round() {
                self.go_round(event, log, deferred, budget);
                0
            } else if self.index.finish_probe() {
                budget.spend(1);
                return self.finish_fan_out(event, deferred);
            } else {
                match self.hand_out(event, deferred, budget) {
                    None => 0,
                    Some(Next::Serve(id, interest)) => self.serve(event, id, interest, deferred),
                    Some(Next::Offer(id)) => self.offer(event, id, deferred),
                    Some(Next::Share(log, tests)) => {
                        self.offer_to_log(event, log, tests, budget);
                        1
                    }
                    Some(Next::End(id, reason)) => {
                        self.end_and_wake(id, State::ended(reason), deferred)
                    }
                }
            };
            budget.spend(cost + self.queues.take_cost());
            if budget.is_spent() {
                return;
            }
        }
    }

    /// Queues `event` for one matching subscription after another.
    #[inline]
    fn hand_out(
        &mut self,
        event: Id,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) -> Option<Next> {
        let (is_plain, entries_max) = (self.is_plain(event), self.limits().queue_entries);
        let (listeners, pinned) = (self.listeners.all_mut(), &mut self.store.pinned);
        let stored = &mut self.store.events[event];
        let value = stored.value.unwrap();
        let tag = value.tag().as_bytes();
        loop {
            let (Owner { listener: id, queue }, regex) = self.index.next_match(tag, budget)?;
            let listener = &mut listeners[id.index()];
            let interest = listener.role.interest();
            if let Some(log) = queue.get().and_then(|queue| self.queues.log_of(queue)) {
                return Some(Next::Share(log, [regex, interest.filter]));
            }
            let backlog = self.queues.backlogs.at_mut(queue);
            // It may have joined after the event, or matched it by another pattern already.
            let is_due = stored.came_after(listener.serial)
                && backlog.as_ref().is_none_or(|it| !it.was_offered(stored.sequence()));
            let is_wanted = is_due
                && match self.filters.pass([regex, interest.filter], value, budget) {
                    Ok(passes) => passes,
                    Err(reason) => return Some(Next::End(id, reason)),
                };
            if is_wanted {
                let (Some(backlog), Some(queue)) = (backlog, queue.get()) else {
                    return Some(if is_plain {
                        Next::Serve(id, interest)
                    } else {
                        Next::Offer(id)
                    });
                };
                backlog.note_offer(stored.sequence());
                if !is_plain || backlog.is_watched {
                    return Some(Next::Offer(id));
                }
                match self.queues.offer(queue, (event, &mut stored.refs), pinned, entries_max) {
                    Offer::Queued => deferred.wake(listener.waker.take()),
                    Offer::Overflows | Offer::NoEntry => return Some(Next::Offer(id)),
                }
            }
            if budget.is_spent() || !deferred.has_room() {
                return None;
            }
        }
    }

    /// Whether every listener in the index is sure to be listening, and none is a special case.
    /// Small storage has no use for the tight loop, and is spared its code.
    #[inline]
    pub(super) fn is_plain(&self, event: Id) -> bool {
        let Cursor { skipped, asker, .. } = self.cursor;
        let is_special = skipped.is_some() | asker.is_some() | self.has_byte_quotas();
        S::PARTS.hashing
            && !is_special & !self.may_have_ended_listeners(self.store.events[event].at)
    }

    /// Whether the index may have listeners that later steps will find to have ended by `time`.
    #[inline]
    pub(super) fn may_have_ended_listeners(&self, time: Instant) -> bool {
        self.closing.is_some() | (self.wheel.floor() <= time)
    }

    /// Gives the event to a wait, which ends it. Returns the cost.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn serve(
        &mut self,
        event: Id,
        id: Id,
        interest: Interest,
        deferred: &mut Deferred<E>,
    ) -> usize {
        self.store.events[event].refs.retain(Retention::Pinned, &mut self.store.pinned);
        let (listener, role) =
            (&mut self.listeners[id], Role::Wait { interest, event: event.some() });
        listener.role = role;
        deferred.wake(listener.waker.take());
        self.end_open(id, role, State::SERVED)
    }

    /// Makes one move towards giving the event to a listener that wants it. If that move only made
    /// some room, it leaves the listener under the cursor. Returns the cost.
    #[cfg_attr(feature = "alloc", inline(never))]
    pub(super) fn offer(&mut self, event: Id, id: Id, deferred: &mut Deferred<E>) -> usize {
        self.cursor.offered_to = MaybeId::NONE;
        if id.some() == self.cursor.skipped || !self.was_listening(id, event) {
            return 1;
        }
        self.cursor.asker = MaybeId::NONE;
        let weight = self.store.events[event].refs.weight;
        let quota_left = self.bytes_left_for(id);
        if weight > quota_left && self.closing.is_some() {
            // Nobody is to lose an event to a quota that a teardown would free.
            self.cursor.offered_to = id.some();
            return self.clean_up(deferred);
        }
        match self.listeners[id].role {
            Role::Subscription { queue, .. } => {
                self.enqueue(event, id, queue, quota_left, deferred)
            }
            _ if weight > quota_left => {
                self.end_and_wake(id, State::ended(Ended::Overflowed), deferred)
            }
            wait => {
                self.charge_bytes(id, weight);
                self.serve(event, id, wait.interest(), deferred)
            }
        }
    }

    fn enqueue(
        &mut self,
        event: Id,
        id: Id,
        queue: Id,
        quota_left: usize,
        deferred: &mut Deferred<E>,
    ) -> usize {
        let (backlog, weight) =
            (&self.queues.backlogs[queue], self.store.events[event].refs.weight);
        let would_fit = weight <= backlog.bytes_max.min(backlog.bytes.saturating_add(quota_left));
        let keeps_latest = backlog.keeps_latest();
        let drops_oldest = keeps_latest || backlog.overflow == Overflow::DropOldest;
        let offer = if keeps_latest && would_fit {
            if self.queues.prepare_notes(self.limits().step_budget) {
                self.cursor.offered_to = id.some();
                return self.limits().step_budget;
            }
            self.offer_in_place_of_older(event, id, queue)
        } else if weight > quota_left {
            Offer::Overflows
        } else {
            let (entries_max, store) = (self.limits().queue_entries, &mut self.store);
            let refs = &mut store.events[event].refs;
            self.queues.offer(queue, (event, refs), &mut store.pinned, entries_max)
        };
        let has_made_room = match offer {
            Offer::Queued => {
                self.after_growing(queue, weight);
                deferred.wake(self.take_waker(id));
                return 1;
            }
            Offer::Overflows if drops_oldest && would_fit => {
                self.shrink(queue, |queues, store| queues.drop_oldest(queue, store));
                true
            }
            Offer::Overflows => false,
            // It fails only if holding queues have every entry. They stay within their bounds, so
            // this is not one of them.
            Offer::NoEntry => self.free_an_entry(deferred),
        };
        if has_made_room && self.listeners[id].state == State::OPEN {
            self.cursor.offered_to = id.some();
            return 1;
        }
        self.queues.miss(queue);
        self.after_loss(id, queue, deferred)
    }

    /// Tells a subscription's reader of a gap at the end of its queue. Returns the cost.
    pub(super) fn after_loss(&mut self, id: Id, queue: Id, deferred: &mut Deferred<E>) -> usize {
        if self.queues.backlogs[queue].overflow == Overflow::Close {
            return self.end_and_wake(id, State::ended(Ended::Overflowed), deferred);
        }
        deferred.wake(self.take_waker(id));
        1
    }

    /// Whether a slot has a listener that was listening when the event was accepted, and still is.
    pub(super) fn was_listening(&self, id: Id, event: Id) -> bool {
        let event = &self.store.events[event];
        event.came_after(self.listeners[id].serial) && self.is_listening_at(id, event.at)
    }

    #[inline]
    fn finish_fan_out(&mut self, event: Id, deferred: &mut Deferred<E>) {
        if let Some(asker) = self.cursor.asker.get() {
            self.end_unheard(asker, event, deferred);
        }
        self.cursor = Cursor::IDLE;
        self.store.finish_current(event);
    }

    #[cold]
    fn end_unheard(&mut self, asker: Id, event: Id, deferred: &mut Deferred<E>) {
        if self.was_listening(asker, event) {
            self.end_and_wake(asker, State::ended(Ended::Unheard), deferred);
        }
    }
}
