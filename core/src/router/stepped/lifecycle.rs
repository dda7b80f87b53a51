//! The life of a listener of any kind.
//!
//! [`Stepped::join`] puts it into its scope and the wheel. [`Stepped::end`] is the only way to
//! stop listening, and [`Stepped::release`], which ends it first, the only way to free its slot.

use core::task::Waker;

use super::records::listener::{Cap, Purpose, Role};
use super::state::Stepped;
use crate::arena::{Id, Serial, Storage, list};
use crate::router::deferred::Deferred;
use crate::router::demand::Demand;
use crate::router::key::{Key, KeyKind, RawKey, ScopeId};
use crate::router::outcome::State;
use crate::store::Retention;
use crate::types::{Ended, Error, Instant, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    #[inline]
    pub(super) fn cancel<K: Key>(&mut self, key: K) -> Result<Option<Waker>, Ended> {
        self.cancel_raw(key.raw(), K::KIND)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn cancel_raw(
        &mut self,
        key: RawKey,
        kind: KeyKind,
    ) -> Result<Option<Waker>, Ended> {
        let id = self.find_raw(key, kind).ok_or(Ended::Closed)?;
        Ok(self.release(id, self.listeners[id].role).0)
    }

    #[inline]
    pub(crate) fn set_waker(&mut self, key: impl Key, waker: &Waker) -> Option<Waker> {
        self.replace_waker(self.find(key)?, waker)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn replace_waker(&mut self, id: Id, waker: &Waker) -> Option<Waker> {
        let listener = &mut self.listeners[id];
        let is_known = listener.waker.as_ref().is_some_and(|known| known.will_wake(waker));
        if is_known || listener.state != State::OPEN {
            return None;
        }
        if let (Some(queue), Some(logs)) = (listener.role.queue(), self.queues.logs_mut()) {
            logs.start_visiting(queue);
        }
        listener.waker.replace(waker.clone())
    }

    pub(crate) fn set_deadline(&mut self, key: impl Key, deadline: Instant) -> Result<bool, Error> {
        self.check_delivered()?;
        Ok(self.move_deadline(key, deadline).is_some())
    }

    /// For a caller that has seen every earlier event delivered. A deadline that has passed takes
    /// effect at once.
    pub(crate) fn set_deadline_now(
        &mut self,
        key: impl Key,
        deadline: Instant,
        deferred: &mut Deferred<E>,
    ) -> bool {
        let moved = self.move_deadline(key, deadline);
        if let (Some(id), true) = (moved, deferred.has_room()) {
            self.expire_by(id, self.horizon(), deferred);
        }
        moved.is_some()
    }

    fn move_deadline(&mut self, key: impl Key, deadline: Instant) -> Option<Id> {
        let id = self.find(key).filter(|&id| self.check_listening(id).is_ok())?;
        self.forget_unstamped(id);
        self.rearm(id, deadline);
        Some(id)
    }

    /// Takes a slot for a new listener, whose role the caller then fills in.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn join(
        &mut self,
        scope: ScopeId,
        demand: &Demand,
        deadline: Instant,
    ) -> Result<RawKey, Error> {
        let scope = self.check_scope(scope)?;
        if !demand.is_for_sending {
            self.check_not_draining(scope)?;
        }
        self.check_demand(scope.some(), demand)?;
        let serial = self.next_serial()?;

        self.charge(scope.some(), demand);
        let owner = &mut self.scopes[scope];
        // A vacant slot has no waker, and its neighbours are set below.
        let id = self.wheel.slots.occupy().0;
        let listener = self.listeners.occupy(id);
        (listener.serial, listener.since) = (Serial(serial.get()), self.now);
        (listener.scope, listener.role, listener.state) = (scope, Role::TIMER, State::OPEN);
        let listeners = self.listeners.all_mut();
        list::push(&mut owner.listeners, listeners, id, |listener| &mut listener.in_scope);
        self.arm(id, deadline);
        Ok(RawKey { id, serial })
    }

    /// Stops an open listener from listening. It keeps its slot and all that it was given.
    /// Returns the cost.
    #[inline]
    pub(super) fn end(&mut self, id: Id, state: State) -> usize {
        let listener = &self.listeners[id];
        if listener.state == State::OPEN { self.end_open(id, listener.role, state) } else { 1 }
    }

    /// Here and in [`Self::release`] the caller passes the role, which it has just looked at,
    /// so that the code for the other roles falls away.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn end_open(&mut self, id: Id, role: Role, state: State) -> usize {
        self.listeners[id].state = state;
        self.wheel.disarm(id);
        if let Role::Subscription { queue, .. } = role {
            self.stop_sharing(queue);
        }
        if S::PARTS.pressure {
            match role {
                Role::Subscription { queue, .. } => self.stop_holding_publishers(queue),
                // A ticket that is only woken keeps its place.
                Role::Ticket { .. }
                    if state != State::SERVED && state != State::ended(Ended::TimedOut) =>
                {
                    self.leave_line(id);
                }
                Role::Waiter { purpose: Purpose::Watcher, note, .. } => {
                    self.stop_watching(id, note)
                }
                _ => {}
            }
        }
        1 + self.unfile_interest(role.interest())
    }

    /// Returns the cost.
    pub(super) fn end_and_wake(
        &mut self,
        id: Id,
        state: State,
        deferred: &mut Deferred<E>,
    ) -> usize {
        let is_open = self.listeners[id].state == State::OPEN;
        if is_open { self.end_open_and_wake(id, state, deferred) } else { 1 }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn end_open_and_wake(
        &mut self,
        id: Id,
        state: State,
        deferred: &mut Deferred<E>,
    ) -> usize {
        deferred.wake(self.take_waker(id));
        self.end_open(id, self.listeners[id].role, state)
    }

    /// Opens a timer or a ticket again, with a new deadline.
    pub(super) fn reopen(&mut self, id: Id, deadline: Instant) {
        self.end(id, State::SERVED);
        self.listeners[id].state = State::OPEN;
        self.arm(id, deadline);
    }

    /// Frees a listener's slot and all that it refers to. Returns its waker, and the cost.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn release(&mut self, id: Id, role: Role) -> (Option<Waker>, usize) {
        if self.listeners[id].state == State::OPEN {
            self.end_open(id, role, State::SERVED);
        }
        let mut demand = self.remove_interest(role.interest());
        match role {
            Role::Timer { .. } => demand.timers = 1,
            Role::Wait { event, .. } => {
                demand.waits = 1;
                if let Some(event) = event.get() {
                    if S::PARTS.quotas {
                        self.refund_bytes(id, self.store.events[event].refs.weight);
                    }
                    self.store.release(event, Retention::Pinned);
                }
            }
            Role::Subscription { queue, .. } => {
                demand.subscriptions = 1;
                let backlog = &self.queues.backlogs[queue];
                if S::PARTS.pressure && backlog.holds_publishers() {
                    demand.holding_patterns = demand.patterns;
                    demand.holding_entries = backlog.len_max as usize;
                    self.refund_bytes(id, backlog.bytes_max);
                } else {
                    self.refund_bytes(id, backlog.bytes);
                }
                self.queues.close(queue);
            }
            Role::Ticket { .. } => {
                demand.waits = 1;
                if S::PARTS.pressure {
                    self.leave_line(id);
                }
            }
            // The lines of calls and workers are all within one scope. Whoever frees one by itself
            // has taken it out, and after a teardown nobody looks at them.
            Role::Waiter { .. } => demand.waits = 1,
            Role::Reservation { .. } => {
                demand.waits = 1;
                if Self::CAN_RESERVE {
                    self.give_back_room(id);
                }
            }
        }

        let listener = &mut self.listeners[id];
        listener.serial = Serial::VACANT;
        let (scope, place, waker) = (listener.scope, listener.in_scope, listener.waker.take());
        self.wheel.slots.remove(id);
        let (siblings, listeners) = (&mut self.scopes[scope].listeners, self.listeners.all_mut());
        list::bypass(siblings, listeners, place, |listener| &mut listener.in_scope);
        self.refund(scope.some(), &demand);
        self.after_freeing_in(scope);
        (waker, 1 + demand.patterns)
    }

    /// The slot that `key` names, unless the key is stale.
    #[inline(always)]
    pub(super) fn find<K: Key>(&self, key: K) -> Option<Id> {
        self.find_raw(key.raw(), K::KIND)
    }

    #[inline]
    fn find_raw(&self, RawKey { id, serial }: RawKey, kind: KeyKind) -> Option<Id> {
        let listener = self.listeners.get(id)?;
        let is_current = listener.serial == Serial(serial.get()) && listener.role.kind() == kind;
        (is_current && !self.is_closing(listener.scope)).then_some(id)
    }

    /// Fails for a listener that has ended, or that later steps are bound to end.
    #[inline]
    pub(super) fn check_listening(&self, id: Id) -> Result<(), Ended> {
        let state = self.listeners[id].state;
        if state != State::OPEN {
            Err(state.reason().unwrap_or(Ended::Closed))
        } else if self.has_passed(self.wheel.deadline(id)) {
            Err(self.timeout_reason(id))
        } else {
            self.shutdown_reason().map_or(Ok(()), Err)
        }
    }

    /// Whether a listener counts as listening at `time`. Its deadline may have passed or its scope
    /// closed, with the step that ends it still to come.
    #[inline]
    pub(super) fn is_listening_at(&self, id: Id, time: Instant) -> bool {
        let listener = &self.listeners[id];
        listener.state == State::OPEN
            && self.wheel.deadline(id) > time
            && !self.is_closing(listener.scope)
    }

    /// Ends a listener if it is open and its deadline is not after `time`. Returns whether it did.
    #[inline(never)]
    pub(super) fn expire_by(&mut self, id: Id, time: Instant, deferred: &mut Deferred<E>) -> bool {
        let is_due = self.listeners[id].state == State::OPEN && self.wheel.deadline(id) <= time;
        if is_due {
            self.time_out(id, deferred);
        }
        is_due
    }

    /// Ends an open listener whose deadline has passed. Returns the cost.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn time_out(&mut self, id: Id, deferred: &mut Deferred<E>) -> usize {
        let is_failure = cfg!(feature = "alloc")
            && match self.listeners[id].role {
                Role::Wait { .. } | Role::Subscription { .. } => true,
                Role::Waiter { purpose, .. } => purpose.is_call(),
                _ => false,
            };
        self.timed_out.add(is_failure.into());
        self.end_open_and_wake(id, State::ended(self.timeout_reason(id)), deferred)
    }

    /// Ends a new listener or a timer whose `deadline` has passed already. No event that is on
    /// its way is for this listener, so it need not wait for the other deadlines that are due.
    #[inline]
    pub(crate) fn expire_at_once(
        &mut self,
        key: RawKey,
        deadline: Instant,
        deferred: &mut Deferred<E>,
    ) {
        // If the batch is full, the listener is left to the driver.
        if deadline <= self.now && deferred.has_room() {
            self.expire_by(key.id, self.now, deferred);
        }
    }

    /// When a listener stopped listening, if a deadline or the shutdown stopped it.
    pub(crate) fn ended_at(&self, key: impl Key) -> Option<Instant> {
        let id = self.find(key)?;
        match self.listeners[id].state.reason()? {
            Ended::TimedOut | Ended::ScopeTimedOut => Some(self.wheel.deadline(id)),
            reason if Some(reason) == self.shutdown_reason() => Some(self.now),
            _ => None,
        }
    }

    #[cfg_attr(feature = "alloc", inline)]
    pub(super) fn timeout_reason(&self, id: Id) -> Ended {
        if self.wheel.deadline(id) == self.scopes[self.listeners[id].scope].deadline {
            Ended::ScopeTimedOut
        } else {
            Ended::TimedOut
        }
    }

    /// Arms a listener with its own deadline, or with its scope's if that is no later.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn arm(&mut self, id: Id, own: Instant) {
        let listener = &mut self.listeners[id];
        let cap = self.scopes[listener.scope].deadline;
        if S::PARTS.quotas {
            listener.cap = match own {
                _ if own < cap => Cap::None,
                Instant::NEVER => Cap::OverNever,
                _ => Cap::OverOwn,
            };
            if listener.cap == Cap::OverOwn {
                self.keep_uncapped(self.limits().scopes + id.index(), own);
            }
        }
        self.wheel.arm(id, own.min(cap));
    }

    /// Gives an open listener another deadline of its own.
    pub(super) fn rearm(&mut self, id: Id, own: Instant) {
        if let Some(queue) = self.listeners[id].role.queue() {
            // Its log's credit has counted on the old deadline.
            self.queues.set_apart(queue);
        }
        self.wheel.disarm(id);
        self.arm(id, own);
    }
}
