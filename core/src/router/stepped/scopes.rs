//! Scopes: the tree of owners, and its teardown.
//!
//! Closing marks a scope and lists it. From then on, it and everything under it count as
//! gone, while later steps release them from the leaves up.

use super::records::scope::ScopeSlot;
use super::state::Stepped;
use crate::arena::{Id, MaybeId, Serial, Storage, ZeroOption, list};
use crate::router::deferred::Deferred;
use crate::router::demand::Demand;
use crate::router::key::ScopeId;
use crate::types::{Ended, Error, Instant, Label, Quantity, Quota, Tagged};

/// Bounds every walk towards the root.
const DEPTH_MAX: usize = 32;

fn one_scope() -> Demand {
    Demand { scopes: 1, ..Demand::default() }
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn open_scope(
        &mut self,
        parent: Option<ScopeId>,
        label: Label,
        quota: Quota,
        mut deadline: Instant,
    ) -> Result<ScopeId, Error> {
        self.check_running()?;
        if S::PARTS.quotas && self.is_draining {
            return Err(Ended::Drained.into());
        }
        let (mut parent_id, mut depth, own_deadline) = (MaybeId::NONE, 1, deadline);
        if let Some(parent) = parent {
            let parent = self.check_scope(parent)?;
            self.check_not_draining(parent)?;
            parent_id = parent.some();
            depth += self.scopes[parent].depth;
            deadline = deadline.min(self.scopes[parent].deadline);
        }
        Error::check_size(Quantity::ScopeDepth, depth.into(), DEPTH_MAX)?;
        let demand = Demand::for_scope(quota);
        self.check_demand(parent_id, &demand)?;
        let serial = self.next_serial()?.get();

        self.charge(parent_id, &one_scope());
        let mut account = self.account_of(parent_id);
        if S::PARTS.quotas && demand.quotas > 0 {
            account = self.open_account(quota, account);
        }
        // A vacant slot has no children and no listeners.
        let (id, slot) = self.scopes.occupy();
        (slot.serial, slot.deadline, slot.depth) = (Serial(serial), deadline, depth);
        (slot.parent, slot.account, slot.is_closed) = (parent_id, account, false);
        (slot.is_draining, slot.is_detached) = (false, false);
        slot.label = ZeroOption::Some(label);
        self.keep_uncapped(id.index(), own_deadline);
        if let Some(parent) = parent_id.get() {
            let mut children = self.scopes[parent].children;
            list::push(&mut children, self.scopes.all_mut(), id, |scope| &mut scope.siblings);
            self.scopes[parent].children = children;
        }
        Ok(ScopeId::new(id, serial))
    }

    pub(crate) fn close_scope(&mut self, scope: ScopeId) -> bool {
        let Some(id) = self.find_scope(scope) else {
            return false;
        };
        // A device is spared a second copy of this code.
        if cfg!(feature = "alloc") && self.scopes[id].is_empty() {
            self.free_scope(id);
            return true;
        }
        self.scopes[id].is_closed = true;
        list::push(&mut self.closing, self.scopes.all_mut(), id, |scope| &mut scope.closing);
        true
    }

    /// Has a scope be freed as soon as nothing is left in it, which may be now.
    pub(crate) fn detach_scope(&mut self, scope: ScopeId) {
        if let Some(id) = self.find_scope(scope) {
            self.scopes[id].is_detached = true;
            self.free_if_abandoned = Some(Self::free_if_abandoned);
            self.free_if_abandoned(id);
        }
    }

    /// Whether a scope is open and has no deadline, so that no call on it needs the time.
    #[inline]
    pub(crate) fn is_timeless(&self, scope: ScopeId) -> bool {
        self.find_scope(scope).is_some_and(|id| self.scopes[id].deadline == Instant::NEVER)
    }

    pub(crate) fn scope_ended(&self, scope: ScopeId) -> Option<Ended> {
        self.check_scope(scope).and_then(|id| self.check_not_draining(id)).err()
    }

    #[inline]
    pub(super) fn check_not_draining(&self, id: Id) -> Result<(), Ended> {
        if S::PARTS.quotas && self.scopes[id].is_draining { Err(Ended::Drained) } else { Ok(()) }
    }

    /// The key of a scope that is in use.
    #[inline]
    pub(super) fn scope_id(&self, id: Id) -> ScopeId {
        ScopeId::new(id, self.scopes[id].serial.0)
    }

    #[inline]
    pub(super) fn check_scope(&self, scope: ScopeId) -> Result<Id, Ended> {
        if let Some(reason) = self.shutdown_reason() {
            return Err(reason);
        }
        let id = self.find_scope(scope).ok_or(Ended::Closed)?;
        if self.has_passed(self.scopes[id].deadline) {
            return Err(Ended::ScopeTimedOut);
        }
        Ok(id)
    }

    #[inline]
    pub(super) fn find_scope(&self, scope: ScopeId) -> Option<Id> {
        let id = scope.id();
        let is_current = scope.serial != 0 && self.scopes.get(id)?.serial == Serial(scope.serial);
        (is_current && !self.is_closing(id)).then_some(id)
    }

    /// Whether a scope, or one around it, is closed and awaits teardown.
    #[inline]
    pub(super) fn is_closing(&self, id: Id) -> bool {
        self.closing.is_some() && self.is_within_closed(id)
    }

    #[cfg_attr(feature = "alloc", cold)]
    fn is_within_closed(&self, id: Id) -> bool {
        core::iter::successors(self.scopes.get(id), |scope| self.scopes.at(scope.parent))
            .any(|scope| scope.is_closed)
    }

    /// The slot of a scope that has been closed, until its teardown is finished.
    #[inline]
    pub(super) fn awaiting_teardown(&self, scope: ScopeId) -> Option<Id> {
        let slot = self.scopes.get(scope.id())?;
        (slot.serial == Serial(scope.serial) && slot.is_closed).then_some(scope.id())
    }

    /// Releases one listener, or one empty scope, from a closed scope. Returns the cost.
    pub(super) fn tear_down_one(&mut self, mut id: Id, deferred: &mut Deferred<E>) -> usize {
        let mut cost = 1;
        // From the leaves up, so that each scope's parent and account outlive it.
        while let Some(child) = self.scopes[id].children.get() {
            (id, cost) = (child, cost + 1);
        }
        match self.scopes[id].listeners.get() {
            Some(listener) => {
                let (waker, releasing) = self.release(listener, self.listeners[listener].role);
                deferred.wake(waker);
                cost += releasing;
            }
            None => self.free_scope(id),
        }
        cost
    }

    /// To be called when something in a scope has been freed.
    #[cfg_attr(feature = "alloc", inline)]
    #[cfg_attr(not(feature = "alloc"), inline(never))]
    pub(super) fn after_freeing_in(&mut self, id: Id) {
        // A host spares itself the call, and a device the code.
        let may_be_empty = !cfg!(feature = "alloc") || !self.scopes[id].listeners.is_some();
        if may_be_empty && let Some(free_if_abandoned) = self.free_if_abandoned {
            free_if_abandoned(self, id);
        }
    }

    fn free_if_abandoned(&mut self, id: Id) {
        if self.scopes[id].is_detached && self.scopes[id].is_empty() {
            self.free_scope(id);
        }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn free_scope(&mut self, id: Id) {
        let slot = &mut self.scopes[id];
        let ScopeSlot { parent, is_closed, .. } = *slot;
        (slot.serial, slot.label) = (Serial::VACANT, ZeroOption::None);
        if S::PARTS.endpoints
            && let Some(endpoint) = self.scopes[id].endpoint.take()
        {
            self.endpoints.retire(endpoint);
        }
        if is_closed {
            list::unlink(&mut self.closing, self.scopes.all_mut(), id, |scope| &mut scope.closing);
        }
        if let Some(parent) = parent.get() {
            let mut children = self.scopes[parent].children;
            list::unlink(&mut children, self.scopes.all_mut(), id, |scope| &mut scope.siblings);
            self.scopes[parent].children = children;
        }
        self.refund(parent, &one_scope());
        let account = self.account_of(id.some());
        if let Some(own) = account.get().filter(|_| account != self.account_of(parent)) {
            self.close_account(own);
        }
        self.scopes.remove(id);
        if let Some(parent) = parent.get() {
            self.after_freeing_in(parent);
        }
    }
}
