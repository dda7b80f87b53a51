//! Room in the store: who loses events when it runs out, and who makes senders wait instead.
//!
//! A priority changes only which queue is the one to evict from and what happens then, so it
//! reserves nothing and can be switched in constant time.

use crate::arena::{Budget, Id, Storage};
use crate::router::deferred::Deferred;
use crate::router::key::SubscriptionKey;
use crate::router::outcome::State;
use crate::router::stepped::records::pressure::Need;
use crate::router::stepped::state::Stepped;
use crate::store::{Largest, Measure, Room};
use crate::types::{Ended, Error, Overflow, Pool, Priority, Tagged};

/// Why the store cannot be made to meet a need.
#[derive(Clone, Copy)]
pub(super) enum Obstacle {
    /// Too much of it belongs to waits, holding queues and reservations.
    Pinned,
    /// The next event to go would be this protected queue's.
    Protected(Id),
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    pub(crate) fn set_priority(
        &mut self,
        key: SubscriptionKey,
        priority: Priority,
    ) -> Result<(), Error> {
        if let Some(queue) = self.evictable_queue(key)? {
            self.queues.set_priority(queue, priority);
        }
        Ok(())
    }

    pub(crate) fn set_bytes(&mut self, key: SubscriptionKey, bytes: usize) -> Result<(), Error> {
        if let Some(queue) = self.evictable_queue(key)? {
            // Its log's credit has counted on the old bound.
            self.queues.set_apart(queue);
            self.queues.backlogs[queue].bytes_max = bytes;
        }
        Ok(())
    }

    /// A subscription's own queue, unless that holds publishers.
    fn evictable_queue(&mut self, key: SubscriptionKey) -> Result<Option<Id>, Error> {
        if !S::PARTS.pressure {
            return Err(self.full(Pool::HoldingPatterns));
        }
        let (id, _, queue) = self.find_subscription(key).ok_or(Ended::Closed)?;
        self.check_listening(id)?;
        Ok((!self.queues.backlogs[queue].holds_publishers()).then_some(queue))
    }

    /// Evicts until the store has `room`: history first, and then from the largest backlog.
    #[cfg_attr(feature = "alloc", inline(never))]
    pub(crate) fn make_room(
        &mut self,
        room: Room,
        deferred: &mut Deferred<E>,
    ) -> Result<(), Error> {
        let mut budget = self.eviction_budget();
        while let Some(pool) = self.store.shortage(room, self.limits()) {
            if self.do_chores_first(deferred, &mut budget)? {
                continue;
            }
            let lasting = self.store.lasting_shortage(room, self.limits());
            // History does not wait for a cleanup, since with it a healthy store is always full.
            if lasting.is_none()
                && S::PARTS.history
                && self.history.evict(&mut self.store, self.storage.limits())
            {
                continue;
            }
            if self.has_cleanup() {
                return Err(Error::Busy);
            }
            if lasting.is_some() || !self.evict_unless_protected(pool.into(), deferred)? {
                return Err(self.full(lasting.unwrap_or(pool)));
            }
        }
        Ok(())
    }

    /// Sees to it that the next event finds an entry for every subscription. A fan-out cannot
    /// wait, so it would evict even from a protected queue.
    pub(super) fn keep_entries_free(&mut self, deferred: &mut Deferred<E>) -> Result<(), Error> {
        let mut budget = self.eviction_budget();
        while self.lacks_entries() {
            if self.do_chores_first(deferred, &mut budget)? {
                continue;
            }
            // A deadline may end the last protected subscription.
            if self.has_cleanup() || self.has_due_deadlines() {
                return Err(Error::Busy);
            }
            if !self.evict_unless_protected(Measure::Events, deferred)? {
                break;
            }
        }
        Ok(())
    }

    /// What the two calls above would stop at before they had evicted anything.
    pub(super) fn obstacle(&self, need: Need) -> Option<Obstacle> {
        if self.store.lasting_shortage(need.room, self.limits()).is_some() {
            return Some(Obstacle::Pinned);
        }
        let measure = if need.is_event && self.lacks_entries() {
            Measure::Events
        } else {
            self.store
                .shortage(need.room, self.limits())
                .filter(|_| self.history.is_empty())?
                .into()
        };
        match self.queues.largest(measure) {
            Largest::Found(queue) if self.queues.backlogs[queue].is_protected() => {
                Some(Obstacle::Protected(queue))
            }
            _ => None,
        }
    }

    /// Makes one move towards knowing the largest backlogs. Returns false if they are known.
    pub(super) fn correct_ranking(&mut self) -> bool {
        let is_unknown =
            |&measure: &Measure| matches!(self.queues.largest(measure), Largest::Unknown);
        let unknown = Measure::ALL.into_iter().find(is_unknown);
        unknown.inspect(|&measure| self.queues.correct_ranking(measure)).is_some()
    }

    /// Makes one move towards a free queue entry. Returns false if no backlog has any to lose.
    pub(crate) fn free_an_entry(&mut self, deferred: &mut Deferred<E>) -> bool {
        if self.has_cleanup() {
            self.clean_up(deferred);
            return true;
        }
        self.evict(Measure::Events, deferred)
    }

    /// Evicting one event takes up to four units, and one call should get that far.
    fn eviction_budget(&self) -> Budget {
        Budget::new(self.limits().step_budget.max(4))
    }

    /// Pays for one move. Nobody is to lose an event to memory that unfinished work would free,
    /// so that move is a chore if there is any, and then this returns true.
    fn do_chores_first(
        &mut self,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) -> Result<bool, Error> {
        self.check_delivered()?;
        if budget.is_spent() || !deferred.has_room() {
            return Err(Error::Busy);
        }
        budget.spend(1 + self.queues.take_cost());
        let has_chores = self.has_chores();
        if has_chores {
            self.do_chore(deferred, budget);
        }
        Ok(has_chores)
    }

    pub(crate) fn lacks_entries(&self) -> bool {
        let undelivered = self.store.sequence - self.newest_before_fan_out();
        let wanted = (undelivered as usize + 1).saturating_mul(self.queues.backlogs.len());
        self.queues.protected > 0
            && wanted > self.limits().queue_entries - self.queues.entries_used()
    }

    fn evict_unless_protected(
        &mut self,
        measure: Measure,
        deferred: &mut Deferred<E>,
    ) -> Result<bool, Error> {
        if S::PARTS.pressure
            && let Largest::Found(queue) = self.queues.largest(measure)
            && self.queues.backlogs[queue].is_protected()
            && self.is_listening_at(self.queues.backlogs[queue].owner(), self.now)
        {
            return Err(Error::Held);
        }
        Ok(self.evict(measure, deferred))
    }

    /// Makes one move towards evicting an event. Returns false if no backlog has any to lose.
    fn evict(&mut self, measure: Measure, deferred: &mut Deferred<E>) -> bool {
        match self.queues.largest(measure) {
            Largest::Nothing => return false,
            Largest::Unknown => self.queues.correct_ranking(measure),
            Largest::Found(queue) => {
                let id = self.queues.backlogs[queue].owner();
                if self.expire_by(id, self.horizon(), deferred) {
                    // Its priority has ended with it, so it may no longer be the one.
                } else if self.queues.backlogs[queue].overflow == Overflow::Close {
                    // Its reader must not see an event after a gap.
                    self.shrink(queue, |queues, _| queues.discard(queue));
                    self.end_and_wake(id, State::ended(Ended::Overflowed), deferred);
                } else {
                    self.shrink(queue, |queues, store| queues.drop_oldest(queue, store));
                }
            }
        }
        true
    }
}
