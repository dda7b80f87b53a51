//! The handle to a scope, through which everything else is made.

use core::fmt;

use super::{Bus, Host};
use crate::{Deadline, Ended, Error, Label, Quota, ScopeId};

/// The owner of waits, subscriptions, timers and inner scopes. Dropping it frees them all.
///
/// That includes those whose handles were forgotten, and what they had received. Handles
/// that remain end with [`Ended::Closed`], so keep the scope for as long as they are wanted:
/// move it into a task along with them, and lend it to a function that returns one.
#[must_use = "dropping a scope closes it"]
pub struct Scope<H: Host> {
    pub(crate) bus: Bus<H>,
    pub(crate) id: ScopeId,
}

impl<H: Host> Scope<H> {
    pub(super) fn open(
        bus: &Bus<H>,
        parent: Option<ScopeId>,
        label: Label,
        quota: Quota,
        deadline: Deadline,
    ) -> Result<Self, Error> {
        let id = bus.register(deadline, |router, deadline| {
            router.open_scope(parent, label.clone(), quota, deadline)
        })?;
        Ok(Self { bus: bus.clone(), id })
    }

    /// Opens a scope inside this one. It is closed with this one, and shares its quota and
    /// deadline.
    ///
    /// # Errors
    /// If there is no room, scopes are 32 deep already, or this scope or the bus has ended.
    pub fn scope(&self, label: impl Into<Label>) -> Result<Self, Error> {
        self.scope_with(label, Quota::UNLIMITED, None)
    }

    /// Opens a scope inside this one with a further quota and deadline, as in
    /// [`Bus::scope_with`].
    ///
    /// # Errors
    /// As for [`scope`](Self::scope).
    pub fn scope_with(
        &self,
        label: impl Into<Label>,
        quota: Quota,
        deadline: impl Into<Deadline>,
    ) -> Result<Self, Error> {
        Self::open(&self.bus, Some(self.id), label.into(), quota, deadline.into())
    }

    /// Closes the scope now, as dropping it would. It then refuses new work.
    pub fn close(&self) {
        self.bus.close_scope(self.id);
    }

    /// Why the scope refuses new work, if it does.
    pub fn ended(&self) -> Option<Ended> {
        let now = self.bus.host.now();
        self.bus.run(|router| {
            router.advance(now);
            router.scope_ended(self.id)
        })
    }

    /// Its name in reports and for [`Bus::close_scope`].
    pub fn id(&self) -> ScopeId {
        self.id
    }

    /// The bus that it is on.
    pub fn bus(&self) -> &Bus<H> {
        &self.bus
    }
}

impl<H: Host> Drop for Scope<H> {
    fn drop(&mut self) {
        self.close();
    }
}

impl<H: Host> fmt::Debug for Scope<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(&self.id).finish()
    }
}
