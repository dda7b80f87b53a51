//! The host: a lock, tokio's clock, and tokio's budget for a task's turn.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tagbus_core::__private::Lock;
use tagbus_core::adapter::BusState;
use tagbus_core::raw::Heap;
use tagbus_core::{Host, Instant, Tagged};
use tokio::task::coop;

/// The [`Host`] behind this crate's [`Bus`](crate::Bus). A tick is a nanosecond, though
/// tokio's timer, and so any deadline, fires on whole milliseconds.
pub struct Tokio<E>(pub(crate) Arc<Shared<E>>);

pub(crate) struct Shared<E> {
    pub(crate) state: Lock<BusState<E, Heap>>,
    pub(crate) start: tokio::time::Instant,
    pub(crate) clock_slack: u64,
}

impl<E: Tagged> Host for Tokio<E> {
    type Event = E;
    type Storage = Heap;

    const TICKS_PER_SECOND: u32 = 1_000_000_000;

    #[inline]
    fn now(&self) -> Instant {
        Instant::from_elapsed(self.0.start.elapsed(), Self::TICKS_PER_SECOND)
    }

    #[inline]
    fn clock_slack(&self) -> u64 {
        self.0.clock_slack
    }

    #[inline(always)]
    fn lock<R>(&self, work: impl FnOnce(&mut BusState<E, Heap>) -> R) -> R {
        self.0.state.with(work)
    }

    #[inline(always)]
    fn cooperate<T>(
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        // Asking costs less than taking a turn and giving it back, which a pending poll would do.
        if !coop::has_budget_remaining() {
            ready!(coop::poll_proceed(cx)).made_progress();
        }
        let output = poll(cx);
        if output.is_ready()
            && let Poll::Ready(turn) = coop::poll_proceed(cx)
        {
            turn.made_progress();
        }
        output
    }
}

impl<E> Clone for Tokio<E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<E> fmt::Debug for Tokio<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokio").finish_non_exhaustive()
    }
}
