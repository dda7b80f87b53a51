//! Times the writers' waiting.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use tagbus_service::lock;
use tokio::sync::Notify;
use tokio::task::coop::unconstrained;

/// What a writer waits for.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    /// Readers, to make room in the store.
    Store,
    /// Other writers, to finish their large frames.
    Turn,
    /// The same, for the room that small frames share.
    Crowd,
    /// Any of those.
    Any,
}

#[derive(Default)]
pub(crate) struct HoldClock {
    by_cause: Mutex<[Stopwatch; 4]>,
    pub(super) began: Notify,
    /// Each reader that is reading, and is behind, has a clone of this.
    pub(crate) readers_behind: Arc<()>,
}

/// It runs while any writer waits.
#[derive(Clone, Copy, Default)]
struct Stopwatch {
    writers: usize,
    /// Before the present stretch, and when that began.
    before: Duration,
    since: Option<Instant>,
}

/// Keeps the clock running.
struct HeldWriter<'a>(&'a HoldClock, Cause);

impl HoldClock {
    pub(crate) fn total(&self, cause: Cause) -> Duration {
        let Stopwatch { before, since, .. } = lock(&self.by_cause)[cause as usize];
        before + since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(crate) fn is_waiting_for(&self, cause: Cause) -> bool {
        lock(&self.by_cause)[cause as usize].writers > 0
    }

    /// Awaits a call, and counts the time if it has to wait.
    pub(crate) async fn time<T>(&self, cause: Cause, call: impl Future<Output = T>) -> T {
        // The end of a task's turn is not to be taken for a lack of room.
        let mut call = pin!(unconstrained(call));
        if let Poll::Ready(outcome) = poll_fn(|cx| Poll::Ready(call.as_mut().poll(cx))).await {
            return outcome;
        }
        self.count(cause, 1);
        let _held = HeldWriter(self, cause);
        self.began.notify_one();
        call.await
    }

    fn count(&self, cause: Cause, change: isize) {
        let (mut watches, now) = (lock(&self.by_cause), Instant::now());
        for cause in [cause, Cause::Any] {
            let watch = &mut watches[cause as usize];
            watch.writers = watch.writers.strict_add_signed(change);
            watch.before += watch.since.map_or(Duration::ZERO, |since| now - since);
            watch.since = (watch.writers > 0).then_some(now);
        }
    }
}

impl Drop for HeldWriter<'_> {
    fn drop(&mut self) {
        self.0.count(self.1, -1);
    }
}
