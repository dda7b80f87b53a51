//! Waiting for room in the store.
//!
//! The bus decides who loses events and who holds writers back. This adds a single line for those
//! who wait, so that small events cannot starve a large one, and the last resort when the store is
//! full of what the bus may not evict.

use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tagbus_salt::Event;
use tagbus_service::lock;
use tagbus_tokio::{Error, Pool, Refused};

use crate::hub::Hub;
use crate::{Reservation, Scope};

/// How often the store is tried while it is full of events that live readers are still writing.
const RETRY: Duration = Duration::from_millis(5);

/// How often a held writer looks for room that others than its holder have left.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// Less holding than this in a second is only the time that the line itself takes.
const PRESSURE_MIN: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Admission {
    line: tokio::sync::Mutex<()>,
    in_line: AtomicUsize,
    /// How long there has been a line in all, and since when there is one now.
    clock: Mutex<(Duration, Option<Instant>)>,
}

impl Admission {
    /// How long writers have been held back since the start.
    pub(crate) fn held(&self) -> Duration {
        let (before, since) = *lock(&self.clock);
        before + since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    async fn wait_in_line(&self) -> impl Sized {
        if self.in_line.fetch_add(1, Relaxed) == 0 {
            lock(&self.clock).1 = Some(Instant::now());
        }
        let place = Place(self);
        (self.line.lock().await, place)
    }
}

struct Place<'a>(&'a Admission);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if self.0.in_line.fetch_sub(1, Relaxed) == 1 {
            let held = self.0.held();
            *lock(&self.0.clock) = (held, None);
        }
    }
}

impl Hub {
    pub(crate) async fn admit(
        &self,
        scope: &Scope,
        mut event: Event,
        mut room: Vec<Reservation>,
    ) -> Result<(), Error> {
        if self.admission.in_line.load(Relaxed) == 0 {
            room.clear();
            match self.bus.publish(event) {
                Ok(_) => return Ok(()),
                Err(refused) => event = refused.event,
            }
        }
        let _turn = self.admission.wait_in_line().await;
        drop(room);
        while let Err(Refused { error, event: back }) = keep_trying(scope.send(event)).await {
            self.relieve(error).await?;
            event = back;
        }
        Ok(())
    }

    pub(crate) async fn reserve(&self, scope: &Scope, bytes: usize) -> Result<Reservation, Error> {
        let _turn = self.admission.wait_in_line().await;
        loop {
            match keep_trying(scope.reserve(bytes)).await {
                Err(error) => self.relieve(error).await?,
                reserved => return reserved,
            }
        }
    }

    /// Called each second. Stalled readers can leave the live ones so little room that those hold
    /// writers back, though the store is never full of what cannot be evicted.
    pub(crate) fn review_stalled(&self, held_before: &mut Duration) {
        let held = self.admission.held();
        if held.saturating_sub(std::mem::replace(held_before, held)) > PRESSURE_MIN {
            while self.clients.evict_stalled(Pool::EventBytes, self.shares.stalled) {}
        }
    }

    /// Hands the error back unless trying again can help.
    async fn relieve(&self, error: Error) -> Result<(), Error> {
        let Error::Full { pool: pool @ (Pool::Events | Pool::EventBytes), .. } = error else {
            return Err(error);
        };
        match self.clients.evict_stalled(pool, self.shares.stalled) {
            true => tokio::task::yield_now().await,
            false => tokio::time::sleep(RETRY).await,
        }
        Ok(())
    }
}

async fn keep_trying<T>(held: impl Future<Output = T>) -> T {
    let mut held = pin!(held);
    loop {
        if let Ok(outcome) = tokio::time::timeout(LOOK_AGAIN, &mut held).await {
            return outcome;
        }
    }
}
