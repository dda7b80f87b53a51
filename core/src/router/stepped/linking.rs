//! What a link asks about retained events.

use super::state::Stepped;
use crate::arena::Storage;
use crate::router::key::SubscriptionKey;
use crate::store::Replay;
use crate::types::{Error, Tagged};

#[derive(Clone, Copy)]
pub(crate) struct RetainedEvent {
    pub(crate) is_relayed: bool,
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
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
