//! Waiters: the listeners that calls, servers, workers and watchers are made of.

use super::records::listener::{Purpose, Role};
use super::state::Stepped;
use crate::arena::{Id, Storage};
use crate::router::demand::Demand;
use crate::router::key::{ScopeId, WaitKey};
use crate::types::sizes::Count;
use crate::types::{Error, Instant, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Starts a waiter that is in no line.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn join_as_waiter(
        &mut self,
        scope: ScopeId,
        (purpose, note): (Purpose, Count),
        deadline: Instant,
    ) -> Result<WaitKey, Error> {
        let key = self.join(scope, &Demand { waits: 1, ..Demand::default() }, deadline)?;
        self.listeners[key.id].role = Role::Waiter { purpose, prev: key.id, next: key.id, note };
        Ok(WaitKey(key))
    }

    /// A waiter's purpose and note.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn waiter(&mut self, id: Id) -> (&mut Purpose, &mut Count) {
        match &mut self.listeners[id].role {
            Role::Waiter { purpose, note, .. } => (purpose, note),
            _ => panic!("the keys of waiters do not leave the bus"),
        }
    }
}
