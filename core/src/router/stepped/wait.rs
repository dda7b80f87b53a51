//! Waits: listeners that end with their first event.

use core::task::{Poll, Waker};

use super::parking::{Parking, Read};
use super::records::listener::{Listener, Role};
use super::state::Stepped;
use crate::arena::{Id, MaybeId, Storage};
use crate::index::Owner;
use crate::pattern::{Filter, Patterns};
use crate::router::demand::Demand;
use crate::router::key::{ScopeId, WaitKey};
use crate::router::outcome::State;
use crate::store::Retention;
use crate::types::{Delivery, Ended, Error, Instant, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn wait(
        &mut self,
        scope: ScopeId,
        patterns: impl Patterns,
        filter: Option<&Filter<E>>,
        deadline: Instant,
    ) -> Result<WaitKey, Error> {
        let demand = Demand::for_wait::<S>(&patterns, filter.is_some())?;
        let key = self.join(scope, &demand, deadline)?;
        self.listeners[key.id].role = Role::Wait {
            interest: self.add_interest(
                Owner { listener: key.id, queue: MaybeId::NONE },
                &patterns,
                filter,
            ),
            event: MaybeId::NONE,
        };
        self.keep_unless_crowding(key).map(WaitKey)
    }

    /// Frees a wait that has no patterns and is still listening, and returns its waker.
    #[inline]
    pub(crate) fn cancel_if_listening(&mut self, key: WaitKey) -> Option<Option<Waker>> {
        let id = self.find(key).filter(|&id| self.check_listening(id).is_ok())?;
        Some(self.release(id, Role::BARE_WAIT).0)
    }

    /// [`Self::take`] for a wait that has no patterns, and so can only end.
    #[inline]
    pub(crate) fn take_end(&mut self, key: WaitKey) -> Poll<Ended> {
        let Some(id) = self.find(key) else { return Poll::Ready(Ended::Closed) };
        let Some(reason) = self.listeners[id].state.reason() else { return Poll::Pending };
        self.release(id, Role::BARE_WAIT);
        Poll::Ready(reason)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn take(&mut self, key: WaitKey) -> Poll<Result<Delivery<E>, Ended>> {
        let Some(id) = self.find(key) else {
            return Poll::Ready(Err(Ended::Closed));
        };
        let Listener { state, role: Role::Wait { interest, event }, .. } = self.listeners[id]
        else {
            return Poll::Ready(Err(Ended::Closed));
        };
        let mut outcome = Poll::Pending;
        match (state.reason(), event.get()) {
            (_, Some(event)) => self.take_event(id, event, |it| outcome = Poll::Ready(Ok(it))),
            (Some(reason), _) => outcome = Poll::Ready(Err(reason)),
            _ => return Poll::Pending,
        }
        // The step that ended it took its waker.
        self.release(id, Role::Wait { interest, event: MaybeId::NONE });
        outcome
    }

    /// [`Self::take`] for the two common cases: it `put`s the wait's event, or the wait is open and
    /// it leaves a waker.
    #[inline(always)]
    pub(crate) fn take_or_park(
        &mut self,
        key: WaitKey,
        parking: Parking<'_>,
        put: impl FnOnce(Delivery<E>),
    ) -> Read {
        let Some(id) = self.find(key) else { return Read::Other };
        match self.listeners[id] {
            Listener { state: State::OPEN, .. } => self.park(id, parking),
            Listener { role: Role::Wait { interest, event }, .. } => {
                let Some(event) = event.get() else { return Read::Other };
                self.take_event(id, event, put);
                self.release(id, Role::Wait { interest, event: MaybeId::NONE });
                Read::Taken
            }
            _ => Read::Other,
        }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn take_event(&mut self, id: Id, event: Id, put: impl FnOnce(Delivery<E>)) {
        let weight = self.store.events[event].refs.weight;
        self.store.take(event, Retention::Pinned, self.epoch, put);
        self.refund_bytes(id, weight);
    }
}
