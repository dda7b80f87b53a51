//! Published gaps: events that went missing before they reached this router.
//!
//! A gap takes a sequence number and a place in history, but no room in the store or in a queue.
//! So nothing can hold it, and the report of a loss cannot itself be lost.

use super::records::cursor::Spreading;
use super::state::Stepped;
use crate::arena::{Id, Storage};
use crate::router::deferred::Deferred;
use crate::store::Recorded;
use crate::types::{Error, Gap, Position, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Accepts a gap. Later steps put it into every subscription that is listening now.
    pub(crate) fn publish_gap(&mut self, gap: Gap) -> Result<Position, Error> {
        self.check_running()?;
        // Steps take a gap before any event, so the earlier events have to be out of the way.
        self.check_delivered()?;
        if gap != Gap::Lost(0) {
            self.store.sequence = self.store.sequence.checked_add(1).ok_or(Error::Exhausted)?;
            self.gaps_published.add(1);
            if self.keeps_history() {
                self.history.record(
                    &mut self.store,
                    Recorded::Gap(gap.into()),
                    self.storage.limits(),
                );
            }
            self.spreading = Spreading {
                missed: gap.into(),
                at: self.now,
                queues_left: self.queues.backlogs.meter().peak,
                resume: Some(Self::spread_gap),
            };
        }
        Ok(self.position())
    }

    /// Puts the gap into one more queue. Returns the cost.
    fn spread_gap(&mut self, deferred: &mut Deferred<E>) -> usize {
        let Spreading { missed, at, queues_left, .. } = self.spreading;
        let Some(queue) = queues_left.checked_sub(1).map(Id) else {
            self.spreading = Spreading::IDLE;
            return 0;
        };
        self.spreading.queues_left -= 1;
        // A subscription that has begun since has the gap in its part of history.
        let is_older = self.queues.backlogs[queue].replay.through < self.newest_before_fan_out();
        let Some(id) =
            self.subscription_of(queue).filter(|&id| is_older && self.is_listening_at(id, at))
        else {
            return 0;
        };
        self.queues.add_gap(queue, missed);
        self.after_loss(id, queue, deferred)
    }
}
