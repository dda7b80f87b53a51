//! The server's side of typed calls.
//!
//! An endpoint has a scope to itself, with its server and all of its calls in it. So closing that scope
//! ends them all, and the endpoint lives exactly as long as the scope does.

use core::task::{Poll, Waker};

use super::parking::Parking;
use super::records::endpoint::Signature;
use super::records::listener::{Purpose, Role};
use super::state::Stepped;
use crate::arena::{Id, Storage};
use crate::router::deferred::Deferred;
use crate::router::key::{CallKey, ScopeId};
use crate::router::mailbox::{Mailbox, shift, typed};
use crate::router::outcome::State;
use crate::types::{Ended, Error, Instant, Pool, Tagged};

/// What a server finds.
pub(crate) enum Incoming {
    Call(CallKey),
    /// A call whose caller has gone. There may be others behind it.
    Stale,
    Nothing,
    Ended(Ended),
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Starts a server in a scope that has nothing in it. It takes the mailbox only if it succeeds.
    pub(crate) fn serve_endpoint(
        &mut self,
        scope: ScopeId,
        signature: Signature,
        mailbox: &mut Option<Mailbox>,
    ) -> Result<CallKey, Error> {
        let old = self.endpoints.find(&signature);
        if old.is_some_and(|old| self.scope_ended(self.scope_of_endpoint(old)).is_none()) {
            return Err(Error::AlreadyServed);
        } else if self.endpoints.has_retired() {
            return Err(Error::Busy);
        } else if self.endpoints.slots.len() == self.limits().endpoints {
            return Err(self.busy_or(self.full(Pool::Endpoints)));
        }
        let server = self.join_as_waiter(scope, (Purpose::Server, 0), Instant::NEVER)?;
        old.inspect(|&old| self.endpoints.unfile(old));
        let mailbox = mailbox.take().ok_or(Ended::Closed)?;
        let endpoint = self.endpoints.add(signature, mailbox, scope.id(), server.0.id);
        self.scopes[scope.id()].endpoint = endpoint.some();
        self.detach_scope(scope);
        Ok(self.call_key(server.0.id, endpoint))
    }

    /// Takes the oldest call's request, or leaves a waker.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn next_call<Q: 'static, R: 'static>(
        &mut self,
        server: CallKey,
        request: &mut Option<Q>,
        parking: Parking<'_>,
    ) -> Incoming {
        let Some(id) = self.find(server) else { return Incoming::Ended(Ended::Closed) };
        let endpoint = server.endpoint();
        if let Some(call) = self.endpoints.slots[endpoint].queued.first.get() {
            let slot = self.set_call_apart(endpoint, call);
            let (Some(slot), Ok(())) = (slot, self.check_listening(call)) else {
                return Incoming::Stale;
            };
            self.endpoints.slots[endpoint].mailbox().with_types::<Q, R>(
                #[inline(always)]
                |table| shift(typed(table.places(slot).0), request),
            );
            return Incoming::Call(self.call_key(call, endpoint));
        }
        match self.listeners[id].state.reason() {
            Some(reason) => Incoming::Ended(reason),
            None if self.has_drained(endpoint) => Incoming::Ended(Ended::Drained),
            None => {
                self.park(id, parking);
                Incoming::Nothing
            }
        }
    }

    /// Ends a call with `reply`, or if there is none with `reason`, unless its caller has gone. Returns the
    /// caller's waker.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn answer<R: 'static>(
        &mut self,
        call: CallKey,
        reply: &mut Option<R>,
        reason: Ended,
    ) -> Option<Waker> {
        let (id, slot) = self.find_pending_call(call)?;
        let mut state = State::ended(reason);
        if reply.is_some() {
            let mailbox = self.endpoints.slots[call.endpoint()].mailbox();
            mailbox.with(|table| shift(reply, typed(table.places(slot).1)));
            state = State::SERVED;
        }
        self.has_news = true;
        self.end_open(id, Role::BARE_WAIT, state);
        self.listeners[id].waker.take()
    }

    /// Ready once a call's caller has gone. Until then `watcher`, if there is one, takes the place of
    /// any earlier one.
    pub(crate) fn watch_caller(&mut self, call: CallKey, watcher: &mut Option<Waker>) -> Poll<()> {
        let Some((_, slot)) = self.find_pending_call(call) else { return Poll::Ready(()) };
        if watcher.is_some() {
            let mailbox = self.endpoints.slots[call.endpoint()].mailbox();
            mailbox.with(|table| core::mem::swap(table.places(slot).2, watcher));
        }
        Poll::Pending
    }

    /// Turns away the calls that a server has not taken, and then frees it. Returns its waker, or is
    /// pending if the batch has filled first. Calls that it has taken can still be answered.
    pub(crate) fn stop_serving(
        &mut self,
        server: CallKey,
        deferred: &mut Deferred<E>,
    ) -> Poll<Option<Waker>> {
        let Some(id) = self.find(server) else { return Poll::Ready(None) };
        let endpoint = server.endpoint();
        self.has_news = true;
        self.endpoints.unfile(endpoint);
        self.endpoints.slots[endpoint].server.take();
        for _ in 0..self.limits().step_budget {
            let slot = &self.endpoints.slots[endpoint];
            let Some(call) = slot.queued.first.get().or(slot.waiting.first.get()) else {
                return Poll::Ready(self.release(id, self.listeners[id].role).0);
            };
            if !deferred.has_room() {
                break;
            }
            self.set_call_apart(endpoint, call);
            self.end_and_wake(call, State::ended(Ended::Unheard), deferred);
        }
        Poll::Pending
    }

    #[inline]
    fn find_pending_call(&mut self, call: CallKey) -> Option<(Id, Id)> {
        let id = self.find(call).filter(|&id| self.check_listening(id).is_ok())?;
        Some((id, self.slot_of_call(id)?))
    }

    /// Whether a draining server has no call left. Until each caller has its reply, closing the scope
    /// would lose that.
    #[inline]
    pub(super) fn has_drained(&self, endpoint: Id) -> bool {
        let endpoint = &self.endpoints.slots[endpoint];
        let scope = &self.scopes[endpoint.scope];
        // The newest listener is first, and the server is the oldest.
        scope.is_draining && scope.listeners == endpoint.server
    }

    #[inline]
    pub(super) fn scope_of_endpoint(&self, endpoint: Id) -> ScopeId {
        self.scope_id(self.endpoints.slots[endpoint].scope)
    }
}
