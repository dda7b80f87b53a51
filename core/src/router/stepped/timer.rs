//! Timers: listeners with nothing but a deadline, which can be armed again.

use core::task::Poll;

use super::records::listener::Role;
use super::state::Stepped;
use crate::arena::Storage;
use crate::router::demand::Demand;
use crate::router::key::{ScopeId, TimerKey};
use crate::router::outcome::State;
use crate::types::{Ended, Error, Instant, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    #[inline]
    pub(crate) fn timer(&mut self, scope: ScopeId, deadline: Instant) -> Result<TimerKey, Error> {
        let demand = Demand { timers: 1, ..Demand::default() };
        self.join(scope, &demand, deadline).map(TimerKey)
    }

    pub(crate) fn ticker(&mut self, scope: ScopeId, deadline: Instant) -> Result<TimerKey, Error> {
        self.timer(scope, deadline)
            .inspect(|key| self.listeners[key.0.id].role = Role::Timer { is_ticker: true })
    }

    #[inline]
    pub(crate) fn fired(&self, key: TimerKey) -> Poll<Result<(), Ended>> {
        self.find(key).map_or(State::ended(Ended::Closed), |id| self.listeners[id].state).of_timer()
    }

    pub(crate) fn reset(&mut self, key: TimerKey, deadline: Instant) -> Result<(), Ended> {
        let id = self.find(key).ok_or(Ended::Closed)?;
        let scope = self.listeners[id].scope;
        self.check_scope(self.scope_id(scope))?;
        if let Role::Timer { is_ticker: true } = self.listeners[id].role {
            self.check_not_draining(scope)?;
        }
        self.reopen(id, deadline);
        Ok(())
    }
}
