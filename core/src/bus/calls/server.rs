//! The stream of an endpoint's calls, and the way back to each caller.

use core::fmt;
use core::future::poll_fn;
use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use futures_core::{FusedStream, Stream};

use super::endpoint::Endpoint;
use crate::bus::handle::Bus;
use crate::bus::host::Host;
use crate::bus::scope::Scope;
use crate::bus::ticked::Ticked;
use crate::router::mailbox::Mailbox;
use crate::router::{CallKey, Deferred, Goal, Incoming, wake};
use crate::types::{Ended, Error, Pool};

#[cfg(feature = "alloc")]
impl<H: Host> Bus<H> {
    /// Serves an endpoint, with room for `capacity` calls at a time. Their memory is reserved now.
    ///
    /// A call keeps its room while it is queued, while it is handled, and until its caller has the
    /// outcome. Further callers are given room in turn. The
    /// server has a scope of its own, which in reports has the endpoint's name.
    ///
    /// # Errors
    /// If the endpoint has a server, `capacity` is zero, there is no room or no memory, or the bus has ended.
    pub fn serve<Q: Send + 'static, R: Send + 'static>(
        &self,
        endpoint: Endpoint<Q, R>,
        capacity: usize,
    ) -> Result<Server<H, Q, R>, Error> {
        Server::start(self.scope(endpoint.name())?, endpoint, Mailbox::on_heap::<Q, R>(capacity)?)
    }
}

#[cfg(feature = "alloc")]
impl<H: Host> Scope<H> {
    /// As [`Bus::serve`], inside this scope. Its quota then covers the callers, and draining it ends the
    /// server once every call that had begun has ended. Closing it sooner drops replies that are unread.
    ///
    /// # Errors
    /// As for [`Bus::serve`], and if this scope has ended.
    pub fn serve<Q: Send + 'static, R: Send + 'static>(
        &self,
        endpoint: Endpoint<Q, R>,
        capacity: usize,
    ) -> Result<Server<H, Q, R>, Error> {
        Server::start(self.scope(endpoint.name())?, endpoint, Mailbox::on_heap::<Q, R>(capacity)?)
    }
}

/// The calls to an [`Endpoint`], in the order in which their requests come in. It comes from `Bus::serve`, or without
/// a heap from `Bus::serve_in`.
///
/// When it is dropped, the callers that it has not taken are turned away and get their requests back. Those
/// that it has taken can still be answered, and the endpoint is free for another server.
///
/// # Cancel safety
/// A call is taken only in the poll that returns it.
#[must_use = "dropping a server turns its callers away"]
pub struct Server<H: Host, Q, R> {
    bus: Bus<H>,
    key: CallKey,
    pub(crate) endpoint: Endpoint<Q, R>,
    ended: Option<Ended>,
}

type Taken<H, Q, R> = (Q, Caller<H, R>);

impl<H: Host, Q: Send + 'static, R: Send + 'static> Server<H, Q, R> {
    #[cfg_attr(not(any(feature = "alloc", feature = "critical-section")), expect(dead_code))]
    pub(super) fn start(
        scope: Scope<H>,
        endpoint: Endpoint<Q, R>,
        mailbox: Mailbox,
    ) -> Result<Self, Error> {
        let (bus, mut mailbox) = (scope.bus.clone(), Some(mailbox));
        let key = bus.register(Ticked::NEVER, |router, _| {
            router.stepped_for(Pool::Endpoints)?.serve_endpoint(
                scope.id,
                endpoint.signature(),
                &mut mailbox,
            )
        })?;
        scope.disown();
        Ok(Self { bus, key, endpoint, ended: None })
    }

    /// Waits for the next request and its caller. `None` is the end, and [`ended`](Self::ended) says why.
    ///
    /// # Cancel safety
    /// A call is taken only in the poll that returns it.
    #[allow(clippy::should_implement_trait, reason = "it is `StreamExt::next`, without the import")]
    #[inline]
    pub fn next(&mut self) -> impl Future<Output = Option<Taken<H, Q, R>>> + Unpin {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx))
    }

    /// The next request and its caller, or `None` if there is none yet.
    ///
    /// # Errors
    /// The reason that there will be no more.
    pub fn try_next(&mut self) -> Result<Option<Taken<H, Q, R>>, Ended> {
        let mut request = None;
        match self.poll_key(&mut request, None) {
            Poll::Ready(None) => Err(self.ended.unwrap_or(Ended::Closed)),
            Poll::Ready(key) => Ok(self.taken(request, key)),
            Poll::Pending => Ok(None),
        }
    }

    /// Why it ended, once it has.
    pub fn ended(&self) -> Option<Ended> {
        self.ended
    }

    /// The request is put where it is wanted. Returning it through each layer would copy it as often.
    #[cfg_attr(feature = "alloc", inline(always))]
    fn poll_key(
        &mut self,
        request: &mut Option<Q>,
        waker: Option<&Waker>,
    ) -> Poll<Option<CallKey>> {
        loop {
            let mut replaced = None;
            let incoming = self.bus.host.lock(
                #[inline(always)]
                |state| {
                    state.router.known_stepped().next_call::<Q, R>(
                        self.key,
                        request,
                        (waker, &mut replaced),
                    )
                },
            );
            match incoming {
                Incoming::Call(key) => return Poll::Ready(Some(key)),
                Incoming::Stale => {}
                Incoming::Nothing => return Poll::Pending,
                Incoming::Ended(reason) => {
                    self.ended.get_or_insert(reason);
                    return Poll::Ready(None);
                }
            }
        }
    }

    #[inline]
    fn taken(&self, request: Option<Q>, key: Option<CallKey>) -> Option<Taken<H, Q, R>> {
        request.map(|request| (request, Caller { bus: self.bus.clone(), key, reply: PhantomData }))
    }
}

impl<H: Host, Q, R> Drop for Server<H, Q, R> {
    fn drop(&mut self) {
        let mut deferred = Deferred::new();
        loop {
            let stopped = self
                .bus
                .host
                .lock(|state| state.router.known_stepped().stop_serving(self.key, &mut deferred));
            deferred.run();
            if stopped.is_ready() {
                return self.bus.catch_up(Goal::NOTHING);
            }
        }
    }
}

impl<H: Host, Q, R> Unpin for Server<H, Q, R> {}

impl<H: Host, Q: Send + 'static, R: Send + 'static> Stream for Server<H, Q, R> {
    type Item = (Q, Caller<H, R>);

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut request = None;
        let key = H::cooperate(
            cx,
            #[inline(always)]
            |cx| self.poll_key(&mut request, Some(cx.waker())),
        );
        key.map(|key| self.taken(request, key))
    }
}

impl<H: Host, Q: Send + 'static, R: Send + 'static> FusedStream for Server<H, Q, R> {
    fn is_terminated(&self) -> bool {
        self.ended.is_some()
    }
}

impl<H: Host, Q, R> fmt::Debug for Server<H, Q, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.endpoint.name()).finish()
    }
}

/// The one who waits for the reply to a request. It can go to another task, and answer from there.
///
/// If it is dropped with no reply, the call ends at once with [`Ended::Unanswered`].
#[must_use = "dropping a caller fails its call"]
pub struct Caller<H: Host, R> {
    bus: Bus<H>,
    /// `None` once it has been answered.
    key: Option<CallKey>,
    reply: PhantomData<fn(R)>,
}

impl<H: Host, R: Send + 'static> Caller<H, R> {
    /// Answers the call. It never waits. If the caller has gone, the reply is dropped.
    #[inline]
    pub fn reply(mut self, reply: R) {
        if let (Some(key), mut reply) = (self.key.take(), Some(reply)) {
            wake(self.bus.host.lock(|state| {
                state.router.known_stepped().answer(key, &mut reply, Ended::Unanswered)
            }));
        }
    }

    #[cfg(feature = "link")]
    pub(crate) fn fail(mut self, reason: Ended) {
        if let Some(key) = self.key.take() {
            self.bus.fail_call(key, reason);
        }
    }

    /// Whether a reply would come too late, because the call has timed out, ended or been dropped.
    pub fn is_gone(&self) -> bool {
        self.poll_gone(None).is_ready()
    }

    /// Waits until the caller [has gone](Self::is_gone), so that the server can stop working for it.
    /// After a timeout, it is woken when the caller has seen that.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing.
    pub fn gone(&mut self) -> impl Future<Output = ()> + Unpin {
        poll_fn(|cx| H::cooperate(cx, |cx| self.poll_gone(Some(cx.waker().clone()))))
    }

    fn poll_gone(&self, mut waker: Option<Waker>) -> Poll<()> {
        let Some(key) = self.key else { return Poll::Ready(()) };
        self.bus.host.lock(|state| state.router.known_stepped().watch_caller(key, &mut waker))
    }
}

impl<H: Host> Bus<H> {
    #[cold]
    fn fail_call(&self, call: CallKey, reason: Ended) {
        wake(
            self.host
                .lock(|state| state.router.known_stepped().answer::<()>(call, &mut None, reason)),
        );
    }
}

impl<H: Host, R> Drop for Caller<H, R> {
    #[inline]
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.bus.fail_call(key, Ended::Unanswered);
        }
    }
}

impl<H: Host, R> fmt::Debug for Caller<H, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").finish_non_exhaustive()
    }
}
