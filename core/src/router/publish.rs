//! Admission: an event gets its sequence number and joins the queue, or is refused whole.

use super::listener::State;
use super::{Router, WaitKey};
use crate::budget::Budget;
use crate::slots::{Id, Link};
use crate::storage::Storage;
use crate::store::{Largest, Measure};
use crate::{Deferred, Ended, Error, Overflow, Pool, Position, Quantity, Refused, Tagged};

/// A listener of the publisher's own, which the event treats differently.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// It ends with [`Ended::Unheard`] if nobody gets the event.
    Request(WaitKey),
    /// It does not get the event, which came from where it leads.
    #[cfg(feature = "link")]
    Link(super::SubscriptionKey),
}

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Accepts an event. Later steps deliver it to those who are listening now.
    ///
    /// If the store is full, history is evicted first, and then the oldest events of the
    /// largest backlog. What a wait or a holding subscription was given is never evicted.
    ///
    /// # Errors
    /// Hands the event back if it is held, too large, or cannot be given room, or if the
    /// router has been shut down. After [`Error::Busy`], run `deferred`, step, and try again.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub fn publish(
        &mut self,
        event: E,
        deferred: &mut Deferred<E>,
    ) -> Result<Position, Refused<E>> {
        let mut event = Some(event);
        self.publish_lent(&mut event, None, deferred)
            .map_err(|error| Refused::from_lent(error, event))
    }

    /// Takes the event only if it is accepted.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn publish_lent(
        &mut self,
        lent: &mut Option<E>,
        origin: Option<Origin>,
        deferred: &mut Deferred<E>,
    ) -> Result<Position, Error> {
        let origin = match origin {
            Some(Origin::Request(key)) => self.find(key),
            #[cfg(feature = "link")]
            Some(Origin::Link(key)) => self.find(key),
            None => None,
        };
        let origin = origin.map_or(Link::NONE, Id::link);
        let weight = lent.as_ref().map(|event| self.admit(event, origin, deferred)).transpose()?;
        if let Some((event, weight)) = lent.take().zip(weight) {
            let id = self.store.accept(event, weight, self.now, self.serial, origin);
            if S::PARTS.history && self.limits().history_events > 0 {
                self.history.record(&mut self.store, id, self.storage.limits());
            }
        }
        Ok(self.position())
    }

    #[inline]
    pub(crate) fn needs_exact_stamps(&self) -> bool {
        self.queues.timed > 0
    }

    /// Makes sure that `event` can be accepted next. Returns its weight.
    #[cfg_attr(feature = "alloc", inline(always))]
    fn admit(
        &mut self,
        event: &E,
        origin: Link,
        deferred: &mut Deferred<E>,
    ) -> Result<usize, Error> {
        self.check_running()?;
        let weight = event.weight();
        Error::check_size(Quantity::TagLen, event.tag().len(), self.limits().tag_len.into())?;
        Error::check_size(Quantity::Weight, weight, self.limits().event_bytes)?;
        if self.store.sequence == u64::MAX {
            return Err(Error::Exhausted);
        }
        if S::PARTS.holding && self.meters.holding_entries.used > 0 {
            self.check_not_held(event, origin, deferred)?;
        }
        if S::PARTS.holding && self.queues.protected > 0 {
            self.keep_entries_free(deferred)?;
        }
        if self.store.shortage(weight, self.limits()).is_some() {
            self.make_room(weight, deferred)?;
        }
        Ok(weight)
    }

    #[cfg_attr(feature = "alloc", inline(never))]
    pub(super) fn make_room(
        &mut self,
        weight: usize,
        deferred: &mut Deferred<E>,
    ) -> Result<(), Error> {
        // Nobody is to lose an event to memory that unfinished work would free.
        if self.has_work() {
            return Err(Error::Busy);
        }
        if let Some(pool) = self.store.lasting_shortage(weight, self.limits()) {
            return Err(self.full(pool));
        }
        // Evicting one event takes up to four units, and this call should get that far.
        let mut budget = Budget::new(self.limits().step_budget.max(4));
        while let Some(pool) = self.store.shortage(weight, self.limits()) {
            if budget.is_spent() || !deferred.has_room() {
                return Err(Error::Busy);
            }
            budget.spend(1);
            if self.has_chores() {
                self.do_chore(deferred, &mut budget);
            } else if !(S::PARTS.history
                && self.history.evict(&mut self.store, self.storage.limits()))
            {
                let measure = if pool == Pool::Events { Measure::Events } else { Measure::Bytes };
                if !self.shrink_unless_protected(measure, deferred)? {
                    return Err(self.full(pool));
                }
            }
        }
        Ok(())
    }

    /// Makes one move towards evicting an event. Returns false if no backlog has any to lose.
    pub(super) fn shrink_largest_backlog(
        &mut self,
        measure: Measure,
        deferred: &mut Deferred<E>,
    ) -> bool {
        match self.queues.seek_largest(measure) {
            Largest::Nothing => return false,
            Largest::Searching => {}
            Largest::Found(queue) if self.queues.backlogs[queue].overflow == Overflow::Close => {
                // Its reader must not see an event after a gap.
                self.queues.discard(queue);
                let id = self.queues.backlogs[queue].listener;
                self.end_and_wake(id, State::ended(Ended::Overflowed), deferred);
            }
            Largest::Found(queue) => self.queues.drop_oldest(queue, &mut self.store),
        }
        true
    }
}
