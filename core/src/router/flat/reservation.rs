//! Reservations: served listeners that pin a slot of the store. They never wait for room.

use core::task::{Poll, Waker};

use super::state::Flat;
use crate::arena::{Id, Storage};
use crate::router::deferred::Deferred;
use crate::router::demand::Demand;
use crate::router::key::{KeyKind, ReservationKey, ScopeId};
use crate::router::outcome::State;
use crate::router::sender::{Ask, Sender};
use crate::store::Room;
use crate::types::{Ended, Error, Instant, Pool, Quantity, Tagged};

impl<E: Tagged, S: Storage> Flat<E, S> {
    /// A device that has no use for back-pressure is spared this code.
    pub(super) const CAN_RESERVE: bool = cfg!(feature = "alloc");

    pub(crate) fn reserve(
        &mut self,
        sender: &mut Sender,
        Ask { bytes, .. }: Ask<'_>,
        _: Option<&Waker>,
        deferred: &mut Deferred<E>,
    ) -> Result<Poll<ReservationKey>, Error> {
        if !Self::CAN_RESERVE {
            return Err(Error::Full { pool: Pool::HoldingPatterns, capacity: 0 });
        }
        Error::check_size(Quantity::Weight, bytes, self.limits().event_bytes)?;
        // Nothing is to be evicted for a call that then fails.
        self.check_scope(sender.scope)?;
        self.check_room(&Demand::for_sender())?;
        self.make_room(Room::for_event(bytes), deferred)?;
        let key = self.join_as_reservation(sender.scope)?;
        self.listeners[key.0.id].set_slot(self.store.set_aside(bytes));
        Ok(Poll::Ready(key))
    }

    pub(crate) fn grow(
        &mut self,
        sender: &mut Sender,
        more: usize,
        _: Option<&Waker>,
        deferred: &mut Deferred<E>,
    ) -> Result<Poll<()>, Error> {
        self.check_scope(sender.scope)?;
        let id = sender.reservation.and_then(|key| self.find(key)).ok_or(Ended::Closed)?;
        let bytes = self.store.events[self.listeners[id].slot()].refs.weight.saturating_add(more);
        Error::check_size(Quantity::Weight, bytes, self.limits().event_bytes)?;
        self.make_room_beside(id, bytes, deferred)?;
        self.store.unpin(self.listeners[id].slot());
        self.listeners[id].set_slot(self.store.set_aside(bytes));
        Ok(Poll::Ready(()))
    }

    /// Sees to it that there is room for `bytes` once a reservation has been given back.
    pub(super) fn make_room_beside(
        &mut self,
        id: Id,
        bytes: usize,
        deferred: &mut Deferred<E>,
    ) -> Result<(), Error> {
        let reserved = self.store.room_set_aside(self.listeners[id].slot());
        self.make_room(Room::for_event(bytes).minus(reserved), deferred)
    }

    #[cfg(feature = "alloc")]
    pub(crate) fn pin(
        &mut self,
        scope: ScopeId,
        delivery: &crate::types::Delivery<E>,
    ) -> Result<Option<ReservationKey>, Error> {
        let (position, slot) = (delivery.position, Id(delivery.slot));
        if position.epoch != self.epoch || !self.store.has(slot, position.sequence) {
            return Ok(None);
        }
        let key = self.join_as_reservation(scope)?;
        self.store.events[slot]
            .refs
            .retain(crate::store::Retention::Pinned, &mut self.store.pinned);
        self.listeners[key.0.id].set_slot(slot);
        Ok(Some(key))
    }

    fn join_as_reservation(&mut self, scope: ScopeId) -> Result<ReservationKey, Error> {
        let key = self.join(scope, KeyKind::Reservation, &Demand::for_sender(), Instant::NEVER)?;
        self.end(key.id, State::SERVED);
        Ok(ReservationKey(key))
    }
}
