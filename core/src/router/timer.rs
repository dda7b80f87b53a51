//! Timers: listeners with nothing but a deadline, which can be armed again.

use core::task::Poll;

use super::key::{ScopeId, TimerKey};
use super::records::account::Demand;
use super::records::listener::Role;
use super::state::Router;
use crate::arena::Storage;
use crate::types::{Ended, Error, Instant, Tagged};

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Starts a timer.
    ///
    /// # Errors
    /// If there is no room, or the scope or the router has ended.
    #[inline]
    pub fn timer(&mut self, scope: ScopeId, deadline: Instant) -> Result<TimerKey, Error> {
        let demand = Demand { timers: 1, ..Demand::default() };
        self.join(scope, &demand, deadline).map(TimerKey)
    }

    pub(crate) fn ticker(&mut self, scope: ScopeId, deadline: Instant) -> Result<TimerKey, Error> {
        self.timer(scope, deadline)
            .inspect(|key| self.listeners[key.0.id].role = Role::Timer { is_ticker: true })
    }

    /// Whether a timer has fired, or why it never will. It keeps its slot until cancelled.
    #[inline]
    pub fn fired(&self, key: TimerKey) -> Poll<Result<(), Ended>> {
        match self.find(key).map_or(Some(Ended::Closed), |id| self.listeners[id].state.reason()) {
            None => Poll::Pending,
            Some(Ended::TimedOut) => Poll::Ready(Ok(())),
            Some(reason) => Poll::Ready(Err(reason)),
        }
    }

    /// Arms a timer anew in its own slot, whether or not it has fired.
    ///
    /// # Errors
    /// If the key is stale, or the scope or the router has ended.
    pub fn reset(&mut self, key: TimerKey, deadline: Instant) -> Result<(), Ended> {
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
