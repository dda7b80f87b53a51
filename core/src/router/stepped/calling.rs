//! The caller's side of typed calls.
//!
//! A call needs a slot of its endpoint's mailbox, from when its request goes in until the caller has
//! taken the outcome. A slot that is freed goes straight to the call that has waited longest.

use core::task::{Poll, Waker};

use super::records::endpoint::Signature;
use super::records::listener::{Purpose, Role};
use super::state::Stepped;
use crate::arena::{Id, MaybeId, Storage};
use crate::router::key::CallKey;
use crate::router::mailbox::{shift, typed};
use crate::router::outcome::State;
use crate::types::{Ended, Error, Instant, Tagged};

/// What a call leaves to be done outside the lock.
#[derive(Default)]
pub(crate) struct Aftermath {
    /// These three are to be woken.
    pub(crate) server: Option<Waker>,
    pub(crate) next_caller: Option<Waker>,
    pub(crate) watcher: Option<Waker>,
    /// The caller's own waker, to be dropped.
    replaced: Option<Waker>,
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Starts a call, which takes the request if the server has room for it, and takes `waker`. The
    /// server's waker goes to `server`.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn start_call<Q: 'static, R: 'static>(
        &mut self,
        (signature, deadline): (&Signature, Instant),
        request: &mut Option<Q>,
        waker: &mut Option<Waker>,
        server: &mut Option<Waker>,
    ) -> Result<CallKey, Error> {
        self.check_running()?;
        let endpoint = self.endpoints.find(signature).ok_or(Ended::Unheard)?;
        let scope = self.scope_of_endpoint(endpoint);
        if self.endpoints.slots[endpoint].signature.unwrap().types != signature.types {
            return Err(Ended::WrongTypes.into());
        }
        let key = match self.join_as_waiter(scope, (Purpose::CallWaiting, 0), deadline) {
            Err(Error::Ended(Ended::Closed | Ended::ScopeTimedOut)) => Err(Ended::Unheard.into()),
            joined => joined,
        }?;
        let (id, served, mut slot) = (key.0.id, &mut self.endpoints.slots[endpoint], None);
        served.mailbox().with_types::<Q, R>(
            #[inline(always)]
            |table| {
                slot = table.occupy();
                if let Some(slot) = slot {
                    shift(request, typed(table.places(slot).0));
                }
            },
        );
        match slot {
            Some(slot) => self.queue_call(endpoint, id, slot, server),
            None => served.waiting.append(self.listeners.all_mut(), id),
        }
        shift(waker, &mut self.listeners[id].waker);
        Ok(self.call_key(id, endpoint))
    }

    /// Moves a call on. When it is ready the call has been freed. There is then a reply, or else the
    /// reason counts and the request is back if the server never took it. Given no waker, it gives up.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn poll_call<Q: 'static, R: 'static>(
        &mut self,
        key: CallKey,
        (request, reply): (&mut Option<Q>, &mut Option<R>),
        waker: Option<&Waker>,
        aftermath: &mut Aftermath,
    ) -> Poll<Ended> {
        let Some(id) = self.find(key) else { return Poll::Ready(Ended::Closed) };
        let state = self.listeners[id].state;
        let mut reason = state.reason().unwrap_or(Ended::Unanswered);
        if let (State::OPEN, Some(waker)) = (state, waker) {
            if self.go_on_waiting(key.endpoint(), id, request, &mut aftermath.server) {
                aftermath.replaced = self.replace_waker(id, waker);
                return Poll::Pending;
            }
            reason = Ended::Unheard;
        }
        let slot = self.set_call_apart(key.endpoint(), id);
        let served = &mut self.endpoints.slots[key.endpoint()];
        if let Some(slot) = slot {
            let next = served.waiting.first.get();
            served.mailbox().with_types::<Q, R>(
                #[inline(always)]
                |table| {
                    let places = table.places(slot);
                    shift(typed(places.0), request);
                    shift(typed(places.1), reply);
                    shift(places.2, &mut aftermath.watcher);
                    if next.is_none() {
                        table.free(slot);
                    }
                },
            );
            if let Some(next) = next {
                aftermath.next_caller = self.admit_call(key.endpoint(), next, slot);
            }
        }
        shift(&mut self.release(id, Role::BARE_WAIT).0, &mut aftermath.replaced);
        self.has_news = true;
        // If that has freed the scope, the endpoint keeps its slot until the next step.
        if self.has_drained(key.endpoint()) {
            self.take_waker_of_server(key.endpoint(), &mut aftermath.server);
        }
        Poll::Ready(reason)
    }

    /// A call that has been admitted puts its request in. Returns false if the server has gone meanwhile.
    fn go_on_waiting<Q: 'static>(
        &mut self,
        endpoint: Id,
        id: Id,
        request: &mut Option<Q>,
        server: &mut Option<Waker>,
    ) -> bool {
        let (Some(slot), Purpose::CallAdmitted) = (self.slot_of_call(id), *self.waiter(id).0)
        else {
            return true;
        };
        let served = &mut self.endpoints.slots[endpoint];
        let is_served = served.server.is_some();
        if is_served {
            served.mailbox().with(|table| shift(request, typed(table.places(slot).0)));
            self.queue_call(endpoint, id, slot, server);
        }
        is_served
    }

    /// Gives a slot to the first of the calls that wait, and returns its waker.
    fn admit_call(&mut self, endpoint: Id, id: Id, slot: Id) -> Option<Waker> {
        self.endpoints.slots[endpoint].waiting.remove(self.listeners.all_mut(), id);
        let (purpose, note) = self.waiter(id);
        (*purpose, *note) = (Purpose::CallAdmitted, slot.some().0);
        self.listeners[id].waker.take()
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn queue_call(&mut self, endpoint: Id, id: Id, slot: Id, server: &mut Option<Waker>) {
        let (purpose, note) = self.waiter(id);
        (*purpose, *note) = (Purpose::CallQueued, slot.some().0);
        self.endpoints.slots[endpoint].queued.append(self.listeners.all_mut(), id);
        self.take_waker_of_server(endpoint, server);
    }

    #[inline]
    pub(super) fn call_key(&self, id: Id, endpoint: Id) -> CallKey {
        CallKey::new(id, self.listeners[id].serial, endpoint)
    }

    /// Takes a call out of any line, so that the server will not meet it again. Returns its slot.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn set_call_apart(&mut self, endpoint: Id, id: Id) -> Option<Id> {
        let (purpose, &mut slot) = self.waiter(id);
        let was = core::mem::replace(purpose, Purpose::CallApart);
        let served = &mut self.endpoints.slots[endpoint];
        match was {
            Purpose::CallWaiting => served.waiting.remove(self.listeners.all_mut(), id),
            Purpose::CallQueued => served.queued.remove(self.listeners.all_mut(), id),
            _ => {}
        }
        MaybeId(slot).get()
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn slot_of_call(&mut self, id: Id) -> Option<Id> {
        MaybeId(*self.waiter(id).1).get()
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn take_waker_of_server(&mut self, endpoint: Id, waker: &mut Option<Waker>) {
        self.has_news = true;
        if let Some(server) = self.endpoints.slots[endpoint].server.get() {
            shift(&mut self.listeners[server].waker, waker);
        }
    }
}
