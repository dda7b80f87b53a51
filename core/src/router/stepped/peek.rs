//! Looking at queued events, and taking only as many as the reader could use.

use super::state::Stepped;
use crate::arena::Storage;
use crate::router::key::SubscriptionKey;
use crate::store::{Peek, Staged};
use crate::types::Tagged;

impl<E: Tagged, S: Storage> Stepped<E, S> {
    #[inline]
    pub(crate) fn peek(
        &self,
        key: SubscriptionKey,
        peek: &mut Peek,
        weight_left: &mut usize,
        staged: &mut Staged<E>,
    ) {
        if let Some((_, _, queue)) = self.find_subscription(key) {
            self.queues.peek(queue, peek, (&self.store, self.epoch), weight_left, staged);
        }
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
