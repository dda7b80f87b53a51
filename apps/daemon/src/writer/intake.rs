//! The memory that writers share: one buffer to read into, and room for unfinished frames.
//!
//! Frames take room as they arrive, so a length that is only claimed costs little. If they all
//! grew at once they could fill the store and none could finish. So they share an allowance, and
//! past it they take turns, which leaves the one whose turn it is room for the largest frame.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use tagbus_tokio::Error;
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::admission::Admission;
use crate::budget::Shares;
use crate::hub::Hub;
use crate::{Reservation, Scope};

pub(crate) struct Intake {
    /// A writer that is held back keeps this, and so the others are not read either.
    pub(super) buffer: Mutex<BytesMut>,
    allowance: Arc<Semaphore>,
    /// The part of the allowance that is left for frames that have only begun.
    headroom: usize,
    turn: Arc<Mutex<()>>,
    waiting: AtomicUsize,
}

impl Intake {
    pub(crate) fn new(shares: &Shares) -> Self {
        Self {
            buffer: Mutex::default(),
            allowance: Arc::new(Semaphore::new(shares.partial)),
            headroom: shares.partial / 2,
            turn: Arc::default(),
            waiting: AtomicUsize::new(0),
        }
    }

    /// Whether any frame is waiting for another to finish.
    pub(super) fn is_contended(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    fn allow(&self, bytes: usize, is_first: bool) -> Option<OwnedSemaphorePermit> {
        let spare = self.allowance.available_permits().checked_sub(bytes)?;
        let permits = (is_first || spare >= self.headroom).then(|| bytes.try_into().ok())??;
        self.allowance.clone().try_acquire_many_owned(permits).ok()
    }
}

/// What one unfinished frame has been given.
#[derive(Default)]
pub(crate) struct Room {
    pub(super) bytes: usize,
    pub(crate) reservations: Vec<Reservation>,
    permits: Vec<OwnedSemaphorePermit>,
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
        if self.turn.is_none() {
            if let Some(permit) = intake.allow(more, self.bytes == 0) {
                self.permits.push(permit);
            } else {
                intake.waiting.fetch_add(1, Relaxed);
                let turn = intake.turn.clone().lock_owned().await;
                self.turn = Some((turn, Instant::now(), hub.admission.held()));
                intake.waiting.fetch_sub(1, Relaxed);
            }
        }
        self.reservations.push(hub.reserve(scope, more).await?);
        self.bytes = bytes;
        Ok(())
    }

    /// How long it has had the turn, leaving out the time for which writers were held back.
    pub(super) fn time_in_turn(&self, admission: &Admission) -> Option<Duration> {
        let (_, since, held_before) = self.turn.as_ref()?;
        Some(since.elapsed().saturating_sub(admission.held().saturating_sub(*held_before)))
    }
}
