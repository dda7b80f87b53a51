//! Looking at queued events, and taking only as many as the reader could use.

use super::key::SubscriptionKey;
use super::state::Router;
use crate::arena::Storage;
use crate::store::{Peek, Staged};
use crate::types::Tagged;

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Copies the queued events after `peek` while they fit `staged` and `weight_left`.
    /// It stops at a gap, and finds nothing while there is history to read.
    #[inline]
    pub(crate) fn peek(
        &self,
        key: SubscriptionKey,
        peek: &mut Peek,
        weight_left: &mut usize,
        staged: &mut Staged<E>,
    ) {
        let Some((_, _, queue)) = self.find_subscription(key) else {
            return;
        };
        self.queues.peek(queue, peek, |id| {
            let has_room = *weight_left > 0 && staged.room() > 0;
            if has_room {
                let stored = &self.store.events[id];
                staged.push(stored.deliver(id, stored.value().clone(), self.epoch));
                *weight_left = weight_left.saturating_sub(stored.refs.weight);
            }
            has_room
        });
    }

    /// Marks up to `count` peeked events as received, and returns how many are left for the
    /// next step.
    #[inline]
    pub(crate) fn consume(&mut self, key: SubscriptionKey, count: usize) -> usize {
        let Some((_, _, queue)) = self.find_subscription(key) else {
            return 0;
        };
        let now = count.min(self.limits().step_budget);
        self.shrink(queue, |queues, store| queues.consume(queue, now, store));
        count - now
    }
}
