//! Turns one consumer's messages into whole events, and its silences into the ledger's progress.

use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::ledger::{Ledger, Place};
use super::parts::{Progress, Unfinished};
use super::pull::Batch;
use crate::bridge::jetstream::Failure;
use crate::bridge::shared::Status;
use crate::wire::Part;

const DOUBT_INTERVAL: Duration = Duration::from_secs(1);

/// Heartbeats after which a consumer that stays short of the site's last slot is replaced.
const STALLS_MAX: u32 = 5;

pub(super) struct Reading<'a> {
    pub(super) ledger: &'a mut Ledger,
    unfinished: Option<Unfinished>,
    /// That of the last message.
    last_slot: u64,
    /// The site's last word, until the ledger has got to it.
    status: Option<Status>,
    stalls: u32,
    settled_at: Instant,
}

/// What a message has come to.
pub(super) enum Taken {
    /// An event's data, with any room that it takes until it has been published.
    Whole(Vec<u8>, Option<OwnedSemaphorePermit>),
    Part,
    PassedOver,
    Repeated,
}

impl<'a> Reading<'a> {
    pub(super) fn new(ledger: &'a mut Ledger) -> Self {
        let (last_slot, settled_at) = (ledger.place.slot, Instant::now());
        Self { ledger, unfinished: None, last_slot, status: None, stalls: 0, settled_at }
    }

    /// Whether to ask where the stream begins: before a batch that may follow a gap, so that the gap
    /// is told in its place, and else now and then.
    pub(super) fn needs_settling(&mut self, batch: &Batch) -> bool {
        let first = batch.messages.first().filter(|it| batch.follows_pause && it.behind > 0);
        let is_needed = first.is_some_and(|it| it.slot.saturating_sub(self.ledger.place.slot) > 1)
            || self.ledger.has_doubts() && self.settled_at.elapsed() >= DOUBT_INTERVAL;
        if is_needed {
            self.settled_at = Instant::now();
        }
        is_needed
    }

    /// Moves past an event's only message, or with no `body`, past the first of one that is not taken.
    pub(super) fn take_single(&mut self, end: Place, body: Option<&[u8]>) -> Taken {
        (self.unfinished, self.last_slot, self.stalls) = (None, end.slot, 0);
        match self.ledger.take(end.slot, end, true) {
            true => body.map_or(Taken::PassedOver, |body| Taken::Whole(body.into(), None)),
            false => Taken::Repeated,
        }
    }

    /// Frees the room of any event that is unfinished, since the next one's first part has come.
    pub(super) fn drop_unfinished(&mut self) {
        self.unfinished = None;
    }

    /// A first part that is wanted comes with `room` for the whole.
    pub(super) fn take_part(
        &mut self,
        end: Place,
        part: Part,
        body: &[u8],
        room: Option<OwnedSemaphorePermit>,
    ) -> Result<Taken, Failure> {
        (self.last_slot, self.stalls) = (end.slot, 0);
        let begun = room.map(|room| Unfinished::new(end.mark, end.slot, room));
        if let Some(mut unfinished) = begun.or(self.unfinished.take()) {
            match unfinished.add(end.mark, part, body) {
                Progress::Growing => {
                    self.unfinished = Some(unfinished);
                    return Ok(Taken::Part);
                }
                Progress::Whole(data, room) => {
                    let is_new = self.ledger.take(unfinished.first_slot, end, true);
                    return Ok(if is_new {
                        Taken::Whole(data, Some(room))
                    } else {
                        Taken::Repeated
                    });
                }
                Progress::GivenUp => return Err(Failure::Interrupted),
                Progress::Stray => {}
            }
        }
        self.ledger.take(end.slot, end, false);
        Ok(Taken::Part)
    }

    /// The consumer has nothing to deliver up to `slot`. `status` is any new word from the site.
    pub(super) fn idle_at(&mut self, slot: u64, status: Option<Status>) -> Result<(), Failure> {
        // One from before the last message may be from before a restart.
        self.status = status.or(self.status).filter(|status| status.slot >= self.last_slot);
        let epoch = self.status.map(|status| status.mark.epoch);
        self.unfinished.take_if(|it| epoch.is_some_and(|epoch| epoch != it.mark.epoch));
        if let Some(unfinished) = &mut self.unfinished {
            unfinished.give_up_if_stalled();
            return Ok(());
        }
        self.stalls = if slot > self.ledger.place.slot { 0 } else { self.stalls };
        self.ledger.pass(slot);
        match self.status.take_if(|status| status.slot <= self.ledger.place.slot) {
            Some(status) => self.ledger.hear(status.mark),
            None => self.stalls += u32::from(self.status.is_some()),
        }
        match self.stalls {
            ..STALLS_MAX => Ok(()),
            _ => Err(Failure::other("a server's copy of the stream lags behind")),
        }
    }
}
