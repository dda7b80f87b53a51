//! Waits: listeners that end with their first event.

use core::task::Poll;

use super::claim::Claim;
use super::listener::{Listener, Role};
use super::{Router, ScopeId, WaitKey};
use crate::index::Owner;
use crate::slots::Link;
use crate::storage::Storage;
use crate::store::Grip;
use crate::{Delivery, Ended, Error, Filter, Instant, Patterns, Tagged};

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Waits for the next event that matches one of `patterns` and passes `filter`.
    ///
    /// # Errors
    /// If there is no room, a pattern is too long, or the scope or the router has ended.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub fn wait(
        &mut self,
        scope: ScopeId,
        patterns: impl Patterns,
        filter: Option<&Filter<E>>,
        deadline: Instant,
    ) -> Result<WaitKey, Error> {
        let mut claim = Claim { waits: 1, filters: filter.is_some().into(), ..Claim::default() };
        claim.add_patterns::<S>(&patterns, 0)?;
        let key = self.join(scope, &claim, deadline)?;
        self.listeners[key.id].role = Role::Wait {
            interest: self.add_interest(
                Owner { listener: key.id, queue: Link::NONE },
                &patterns,
                filter,
            ),
            event: Link::NONE,
        };
        Ok(WaitKey(key))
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
            (_, Some(event)) => Ok(self.store.take(event, Grip::Pinned, self.epoch)),
            (Some(reason), _) => Err(reason),
            _ => return Poll::Pending,
        };
        // The step that ended it took its waker.
        self.release(id, Role::Wait { interest, event: Link::NONE });
        Poll::Ready(outcome)
    }
}
