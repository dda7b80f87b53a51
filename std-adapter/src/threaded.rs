//! The host: a lock, the monotonic clock, and a thread that sleeps until the next deadline.

use std::cell::Cell;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake};
use std::{fmt, io};

use tagbus_core::__private::Lock;
use tagbus_core::adapter::{BusState, Drive, Launch};
use tagbus_core::raw::Heap;
use tagbus_core::{Bus, Host, Instant, Limits, LimitsError, Tagged};

use crate::signal::Signal;
use crate::system::{self, Stopwatch, thread};

/// Polls in a row that may find something ready before the task is made to yield.
const READY_STREAK_MAX: u32 = 128;

/// Polls that are then turned away, so that a `select!` finds none of its branches ready.
const YIELDS: u32 = 8;

/// A millisecond, so that a busy bus wakes its timer thread no more often than that.
const CLOCK_SLACK: u64 = 1_000_000;

/// The [`Host`] behind this crate's [`Bus`](crate::Bus). A tick is a nanosecond.
///
/// Its timer thread ends when the bus is shut down or dropped.
pub struct Threaded<E>(Arc<Shared<E>>);

struct Shared<E> {
    state: Lock<BusState<E, Heap>>,
    start: Stopwatch,
}

impl<E: Tagged> Host for Threaded<E> {
    type Event = E;
    type Storage = Heap;

    const TICKS_PER_SECOND: u32 = 1_000_000_000;

    #[inline]
    fn now(&self) -> Instant {
        Instant::from_elapsed(self.0.start.elapsed(), Self::TICKS_PER_SECOND)
    }

    #[inline]
    fn clock_slack(&self) -> u64 {
        CLOCK_SLACK
    }

    #[inline(always)]
    fn lock<R>(&self, work: impl FnOnce(&mut BusState<E, Heap>) -> R) -> R {
        self.0.state.with(work)
    }

    /// Executors have no common way to say that a task's turn is over, so this counts.
    #[inline(always)]
    fn cooperate<T>(
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        system::thread_local! {
            /// The task that polled last, by its waker's address, and its streak.
            static STREAK: Cell<(usize, u32)> = const { Cell::new((0, 0)) };
        }
        let (task, (last_task, streak)) = (cx.waker().data().addr(), STREAK.with(Cell::get));
        let streak = if task == last_task { streak } else { 0 };
        if streak >= READY_STREAK_MAX {
            STREAK.with(|cell| cell.set((task, (streak + 1) % (READY_STREAK_MAX + YIELDS))));
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let poll = poll(cx);
        STREAK.with(|cell| cell.set((task, streak + u32::from(poll.is_ready()))));
        poll
    }
}

impl<E: Tagged + Send + 'static> Launch for Threaded<E> {
    type Error = StartError;

    fn launch(limits: Limits) -> Result<Self, StartError> {
        #[cfg(not(loom))]
        let state = BusState::with_limits(limits);
        // A model must take the same steps each time that it runs, so it has no random hash key.
        #[cfg(loom)]
        let state = tagbus_core::raw::Router::with_limits(limits).map(BusState::new);
        let shared = Arc::new(Shared {
            state: Lock::new(state.map_err(StartError::Limits)?),
            start: Stopwatch::now(),
        });
        let (weak, started) = (Arc::downgrade(&shared), Arc::<Signal>::default());
        let timer_started = started.clone();
        thread::Builder::new()
            .name("tagbus-timer".into())
            .spawn(move || run_timer(&weak, &timer_started))
            .map_err(StartError::Thread)?;
        // A thread allocates as it starts, and that belongs to construction.
        started.wait();
        Ok(Self(shared))
    }
}

/// Holds the bus only while it works, so that the last user's handle still frees it.
fn run_timer<E: Tagged>(shared: &Weak<Shared<E>>, started: &Arc<Signal>) {
    let signal = Arc::new(Signal::default());
    let waker = signal.clone().into();
    started.wake_by_ref();
    while let Some(bus) = shared.upgrade().map(Threaded).map(Bus::from_host) {
        match bus.drive(&waker) {
            Drive::Again => {}
            Drive::Stop => return,
            Drive::Sleep(until) => {
                let nap = (until != Instant::NEVER).then(|| bus.between(bus.now(), until));
                drop(bus);
                nap.map_or_else(|| signal.wait(), |nap| signal.nap(nap));
            }
        }
    }
}

impl<E> Clone for Threaded<E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<E> fmt::Debug for Threaded<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Threaded").finish_non_exhaustive()
    }
}

/// Why a bus could not start.
#[derive(Debug)]
#[non_exhaustive]
pub enum StartError {
    /// Its memory could not be reserved.
    Limits(LimitsError),
    /// The system refused its timer thread.
    Thread(io::Error),
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limits(error) => error.fmt(f),
            Self::Thread(error) => {
                write!(f, "no timer thread ({error}); check the limit on threads")
            }
        }
    }
}

impl std::error::Error for StartError {}
