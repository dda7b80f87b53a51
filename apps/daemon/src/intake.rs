//! The memory that writers share: one buffer to read into, and room for unfinished frames.
//!
//! Frames take room as they arrive, so a length that is only claimed costs little. If they all
//! grew at once they could fill the store and none could finish. So they share a quota. Past it, a
//! frame takes a turn for its whole length, and the turns together are as long as the largest frame.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use tagbus_service::lock;
use tagbus_tokio::{Error, Gauge, Pool, Quota};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::budget::Shares;
use crate::bus::{Bus, Reservation, Scope};
use crate::holds::clock::{Cause, HoldClock};

/// The room that a frame may have however little of it has come.
pub(crate) const ROOM_MIN: usize = 16 << 10;

/// However strict the policy is with readers, a frame has time to arrive.
const SILENCE_MIN: Duration = Duration::from_millis(500);

pub(crate) struct Intake {
    /// A writer that readers hold back keeps this, and so the others are not read either.
    pub(crate) buffer: tokio::sync::Mutex<BytesMut>,
    pub(crate) read_len: usize,
    pub(crate) frame_len_max: usize,
    pub(crate) clock: Arc<HoldClock>,
    frames: Scope,
    /// A permit is a byte.
    turns: Arc<Semaphore>,
    /// When a writer was last closed for stalling.
    last_stall: Mutex<Option<Instant>>,
}

/// What one unfinished frame has been given.
#[derive(Default)]
pub(crate) struct Room {
    pub(crate) bytes: usize,
    pub(crate) reservation: Option<Reservation>,
    /// With when it began, and how long readers had held writers by then.
    pub(crate) turn: Option<(OwnedSemaphorePermit, Instant, Duration)>,
}

impl Intake {
    pub(crate) fn new(bus: &Bus, shares: &Shares, frame_len_max: usize) -> Result<Self, Error> {
        let quota = Quota::UNLIMITED.event_bytes(shares.partial);
        let frames = bus.scope_with("unfinished frames", quota, None)?;
        let (turns, read_len) = (Arc::new(Semaphore::new(frame_len_max)), shares.read_len);
        let (buffer, clock, last_stall) = Default::default();
        Ok(Self { buffer, read_len, frame_len_max, clock, frames, turns, last_stall })
    }

    fn quota(&self) -> Gauge {
        self.frames.gauge(Pool::EventBytes).unwrap_or_default()
    }

    /// The most room that the frame at the end of one read may need.
    fn first_room_max(&self) -> usize {
        3 * self.read_len.max(ROOM_MIN)
    }

    /// Whether the quota may have no room for that frame.
    pub(crate) fn is_crowded(&self) -> bool {
        let Gauge { used, capacity, .. } = self.quota();
        used + self.first_room_max() > capacity
    }

    /// Gives a frame `bytes` of room, on its way to `whole`.
    pub(crate) async fn grow(
        &self,
        room: &mut Room,
        bytes: usize,
        whole: usize,
        scope: &Scope,
    ) -> Result<(), Error> {
        let (more, whole, quota) =
            (bytes - room.bytes, whole.min(self.frame_len_max), self.quota());
        let has_turn =
            room.turn.as_ref().is_some_and(|turn| turn.0.num_permits() + ROOM_MIN >= whole);
        // Half of the quota is left for frames that have only begun.
        let fits = room.turn.is_none() && quota.used + more <= quota.capacity / 2;
        let growing = async {
            match &mut room.reservation {
                Some(own) if has_turn || fits => own.grow(more).await,
                None if fits || bytes <= self.first_room_max() => {
                    self.frames.permit(None, bytes).await.map(|it| room.reservation = Some(it))
                }
                _ => Err(Error::Held),
            }
        };
        match self.clock.time(Cause::Store, growing).await {
            Err(Error::OverQuota { .. } | Error::Held) => {
                room.turn = None;
                let turn = self.turns.clone().acquire_many_owned(whole as u32);
                let turn = self.clock.time(Cause::Turn, turn).await.expect("it is never closed");
                room.turn = Some((turn, Instant::now(), self.clock.total(Cause::Store)));
                // All of the frame moves out of the quota.
                room.reservation =
                    Some(self.clock.time(Cause::Store, scope.permit(None, bytes)).await?);
            }
            grown => grown?,
        }
        room.bytes = bytes;
        Ok(())
    }

    /// Whether a writer must give up its room to others. It has sent nothing for `quiet`, and its
    /// frame may take `time_max`, leaving out the time for which readers hold all writers.
    pub(crate) fn must_yield(
        &self,
        room: &Room,
        quiet: Duration,
        silence: Duration,
        time_max: Duration,
    ) -> bool {
        if !self.clock.is_waiting_for(if room.turn.is_some() { Cause::Turn } else { Cause::Crowd })
        {
            return false;
        }
        let is_overdue = room.turn.as_ref().is_some_and(|(_, since, held_before)| {
            since.elapsed().saturating_sub(self.clock.total(Cause::Store) - *held_before)
                >= time_max
        });
        // In a crowd that has stalled, each would otherwise have the whole silence in its turn.
        let mut last_stall = lock(&self.last_stall);
        let is_in_crowd = last_stall.is_some_and(|at| at.elapsed() < 4 * SILENCE_MIN);
        let patience = if is_in_crowd { SILENCE_MIN } else { silence.max(SILENCE_MIN) };
        if quiet >= patience {
            *last_stall = Some(Instant::now());
        }
        is_overdue || quiet >= patience
    }
}
