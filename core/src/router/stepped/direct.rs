//! Direct delivery: the whole fan-out of an event with few listeners, in one short pass.
//!
//! It has no place to resume from. At anything out of the ordinary it hands over to the general
//! fan-out, which starts again and passes over those who have the event. A probe that has started
//! is the sign that it has handed over.

use super::state::Stepped;
use crate::arena::{Budget, Id, MaybeId, Storage};
use crate::index::Owner;
use crate::router::deferred::Deferred;
use crate::router::outcome::State;
use crate::store::{Offer, Recorded, Retention, Room};
use crate::types::Tagged;

/// All the readers of one log are one match.
const MATCHES_MAX: usize = 8;
/// The events of history that one event may push out.
const EVICTIONS_MAX: usize = 4;
/// A smaller budget asks for shorter steps than this pass may take.
const STEP_BUDGET_MIN: usize = 64;
/// What any event counts as in a budget, beside its searches, filters and rounds of logs.
const EVENT_COST: usize = 4;

/// Each with its pattern's regex.
type Matches = heapless::Vec<(Owner, MaybeId), MATCHES_MAX, u8>;

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Publishes an event and starts to deliver it, if the router is calm and has room for it.
    /// Returns whether later steps have anything left to do, or `None` if it has not taken the event.
    #[inline(always)]
    pub(crate) fn publish_directly(
        &mut self,
        lent: &mut Option<E>,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) -> Option<bool> {
        self.publish_directly_and(lent, deferred, budget, |_, _| {})
    }

    /// The same, with something more to do once the event is in the store.
    #[inline(always)]
    pub(super) fn publish_directly_and(
        &mut self,
        lent: &mut Option<E>,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
        when_stored: impl FnOnce(&mut Self, Id),
    ) -> Option<bool> {
        let event = lent.as_ref().filter(|_| self.is_calm())?;
        let (weight, mut matches) = (self.check_event(event).ok()?, Matches::new());
        let room = Room::for_event(weight);
        if self.store.shortage(room, self.limits()).is_some() {
            self.make_room_in_history(room, deferred)?;
        }
        let has_all = self.collect(event.tag(), &mut matches, budget);
        let id = self.store.insert(lent.take()?, weight, self.now, self.serial);
        when_stored(self, id);
        let keeps_history = self.keeps_history();
        if keeps_history {
            self.record_and_trim(id, deferred);
        }
        if !(has_all && self.give_to_all(id, &matches, deferred, budget)) {
            self.index.start_probe();
            self.store.enqueue(id);
            return Some(true);
        }
        self.store.release(id, Retention::Evictable);
        self.drop_one_dead(deferred);
        let has_work = self.store.has_dead() | self.has_cleanup() | self.has_watcher_to_wake();
        Some(has_work || (keeps_history && self.must_trim_history()))
    }

    /// Where history may fill the store, most events have to push an older one out.
    #[inline(never)]
    fn make_room_in_history(&mut self, room: Room, deferred: &mut Deferred<E>) -> Option<()> {
        if self.has_chores() || self.store.lasting_shortage(room, self.limits()).is_some() {
            return None;
        }
        (0..EVICTIONS_MAX).find_map(|_| {
            if deferred.has_room() {
                self.history.evict(&mut self.store, self.storage.limits());
                self.drop_one_dead(deferred);
            }
            self.store.shortage(room, self.limits()).is_none().then_some(())
        })
    }

    #[inline(never)]
    fn record_and_trim(&mut self, event: Id, deferred: &mut Deferred<E>) {
        self.history.record(&mut self.store, Recorded::Event(event), self.storage.limits());
        self.drop_one_dead(deferred);
        for _ in 0..EVICTIONS_MAX {
            if !self.history.is_over_budget(self.limits()) {
                break;
            }
            self.history.evict(&mut self.store, self.storage.limits());
            self.drop_one_dead(deferred);
        }
    }

    #[inline(always)]
    fn drop_one_dead(&mut self, deferred: &mut Deferred<E>) {
        if self.store.has_dead()
            && deferred.has_room()
            && let Some(event) = self.store.take_dead()
        {
            deferred.drop_event(event);
        }
    }

    /// Whether an event can go straight to those in the index, with nothing ahead of it and nobody
    /// to hold it.
    #[inline]
    fn is_calm(&self) -> bool {
        let is_behind = self.store.current().is_some() | self.spreading.is_under_way();
        let is_contested = (self.pressure.waiting > 0) | self.pressure.contested.is_some();
        self.allows_direct_delivery()
            && !(is_behind | is_contested | self.may_have_ended_listeners(self.now))
            && (self.queues.protected == 0 || !self.lacks_entries())
    }

    #[inline]
    pub(crate) fn allows_direct_delivery(&self) -> bool {
        cfg!(feature = "alloc") && self.limits().step_budget >= STEP_BUDGET_MIN
    }

    /// Delivers `event`, which is the current one, if that is simple. Returns whether it has.
    #[inline]
    pub(super) fn deliver_directly(
        &mut self,
        event: Id,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) -> bool {
        let mut matches = Matches::new();
        let is_delivered = self.allows_direct_delivery()
            && !self.index.is_probing()
            && self.is_plain(event)
            && self.collect(self.store.events[event].value().tag(), &mut matches, budget)
            && self.give_to_all(event, &matches, deferred, budget);
        if is_delivered {
            self.store.finish_current(event);
        }
        is_delivered
    }

    /// Returns false if there are too many matches, or they take too long to find.
    #[inline]
    fn collect(&self, tag: &str, matches: &mut Matches, budget: &mut Budget) -> bool {
        budget.spend(EVENT_COST);
        self.index.glance(tag.as_bytes(), budget, |it| matches.push((it.owner, it.regex)).is_ok())
    }

    /// Returns false if the general fan-out has to take over.
    #[inline(always)]
    fn give_to_all(
        &mut self,
        event: Id,
        matches: &Matches,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) -> bool {
        // In the order of the general fan-out, so that tasks are woken in the same order.
        let mut rest = &matches[..];
        while let [next, others @ ..] = rest {
            rest = others;
            let can_go_on = deferred.has_room() && !budget.is_spent();
            if !(can_go_on && self.give(event, *next, others.is_empty(), deferred, budget)) {
                return false;
            }
        }
        true
    }

    /// The same for one match.
    #[inline(always)]
    fn give(
        &mut self,
        event: Id,
        (Owner { listener: id, queue }, regex): (Owner, MaybeId),
        is_last: bool,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) -> bool {
        let (listener, stored) = (&mut self.listeners[id], &mut self.store.events[event]);
        let interest = listener.role.interest();
        // Nothing records a filter's refusal, so it would run again if a later match handed over.
        if interest.filter.is_some() && !is_last {
            return false;
        }
        let tests = [regex, interest.filter];
        if let Some(log) = queue.get().and_then(|queue| self.queues.log_of(queue)) {
            return self.give_to_log(event, log, tests, deferred, budget);
        }
        // It may have joined after the event, or matched it by another pattern already.
        if !stored.came_after(listener.serial) || listener.state != State::OPEN {
            return true;
        }
        match self.filters.pass(tests, stored.value.unwrap(), budget) {
            Ok(true) => {}
            Ok(false) => return true,
            Err(reason) => {
                self.end_and_wake(id, State::ended(reason), deferred);
                return true;
            }
        }
        let Some(queue) = queue.get() else {
            if self.has_byte_quotas() {
                self.offer(event, id, deferred);
            } else {
                self.serve(event, id, interest, deferred);
            }
            return true;
        };
        let backlog = &mut self.queues.backlogs[queue];
        if !backlog.note_offer(stored.sequence()) {
            return true;
        }
        let (refs, entries_max) = ((event, &mut stored.refs), self.storage.limits().queue_entries);
        if !backlog.is_watched
            && let Offer::Queued =
                self.queues.offer(queue, refs, &mut self.store.pinned, entries_max)
        {
            deferred.wake(listener.waker.take());
            return true;
        }
        self.offer(event, id, deferred);
        // Making room may have changed what matches, so the search then has to start again.
        !self.cursor.offered_to.is_some()
    }

    #[inline(never)]
    fn give_to_log(
        &mut self,
        event: Id,
        log: Id,
        tests: [MaybeId; 2],
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) -> bool {
        self.offer_to_log(event, log, tests, budget);
        if self.log_in_round().is_some() {
            self.go_round(event, log, deferred, budget);
        }
        self.log_in_round().is_none()
    }
}
