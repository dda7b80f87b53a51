//! Reservations: part of the byte budget, set aside for memory that is not in a queue.
//!
//! One is a wait that has been served. What it was given is an event, or else a slot with a
//! weight and no value, and it is freed as any wait is.

use super::claim::Claim;
use super::interest::Interest;
use super::listener::{Role, State};
use super::{Router, ScopeId, WaitKey};
use crate::slots::Id;
use crate::storage::Storage;
use crate::store::Grip;
use crate::{Deferred, Delivery, Error, Instant, Quantity, Tagged};

fn claim() -> Claim {
    Claim { waits: 1, ..Claim::default() }
}

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Makes room for `bytes` as a publish would, and keeps it.
    pub(crate) fn reserve(
        &mut self,
        scope: ScopeId,
        bytes: usize,
        deferred: &mut Deferred<E>,
    ) -> Result<WaitKey, Error> {
        Error::check_size(Quantity::Weight, bytes, self.limits().event_bytes)?;
        // Nothing is to be evicted for a call that then fails.
        self.check_claim(self.check_scope(scope)?.link(), &claim())?;
        if self.store.shortage(bytes, self.limits()).is_some() {
            self.make_room(bytes, deferred)?;
        }
        let key = self.join(scope, &claim(), Instant::NEVER)?;
        let slot = self.store.set_aside(bytes);
        self.serve(key.id, slot);
        Ok(WaitKey(key))
    }

    /// Keeps an event in the store, or if it has left, reserves its weight.
    pub(crate) fn reserve_for(
        &mut self,
        scope: ScopeId,
        delivery: &Delivery<E>,
        deferred: &mut Deferred<E>,
    ) -> Result<WaitKey, Error> {
        let Delivery { position, slot, .. } = *delivery;
        if position.epoch != self.epoch || !self.store.has(slot, position.sequence) {
            return self.reserve(scope, delivery.weight(), deferred);
        }
        let key = self.join(scope, &claim(), Instant::NEVER)?;
        self.serve(key.id, slot);
        Ok(WaitKey(key))
    }

    fn serve(&mut self, id: Id, event: Id) {
        self.store.events[event].load.retain(Grip::Pinned, &mut self.store.pinned);
        self.listeners[id].role = Role::Wait { interest: Interest::NONE, event: event.link() };
        self.end(id, State::SERVED);
    }
}
