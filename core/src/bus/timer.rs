//! One-shot timers, and running a future for as long as a scope lasts.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use futures_core::FusedFuture;
use pin_project_lite::pin_project;

use super::host::Host;
use super::listening::{Listening, ready_now};
use super::locking::RouterOf;
use super::scope::Scope;
use super::ticked::Ticked;
use crate::router::TimerKey;
use crate::types::{Deadline, Ended, Error};

impl<H: Host> Scope<H> {
    /// Starts a timer. It never fires early.
    ///
    /// # Errors
    /// If there is no room, or the scope or the bus has ended.
    #[inline(always)]
    pub fn timer(&self, deadline: impl Into<Deadline>) -> Result<Timer<H>, Error> {
        self.start_timer(Ticked::of::<H>(deadline))
    }

    fn start_timer(&self, deadline: Ticked) -> Result<Timer<H>, Error> {
        let key = self.bus.register(deadline, |router, at| router.timer(self.id, at))?;
        Ok(Timer { slot: Listening::new(&self.bus, Some(key)), is_terminated: false })
    }

    /// A timer that a drain ends at once, since each firing would start new work.
    pub(crate) fn ticker(&self, deadline: impl Into<Deadline>) -> Result<Timer<H>, Error> {
        let key = self
            .bus
            .register(Ticked::of::<H>(deadline), |router, at| router.ticker(self.id, at))?;
        Ok(Timer { slot: Listening::new(&self.bus, Some(key)), is_terminated: false })
    }

    /// Runs `future` until it finishes, or this scope or the bus ends. It takes a timer's slot.
    ///
    /// # Errors
    /// As for [`timer`](Self::timer).
    pub fn run<F: IntoFuture>(&self, future: F) -> Result<Within<H, F::IntoFuture>, Error> {
        Ok(Within { end: self.timer(None)?, future: future.into_future() })
    }
}

/// Completes at its deadline, or earlier with the reason. It comes from [`Scope::timer`].
///
/// # Cancel safety
/// Dropping it frees its slot, and loses nothing else.
#[must_use = "dropping a timer cancels it"]
pub struct Timer<H: Host> {
    slot: Listening<H, TimerKey>,
    is_terminated: bool,
}

impl<H: Host> Timer<H> {
    /// Arms the timer anew in its own slot, whether or not it has fired.
    ///
    /// # Errors
    /// If the scope or the bus has ended.
    pub fn reset(&mut self, deadline: impl Into<Deadline>) -> Result<(), Error> {
        let key = self.slot.key.ok_or(Ended::Closed)?;
        self.is_terminated = false;
        let reset =
            |router: &mut RouterOf<H>, deadline| Ok(router.reset(key, deadline).map(|()| key)?);
        self.slot.bus.register(Ticked::of::<H>(deadline), reset).map(drop)
    }

    /// Whether it has fired.
    ///
    /// # Errors
    /// The reason that it never will.
    pub fn has_fired(&self) -> Result<bool, Ended> {
        ready_now(self.poll_fired(None)).map(|fired| fired.is_some())
    }

    fn poll_fired(&self, waker: Option<&Waker>) -> Poll<Result<(), Ended>> {
        self.slot.poll(waker, |router, key| router.fired(key))
    }
}

impl<H: Host> Future for Timer<H> {
    type Output = Result<(), Ended>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let poll = H::cooperate(cx, |cx| self.poll_fired(Some(cx.waker())));
        self.is_terminated |= poll.is_ready();
        poll
    }
}

impl<H: Host> FusedFuture for Timer<H> {
    fn is_terminated(&self) -> bool {
        self.is_terminated
    }
}

impl<H: Host> fmt::Debug for Timer<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Timer").field(&self.slot).finish()
    }
}

pin_project! {
    /// A future's output, or why its scope ended first. It comes from [`Scope::run`].
    ///
    /// # Cancel safety
    /// That of the future inside, which is dropped with it.
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct Within<H: Host, F> {
        #[pin]
        future: F,
        end: Timer<H>,
    }
}

impl<H: Host, F: Future> Future for Within<H, F> {
    type Output = Result<F::Output, Ended>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Poll::Ready(output) = this.future.poll(cx) {
            return Poll::Ready(Ok(output));
        }
        // Not through `cooperate`: the future may have used up the task's turn.
        let end = this.end.poll_fired(Some(cx.waker()));
        end.map(|end| Err(end.err().unwrap_or(Ended::TimedOut)))
    }
}

impl<H: Host, F> fmt::Debug for Within<H, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Within").finish_non_exhaustive()
    }
}
