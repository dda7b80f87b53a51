//! Unfinished work: its order, the budget for it, and whose it is.
//!
//! *Chores* are small, and come first for everyone. The rest can be as large as the router: a
//! teardown, a discarded backlog, a crowd of deadlines. A step for one caller's [`Goal`] leaves
//! such work to whoever caused it, so the fan-out passes over listeners that it has yet to end.

use super::state::Stepped;
use crate::arena::{Budget, Id, Storage};
use crate::router::deferred::Deferred;
use crate::router::goal::{Aim, Goal};
use crate::router::outcome::State;
use crate::types::{Ended, Error, Instant, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Takes a step for `goal`. Any budget that is left goes to deadlines and events, so that
    /// deadlines fire even while a hot publisher keeps the driver out. Returns false if it has
    /// run out of things to do.
    #[inline]
    pub(crate) fn step_towards(&mut self, goal: Goal, deferred: &mut Deferred<E>) -> bool {
        let budget = &mut Budget::new(self.limits().step_budget);
        while !budget.is_spent() && deferred.has_room() {
            if self.has_chores() {
                self.do_chore(deferred, budget);
            } else if self.has_cleanup() && self.clean_up_for(goal, deferred, budget) {
            } else if self.has_due_deadlines() && !self.puts_events_first(goal) {
                self.expire(deferred, budget);
            } else if let Some(event) = self.store.current() {
                self.fan_out(event, deferred, budget);
            } else if let Some(reason) = self.unswept() {
                // Last, so that a shutdown ends nothing that an event or a deadline would have.
                let id = Id(self.swept);
                self.swept += 1;
                budget.spend(self.end_and_wake(id, State::ended(reason), deferred));
            } else if let Some(slot) = self.retained_to_drop() {
                self.retained.remove(&mut self.store, slot);
                budget.spend(1);
            } else {
                return false;
            }
            budget.spend(self.queues.take_cost());
        }
        true
    }

    #[inline]
    fn puts_events_first(&self, goal: Goal) -> bool {
        matches!(goal.aim, Aim::Delivered(_) | Aim::Unblocked) && self.store.current().is_some()
    }

    #[inline]
    pub(crate) fn has_work(&self) -> bool {
        self.store.current().is_some()
            || self.has_chores()
            || self.has_cleanup()
            || self.has_due_deadlines()
            || self.unswept().is_some()
            || self.retained_to_drop().is_some()
    }

    /// The goal of a call that is about to begin, which has caused nothing yet.
    #[inline]
    pub(crate) fn goal(&self) -> Goal {
        Goal { aim: Aim::Nothing, discarded: self.queues.discarded_len }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn has_reached(&self, goal: Goal) -> bool {
        let is_aim_reached = match goal.aim {
            Aim::Nothing | Aim::Unblocked => true,
            Aim::Delivered(sequence) => self.has_delivered(sequence),
            Aim::TornDown(scope) => self.awaiting_teardown(scope).is_none(),
            Aim::Everything => !self.has_work(),
        };
        is_aim_reached && self.queues.discarded_len <= goal.discarded && !self.has_chores()
    }

    pub(crate) fn next_deadline(&self) -> Instant {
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

    /// Whether all events and gaps up to this sequence number have reached their listeners.
    #[inline]
    pub(crate) fn has_delivered(&self, sequence: u64) -> bool {
        self.store.current_event().is_none_or(|event| event.sequence() > sequence)
            && !self.spreading.is_under_way()
    }

    /// The sequence number before that of the oldest undelivered event.
    pub(super) fn newest_before_fan_out(&self) -> u64 {
        self.store.current_event().map_or(self.store.sequence, |event| event.sequence() - 1)
    }

    #[inline]
    pub(super) fn check_delivered(&self) -> Result<(), Error> {
        if self.has_delivered(u64::MAX) { Ok(()) } else { Err(Error::Busy) }
    }

    #[inline]
    pub(super) fn has_chores(&self) -> bool {
        // With few branches: every call ends with this question.
        self.store.has_dead()
            | self.spreading.is_under_way()
            | self.filters.has_released()
            | self.endpoints.has_retired()
            | self.has_watcher_to_wake()
            || self.must_trim_history()
            || self.has_sender_to_wake()
    }

    /// The only chores that taking an event can make.
    #[inline]
    pub(crate) fn has_chores_of_readers(&self) -> bool {
        self.filters.has_released() || self.has_sender_to_wake()
    }

    /// The only chore that the end of a call can make.
    #[inline]
    pub(crate) fn has_chores_of_callers(&self) -> bool {
        self.endpoints.has_retired()
    }

    #[inline(never)]
    pub(super) fn do_chore(&mut self, deferred: &mut Deferred<E>, budget: &mut Budget) {
        budget.spend(1);
        if let Some(event) = self.store.take_dead() {
            deferred.drop_event(event);
        } else if let Some(resume) = self.spreading.resume {
            budget.spend(resume(self, deferred));
        } else if self.filters.has_released() {
            self.filters.drop_one(deferred);
        } else if self.endpoints.has_retired() {
            deferred.drop_mailbox(self.endpoints.take_retired());
        } else if self.has_watcher_to_wake() {
            self.wake_a_watcher(deferred);
        } else if self.must_trim_history() {
            self.history.evict(&mut self.store, self.storage.limits());
        } else if S::PARTS.pressure {
            self.wake_a_sender(deferred, budget);
        }
    }

    /// Whether there are discarded entries or closed scopes to free.
    #[inline]
    pub(crate) fn has_cleanup(&self) -> bool {
        (self.queues.discarded_len > 0) | self.closing.is_some()
    }

    /// Frees a little of what `has_cleanup` has found, whoever's it is. Returns the cost.
    #[cfg_attr(not(feature = "alloc"), inline(always))]
    pub(super) fn clean_up(&mut self, deferred: &mut Deferred<E>) -> usize {
        match self.closing.get() {
            Some(scope) if self.queues.discarded_len == 0 => self.tear_down_one(scope, deferred),
            _ => {
                self.queues.free_one_discarded(&mut self.store);
                1
            }
        }
    }

    /// Frees a little of what is the goal's own. Returns false if there is none.
    #[cfg_attr(feature = "alloc", inline(never))]
    fn clean_up_for(
        &mut self,
        goal: Goal,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) -> bool {
        budget.spend(match goal.aim {
            _ if self.puts_events_first(goal) => return false,
            _ if self.queues.discarded_len > goal.discarded => self.clean_up(deferred),
            Aim::Unblocked | Aim::Everything => self.clean_up(deferred),
            Aim::TornDown(scope) => match self.awaiting_teardown(scope) {
                Some(scope) => self.tear_down_one(scope, deferred),
                None => return false,
            },
            _ => return false,
        });
        true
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
    pub(super) fn horizon(&self) -> Instant {
        self.store.current_event().map_or(self.now, |event| event.at)
    }

    #[inline]
    pub(super) fn has_due_deadlines(&self) -> bool {
        self.deadline_floor() <= self.now && self.deadline_floor() <= self.horizon()
    }

    /// The only chore that the next expiry has to wait for is a watcher's, which may be about to expire.
    #[cfg_attr(feature = "alloc", inline(never))]
    fn expire(&mut self, deferred: &mut Deferred<E>, budget: &mut Budget) {
        let horizon = self.horizon();
        while deferred.has_room()
            && !self.has_watcher_to_wake()
            && let Some(id) = self.wheel.next_due(horizon, budget)
        {
            budget.spend(self.time_out(id, deferred) + self.queues.take_cost());
        }
    }

    /// The reason for the shutdown, while there are slots that it has not visited.
    #[inline]
    fn unswept(&self) -> Option<Ended> {
        self.shutdown_reason().filter(|_| self.swept < self.wheel.slots.meter().peak)
    }
}
