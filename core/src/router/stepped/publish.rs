//! Admission: an event gets its sequence number and joins the queue, or is refused whole.

use super::state::Stepped;
use crate::arena::{Id, MaybeId, Storage};
use crate::router::deferred::Deferred;
use crate::router::key::WaitKey;
use crate::store::{Recorded, Room};
use crate::types::{Error, Position, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Takes the event only if it is accepted, so that a refused one is not dropped under a lock.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn publish_lent(
        &mut self,
        lent: &mut Option<E>,
        deferred: &mut Deferred<E>,
    ) -> Result<Position, Error> {
        let weight = lent.as_ref().map(|event| self.admit(event, deferred)).transpose()?;
        if let Some((event, weight)) = lent.take().zip(weight) {
            self.accept(event, weight);
        }
        Ok(self.position())
    }

    /// Publishes a request, for which `asker` is waiting.
    pub(crate) fn publish_request(
        &mut self,
        lent: &mut Option<E>,
        asker: WaitKey,
        deferred: &mut Deferred<E>,
    ) -> Result<Position, Error> {
        // The cursor knows only its current event, so this one has to be that.
        self.check_delivered()?;
        let position = self.publish_lent(lent, deferred)?;
        self.cursor.asker = self.find(asker).map_or(MaybeId::NONE, Id::some);
        Ok(position)
    }

    #[inline]
    pub(crate) fn needs_exact_stamps(&self) -> bool {
        self.queues.timestamped > 0
    }

    /// Makes sure that `event` can be accepted next. Returns its weight.
    #[inline]
    fn admit(&mut self, event: &E, deferred: &mut Deferred<E>) -> Result<usize, Error> {
        let weight = self.check_event(event)?;
        let room = Room::for_event(weight);
        if self.has_back_pressure() {
            self.admit_at_once(event, room, deferred)?;
        } else if self.store.shortage(room, self.limits()).is_some() {
            self.make_room(room, deferred)?;
        }
        Ok(weight)
    }

    #[inline]
    pub(super) fn check_event(&self, event: &E) -> Result<usize, Error> {
        self.check_running()?;
        self.store.check(event, self.limits())
    }

    /// Stores an event that has been admitted.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn accept(&mut self, event: E, weight: usize) {
        let id = self.store.accept(event, weight, self.now, self.serial);
        if self.keeps_history() {
            self.history.record(&mut self.store, Recorded::Event(id), self.storage.limits());
        }
    }

    #[inline]
    pub(super) fn keeps_history(&self) -> bool {
        S::PARTS.history && self.limits().history_events > 0
    }
}
