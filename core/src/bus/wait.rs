//! The future of one event.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use futures_core::FusedFuture;

use super::host::Host;
use super::listening::{Listening, ready_now};
use super::scope::Scope;
use crate::pattern::{Filter, Patterns};
use crate::router::WaitKey;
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
    #[inline]
    pub fn wait(
        &self,
        patterns: impl Patterns,
        deadline: impl Into<Deadline>,
    ) -> Result<Wait<H>, Error> {
        self.start_wait(patterns, None, deadline.into())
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
        self.start_wait(patterns, Some(filter), deadline.into())
    }

    #[inline]
    fn start_wait(
        &self,
        patterns: impl Patterns,
        filter: Option<&Filter<H::Event>>,
        deadline: Deadline,
    ) -> Result<Wait<H>, Error> {
        let key = self.bus.register(deadline, |router, deadline| {
            router.wait(self.id, &patterns, filter, deadline)
        })?;
        Ok(Wait(Listening::new(&self.bus, Some(key))))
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
/// let scope = bus.scope("main")?;
/// let done = scope.wait("backup/done", Duration::from_secs(5))?;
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
        ready_now(self.poll_take(None))
    }

    /// Moves the deadline, though not past the scope's. Returns false if the wait has ended.
    pub fn set_deadline(&self, deadline: impl Into<Deadline>) -> bool {
        self.0.set_deadline(deadline.into())
    }

    #[inline]
    fn poll_take(&mut self, waker: Option<&Waker>) -> Poll<Result<Delivery<H::Event>, Ended>> {
        let poll = self.0.poll(waker, |router, key| router.take(key));
        if poll.is_ready() {
            self.0.key = None;
        }
        poll
    }
}

impl<H: Host> Future for Wait<H> {
    type Output = Result<Delivery<H::Event>, Ended>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        H::cooperate(cx, |cx| self.poll_take(Some(cx.waker())))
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
