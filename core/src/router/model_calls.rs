//! The calls that only a bus makes, opened to the model.

use std::vec::Vec;

use super::deferred::Deferred;
use super::key::{ReservationKey, ScopeId, SubscriptionKey, WaitKey};
use super::pressure::{Ask, Patience, Sender};
use super::state::Router;
use crate::arena::Storage;
use crate::store::Peek;
use crate::types::{Delivery, Error, Gap, Instant, Position, Priority, Tagged};

#[doc(hidden)]
impl<E: Tagged, S: Storage> Router<E, S> {
    pub fn model_publish_gap(&mut self, gap: Gap) -> Result<Position, Error> {
        self.publish_gap(gap)
    }

    /// Returns whether it has published the event.
    pub fn model_publish_directly(&mut self, event: E) -> bool {
        let had_work = self.has_work();
        let has_left_work = self.publish_directly(&mut Some(event), &mut Deferred::new());
        assert!(
            had_work || has_left_work != Some(false) || !self.has_work(),
            "work is left untold"
        );
        has_left_work.is_some()
    }

    pub fn model_would_hear(&mut self, tag: &str) -> Result<bool, Error> {
        self.would_hear_at_a_glance(tag).map_or_else(|| self.would_hear(tag), Ok)
    }

    pub fn model_set_priority(&mut self, key: SubscriptionKey, to: Priority) -> Result<(), Error> {
        self.set_priority(key, to)
    }

    /// The key is only for [`Self::model_give_back`].
    pub fn model_reserve(&mut self, scope: ScopeId, bytes: usize) -> Result<WaitKey, Error> {
        let mut sender = Sender::new(scope, Patience::Until(Instant::NEVER));
        let ask = Ask { tag: None, bytes, needs_evictable_room: true };
        match self.reserve(&mut sender, ask, None, &mut Deferred::new())? {
            core::task::Poll::Ready(key) => Ok(WaitKey(key.0)),
            core::task::Poll::Pending => panic!("it waits with no waker"),
        }
    }

    pub fn model_give_back(&mut self, key: WaitKey) -> bool {
        self.cancel(ReservationKey(key.0)).is_ok()
    }

    pub fn model_peek(&self, key: SubscriptionKey, mut weight: usize) -> Vec<Delivery<E>> {
        let (mut all, mut peek) = (Vec::new(), Peek::default());
        loop {
            let (mut places, mut len) = ([None, None], 0);
            self.peek(key, &mut peek, &mut weight, (&mut places, &mut len));
            if len == 0 {
                return all;
            }
            all.extend(places.into_iter().flatten());
        }
    }

    pub fn model_consume(&mut self, key: SubscriptionKey, mut count: usize) {
        while count > 0 {
            count = self.consume(key, count);
        }
    }
}
