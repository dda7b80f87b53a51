//! Waiting for room in the store.
//!
//! The bus decides who loses events, who holds writers back and which writer goes next. This times
//! the waiting, and is the last resort when stalled readers keep what the bus may not evict.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;
use std::time::{Duration, Instant};

use tagbus_service::lock;
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use crate::hub::Hub;

/// Writers that are held for less than this are not worth a reader's connection.
const PRESSURE_MIN: Duration = Duration::from_millis(100);

/// How long writers have been held back.
#[derive(Default)]
pub(crate) struct HoldClock(Mutex<Holding>);

#[derive(Default)]
struct Holding {
    writers: usize,
    /// Before the present stretch, and when that began.
    before: Duration,
    since: Option<Instant>,
}

/// Keeps the clock running.
struct HeldWriter<'a>(&'a HoldClock);

impl HoldClock {
    pub(crate) fn total(&self) -> Duration {
        let Holding { before, since, .. } = *lock(&self.0);
        before + since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn start(&self) -> HeldWriter<'_> {
        let mut holding = lock(&self.0);
        holding.writers += 1;
        holding.since.get_or_insert_with(Instant::now);
        HeldWriter(self)
    }
}

impl Drop for HeldWriter<'_> {
    fn drop(&mut self) {
        let mut holding = lock(&self.0.0);
        holding.writers -= 1;
        if holding.writers == 0
            && let Some(since) = holding.since.take()
        {
            holding.before += since.elapsed();
        }
    }
}

impl Hub {
    /// Awaits a call that may have to wait for room.
    pub(crate) async fn admit<T>(&self, call: impl Future<Output = T>) -> T {
        // The end of a task's turn is not to be taken for a lack of room.
        let mut call = pin!(unconstrained(call));
        if let Poll::Ready(outcome) = poll_fn(|cx| Poll::Ready(call.as_mut().poll(cx))).await {
            return outcome;
        }
        let _held = self.held.start();
        if let Ok(outcome) = timeout(PRESSURE_MIN, &mut call).await {
            return outcome;
        }
        self.evict_stalled();
        call.await
    }

    /// Called each second, for readers that have stalled since, and for many short holds.
    pub(crate) fn review_stalled(&self, held_before: &mut Duration) {
        let held = self.held.total();
        if held.saturating_sub(std::mem::replace(held_before, held)) > PRESSURE_MIN {
            self.evict_stalled();
        }
    }

    fn evict_stalled(&self) {
        while self.clients.evict_stalled(&self.shares) {}
    }
}
