//! What the router keeps and does for links.

use super::key::SubscriptionKey;
use super::state::Router;
use crate::arena::Storage;
use crate::store::Replay;
use crate::types::{Error, Tagged};

/// A bus with no epoch numbers its requests within this many bits until its first session.
pub(crate) const EARLY_SERIAL_BITS: usize = 16;

/// The count of sessions starts again after this, so that reply tags stay short.
const SESSIONS_MAX: u16 = 0xfff;

#[derive(Clone, Copy)]
pub(crate) struct RetainedEvent {
    pub(crate) is_relayed: bool,
}

impl<E: Tagged, S: Storage> Router<E, S> {
    pub(crate) fn link_sessions(&self) -> u16 {
        self.link_sessions
    }

    /// Counts a session, and returns whether it has skipped serials.
    ///
    /// A bus with no epoch has the same reply tags after each boot. So at its first session, it skips
    /// ahead by the peer's count of sessions, which was lower for each boot before.
    pub(crate) fn count_link_session(&mut self, sessions_of_peer: u16) -> bool {
        let floor = u64::from(sessions_of_peer) << EARLY_SERIAL_BITS;
        let skips = self.epoch == 0 && self.link_sessions == 0 && self.serial < floor;
        if skips {
            self.serial = floor;
        }
        self.link_sessions =
            if self.link_sessions < SESSIONS_MAX { self.link_sessions + 1 } else { 1 };
        skips
    }

    pub(crate) fn retention_of(&self, tag: &str, sequence: u64) -> Option<RetainedEvent> {
        let slot = self.find_retained(tag).0?;
        let is_this = self.store.events[self.retained.event(slot)?].sequence() == sequence;
        is_this.then_some(RetainedEvent { is_relayed: self.retained.slots[slot].is_relayed })
    }

    /// For a subscription that has read nothing yet.
    pub(crate) fn start_from_retained(
        &mut self,
        key: SubscriptionKey,
    ) -> Result<Option<u64>, Error> {
        let found = self.find_subscription(key).filter(|_| self.retained.slots.len() > 0);
        let Some((_, _, queue)) = found else { return Ok(None) };
        self.check_delivered()?;
        // What it has queued may be older than a retained event, or be that very one.
        self.shrink(queue, |queues, _| queues.discard(queue));
        let through = self.store.sequence;
        self.queues.backlogs[queue].replay = Replay { after: 0, through };
        self.queues.latest.queues[queue].starts_retained = true;
        Ok(Some(through))
    }
}
