//! Reading a subscription in two steps, for a sink that may take only part of a batch.

use core::fmt;

use super::host::Host;
use super::subscription::Subscription;
use crate::store::{Peek, Staged};
use crate::types::Delivery;

impl<H: Host> Subscription<H> {
    /// Adds copies of the queued events to `batch`, until their weight reaches `weight`. They
    /// stay queued until they are [consumed](Peeked::consume), so a reader whose socket is
    /// full needs no buffer of its own.
    ///
    /// It never waits. It stops short of a gap, and finds nothing in history or in a queue that
    /// [keeps the latest](crate::Overflow::KeepLatest). Those are for [`recv`](Self::recv).
    pub fn peek_many(
        &mut self,
        batch: &mut impl Extend<Delivery<H::Event>>,
        mut weight: usize,
    ) -> Peeked<'_, H> {
        let mut staged = Staged::new();
        let (mut peek, mut len) = (Peek::default(), 0);
        while let Some(key) = self.slot.key {
            self.slot.bus.host.lock(|it| it.router.peek(key, &mut peek, &mut weight, &mut staged));
            let may_have_more = staged.room() == 0;
            len += staged.hand_over(batch);
            if !may_have_more {
                break;
            }
        }
        Peeked { subscription: self, len }
    }
}

/// The events that [`Subscription::peek_many`] found. Dropping it leaves them all queued.
#[must_use = "the events stay queued unless they are consumed"]
pub struct Peeked<'a, H: Host> {
    subscription: &'a mut Subscription<H>,
    len: usize,
}

impl<H: Host> Peeked<'_, H> {
    /// Takes the first `count` of them off the queue, or all if there are fewer. One that was
    /// evicted in the meantime counts as received, and not as lost.
    pub fn consume(self, count: usize) {
        let (slot, mut left) = (&self.subscription.slot, count.min(self.len));
        while let (Some(key), 1..) = (slot.key, left) {
            left = slot.bus.run(|router| router.consume(key, left));
        }
    }
}

impl<H: Host> fmt::Debug for Peeked<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peeked").field("len", &self.len).finish_non_exhaustive()
    }
}
