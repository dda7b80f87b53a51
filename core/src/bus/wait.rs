//! The future of one event.

use core::fmt;
use core::mem::{forget, replace};
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use futures_core::FusedFuture;

use super::host::Host;
use super::listening::{Listening, ready_now};
use super::scope::Scope;
use super::ticked::Ticked;
use super::trace::trace;
use crate::arena::fill;
use crate::pattern::{Filter, Patterns};
use crate::router::{Read, WaitKey};
use crate::types::{Deadline, Delivery, Ended, Error};

impl<H: Host> Scope<H> {
    /// Waits for the next event that matches one of `patterns`, until `deadline`.
    ///
    /// The wait starts at this call, before any poll, so call it before sending the request.
    /// It yields one event; for a stream, use [`subscribe`](Self::subscribe).
    ///
    /// # Errors
    /// If there is no room, a pattern is too long, or the scope or the bus has ended.
    ///
    /// # Cancel safety
    /// Dropping the [`Wait`] loses any event that it was given. In `select!`, pass `&mut wait`.
    #[inline(always)]
    pub fn wait(
        &self,
        patterns: impl Patterns,
        deadline: impl Into<Deadline>,
    ) -> Result<Wait<H>, Error> {
        self.start_wait(patterns, None, Ticked::of::<H>(deadline))
    }

    /// Like [`wait`](Self::wait), passing over events that fail `filter`.
    ///
    /// # Errors
    /// As for [`wait`](Self::wait).
    pub fn wait_where(
        &self,
        patterns: impl Patterns,
        filter: &Filter<H::Event>,
        deadline: impl Into<Deadline>,
    ) -> Result<Wait<H>, Error> {
        self.start_wait(patterns, Some(filter), Ticked::of::<H>(deadline))
    }

    #[inline]
    fn start_wait(
        &self,
        patterns: impl Patterns,
        filter: Option<&Filter<H::Event>>,
        deadline: Ticked,
    ) -> Result<Wait<H>, Error> {
        let key = self.register_wait(patterns, filter, deadline)?;
        Ok(Wait(Listening::new(&self.bus, Some(key))))
    }

    #[inline]
    pub(super) fn register_wait(
        &self,
        patterns: impl Patterns,
        filter: Option<&Filter<H::Event>>,
        deadline: Ticked,
    ) -> Result<WaitKey, Error> {
        match cfg!(feature = "alloc").then(|| self.wait_at_once(&patterns, filter, deadline)) {
            Some(Some(key)) => Ok(key),
            _ => self.wait_in_general(patterns, filter, deadline),
        }
    }

    #[inline(never)]
    fn wait_at_once(
        &self,
        patterns: &impl Patterns,
        filter: Option<&Filter<H::Event>>,
        deadline: Ticked,
    ) -> Option<WaitKey> {
        self.bus.try_starting(
            deadline,
            #[inline(always)]
            |router, at| router.wait(self.id, patterns, filter, at).ok(),
        )
    }

    #[cfg_attr(feature = "alloc", cold, inline(never))]
    fn wait_in_general(
        &self,
        patterns: impl Patterns,
        filter: Option<&Filter<H::Event>>,
        deadline: Ticked,
    ) -> Result<WaitKey, Error> {
        self.bus.register(deadline, |router, at| router.wait(self.id, &patterns, filter, at))
    }
}

/// One event, or the reason that there is none. It comes from [`Scope::wait`].
///
/// It ends exactly once, and keeps its outcome for as long as it and its scope live. Once the
/// outcome has been taken it is never ready again, so it can stay in a `select!`.
///
/// ```
/// use std::time::Duration;
/// use tagbus_std::{Block, Bus, Event, Limits};
///
/// let bus = Bus::new(Limits::default());
/// let done = bus.wait("backup/done", Duration::from_secs(5))?;
///
/// // The wait has begun, so the event cannot come too early.
/// std::thread::spawn(move || bus.publish(Event::new("backup/done", 42)));
/// assert_eq!(*done.block()?.payload(), 42); // or `done.await`
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Cancel safety
/// Dropping it frees its slot and loses any event that it was given. To keep waiting across
/// rounds of `select!`, pass `&mut wait`.
#[must_use = "dropping a wait cancels it"]
pub struct Wait<H: Host>(pub(super) Listening<H, WaitKey>);

impl<H: Host> Wait<H> {
    /// The event, or `None` if there is no outcome yet. The outcome is given once, and `None`
    /// for ever after.
    ///
    /// # Errors
    /// The reason that there will be no event.
    #[inline]
    pub fn try_take(&mut self) -> Result<Option<Delivery<H::Event>>, Ended> {
        let mut next = None;
        if self.poll_at_once(None, |it| fill(&mut next, it)) == Poll::Ready(Read::Other) {
            return ready_now(self.poll_in_general(None));
        }
        Ok(next)
    }

    /// Moves the deadline, though not past the scope's. Returns false if the wait has ended.
    pub fn set_deadline(&self, deadline: impl Into<Deadline>) -> bool {
        self.0.set_deadline(deadline.into())
    }

    #[inline]
    fn poll_at_once(
        &mut self,
        waker: Option<&Waker>,
        put: impl FnOnce(Delivery<H::Event>),
    ) -> Poll<Read> {
        let Some(key) = self.0.key else { return Poll::Pending };
        let read = self.0.bus.try_reading(
            waker,
            #[inline(always)]
            |router, parking| router.take_or_park(key, parking, put),
        );
        if read == Poll::Ready(Read::Taken) {
            self.0.key = None;
        }
        read
    }

    #[cfg_attr(feature = "alloc", inline(never))]
    fn poll_in_general(
        &mut self,
        waker: Option<&Waker>,
    ) -> Poll<Result<Delivery<H::Event>, Ended>> {
        let poll = self.0.poll(waker, |router, key| router.take(key));
        if poll.is_ready() {
            self.0.key = None;
        }
        if let Poll::Ready(Err(_reason)) = poll {
            trace!(debug, reason = %_reason, "a wait has ended with no event");
        }
        poll
    }
}

impl<H: Host> Future for Wait<H> {
    type Output = Result<Delivery<H::Event>, Ended>;

    #[cfg_attr(feature = "alloc", inline(always))]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if !cfg!(feature = "alloc") {
            return H::cooperate(cx, |cx| self.poll_in_general(Some(cx.waker())));
        }
        let mut next = Poll::Pending;
        let put = |it| forget(replace(&mut next, Poll::Ready(Ok(it))));
        let read = H::cooperate(
            cx,
            #[inline(always)]
            |cx| self.poll_at_once(Some(cx.waker()), put),
        );
        if read == Poll::Ready(Read::Other) {
            return self.poll_in_general(Some(cx.waker()));
        }
        next
    }
}

impl<H: Host> FusedFuture for Wait<H> {
    fn is_terminated(&self) -> bool {
        self.0.key.is_none()
    }
}

impl<H: Host> fmt::Debug for Wait<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Wait").field(&self.0).finish()
    }
}
