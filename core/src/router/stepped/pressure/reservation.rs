//! Reservations: room that is taken ahead of an event, or for memory that is not in a queue.
//!
//! One is a listener that has been served. What it was given is a slot with a weight and no
//! value, or else an event that is in the store already.

use core::task::{Poll, Waker};

use super::admission::{Applicant, Subject};
use crate::arena::{Id, MaybeId, Storage};
use crate::router::deferred::Deferred;
use crate::router::demand::Demand;
use crate::router::key::ReservationKey;
use crate::router::outcome::State;
use crate::router::sender::{Ask, Sender};
use crate::router::stepped::records::listener::Role;
use crate::router::stepped::records::pressure::Need;
use crate::router::stepped::state::Stepped;
use crate::store::Room;
use crate::types::{Ended, Error, Instant, Pool, Quantity, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// A device that has no use for back-pressure is spared this code too.
    pub(crate) const CAN_RESERVE: bool = S::PARTS.pressure || cfg!(feature = "alloc");

    /// Makes room as a publish would, and keeps it. Given no waker, it does not wait.
    pub(crate) fn reserve(
        &mut self,
        sender: &mut Sender,
        Ask { tag, bytes, needs_evictable_room }: Ask<'_>,
        waker: Option<&Waker>,
        deferred: &mut Deferred<E>,
    ) -> Result<Poll<ReservationKey>, Error> {
        if !Self::CAN_RESERVE {
            return Err(self.full(Pool::HoldingPatterns));
        }
        Error::check_size(Quantity::Weight, bytes, self.limits().event_bytes)?;
        // Nothing is to be evicted for a call that then fails. A ticket's slot can be used again.
        let scope = self.check_scope(sender.scope)?;
        if sender.ticket.is_none() {
            self.check_demand(scope.some(), &Demand::for_sender())?;
        }
        self.check_byte_quota(scope, bytes)?;
        let need = Need { room: Room::for_event(bytes), is_event: false };
        let is_hopeless =
            needs_evictable_room && self.store.lasting_shortage(need.room, self.limits()).is_some();
        let applicant = match waker {
            Some(_) if !is_hopeless => self.applicant(sender, need)?,
            _ => Applicant::IMPATIENT,
        };
        let subject = tag.map_or(Subject::Unknown, Subject::Tag);
        if let Err(blocked) = self.find_room(subject, need, applicant, deferred) {
            return self.stand_in_line(sender, blocked, applicant, waker);
        }

        self.hand_in_ticket(sender);
        let key = self.join(sender.scope, &Demand::for_sender(), Instant::NEVER)?;
        self.end(key.id, State::SERVED);
        let queue = tag.filter(|_| S::PARTS.pressure).and_then(|tag| self.tightest_queue_for(tag));
        self.set_aside(key.id, bytes, queue);
        Ok(Poll::Ready(ReservationKey(key)))
    }

    /// Adds `more` bytes to the sender's reservation. Given no waker, it does not wait.
    pub(crate) fn grow(
        &mut self,
        sender: &mut Sender,
        more: usize,
        waker: Option<&Waker>,
        deferred: &mut Deferred<E>,
    ) -> Result<Poll<()>, Error> {
        let scope = self.check_scope(sender.scope)?;
        let id = sender.reservation.and_then(|key| self.find(key)).ok_or(Ended::Closed)?;
        let bytes = self.weight_of(id).saturating_add(more);
        Error::check_size(Quantity::Weight, bytes, self.limits().event_bytes)?;
        self.check_byte_quota(scope, more)?;
        let need = Need { room: Room::for_event(bytes).minus(self.room_of(id)), is_event: false };
        let applicant = match waker {
            Some(_) => self.applicant(sender, need)?,
            None => Applicant::IMPATIENT,
        };
        if let Err(blocked) = self.find_room(Subject::Unknown, need, applicant, deferred) {
            return self.stand_in_line(sender, blocked, applicant, waker);
        }

        self.hand_in_ticket(sender);
        let queue = self.promise_to(id).get();
        self.give_back_room(id);
        self.set_aside(id, bytes, queue);
        Ok(Poll::Ready(()))
    }

    /// Pins an event, unless it has left the store.
    #[cfg(feature = "alloc")]
    pub(crate) fn pin(
        &mut self,
        scope: crate::router::key::ScopeId,
        delivery: &crate::types::Delivery<E>,
    ) -> Result<Option<ReservationKey>, Error> {
        let (position, slot) = (delivery.position, Id(delivery.slot));
        if position.epoch != self.epoch || !self.store.has(slot, position.sequence) {
            return Ok(None);
        }
        let weight = self.store.events[slot].refs.weight;
        self.check_byte_quota(self.check_scope(scope)?, weight)?;
        let key = self.join(scope, &Demand::for_sender(), Instant::NEVER)?;
        self.end(key.id, State::SERVED);
        self.store.events[slot]
            .refs
            .retain(crate::store::Retention::Pinned, &mut self.store.pinned);
        self.listeners[key.id].role = Role::Reservation { slot, promised_by: MaybeId::NONE };
        self.charge_bytes(key.id, weight);
        Ok(Some(ReservationKey(key)))
    }

    fn set_aside(&mut self, id: Id, bytes: usize, queue: Option<Id>) {
        let promised_by = queue.map_or(MaybeId::NONE, Id::some);
        self.listeners[id].role =
            Role::Reservation { slot: self.store.set_aside(bytes), promised_by };
        self.charge_bytes(id, bytes);
        if let Some(queue) = queue {
            let promised = &mut self.pressure.gates[queue].promised;
            *promised = promised.plus(Room::for_event(bytes));
            self.review_gate(queue);
        }
    }

    /// Undoes [`Self::set_aside`].
    pub(crate) fn give_back_room(&mut self, id: Id) {
        self.withdraw_promise(id);
        self.refund_bytes(id, self.weight_of(id));
        self.store.unpin(self.slot_of(id));
    }

    pub(super) fn withdraw_promise(&mut self, id: Id) {
        if let Some(queue) = self.promise_to(id).get() {
            let room = Room::for_event(self.weight_of(id));
            let promised = &mut self.pressure.gates[queue].promised;
            *promised = promised.minus(room);
            self.review_gate(queue);
            self.listeners[id].role =
                Role::Reservation { slot: self.slot_of(id), promised_by: MaybeId::NONE };
        }
    }

    /// The queue that has promised a reservation a place, unless a later one has its slot by now.
    pub(crate) fn promise_to(&self, id: Id) -> MaybeId {
        let (true, Role::Reservation { promised_by, .. }) =
            (S::PARTS.pressure, self.listeners[id].role)
        else {
            return MaybeId::NONE;
        };
        let subscription = promised_by.get().and_then(|queue| self.subscription_of(queue));
        let is_older = |other: Id| self.listeners[other].serial < self.listeners[id].serial;
        if subscription.is_some_and(is_older) { promised_by } else { MaybeId::NONE }
    }

    /// The room that giving a reservation back would free at once.
    pub(super) fn room_of(&self, id: Id) -> Room {
        self.store.room_set_aside(self.slot_of(id))
    }

    fn weight_of(&self, id: Id) -> usize {
        self.store.events[self.slot_of(id)].refs.weight
    }

    fn slot_of(&self, id: Id) -> Id {
        match self.listeners[id].role {
            Role::Reservation { slot, .. } => slot,
            _ => panic!("a reservation's key names a reservation"),
        }
    }
}
