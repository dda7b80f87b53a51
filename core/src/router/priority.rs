//! Priorities: who loses events when the store runs out, and who makes publishers wait instead.
//!
//! A priority changes only which queue is the one to evict from and what happens then, so it
//! reserves nothing and can be switched in constant time.

use super::{Router, SubscriptionKey};
use crate::budget::Budget;
use crate::storage::Storage;
use crate::store::{Grip, Largest, Measure};
use crate::{Deferred, Error, Pool, Priority, Tagged};

impl<E: Tagged, S: Storage> Router<E, S> {
    pub(crate) fn set_priority(
        &mut self,
        key: SubscriptionKey,
        priority: Priority,
    ) -> Result<(), Error> {
        if !S::PARTS.holding {
            return Err(self.full(Pool::HoldingPatterns));
        }
        let (id, _, queue) = self.find_subscription(key).ok_or(crate::Ended::Closed)?;
        self.check_listening(id)?;
        if self.queues.backlogs[queue].grip() == Grip::Loose {
            self.queues.set_priority(queue, priority);
            if priority != Priority::Protected {
                self.set_holding(queue, false);
                self.admit_all_publishers(queue);
            }
        }
        Ok(())
    }

    /// Makes one move towards evicting an event, unless it would be a protected queue's.
    /// Returns false if no backlog has any to lose.
    pub(super) fn shrink_unless_protected(
        &mut self,
        measure: Measure,
        deferred: &mut Deferred<E>,
    ) -> Result<bool, Error> {
        if S::PARTS.holding && self.queues.protected > 0 {
            match self.queues.seek_largest(measure) {
                Largest::Searching => return Ok(true),
                Largest::Found(queue) if self.queues.backlogs[queue].is_protected() => {
                    return Err(self.hold_for(queue));
                }
                Largest::Found(_) | Largest::Nothing => {}
            }
        }
        Ok(self.shrink_largest_backlog(measure, deferred))
    }

    /// Sees to it that the next event finds an entry for every subscription. A fan-out cannot
    /// wait, so it would evict even from a protected queue.
    #[inline]
    pub(super) fn keep_entries_free(&mut self, deferred: &mut Deferred<E>) -> Result<(), Error> {
        if self.lacks_entries() { self.free_entries(deferred) } else { Ok(()) }
    }

    #[inline]
    fn lacks_entries(&self) -> bool {
        let undelivered =
            self.store.current_event().map_or(0, |it| self.store.sequence - it.sequence + 1);
        let wanted = (undelivered as usize + 1).saturating_mul(self.queues.backlogs.len());
        wanted > self.limits().queue_entries - self.queues.entries.len()
    }

    #[inline(never)]
    fn free_entries(&mut self, deferred: &mut Deferred<E>) -> Result<(), Error> {
        if self.has_work() {
            return Err(Error::Busy);
        }
        let mut budget = Budget::new(self.limits().step_budget.max(4));
        while self.lacks_entries() {
            if budget.is_spent() || !deferred.has_room() || self.has_chores() {
                return Err(Error::Busy);
            }
            budget.spend(1);
            if !self.shrink_unless_protected(Measure::Events, deferred)? {
                break;
            }
        }
        Ok(())
    }
}
