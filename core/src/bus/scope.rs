//! The handle to a scope, through which everything else is made.

use core::fmt;

use super::handle::Bus;
use super::host::Host;
use super::ticked::Ticked;
use crate::router::{Aim, Gauge, Goal, ScopeId};
use crate::types::{Deadline, Ended, Error, Instant, Label, Pool, Quota};

impl<H: Host> Bus<H> {
    /// Opens a scope with no quota and no deadline.
    ///
    /// # Errors
    /// If there is no room, or the bus has been shut down.
    #[inline]
    pub fn scope(&self, label: impl Into<Label>) -> Result<Scope<H>, Error> {
        Scope::open_plain(self, None, label.into())
    }

    /// Opens a scope with a quota and a deadline.
    ///
    /// At the deadline, all that the scope owns ends with [`Ended::ScopeTimedOut`] and the
    /// scope refuses new work. What had arrived by then stays readable until it is closed.
    ///
    /// # Errors
    /// If there is no room, or the bus has been shut down.
    pub fn scope_with(
        &self,
        label: impl Into<Label>,
        quota: Quota,
        deadline: impl Into<Deadline>,
    ) -> Result<Scope<H>, Error> {
        Scope::open(self, None, label.into(), quota, Ticked::of::<H>(deadline))
    }

    /// Closes a scope by its id, as when a report shows that it was forgotten. Returns
    /// whether it was open.
    ///
    /// The caller frees all that the scope owns, in steps. Other calls go on meanwhile.
    pub fn close_scope(&self, id: ScopeId) -> bool {
        if !Self::HAS_FAST_PATHS {
            return self.run_towards(Aim::TornDown(id), |router| router.close_scope(id));
        }
        let (was_open, unreached) = self.host.lock(|state| {
            let goal = Goal { aim: Aim::TornDown(id), ..state.router.goal() };
            let was_open = state.router.close_scope(id);
            (was_open, state.router.known_stepped().has_cleanup().then_some(goal))
        });
        if let Some(goal) = unreached {
            self.catch_up(goal);
        }
        was_open
    }
}

/// The owner of waits, subscriptions, timers and inner scopes. Dropping it frees them all.
///
/// That includes those whose handles were forgotten, and what they had received. Handles
/// that remain end with [`Ended::Closed`], unless the scope is [detached](Self::detach) in
/// place of being dropped. For one handle by itself, there are [`Bus::wait`], [`Bus::subscribe`] and
/// [`Bus::gather`].
///
/// ```
/// use tagbus_std::{Block, Bus, Ended, Limits, Quota};
///
/// let bus = Bus::<&str>::new(Limits::default());
/// let connection = bus.scope_with("connection", Quota::UNLIMITED.waits(100), None)?;
/// let reply = connection.wait("reply", None)?;
///
/// drop(connection);
/// assert_eq!(reply.block(), Err(Ended::Closed));
/// # Ok::<(), tagbus_std::Error>(())
/// ```
#[must_use = "dropping a scope closes it"]
pub struct Scope<H: Host> {
    pub(super) bus: Bus<H>,
    pub(super) id: ScopeId,
}

impl<H: Host> Scope<H> {
    pub(super) fn open(
        bus: &Bus<H>,
        parent: Option<ScopeId>,
        label: Label,
        quota: Quota,
        deadline: Ticked,
    ) -> Result<Self, Error> {
        let now = bus.host.now();
        let id = bus.retry(|router, _| {
            let deadline = Bus::<H>::start_clock(router, now, deadline);
            router.open_scope(parent, label.clone(), quota, deadline)
        })?;
        Ok(Self { bus: bus.clone(), id })
    }

    /// Opens a scope with no quota and no deadline of its own.
    #[cfg_attr(feature = "alloc", inline(always))]
    fn open_plain(bus: &Bus<H>, parent: Option<ScopeId>, label: Label) -> Result<Self, Error> {
        match Bus::<H>::HAS_FAST_PATHS.then(|| Self::open_at_once(bus, parent, &label)) {
            Some(Some(id)) => Ok(Self { bus: bus.clone(), id }),
            _ => Self::open(bus, parent, label, Quota::UNLIMITED, Ticked::NEVER),
        }
    }

    /// For a scope that there is room for, and that needs no reading of the clock.
    #[inline]
    fn open_at_once(bus: &Bus<H>, parent: Option<ScopeId>, label: &Label) -> Option<ScopeId> {
        bus.host.lock(
            #[inline(always)]
            |state| {
                let router = state.router.stepped()?;
                parent.is_none_or(|parent| router.is_timeless(parent)).then_some(())?;
                router.open_scope(parent, label.clone(), Quota::UNLIMITED, Instant::NEVER).ok()
            },
        )
    }

    /// Opens a scope inside this one. It is closed with this one, and shares its quota and
    /// deadline.
    ///
    /// # Errors
    /// If there is no room, scopes are 32 deep already, or this scope or the bus has ended.
    #[inline]
    pub fn scope(&self, label: impl Into<Label>) -> Result<Self, Error> {
        Self::open_plain(&self.bus, Some(self.id), label.into())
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
        Self::open(&self.bus, Some(self.id), label.into(), quota, Ticked::of::<H>(deadline))
    }

    /// Closes the scope now, as dropping it would. It then refuses new work.
    pub fn close(&self) {
        self.bus.close_scope(self.id);
    }

    /// Leaves the scope open for as long as anything is in it, so that its handles own it. Returns the
    /// id by which it can still be [closed](Bus::close_scope). A [`send`](Self::send) is in a scope only
    /// while it waits, so finish that first.
    ///
    /// ```
    /// use tagbus_std::{Bus, Error, Limits, Quota, Subscription};
    ///
    /// fn orders(bus: &Bus) -> Result<Subscription, Error> {
    ///     let scope = bus.scope_with("client", Quota::UNLIMITED.event_bytes(1 << 20), None)?;
    ///     let orders = scope.subscribe("order", 100)?;
    ///     scope.detach();
    ///     Ok(orders)
    /// }
    /// assert_eq!(orders(&Bus::new(Limits::default()))?.try_recv(), Ok(None));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn detach(self) -> ScopeId {
        self.bus.run(|router| router.detach_scope(self.id));
        self.disown()
    }

    /// Drops the handle, and leaves the scope as it is.
    pub(super) fn disown(mut self) -> ScopeId {
        core::mem::replace(&mut self.id, ScopeId::NOWHERE)
    }

    /// Why the scope refuses new work, if it does.
    pub fn ended(&self) -> Option<Ended> {
        let now = self.bus.host.now();
        self.bus.run(|router| {
            router.advance(now);
            router.scope_ended(self.id)
        })
    }

    /// How much of a pool the scope and those inside it use, with its quota as the capacity.
    /// It is `None` if the scope's own quota does not cap that pool, or the scope is closed.
    pub fn gauge(&self, pool: Pool) -> Option<Gauge> {
        self.bus.host.lock(|state| state.router.stepped()?.quota_gauge(self.id, pool))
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
