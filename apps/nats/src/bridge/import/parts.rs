//! Puts an event together from its parts, which follow each other in their stream.

use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use crate::wire::{Mark, Part};

/// After this long without a part, the room is given to other sites' events.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Unfinished {
    pub(super) mark: Mark,
    pub(super) first_slot: u64,
    whole_len: usize,
    /// Unless it has been given up.
    kept: Option<(Vec<u8>, OwnedSemaphorePermit)>,
    grown_at: Instant,
}

pub(super) enum Progress {
    Growing,
    /// With its room, which is needed until it has been published.
    Whole(Vec<u8>, OwnedSemaphorePermit),
    /// The part does not follow the last.
    Stray,
    /// The earlier parts have to be read again.
    GivenUp,
}

impl Unfinished {
    pub(super) fn new(mark: Mark, first_slot: u64, room: OwnedSemaphorePermit) -> Self {
        let whole_len = room.num_permits();
        let kept = Some((Vec::with_capacity(whole_len), room));
        Self { mark, first_slot, whole_len, kept, grown_at: Instant::now() }
    }

    pub(super) fn add(&mut self, mark: Mark, part: Part, body: &[u8]) -> Progress {
        match &mut self.kept {
            _ if (mark, part.whole_len) != (self.mark, self.whole_len) => return Progress::Stray,
            None => return Progress::GivenUp,
            Some((data, _))
                if part.offset != data.len() || body.len() > part.whole_len - part.offset =>
            {
                return Progress::Stray;
            }
            Some((data, _)) => data.extend_from_slice(body),
        }
        self.grown_at = Instant::now();
        let whole = self.kept.take_if(|(data, _)| data.len() == part.whole_len);
        whole.map_or(Progress::Growing, |(data, room)| Progress::Whole(data, room))
    }

    pub(super) fn give_up_if_stalled(&mut self) {
        self.kept.take_if(|_| self.grown_at.elapsed() >= PATIENCE);
    }
}
