//! The order of unfinished work, and the budget for doing it.

use super::Router;
use super::listener::State;
use crate::budget::Budget;
use crate::slots::Id;
use crate::storage::Storage;
use crate::{Deferred, Ended, Error, Instant, Tagged};

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Does a bounded amount of unfinished work. Returns whether there is more.
    ///
    /// It stops at [`Limits::step_budget`](crate::Limits::step_budget), or when `deferred` is
    /// full. Run `deferred` before the next step.
    #[inline]
    pub fn step(&mut self, deferred: &mut Deferred<E>) -> bool {
        let budget = &mut Budget::new(self.limits().step_budget);
        while !budget.is_spent() && deferred.has_room() {
            if self.has_chores() {
                self.do_chore(deferred, budget);
            } else if self.has_due_deadlines() {
                self.expire(deferred, budget);
            } else if let Some(event) = self.store.current() {
                self.fan_out(event, deferred, budget);
            } else if let Some(reason) = self.unswept() {
                let id = Id(self.swept);
                self.swept += 1;
                budget.spend(self.end_and_wake(id, State::ended(reason), deferred));
            } else {
                return false;
            }
        }
        self.has_work()
    }

    /// Whether [`step`](Self::step) has anything to do at the router's present time.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.store.current().is_some()
            || self.has_chores()
            || self.has_due_deadlines()
            || self.unswept().is_some()
    }

    /// When time alone will next give the router work: at its earliest deadline or, if many
    /// lie close together, somewhat before. It is [`Instant::NEVER`] if there is none.
    pub fn next_deadline(&self) -> Instant {
        self.wheel.next_call()
    }

    /// Makes [`Self::deadline_floor`] the same as [`Self::next_deadline`].
    pub(crate) fn raise_deadline_floor(&mut self) {
        self.wheel.raise_floor();
    }

    /// No deadline is earlier than this.
    #[inline]
    pub(crate) fn deadline_floor(&self) -> Instant {
        self.wheel.floor()
    }

    /// Whether all events up to this sequence number have reached their listeners.
    #[inline]
    pub(crate) fn has_delivered(&self, sequence: u64) -> bool {
        self.store.current_event().is_none_or(|event| event.sequence > sequence)
    }

    pub(super) fn check_delivered(&self) -> Result<(), Error> {
        self.store.current().map_or(Ok(()), |_| Err(Error::Busy))
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn has_chores(&self) -> bool {
        // Without branches: every call ends with this question.
        self.store.has_dead()
            | !self.closing.is_empty()
            | self.queues.has_discarded()
            | self.has_admitted()
            | self.tests.has_released()
            | self.must_trim_history()
    }

    #[cfg_attr(feature = "alloc", inline(never))]
    pub(super) fn do_chore(&mut self, deferred: &mut Deferred<E>, budget: &mut Budget) {
        budget.spend(1);
        if self.store.has_dead() {
            self.store.drop_one_dead(deferred);
        } else if self.has_admitted() {
            self.wake_one_publisher(deferred);
        } else if self.tests.has_released() {
            self.tests.drop_one(deferred);
        } else if self.queues.has_discarded() {
            self.queues.free_one_discarded(&mut self.store);
        } else if self.must_trim_history() {
            self.history.evict(&mut self.store, self.storage.limits());
        } else {
            budget.spend(self.tear_down_one(deferred));
        }
    }

    /// After a shutdown history goes too, or a payload in it that owns a handle would keep
    /// the bus alive for ever.
    #[inline]
    pub(super) fn must_trim_history(&self) -> bool {
        S::PARTS.history
            && !self.history.is_empty()
            && (self.history.is_over_budget(self.limits()) || self.shutdown_reason().is_some())
    }

    /// Deadlines count as passed only up to the time of the oldest undelivered event.
    #[inline]
    fn horizon(&self) -> Instant {
        self.store.current_event().map_or(self.now, |event| event.at)
    }

    #[inline]
    fn has_due_deadlines(&self) -> bool {
        self.deadline_floor() <= self.now && self.deadline_floor() <= self.horizon()
    }

    /// Ending a listener makes no chore that an expiry would have to wait for.
    #[cfg_attr(feature = "alloc", inline(never))]
    fn expire(&mut self, deferred: &mut Deferred<E>, budget: &mut Budget) {
        let horizon = self.horizon();
        while deferred.has_room()
            && let Some(id) = self.wheel.next_due(horizon, budget)
        {
            let (role, state) = (self.listeners[id].role, State::ended(self.timeout_reason(id)));
            deferred.wake(self.listeners[id].waker.take());
            budget.spend(self.end_open(id, role, state));
        }
    }

    /// The reason for the shutdown, while there are slots that it has not visited.
    #[inline]
    fn unswept(&self) -> Option<Ended> {
        self.shutdown_reason().filter(|_| self.swept < self.wheel.slots.meter().peak)
    }

    /// Returns the cost.
    pub(super) fn end_and_wake(
        &mut self,
        id: Id,
        state: State,
        deferred: &mut Deferred<E>,
    ) -> usize {
        let cost = self.end(id, state);
        deferred.wake(self.listeners[id].waker.take());
        cost
    }
}
