//! The future of one call.

use core::borrow::Borrow;
use core::fmt;
use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use super::endpoint::Endpoint;
use crate::bus::handle::Bus;
use crate::bus::host::Host;
use crate::bus::ticked::Ticked;
use crate::bus::trace::trace;
use crate::router::{Aftermath, CallKey, Goal, wake};
use crate::types::{Deadline, Ended, Error};

impl<H: Host> Bus<H> {
    /// Calls the server of `endpoint`, and waits for its reply until `deadline`.
    ///
    /// The call, and any duration, starts at the first poll. If the server is full, it waits for its turn. Until it ends, it
    /// takes a wait's slot in the server's scope.
    ///
    /// # Errors
    /// At once, [`Ended::Unheard`] if nobody serves the endpoint or its server goes before it takes the
    /// call, and [`Ended::Unanswered`] if the server drops the call. Otherwise if the deadline passes, the
    /// server has other types, there is no room, or the server's scope or the bus ends.
    ///
    /// # Cancel safety
    /// Dropping the future withdraws a request that the server has not taken. After that, the server can
    /// [tell](crate::Caller::is_gone) that its caller has gone, and any reply is dropped.
    #[inline]
    pub fn call<Q: Send + 'static, R: Send + 'static, D: Into<Deadline>>(
        &self,
        endpoint: Endpoint<Q, R>,
        request: Q,
        deadline: D,
    ) -> impl Future<Output = Result<R, CallError<Q>>> + Unpin + use<'_, H, Q, R, D> {
        Call::<H, _, _, _, _>::new(self, endpoint, request, deadline)
    }

    /// Starts a call with no deadline, which has to be polled before anything wakes its task.
    #[cfg(feature = "link")]
    pub(crate) fn start_owned_call<Q, R>(
        &self,
        endpoint: Endpoint<Q, R>,
        request: Q,
    ) -> Result<OwnedCall<H, Q, R>, CallError<Q>> {
        let mut call = Call::new(self.clone(), endpoint, request, Deadline::Never);
        match call.start(Ticked::NEVER, Waker::noop()) {
            Ok(()) => Ok(call),
            Err(error) => Err(call.fail(error)),
        }
    }
}

#[cfg(feature = "link")]
pub(crate) type OwnedCall<H, Q, R> = Call<H, Bus<H>, Q, R, Deadline>;

pub(crate) struct Call<H: Host, B: Borrow<Bus<H>>, Q: 'static, R: 'static, D> {
    bus: B,
    host: PhantomData<fn() -> H>,
    endpoint: Endpoint<Q, R>,
    /// It is here until the server has room, and comes back if the server never takes it.
    request: Option<Q>,
    stage: Stage<D>,
}

enum Stage<D> {
    /// An instant of another clock becomes the time that is left, so it is converted only at the start.
    New(D),
    Started(CallKey),
    Finished,
}

impl<H: Host, B: Borrow<Bus<H>>, Q: 'static, R: 'static, D> Call<H, B, Q, R, D> {
    #[inline]
    fn new(bus: B, endpoint: Endpoint<Q, R>, request: Q, deadline: D) -> Self {
        Self {
            bus,
            host: PhantomData,
            endpoint,
            request: Some(request),
            stage: Stage::New(deadline),
        }
    }

    #[inline(never)]
    fn start_at_once(&mut self, deadline: Ticked, waker: &Waker) -> Option<CallKey> {
        let (signature, mut server) = (self.endpoint.signature(), None);
        let waker = &mut Some(waker.clone());
        let key = self.bus.borrow().try_starting(
            deadline,
            #[inline(always)]
            |router, at| {
                router
                    .start_call::<Q, R>((&signature, at), &mut self.request, waker, &mut server)
                    .ok()
            },
        );
        wake(server);
        key
    }

    #[cfg_attr(feature = "alloc", cold, inline(never))]
    fn start_in_general(&mut self, deadline: Ticked, waker: &Waker) -> Result<CallKey, Error> {
        let (signature, mut server) = (self.endpoint.signature(), None);
        let waker = &mut Some(waker.clone());
        let started = self.bus.borrow().register(
            Ticked::at(deadline.counted_from(self.bus.borrow().now())),
            |router, at| {
                // A flat router has no endpoints.
                let refusal = router.shutdown_reason().unwrap_or(Ended::Unheard);
                let router = router.stepped().ok_or(refusal)?;
                router.start_call::<Q, R>((&signature, at), &mut self.request, waker, &mut server)
            },
        );
        wake(server);
        started
    }

    /// Given no waker, it gives the call up.
    #[cfg_attr(feature = "alloc", inline(always))]
    fn advance(
        &mut self,
        key: CallKey,
        reply: &mut Option<R>,
        waker: Option<&Waker>,
    ) -> Poll<Ended> {
        let mut aftermath = Aftermath::default();
        let (reason, has_chores) = self.bus.borrow().host.lock(
            #[inline(always)]
            |state| {
                let values = (&mut self.request, reply);
                (
                    state.router.known_stepped().poll_call(key, values, waker, &mut aftermath),
                    state.router.known_stepped().has_chores_of_callers(),
                )
            },
        );
        if reason.is_ready() {
            self.stage = Stage::Finished;
        }
        wake(aftermath.server.take());
        wake(aftermath.next_caller.take());
        wake(aftermath.watcher.take());
        if has_chores {
            self.bus.borrow().catch_up(Goal::NOTHING);
        }
        reason
    }

    #[inline]
    fn start(&mut self, deadline: Ticked, waker: &Waker) -> Result<(), Error> {
        self.stage = Stage::Started(
            match cfg!(feature = "alloc").then(|| self.start_at_once(deadline, waker)) {
                Some(Some(key)) => key,
                _ => self.start_in_general(deadline, waker)?,
            },
        );
        Ok(())
    }

    #[cold]
    fn fail(&mut self, error: Error) -> CallError<Q> {
        let endpoint = self.endpoint.name();
        trace!(debug, endpoint, %error, "a call has failed");
        CallError { endpoint, error, request: self.request.take() }
    }

    #[cold]
    fn give_up(&mut self, key: CallKey) {
        _ = self.advance(key, &mut None, None);
    }
}

/// The request is only ever moved, never pinned.
impl<H: Host, B: Borrow<Bus<H>>, Q, R, D> Unpin for Call<H, B, Q, R, D> {}

impl<H: Host, B: Borrow<Bus<H>>, Q: 'static, R: 'static, D: Into<Deadline>> Future
    for Call<H, B, Q, R, D>
{
    type Output = Result<R, CallError<Q>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.stage {
            Stage::New(_) => {
                // A task that is refused again and again must still let others run.
                core::task::ready!(H::cooperate(cx, |_| Poll::Ready(())));
                let Stage::New(deadline) = core::mem::replace(&mut self.stage, Stage::Finished)
                else {
                    return Poll::Pending;
                };
                match self.start(Ticked::of::<H>(deadline), cx.waker()) {
                    Ok(()) => Poll::Pending,
                    Err(error) => Poll::Ready(Err(self.fail(error))),
                }
            }
            Stage::Started(key) => {
                let mut reply = None;
                let reason = core::task::ready!(H::cooperate(
                    cx,
                    #[inline(always)]
                    |cx| self.advance(key, &mut reply, Some(cx.waker()))
                ));
                match reply {
                    Some(reply) => Poll::Ready(Ok(reply)),
                    None => Poll::Ready(Err(self.fail(reason.into()))),
                }
            }
            Stage::Finished => Poll::Pending,
        }
    }
}

impl<H: Host, B: Borrow<Bus<H>>, Q: 'static, R: 'static, D> Drop for Call<H, B, Q, R, D> {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Started(key) = self.stage {
            self.give_up(key);
        }
    }
}

/// Why a [call](Bus::call) has no reply.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallError<Q> {
    /// The name of the endpoint.
    pub endpoint: &'static str,
    /// What went wrong.
    pub error: Error,
    /// The request, if it is certain that the server never saw it. It is then safe to try again.
    pub request: Option<Q>,
}

impl<Q> fmt::Debug for CallError<Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("CallError");
        fields.field("endpoint", &self.endpoint).field("error", &self.error).finish_non_exhaustive()
    }
}

impl<Q> fmt::Display for CallError<Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the call to {} failed: {}", self.endpoint, self.error)
    }
}

impl<Q> core::error::Error for CallError<Q> {}

impl<Q> From<CallError<Q>> for Error {
    fn from(failure: CallError<Q>) -> Self {
        failure.error
    }
}

#[cfg(feature = "defmt")]
impl<Q> defmt::Format for CallError<Q> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "CallError({=str}, {})", self.endpoint, self.error);
    }
}
