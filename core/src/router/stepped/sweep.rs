//! Changing a scope that is in use: moving its deadline, and draining it.
//!
//! The change is made to the scope at once, and a *sweep* then carries it to all that is inside. A
//! sweep is a chore, so no event or deadline takes effect halfway through. Each of its moves can be
//! repeated, so it starts again if the scope or listener under its cursor has gone.

use super::records::cursor::{Spreading, Sweep, Visited};
use super::records::listener::{Cap, Listener, Purpose, Role};
use super::state::Stepped;
use crate::arena::{Blank, Budget, Id, Serial, Storage};
use crate::router::deferred::Deferred;
use crate::router::key::ScopeId;
use crate::router::outcome::State;
use crate::types::sizes::Count;
use crate::types::{Ended, Error, Instant, Pool, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Moves a scope's deadline, though not past that of the scope around it, nor later if it is draining.
    pub(crate) fn set_scope_deadline(
        &mut self,
        scope: ScopeId,
        deadline: Instant,
    ) -> Result<(), Error> {
        let id = self.check_sweep(scope)?;
        let cap =
            if self.scopes[id].is_draining { self.uncapped(id.index()) } else { Instant::NEVER };
        self.start_sweep(id, deadline.min(cap));
        Ok(())
    }

    /// Has a scope refuse new work, and end by `deadline` at the latest.
    pub(crate) fn drain_scope(&mut self, scope: ScopeId, deadline: Instant) -> Result<(), Error> {
        let id = self.check_sweep(scope)?;
        self.scopes[id].is_draining = true;
        self.start_sweep(id, deadline.min(self.uncapped(id.index())));
        Ok(())
    }

    pub(crate) fn refuse_new_scopes(&mut self) -> Result<(), Error> {
        self.check_can_sweep().inspect(|()| self.is_draining = true)
    }

    /// Finds the next outermost scope, within a step's budget. The cursor is `None` once there are no more.
    pub(crate) fn next_outermost(&self, cursor: &mut Option<Count>) -> Option<ScopeId> {
        let mut budget = Budget::new(self.limits().step_budget);
        while !budget.is_spent() {
            budget.spend(1);
            let id = Id(cursor.take().filter(|&next| next < self.scopes.meter().peak)?);
            *cursor = Some(id.0 + 1);
            if self.scopes[id].serial != Serial::VACANT && !self.scopes[id].parent.is_some() {
                return Some(self.scope_id(id));
            }
        }
        None
    }

    /// Notes a deadline that the wheel or the scope's slot may not show. `place` is in `uncapped`.
    #[inline]
    pub(super) fn keep_uncapped(&mut self, place: usize, own: Instant) {
        if S::PARTS.quotas {
            self.uncapped.as_mut()[place] = own.ticks();
        }
    }

    fn uncapped(&self, place: usize) -> Instant {
        Instant::from_ticks(self.uncapped.as_ref()[place])
    }

    fn check_can_sweep(&self) -> Result<(), Error> {
        if S::PARTS.quotas { Ok(()) } else { Err(self.full(Pool::Quotas)) }
    }

    fn check_sweep(&self, scope: ScopeId) -> Result<Id, Error> {
        self.check_can_sweep()?;
        let id = self.check_scope(scope)?;
        self.check_delivered()?;
        // Deadlines that have passed take effect as they were.
        if self.has_due_deadlines() { Err(Error::Busy) } else { Ok(id) }
    }

    fn start_sweep(&mut self, root: Id, deadline: Instant) {
        self.keep_uncapped(root.index(), deadline);
        self.sweep.as_mut()[0].root = Visited(root, self.scopes[root].serial);
        self.spreading = Spreading { resume: Some(Self::sweep_on), ..Spreading::IDLE };
        self.enter(root);
    }

    /// Brings a scope into line with the one around it, and puts the cursor on its first listener.
    fn enter(&mut self, id: Id) {
        let own = self.uncapped(id.index());
        let outer = self.scopes.at(self.scopes[id].parent);
        let (cap, is_draining) =
            outer.map_or((Instant::NEVER, false), |it| (it.deadline, it.is_draining));
        let scope = &mut self.scopes[id];
        scope.deadline = own.min(cap);
        scope.is_draining |= is_draining;
        let sweep = &mut self.sweep.as_mut()[0];
        (sweep.scope, sweep.listener) = (Visited(id, scope.serial), scope.listeners);
    }

    /// Makes one move, and returns the cost.
    fn sweep_on(&mut self, deferred: &mut Deferred<E>) -> usize {
        let Sweep { root, scope, listener } = self.sweep.as_ref()[0];
        let is_there = |Visited(id, serial)| self.scopes[id].serial == serial;
        let is_inside = |it: &Listener| it.serial != Serial::VACANT && it.scope == scope.0;
        let next = match listener.get() {
            _ if !is_there(root) => None,
            _ if !is_there(scope) => Some(root.0),
            Some(id) if is_inside(&self.listeners[id]) => {
                self.sweep.as_mut()[0].listener = self.listeners[id].in_scope.next;
                return self.bring_into_line(id, deferred);
            }
            Some(_) => Some(scope.0),
            None => self.scope_after(scope.0, root.0),
        };
        match next {
            Some(id) => self.enter(id),
            None => (self.sweep.as_mut()[0], self.spreading) = (Sweep::BLANK, Spreading::IDLE),
        }
        0
    }

    /// Outer scopes come before those inside them.
    fn scope_after(&self, id: Id, root: Id) -> Option<Id> {
        let outwards = core::iter::successors(Some(id), |&id| self.scopes[id].parent.get());
        let mut within = outwards.take_while(|&id| id != root);
        (self.scopes[id].children.get())
            .or_else(|| within.find_map(|id| self.scopes[id].siblings.next.get()))
    }

    /// Returns the cost.
    fn bring_into_line(&mut self, id: Id, deferred: &mut Deferred<E>) -> usize {
        let Listener { scope, role, state, cap, .. } = self.listeners[id];
        if state != State::OPEN {
            return 0;
        }
        let own = match cap {
            Cap::None => self.wheel.deadline(id),
            Cap::OverNever => Instant::NEVER,
            Cap::OverOwn => self.uncapped(self.limits().scopes + id.index()),
        };
        let is_draining = self.scopes[scope].is_draining;
        let brings_new_work = match role {
            // One that has a deadline, as a gather does, is work in progress.
            Role::Subscription { .. } => own == Instant::NEVER,
            Role::Timer { is_ticker } => is_ticker,
            Role::Waiter { purpose, .. } => purpose == Purpose::Watcher,
            _ => false,
        };
        if is_draining && brings_new_work {
            return self.end_open_and_wake(id, State::ended(Ended::Drained), deferred);
        }
        self.rearm(id, own);
        if !self.expire_by(id, self.horizon(), deferred)
            && matches!(role, Role::Waiter { purpose: Purpose::Server, .. })
        {
            // It ends by itself when it is draining and has no call left.
            deferred.wake(self.listeners[id].waker.take());
        }
        1
    }
}
