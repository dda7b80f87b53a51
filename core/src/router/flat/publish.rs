//! A publish: it finds room, stores the event and hands it out, all in one call.

use core::task::{Poll, Waker};

use super::state::Flat;
use crate::arena::{Id, SlotSet, Storage};
use crate::router::deferred::Deferred;
use crate::router::key::{KeyKind, SubscriptionKey, WaitKey};
use crate::router::outcome::State;
use crate::router::sender::Sender;
use crate::store::{Largest, Measure, Offer, Retention, Room};
use crate::types::{Ended, Error, Gap, Overflow, Position, Tagged};

impl<E: Tagged, S: Storage> Flat<E, S> {
    pub(crate) fn publish_lent(
        &mut self,
        lent: &mut Option<E>,
        deferred: &mut Deferred<E>,
    ) -> Result<Position, Error> {
        self.deliver(lent, SlotSet::EMPTY, deferred).map(|_| self.position())
    }

    pub(crate) fn publish_request(
        &mut self,
        lent: &mut Option<E>,
        asker: WaitKey,
        deferred: &mut Deferred<E>,
    ) -> Result<Position, Error> {
        if self.deliver(lent, SlotSet::EMPTY, deferred)?.is_empty()
            && let Some(asker) = self.find(asker)
        {
            self.end(asker, State::ended(Ended::Unheard));
        }
        Ok(self.position())
    }

    /// There are no lines to wait in, so a sender that finds no room is refused.
    pub(crate) fn send(
        &mut self,
        sender: &mut Sender,
        lent: &mut Option<E>,
        except: Option<SubscriptionKey>,
        _: &Waker,
        deferred: &mut Deferred<E>,
    ) -> Result<Poll<Position>, Error> {
        self.check_scope(sender.scope)?;
        let Some(event) = lent else { return Ok(Poll::Pending) };
        if Self::CAN_RESERVE
            && let Some(id) = sender.reservation.and_then(|key| self.find(key))
        {
            self.make_room_beside(id, self.store.check(event, self.limits())?, deferred)?;
            self.release(SlotSet::of(id));
        }
        let except = except.and_then(|key| self.find(key)).map_or(SlotSet::EMPTY, SlotSet::of);
        self.deliver(lent, except, deferred).map(|_| Poll::Ready(self.position()))
    }

    /// Takes the event only if it is accepted. Returns the listeners that it was for.
    fn deliver(
        &mut self,
        lent: &mut Option<E>,
        except: SlotSet,
        deferred: &mut Deferred<E>,
    ) -> Result<SlotSet, Error> {
        self.check_running()?;
        let Some(event) = lent else { return Ok(SlotSet::EMPTY) };
        let weight = self.store.check(event, self.limits())?;
        self.make_room(Room::for_event(weight), deferred)?;
        let recipients = self.patterns.matching(event.tag(), self.open - except);
        let Some(event) = lent.take() else { return Ok(SlotSet::EMPTY) };

        let event = self.store.insert(event, weight, self.now, self.serial);
        for id in recipients {
            let listener = &mut self.listeners[id];
            if S::PARTS.queues && listener.kind == KeyKind::Subscription {
                self.enqueue(event, id);
            } else {
                listener.set_slot(event);
                self.store.events[event].refs.retain(Retention::Pinned, &mut self.store.pinned);
                self.end(id, State::SERVED);
            }
        }
        self.store.release(event, Retention::Evictable);
        Ok(recipients)
    }

    fn enqueue(&mut self, event: Id, id: Id) {
        let (queue, entries_max) = (self.listeners[id].slot(), self.limits().queue_entries);
        // An eviction for an earlier recipient may have ended it.
        while self.open.has(id) {
            let refs = &mut self.store.events[event].refs;
            let backlog = &self.queues.backlogs[queue];
            let drops_oldest =
                backlog.overflow == Overflow::DropOldest && refs.weight <= backlog.bytes_max;
            match self.queues.offer(queue, (event, refs), &mut self.store.pinned, entries_max) {
                Offer::Queued => return self.notify(id),
                Offer::Overflows if drops_oldest => self.queues.drop_oldest(queue, &mut self.store),
                Offer::NoEntry if self.evict(Measure::Events) && self.open.has(id) => {}
                Offer::Overflows | Offer::NoEntry => {
                    self.queues.miss(queue);
                    return self.after_loss(id);
                }
            }
        }
    }

    /// Tells a subscription's reader of a gap at the end of its queue.
    fn after_loss(&mut self, id: Id) {
        if self.queues.backlogs[self.listeners[id].slot()].overflow == Overflow::Close {
            self.end(id, State::ended(Ended::Overflowed));
        }
        self.notify(id);
    }

    /// Evicts from the largest backlog until the store has `room`.
    pub(super) fn make_room(
        &mut self,
        room: Room,
        deferred: &mut Deferred<E>,
    ) -> Result<(), Error> {
        while let Some(pool) = self.store.shortage(room, self.limits()) {
            if !deferred.has_room() {
                return Err(Error::Busy);
            } else if self.drop_a_dead_event(deferred) {
                continue;
            }
            let lasting = self.store.lasting_shortage(room, self.limits());
            if !S::PARTS.queues || lasting.is_some() || !self.evict(pool.into()) {
                let pool = lasting.unwrap_or(pool);
                return Err(Error::Full { pool, capacity: self.limits().capacity(pool) });
            }
        }
        Ok(())
    }

    /// Returns false if no backlog has an event to lose.
    fn evict(&mut self, measure: Measure) -> bool {
        let Largest::Found(queue) = self.queues.largest(measure) else { return false };
        let backlog = &self.queues.backlogs[queue];
        if backlog.overflow == Overflow::Close {
            // Its reader must not see an event after a gap.
            self.end(backlog.owner(), State::ended(Ended::Overflowed));
            self.queues.discard(queue);
            self.free_discarded();
        } else {
            self.queues.drop_oldest(queue, &mut self.store);
        }
        true
    }

    pub(super) fn free_discarded(&mut self) {
        while self.queues.discarded_len > 0 {
            self.queues.free_one_discarded(&mut self.store);
        }
    }

    pub(crate) fn publish_gap(&mut self, gap: Gap) -> Result<Position, Error> {
        self.check_running()?;
        if gap != Gap::Lost(0) {
            self.store.sequence = self.store.sequence.checked_add(1).ok_or(Error::Exhausted)?;
            self.gaps_published.add(1);
            for id in self.open {
                if self.listeners[id].kind == KeyKind::Subscription {
                    self.queues.add_gap(self.listeners[id].slot(), gap.into());
                    self.after_loss(id);
                }
            }
        }
        Ok(self.position())
    }

    pub(crate) fn would_hear(&mut self, tag: &str) -> Result<bool, Error> {
        Ok(tag.len() <= self.limits().tag_len_max()
            && !self.patterns.matching(tag, self.open).is_empty())
    }

    pub(crate) fn needs_exact_stamps(&self) -> bool {
        S::PARTS.queues && self.queues.timestamped > 0
    }
}
