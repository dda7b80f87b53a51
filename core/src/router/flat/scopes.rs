//! Scopes. Each knows the set of those around it, so closing one finds all that it owns in one pass.

use super::state::{Flat, Scope};
use crate::arena::{Blank, Id, Serial, SlotSet, Storage, ZeroOption};
use crate::router::demand::Demand;
use crate::router::key::ScopeId;
use crate::types::{Ended, Error, Instant, Label, Quota, Tagged};

impl<E: Tagged, S: Storage> Flat<E, S> {
    /// There are too few scopes for them to nest too deep.
    pub(crate) fn open_scope(
        &mut self,
        parent: Option<ScopeId>,
        label: Label,
        quota: Quota,
        mut deadline: Instant,
    ) -> Result<ScopeId, Error> {
        self.check_running()?;
        let mut path = SlotSet::EMPTY;
        if let Some(parent) = parent {
            let parent = &self.scopes[self.check_scope(parent)?];
            (path, deadline) = (parent.path, deadline.min(parent.deadline));
        }
        self.check_demand(&Demand::for_scope(quota))?;
        let serial = self.next_serial()?.get();

        let id =
            self.all_scopes().find(|&id| self.scopes[id].path.is_empty()).ok_or(Error::Busy)?;
        self.scope_meter.add(1);
        let (label, path) = (ZeroOption::Some(label), path | SlotSet::of(id));
        self.scopes[id] = Scope { serial: Serial(serial), deadline, label, path };
        Ok(ScopeId::new(id, serial))
    }

    pub(crate) fn close_scope(&mut self, scope: ScopeId) -> bool {
        let Some(id) = self.find_scope(scope) else { return false };
        let owned = self.listeners_within(id);
        for inner in self.all_scopes() {
            if self.scopes[inner].path.has(id) {
                self.free_scope(inner);
            }
        }
        self.has_news = true;
        self.release(owned);
        true
    }

    pub(crate) fn detach_scope(&mut self, scope: ScopeId) {
        if let Some(id) = self.find_scope(scope) {
            self.detached |= SlotSet::of(id);
            self.free_abandoned = Some(Self::free_abandoned);
            self.free_abandoned();
        }
    }

    /// Frees each detached scope that has no listener in it, and no scope with a handle.
    fn free_abandoned(&mut self) {
        let mut needed = SlotSet::EMPTY;
        self.occupied.for_each(|id| needed |= self.scopes[self.listeners[id].scope()].path);
        (self.all_scopes() - self.detached).for_each(|id| needed |= self.scopes[id].path);
        (self.detached - needed).for_each(|id| self.free_scope(id));
    }

    fn free_scope(&mut self, id: Id) {
        self.scopes[id] = Scope::BLANK;
        self.detached = self.detached - SlotSet::of(id);
        self.scope_meter.used -= 1;
    }

    fn listeners_within(&self, scope: Id) -> SlotSet {
        let is_within = |&id: &Id| self.scopes[self.listeners[id].scope()].path.has(scope);
        self.occupied.filter(is_within).fold(SlotSet::EMPTY, |all, id| all | SlotSet::of(id))
    }

    pub(super) fn all_scopes(&self) -> SlotSet {
        SlotSet::below(self.scopes.arena.as_ref().len())
    }

    pub(crate) fn scope_ended(&self, scope: ScopeId) -> Option<Ended> {
        self.check_scope(scope).err()
    }

    pub(super) fn check_scope(&self, scope: ScopeId) -> Result<Id, Ended> {
        self.check_running()?;
        let id = self.find_scope(scope).ok_or(Ended::Closed)?;
        if self.scopes[id].deadline <= self.now { Err(Ended::ScopeTimedOut) } else { Ok(id) }
    }

    fn find_scope(&self, scope: ScopeId) -> Option<Id> {
        let slot = self.scopes.get(scope.id())?;
        (!slot.path.is_empty() && slot.serial == Serial(scope.serial)).then_some(scope.id())
    }

    /// The key of a scope that is in use.
    pub(super) fn scope_id(&self, id: Id) -> ScopeId {
        ScopeId::new(id, self.scopes[id].serial.0)
    }
}
