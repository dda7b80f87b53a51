//! Last values: the retained event of each tag, and queues that keep only the latest.

use super::records::listener::Interest;
use super::state::Stepped;
use crate::arena::{Budget, Id, MaybeId, Storage};
use crate::router::deferred::Deferred;
use crate::router::received::Received;
use crate::store::{Offer, Replay};
use crate::types::sizes::Count;
use crate::types::{Delivery, Ended, Error, Gap, Pool, Position, Tagged, Words};

/// The slot that a tag has among the retained events, if any, and the tag's hash.
pub(crate) type RetainedPlace = (Option<Id>, Count);

impl<E: Tagged, S: Storage> Stepped<E, S> {
    pub(crate) fn publish_retained(
        &mut self,
        lent: &mut Option<E>,
        deferred: &mut Deferred<E>,
    ) -> Result<Position, Error> {
        let place = self.place_to_retain(lent)?;
        let position = self.publish_lent(lent, deferred)?;
        self.retain_newest(place, false);
        Ok(position)
    }

    /// As [`Self::publish_directly`].
    #[inline]
    pub(crate) fn publish_retained_directly(
        &mut self,
        lent: &mut Option<E>,
        deferred: &mut Deferred<E>,
        budget: &mut Budget,
    ) -> Option<bool> {
        let place = self.place_to_retain(lent).ok()?;
        self.publish_directly_and(lent, deferred, budget, |router, event| {
            router.retained.put(&mut router.store, place, event, false);
        })
    }

    /// Fails if there is no room for the event's tag.
    #[inline]
    pub(crate) fn place_to_retain(&self, event: &Option<E>) -> Result<RetainedPlace, Error> {
        self.check_running()?;
        let place = self.find_retained(event.as_ref().map_or("", Tagged::tag));
        if place.0.is_none() && self.retained.slots.len() == self.limits().retained {
            return Err(self.full(Pool::Retained));
        }
        Ok(place)
    }

    /// Retains the event that has just been accepted.
    pub(crate) fn retain_newest(&mut self, place: RetainedPlace, is_relayed: bool) {
        if let Some(event) = self.store.newest() {
            self.retained.put(&mut self.store, place, event, is_relayed);
        }
    }

    pub(crate) fn retained_event(&self, tag: &str) -> Option<Delivery<E>> {
        let slot = self.find_retained(tag).0.filter(|_| self.shutdown_reason().is_none())?;
        let event = self.retained.event(slot)?;
        let stored = &self.store.events[event];
        Some(stored.deliver(event, stored.value().clone(), self.epoch))
    }

    pub(crate) fn clear_retained(&mut self, tag: &str) -> bool {
        let slot = self.find_retained(tag).0.filter(|_| self.shutdown_reason().is_none());
        slot.inspect(|&slot| self.retained.remove(&mut self.store, slot)).is_some()
    }

    #[inline]
    pub(super) fn find_retained(&self, tag: &str) -> RetainedPlace {
        let hash = self.index.hash_of_tag(tag);
        (
            self.retained.find(&self.store, hash, |found| {
                Words::are_equal(found.as_bytes(), tag.as_bytes())
            }),
            hash,
        )
    }

    /// After a shutdown they go, or a payload that owns a handle would keep the bus alive for ever.
    #[inline]
    pub(super) fn retained_to_drop(&self) -> Option<Id> {
        self.shutdown_reason().filter(|_| S::PARTS.last_values)?;
        self.retained.after(MaybeId::NONE)
    }

    #[inline]
    pub(super) fn starts_retained(&self, queue: Id) -> bool {
        S::PARTS.last_values && self.queues.latest.queues[queue].starts_retained
    }

    /// Reads on among the events that were retained when a subscription began. `None` means that it
    /// has read them all.
    pub(super) fn replay_retained(
        &mut self,
        interest: Interest,
        queue: Id,
    ) -> Result<Option<Received<E>>, Ended> {
        let Replay { after, through } = self.queues.backlogs[queue].replay;
        if self.shutdown_reason().is_some() {
            self.queues.backlogs[queue].replay.after = through;
            return Ok(Some(Received::Gap(Gap::Evicted)));
        }
        let mut budget = Budget::new(self.limits().step_budget);
        let only_tag = self.hash_of_only_tag(interest);
        let mut next = match only_tag {
            Some(hash) => self.retained.find(&self.store, hash, |tag| self.may_want(interest, tag)),
            None => self.retained.after(self.retained_cursor(queue)),
        };
        while let Some(slot) = next
            && let Some(event) = self.retained.event(slot)
            && let stored = &self.store.events[event]
            && stored.sequence() <= through
        {
            if budget.is_spent() {
                return Ok(Some(Received::Busy));
            }
            budget.spend(1);
            let is_wanted =
                stored.sequence() > after && self.wants(interest, stored.value(), &mut budget)?;
            let found =
                is_wanted.then(|| stored.deliver(event, stored.value().clone(), self.epoch));
            self.queues.backlogs[queue].replay.after = stored.sequence().max(after);
            self.queues.latest.queues[queue].retained_cursors[usize::from(!is_wanted)] =
                slot.some();
            if let Some(delivery) = found {
                self.store.delivered.add(1);
                return Ok(Some(Received::Event(delivery)));
            }
            next = self.retained.after(slot.some()).filter(|_| only_tag.is_none());
        }
        self.queues.backlogs[queue].replay.after = through;
        Ok(None)
    }

    /// A listener that wants one tag need not look through all the others.
    fn hash_of_only_tag(&self, interest: Interest) -> Option<Count> {
        let first =
            interest.patterns.get().filter(|_| self.patterns_of(interest).nth(1).is_none())?;
        self.index.hash_of_exact(first)
    }

    /// The later of a reader's two cursors, leaving out one whose slot has since been cleared or has
    /// moved to the back. A reader may well do that to each event that it takes, so one would not do.
    fn retained_cursor(&self, queue: Id) -> MaybeId {
        let sequence = |cursor: MaybeId| {
            Some(self.store.events[self.retained.event(cursor.get()?)?].sequence())
        };
        let is_behind = |&it: &MaybeId| {
            sequence(it).is_some_and(|it| it <= self.queues.backlogs[queue].replay.after)
        };
        let valid = self.queues.latest.queues[queue].retained_cursors.into_iter().filter(is_behind);
        valid.max_by_key(|&cursor| sequence(cursor)).unwrap_or(MaybeId::NONE)
    }

    /// Offers an event to a queue that keeps the latest, and first takes out any with the same tag.
    #[inline]
    pub(super) fn offer_in_place_of_older(&mut self, event: Id, id: Id, queue: Id) -> Offer {
        let tag = self.store.events[event].value().tag();
        let hash = self.index.hash_of_tag(tag);
        if let Some(entry) = self.queues.entry_with_tag(queue, &self.store, (tag, hash)) {
            self.shrink(queue, |queues, store| queues.cut_out(queue, entry, store));
        }
        if self.store.events[event].refs.weight > self.bytes_left_for(id) {
            return Offer::Overflows;
        }
        let entries_max = self.limits().queue_entries;
        self.queues.offer_latest(queue, (event, hash), &mut self.store, entries_max)
    }
}
