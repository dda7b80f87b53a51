//! The life of a listener of any kind, and its deadline.
//!
//! [`Flat::end`] is the only way to stop listening, and [`Flat::release`] the only way to free a slot.

use core::task::Waker;

use super::state::Flat;
use crate::arena::{Id, Serial, SlotSet, Storage, ZeroOption};
use crate::router::deferred::Deferred;
use crate::router::demand::Demand;
use crate::router::key::{Key, KeyKind, RawKey, ScopeId};
use crate::router::outcome::State;
use crate::store::Retention;
use crate::types::{Ended, Error, Instant, Tagged};

impl<E: Tagged, S: Storage> Flat<E, S> {
    /// Takes a slot for a new listener. If its deadline has passed, it has ended on return.
    pub(super) fn join(
        &mut self,
        scope: ScopeId,
        kind: KeyKind,
        demand: &Demand,
        deadline: Instant,
    ) -> Result<RawKey, Error> {
        let scope = self.check_scope(scope)?;
        let id = self.check_room(demand)?;
        let serial = self.next_serial()?;

        self.occupied |= SlotSet::of(id);
        self.wait_meter.add(demand.waits as _);
        self.timer_meter.add(demand.timers as _);
        let listener = &mut self.listeners[id];
        (listener.serial, listener.since, listener.kind) = (Serial(serial.get()), self.now, kind);
        listener.set_scope(scope);
        self.arm(id, deadline);
        Ok(RawKey { id, serial })
    }

    /// Returns a slot for the listener that makes this demand.
    pub(super) fn check_room(&self, demand: &Demand) -> Result<Id, Error> {
        self.check_demand(demand)?;
        let vacant = SlotSet::below(self.listeners.arena.as_ref().len()) - self.occupied;
        (vacant - self.to_wake).next().ok_or(Error::Busy)
    }

    pub(super) fn check_demand(&self, demand: &Demand) -> Result<(), Error> {
        demand.check::<S>(|pool| self.gauge(pool))
    }

    /// Opens a listener, with its own deadline or with its scope's if that is no later.
    pub(super) fn arm(&mut self, id: Id, own: Instant) {
        let listener = &mut self.listeners[id];
        listener.deadline = own.min(self.scopes[listener.scope()].deadline);
        listener.state = State::OPEN;
        self.open |= SlotSet::of(id);
        self.review_deadline(id);
    }

    /// Stops a listener from listening, unless it has stopped. It keeps its slot and all that it was given.
    pub(super) fn end(&mut self, id: Id, state: State) {
        if self.open.has(id) {
            self.open = self.open - SlotSet::of(id);
            self.listeners[id].state = state;
            self.notify(id);
        }
    }

    /// Tells a listener's task, or a polling loop, that it has something new.
    pub(super) fn notify(&mut self, id: Id) {
        self.has_news = true;
        self.wake_later(id);
    }

    fn wake_later(&mut self, id: Id) {
        if self.listeners[id].waker.is_some() {
            self.to_wake |= SlotSet::of(id);
        }
    }

    /// Frees these listeners and all that they refer to, and has their tasks woken.
    pub(super) fn release(&mut self, listeners: SlotSet) {
        for id in listeners {
            self.wake_later(id);
            let listener = &mut self.listeners[id];
            listener.serial = Serial::VACANT;
            let slot = listener.slot();
            match listener.kind {
                KeyKind::Timer => self.timer_meter.used -= 1,
                KeyKind::Subscription if S::PARTS.queues => {
                    self.queues.close(slot);
                    self.free_discarded();
                }
                kind => {
                    self.wait_meter.used -= 1;
                    match listener.state {
                        State::SERVED if Self::CAN_RESERVE && kind == KeyKind::Reservation => {
                            self.store.unpin(slot)
                        }
                        State::SERVED => self.store.release(slot, Retention::Pinned),
                        _ => {}
                    }
                }
            }
        }
        (self.occupied, self.open) = (self.occupied - listeners, self.open - listeners);
        self.patterns.remove_all_of(listeners);
        if let Some(free_abandoned) = self.free_abandoned {
            free_abandoned(self);
        }
    }

    pub(crate) fn cancel_raw(
        &mut self,
        key: RawKey,
        kind: KeyKind,
    ) -> Result<Option<Waker>, Ended> {
        let id = self.find_raw(key, kind).ok_or(Ended::Closed)?;
        let waker = self.listeners[id].waker.take();
        self.to_wake = self.to_wake - SlotSet::of(id);
        self.release(SlotSet::of(id));
        Ok(waker)
    }

    /// The slot that `key` names, unless the key is stale.
    #[inline]
    pub(super) fn find<K: Key>(&self, key: K) -> Option<Id> {
        self.find_raw(key.raw(), K::KIND)
    }

    fn find_raw(&self, RawKey { id, serial }: RawKey, kind: KeyKind) -> Option<Id> {
        let listener = self.listeners.get(id)?;
        (listener.serial == Serial(serial.get()) && listener.kind == kind).then_some(id)
    }

    /// Fails if the key is stale, or its listener has ended.
    pub(super) fn find_listening(&self, key: impl Key) -> Result<Id, Ended> {
        let id = self.find(key).ok_or(Ended::Closed)?;
        match self.listeners[id].state {
            State::OPEN => Ok(id),
            state => Err(state.reason().unwrap_or(Ended::Closed)),
        }
    }

    #[inline]
    pub(crate) fn set_waker(&mut self, key: impl Key, waker: &Waker) -> Option<Waker> {
        self.replace_waker(self.find(key)?, waker)
    }

    fn replace_waker(&mut self, id: Id, waker: &Waker) -> Option<Waker> {
        let listener = &mut self.listeners[id];
        let is_known = listener.waker.as_ref().is_some_and(|known| known.will_wake(waker));
        if is_known || listener.state != State::OPEN {
            return None;
        }
        listener.waker.replace(waker.clone())
    }

    pub(crate) fn set_deadline(&mut self, key: impl Key, deadline: Instant) -> Result<bool, Error> {
        Ok(self.find_listening(key).map(|id| self.arm(id, deadline)).is_ok())
    }

    pub(crate) fn set_deadline_now(
        &mut self,
        key: impl Key,
        deadline: Instant,
        _: &mut Deferred<E>,
    ) -> bool {
        self.set_deadline(key, deadline) == Ok(true)
    }

    pub(crate) fn ended_at(&self, key: impl Key) -> Option<Instant> {
        let listener = &self.listeners[self.find(key)?];
        match listener.state.reason()? {
            Ended::TimedOut | Ended::ScopeTimedOut => Some(listener.deadline),
            reason => Some(self.now).filter(|_| Some(reason) == self.shutdown_reason()),
        }
    }

    #[inline(never)]
    pub(crate) fn advance(&mut self, now: Instant) {
        if self.shutdown_reason().is_none() {
            self.now = self.now.advanced_to(now);
            if self.floor <= self.now {
                self.floor = Instant::NEVER;
                self.open.for_each(|id| self.review_deadline(id));
            }
        }
    }

    pub(crate) fn stamp_waits(&mut self, now: Instant) {
        self.advance(now);
    }

    /// Ends an open listener whose deadline has passed, or else keeps the floor under that deadline.
    fn review_deadline(&mut self, id: Id) {
        let listener = &self.listeners[id];
        if listener.deadline > self.now {
            self.floor = self.floor.min(listener.deadline);
        } else {
            let is_scopes = listener.deadline == self.scopes[listener.scope()].deadline;
            self.timed_out.add((listener.kind != KeyKind::Timer).into());
            self.end(
                id,
                State::ended(if is_scopes { Ended::ScopeTimedOut } else { Ended::TimedOut }),
            );
        }
    }

    pub(crate) fn next_deadline(&self) -> Instant {
        self.open.fold(Instant::NEVER, |earliest, id| earliest.min(self.listeners[id].deadline))
    }

    pub(crate) fn driver_alarm(&self) -> Instant {
        self.next_deadline()
    }

    pub(crate) fn shutdown(&mut self, reason: Ended) {
        self.stopped = ZeroOption::Some(State::ended(self.shutdown_reason().unwrap_or(reason)));
        self.open.for_each(|id| self.end(id, State::ended(reason)));
    }
}
