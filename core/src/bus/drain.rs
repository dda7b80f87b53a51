//! Bringing work to an orderly end, and moving the time at which it ends.

use super::handle::Bus;
use super::host::Host;
use super::scope::Scope;
use super::ticked::Ticked;
use super::trace::trace;
use crate::router::ScopeId;
use crate::types::{Deadline, Error, Instant, Pool};

impl<H: Host> Scope<H> {
    /// Moves the scope's deadline either way, though not past that of a scope around it. All that is in
    /// the scope follows, and keeps any deadline of its own. A drain's deadline can only come forward.
    ///
    /// It takes time in proportion to what is in the scope, and releases the lock between steps.
    ///
    /// # Errors
    /// If the scope or the bus has ended. Inline storage has room for this only if it has some for
    /// [`quotas`](crate::Limits::quotas).
    pub fn set_deadline(&self, deadline: impl Into<Deadline>) -> Result<(), Error> {
        let (deadline, now) = (Ticked::of::<H>(deadline), self.bus.host.now());
        self.bus.retry(|router, _| {
            let deadline = Bus::<H>::start_clock(router, now, deadline);
            router.stepped_for(Pool::Quotas)?.set_scope_deadline(self.id, deadline)
        })
    }

    /// Lets the work in this scope, and in those inside it, finish by `deadline`.
    ///
    /// - New scopes, waits, subscriptions, timers and calls are refused with
    ///   [`Ended::Drained`](crate::Ended::Drained). Publishing goes on, so that replies can go out.
    /// - Subscriptions stop listening, and end with that reason once they have been read. Periodic timers end
    ///   now, and a server does when its last call has.
    /// - Waits, requests, calls and one-shot timers go on, as do gathers and subscriptions that have a deadline.
    ///   What is left of them ends at `deadline`, which becomes the scope's if it is earlier.
    ///
    /// It returns without waiting for any of that, and does nothing to a scope that has ended.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tagbus_std::{Bus, Ended, Limits, RecvError};
    ///
    /// let bus = Bus::new(Limits::default());
    /// let service = bus.scope("service")?;
    /// let mut jobs = service.subscribe("job", 100)?;
    /// bus.publish("job")?;
    ///
    /// service.drain(Duration::from_secs(10))?;
    /// bus.publish("job")?; // too late for this service
    /// assert!(jobs.try_recv()?.is_some());
    /// assert_eq!(jobs.try_recv(), Err(RecvError::Ended(Ended::Drained)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the storage is inline and has no room for [`quotas`](crate::Limits::quotas), or with
    /// [`Error::Busy`] deep inside wakers and drops that call the bus.
    pub fn drain(&self, deadline: impl Into<Deadline>) -> Result<(), Error> {
        self.bus.drain_scope(self.id, Bus::<H>::resolve(deadline.into(), self.bus.now()))
    }
}

impl<H: Host> Bus<H> {
    /// [Drains](Scope::drain) every scope, and refuses new ones. Once the tasks that use the bus have
    /// finished, drop it or [shut it down](Self::shutdown).
    ///
    /// # Errors
    /// As for [`Scope::drain`].
    pub fn drain(&self, deadline: impl Into<Deadline>) -> Result<(), Error> {
        self.host.lock(|state| state.router.stepped_for(Pool::Quotas)?.refuse_new_scopes())?;
        trace!(debug, "the bus is draining");
        let (deadline, mut cursor) = (Self::resolve(deadline.into(), self.now()), Some(0));
        while cursor.is_some() {
            if let Some(scope) =
                self.host.lock(|state| state.router.known_stepped().next_outermost(&mut cursor))
            {
                self.drain_scope(scope, deadline)?;
            }
        }
        Ok(())
    }

    fn drain_scope(&self, scope: ScopeId, deadline: Instant) -> Result<(), Error> {
        match self.retry(|router, _| router.stepped_for(Pool::Quotas)?.drain_scope(scope, deadline))
        {
            Err(Error::Ended(_)) => Ok(()),
            outcome => outcome,
        }
    }
}
