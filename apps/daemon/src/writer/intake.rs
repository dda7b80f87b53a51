//! The memory that writers share: one buffer to read into, and room for unfinished frames.
//!
//! Frames take room as they arrive, so a length that is only claimed costs little. If they all
//! grew at once they could fill the store and none could finish. So they share a quota, and
//! past it they take turns, which leaves the one whose turn it is room for the largest frame.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use tagbus_tokio::{Error, Pool, Quota};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::admission::HoldClock;
use crate::budget::Shares;
use crate::hub::Hub;
use crate::{Bus, Reservation, Scope};

pub(crate) struct Intake {
    /// A writer that is held back keeps this, and so the others are not read either.
    pub(super) buffer: Mutex<BytesMut>,
    frames: Scope,
    turn: Arc<Mutex<()>>,
    waiting: AtomicUsize,
}

impl Intake {
    pub(crate) fn new(bus: &Bus, shares: &Shares) -> Result<Self, Error> {
        let quota = Quota::UNLIMITED.event_bytes(shares.partial);
        Ok(Self {
            buffer: Mutex::default(),
            frames: bus.scope_with("unfinished frames", quota, None)?,
            turn: Arc::default(),
            waiting: AtomicUsize::new(0),
        })
    }

    /// Whether any frame is waiting for another to finish.
    pub(super) fn is_contended(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    /// Half of the quota is left for frames that have only begun.
    fn may_grow_by(&self, bytes: usize) -> bool {
        self.frames.gauge(Pool::EventBytes).is_some_and(|it| it.used + bytes <= it.capacity / 2)
    }
}

/// What one unfinished frame has been given.
#[derive(Default)]
pub(crate) struct Room {
    pub(super) bytes: usize,
    pub(crate) reservation: Option<Reservation>,
    /// With when it began, and how long writers had been held by then.
    turn: Option<(OwnedMutexGuard<()>, Instant, Duration)>,
}

impl Room {
    pub(crate) async fn grow_to(
        &mut self,
        bytes: usize,
        hub: &Hub,
        scope: &Scope,
    ) -> Result<(), Error> {
        let (intake, more) = (&hub.intake, bytes - self.bytes);
        let grown = match &mut self.reservation {
            None => hub
                .admit(intake.frames.permit(None, bytes))
                .await
                .map(|it| self.reservation = Some(it)),
            Some(own) if self.turn.is_some() || intake.may_grow_by(more) => {
                hub.admit(own.grow(more)).await
            }
            Some(_) => Err(Error::Held),
        };
        match grown {
            Err(Error::OverQuota { .. } | Error::Held) => {
                intake.waiting.fetch_add(1, Relaxed);
                let turn = intake.turn.clone().lock_owned().await;
                self.turn = Some((turn, Instant::now(), hub.held.total()));
                intake.waiting.fetch_sub(1, Relaxed);
                // All of the frame moves out of the quota.
                self.reservation = Some(hub.admit(scope.permit(None, bytes)).await?);
            }
            grown => grown?,
        }
        self.bytes = bytes;
        Ok(())
    }

    /// How long it has had the turn, leaving out the time for which writers were held back.
    pub(super) fn time_in_turn(&self, held: &HoldClock) -> Option<Duration> {
        let (_, since, held_before) = self.turn.as_ref()?;
        Some(since.elapsed().saturating_sub(held.total().saturating_sub(*held_before)))
    }
}
