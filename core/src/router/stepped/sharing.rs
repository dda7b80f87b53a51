//! Subscriptions with the same patterns and filter share a log, and one place in the index.
//!
//! An event that matches goes round the log: it is appended once for the members in step, and then
//! visits those that are waiting or apart. If the log's credit has run out, all members are reviewed
//! first. Sharing changes nothing that a reader or a gauge can see.

use super::records::listener::Interest;
use super::state::Stepped;
use crate::arena::{Budget, Id, MaybeId, Storage};
use crate::pattern::{Filter, Pattern, Patterns};
use crate::router::deferred::Deferred;
use crate::router::outcome::State;
use crate::store::Member;
use crate::types::Tagged;
use crate::types::sizes::{Count, LOGS_MAX};

/// A subscription with more patterns than this does not share a log.
const PATTERNS_MAX: usize = 32;

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Makes a new queue a member of the log of an earlier one that wants the same, if there is one.
    /// Its patterns are then not to be filed.
    pub(super) fn share_log(
        &mut self,
        queue: Id,
        patterns: &impl Patterns,
        filter: Option<&Filter<E>>,
    ) -> Option<()> {
        self.queues.logs().filter(|_| !self.queues.backlogs[queue].is_watched)?;
        let mut wanted = heapless::Vec::<_, PATTERNS_MAX>::new();
        let mut hash = filter.map_or(0, |filter| filter.0.identity()) as Count;
        for pattern in patterns.patterns() {
            wanted.push(pattern).ok()?;
            hash = hash.rotate_left(5) ^ self.index.fingerprint(pattern);
        }
        let logs = self.queues.logs().filter(|_| !wanted.is_empty())?;
        let name = logs.name_for(hash);
        let peer = MaybeId(logs.directory.as_ref()[name as usize]).get();
        let peer = peer.filter(|&peer| self.wants_the_same(peer, &wanted, filter));

        let logs = self.queues.logs_mut()?;
        let Some(peer) = peer else {
            logs.directory.as_mut()[name as usize] = queue.some().0;
            return None;
        };
        let has_room = logs.slots.len() < LOGS_MAX;
        let log =
            logs.members[peer].log.get().or_else(|| has_room.then(|| logs.open(peer, name)))?;
        logs.join(log, queue);
        Some(())
    }

    fn wants_the_same(&self, queue: Id, patterns: &[Pattern], filter: Option<&Filter<E>>) -> bool {
        let Some(listener) = self.subscription_of(queue).map(|id| &self.listeners[id]) else {
            return false;
        };
        // Patterns are stored last first.
        let (interest, mut patterns) = (listener.role.interest(), patterns.iter().rev());
        let is_next = |entry| patterns.next().is_some_and(|&it| self.is_same_pattern(entry, it));
        listener.state == State::OPEN
            && !self.queues.backlogs[queue].is_watched
            && self.filters.is_filter(interest.filter, filter)
            && self.patterns_of(interest).all(is_next)
            && patterns.next().is_none()
    }

    /// Leaves a subscription as if it had never shared a log, with its own patterns in the index.
    #[inline]
    pub(super) fn stop_sharing(&mut self, queue: Id) {
        if let Some(log) = self.queues.log_of(queue) {
            self.leave_log(log, queue);
        }
    }

    fn leave_log(&mut self, log: Id, queue: Id) {
        self.queues.set_apart(queue);
        let Some(logs) = self.queues.logs_mut() else { return };
        let old_leader = logs.slots[log].leader;
        let Some(leader) = logs.leave(log, queue) else { return };
        let unfiled = if old_leader == queue { leader } else { queue };
        let [mut original, mut copy] =
            [old_leader, unfiled].map(|it| self.interest_of(it).patterns);
        while let (Some(filed), Some(stored)) = (original.get(), copy.get()) {
            self.index.file_beside(filed, stored);
            [original, copy] = [filed, stored].map(|id| self.index.entries[id].sibling);
        }
    }

    fn interest_of(&self, queue: Id) -> Interest {
        self.listeners[self.queues.backlogs[queue].owner()].role.interest()
    }

    /// Starts the round of an event that has matched a log's patterns, unless it has had one or
    /// does not pass `tests`, which are a regex and a filter.
    #[inline]
    pub(super) fn offer_to_log(
        &mut self,
        event: Id,
        log: Id,
        tests: [MaybeId; 2],
        budget: &mut Budget,
    ) {
        let stored = &self.store.events[event];
        if self.queues.logs().is_none_or(|logs| logs.slots[log].last_offered == stored.sequence()) {
            return;
        }
        let failure = match self.filters.pass(tests, stored.value(), budget) {
            Ok(false) => return,
            passes => passes.err(),
        };
        if let Some(skipped) = self.listeners.at(self.cursor.skipped)
            && let Some(queue) = skipped.role.queue()
        {
            self.queues.set_apart(queue);
        }
        let stored = &self.store.events[event];
        // A member whose scope is closing may take the event, but must not count as hearing it.
        let is_unsure = self.cursor.asker.is_some() & self.closing.is_some();
        let needs_review = is_unsure | failure.is_some() | self.lacks_entries_for(log);
        let Some(logs) = self.queues.logs_mut() else { return };
        logs.slots[log].last_offered = stored.sequence();
        if needs_review || !logs.slots[log].credit.covers(stored.refs.weight, stored.at) {
            logs.start_review(log, failure);
        } else {
            logs.round.failure = None;
            self.append(event, log);
        }
    }

    /// The log that the current event is going round.
    #[inline]
    pub(super) fn log_in_round(&self) -> Option<Id> {
        self.queues.logs()?.round.log.get()
    }

    /// Goes on with the round until it is over, a member needs more than one move, or the budget or
    /// the batch runs out.
    #[inline]
    pub(super) fn go_round(
        &mut self,
        event: Id,
        log: Id,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) {
        let Some(logs) = self.queues.logs.as_mut().first_mut() else { return };
        if logs.round.is_reviewing {
            return self.review(event, log, budget);
        }
        while let Some(queue) = logs.advance_round() {
            let Member { listener: id, is_in_step, .. } = logs.members[queue];
            if !is_in_step {
                return budget.spend(self.visit_apart(event, id, queue, deferred));
            }
            match self.listeners[id].waker.take() {
                // It stays on the list, since it is likely to wait again.
                Some(waker) => deferred.wake(Some(waker)),
                None => logs.stop_visiting(log, queue),
            }
            budget.spend(1);
            if budget.is_spent() || !deferred.has_room() {
                return;
            }
        }
        logs.round.log = MaybeId::NONE;
    }

    /// Sets apart each member that cannot take the event from the log, and renews the credit.
    #[inline(never)]
    fn review(&mut self, event: Id, log: Id, budget: &mut Budget) {
        let (weight, at) = (self.store.events[event].refs.weight, self.store.events[event].at);
        while !budget.is_spent() {
            let Some(logs) = self.queues.logs_mut() else { return };
            let Some(queue) = logs.advance_round() else { return self.append(event, log) };
            let (is_in_step, failure) = (logs.members[queue].is_in_step, logs.round.failure);
            if is_in_step {
                let id = self.queues.backlogs[queue].owner();
                let credit = self.queues.credit_of(queue, self.wheel.deadline(id), self.limits());
                let can_stay = credit.covers(weight, at)
                    && failure.is_none()
                    && !self.is_closing(self.listeners[id].scope)
                    && !self.lacks_entries_for(log);
                match self.queues.logs_mut().filter(|_| can_stay) {
                    Some(logs) => logs.slots[log].credit.limit_to(credit),
                    None => self.queues.set_apart(queue),
                }
            }
            budget.spend(1 + self.queues.take_cost());
        }
    }

    #[inline]
    fn append(&mut self, event: Id, log: Id) {
        let stored = &mut self.store.events[event];
        if self.queues.append(log, (event, stored.sequence(), &mut stored.refs)) > 0 {
            self.cursor.asker = MaybeId::NONE;
        }
    }

    #[inline]
    fn lacks_entries_for(&self, log: Id) -> bool {
        let in_step = self.queues.logs().map_or(0, |logs| logs.slots[log].in_step);
        in_step as usize > self.limits().queue_entries - self.queues.entries_used()
    }

    /// Has a member that is apart fall in if it can, and otherwise offers it the event. Returns the
    /// cost.
    #[inline(never)]
    fn visit_apart(&mut self, event: Id, id: Id, queue: Id, deferred: &mut Deferred<E>) -> usize {
        let (stored, backlog) = (&self.store.events[event], &mut self.queues.backlogs[queue]);
        if !backlog.note_offer(stored.sequence()) {
            // It has the event from the log, and has been set apart since.
            deferred.wake(self.listeners[id].waker.take());
            return 1;
        } else if id.some() == self.cursor.skipped || !self.was_listening(id, event) {
            return 1;
        } else if let Some(reason) = self.queues.logs().and_then(|logs| logs.round.failure) {
            return self.end_and_wake(id, State::ended(reason), deferred);
        }
        let credit = self.queues.credit_of(queue, self.wheel.deadline(id), self.limits());
        let backlog = &self.queues.backlogs[queue];
        let can_fall_in = backlog.has_nothing_to_read()
            && !backlog.is_in_history()
            && credit.covers(stored.refs.weight, stored.at)
            && self.queues.entries_used() < self.limits().queue_entries;
        if !can_fall_in {
            return self.offer(event, id, deferred);
        }
        self.queues.fall_in(queue, credit, &mut self.store.events[event].refs);
        self.cursor.asker = MaybeId::NONE;
        deferred.wake(self.listeners[id].waker.take());
        1
    }
}
