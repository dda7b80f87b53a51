//! Waits and timers.

use core::task::{Poll, Waker};

use super::state::Flat;
use crate::arena::{SlotSet, Storage};
use crate::pattern::{Filter, Patterns};
use crate::router::demand::Demand;
use crate::router::key::{KeyKind, ScopeId, TimerKey, WaitKey};
use crate::router::outcome::State;
use crate::store::Retention;
use crate::types::{Delivery, Ended, Error, Instant, Tagged};

impl<E: Tagged, S: Storage> Flat<E, S> {
    pub(crate) fn wait(
        &mut self,
        scope: ScopeId,
        patterns: impl Patterns,
        filter: Option<&Filter<E>>,
        deadline: Instant,
    ) -> Result<WaitKey, Error> {
        let demand = Demand::for_wait::<S>(&patterns, filter.is_some())?;
        let key = self.join(scope, KeyKind::Wait, &demand, deadline)?;
        patterns.patterns().for_each(|pattern| self.patterns.insert(pattern, key.id));
        Ok(WaitKey(key))
    }

    pub(crate) fn take(&mut self, key: WaitKey) -> Poll<Result<Delivery<E>, Ended>> {
        let Some(id) = self.find(key) else { return Poll::Ready(Err(Ended::Closed)) };
        let listener = &mut self.listeners[id];
        let mut outcome = listener.state.reason().map_or(Poll::Pending, |it| Poll::Ready(Err(it)));
        if listener.state == State::SERVED {
            let put = |delivery| outcome = Poll::Ready(Ok(delivery));
            self.store.take(listener.slot(), Retention::Pinned, self.epoch, put);
            // It pins the event no longer.
            listener.state = State::ended(Ended::Closed);
        }
        if outcome.is_ready() {
            self.release(SlotSet::of(id));
        }
        outcome
    }

    pub(crate) fn take_end(&mut self, key: WaitKey) -> Poll<Ended> {
        self.take(key).map(|outcome| outcome.err().unwrap_or(Ended::Closed))
    }

    pub(crate) fn cancel_if_listening(&mut self, key: WaitKey) -> Option<Option<Waker>> {
        self.find_listening(key).and_then(|_| self.cancel_raw(key.0, KeyKind::Wait)).ok()
    }

    pub(crate) fn timer(&mut self, scope: ScopeId, deadline: Instant) -> Result<TimerKey, Error> {
        self.join(scope, KeyKind::Timer, &Demand { timers: 1, ..Demand::default() }, deadline)
            .map(TimerKey)
    }

    /// Nothing drains here, so it is like any timer.
    pub(crate) fn ticker(&mut self, scope: ScopeId, deadline: Instant) -> Result<TimerKey, Error> {
        self.timer(scope, deadline)
    }

    pub(crate) fn fired(&self, key: TimerKey) -> Poll<Result<(), Ended>> {
        self.find(key).map_or(State::ended(Ended::Closed), |id| self.listeners[id].state).of_timer()
    }

    pub(crate) fn reset(&mut self, key: TimerKey, deadline: Instant) -> Result<(), Ended> {
        let id = self.find(key).ok_or(Ended::Closed)?;
        self.check_scope(self.scope_id(self.listeners[id].scope()))?;
        self.arm(id, deadline);
        Ok(())
    }
}
