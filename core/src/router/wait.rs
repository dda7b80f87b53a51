//! Waits: listeners that end with their first event.

use core::task::Poll;

use super::key::{ScopeId, WaitKey};
use super::records::account::Demand;
use super::records::listener::{Listener, Role};
use super::state::Router;
use crate::arena::{MaybeId, Storage};
use crate::index::Owner;
use crate::pattern::{Filter, Patterns};
use crate::store::Retention;
use crate::types::{Delivery, Ended, Error, Instant, Tagged};

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Waits for the next event that matches one of `patterns` and passes `filter`.
    ///
    /// # Errors
    /// If there is no room, a pattern is too long, or the scope or the router has ended.
    #[inline]
    pub fn wait(
        &mut self,
        scope: ScopeId,
        patterns: impl Patterns,
        filter: Option<&Filter<E>>,
        deadline: Instant,
    ) -> Result<WaitKey, Error> {
        let mut demand = Demand { waits: 1, filters: filter.is_some().into(), ..Demand::default() };
        demand.add_patterns::<S>(&patterns, 0)?;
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

    /// Takes a wait's outcome, if it has one, and frees the wait.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub fn take(&mut self, key: WaitKey) -> Poll<Result<Delivery<E>, Ended>> {
        let Some(id) = self.find(key) else {
            return Poll::Ready(Err(Ended::Closed));
        };
        let Listener { state, role: Role::Wait { interest, event }, .. } = self.listeners[id]
        else {
            return Poll::Ready(Err(Ended::Closed));
        };
        let outcome = match (state.reason(), event.get()) {
            (_, Some(event)) => {
                let weight = self.store.events[event].refs.weight;
                let delivery = self.store.take(event, Retention::Pinned, self.epoch);
                self.refund_bytes(id, weight);
                Ok(delivery)
            }
            (Some(reason), _) => Err(reason),
            _ => return Poll::Pending,
        };
        // The step that ended it took its waker.
        self.release(id, Role::Wait { interest, event: MaybeId::NONE });
        Poll::Ready(outcome)
    }
}
