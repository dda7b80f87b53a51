//! The calls that only a bus makes, opened to the model.

use core::task::Poll;
use std::vec::Vec;

use super::deferred::Deferred;
use super::key::{ReservationKey, ScopeId, SubscriptionKey, WaitKey};
use super::parking::Read;
use super::pressure::{Ask, Patience, Sender};
use super::records::received::Received;
use super::state::Router;
use crate::arena::{Budget, Storage};
use crate::store::{Peek, Staged};
use crate::types::{Delivery, Ended, Error, Gap, Instant, Position, Priority, Tagged};

#[doc(hidden)]
impl<E: Tagged, S: Storage> Router<E, S> {
    pub fn model_publish_gap(&mut self, gap: Gap) -> Result<Position, Error> {
        self.publish_gap(gap)
    }

    /// Returns whether it has published the event.
    pub fn model_publish_directly(&mut self, event: E) -> bool {
        let had_work = self.has_work();
        let budget = &mut Budget::new(self.limits().step_budget);
        let has_left_work = self.publish_directly(&mut Some(event), &mut Deferred::new(), budget);
        assert!(
            had_work || has_left_work != Some(false) || !self.has_work(),
            "work is left untold"
        );
        has_left_work.is_some()
    }

    pub fn model_publish_retained(&mut self, event: E, is_direct: bool) -> Result<Position, Error> {
        let (lent, deferred) = (&mut Some(event), &mut Deferred::new());
        let budget = &mut Budget::new(self.limits().step_budget);
        if is_direct && self.publish_retained_directly(lent, deferred, budget).is_some() {
            return Ok(self.position());
        }
        self.publish_retained(lent, deferred)
    }

    /// Returns the event that it has cleared.
    pub fn model_clear_retained(&mut self, tag: &str) -> Option<Delivery<E>> {
        let event = self.retained_event(tag);
        assert_eq!(self.clear_retained(tag), event.is_some());
        event
    }

    pub fn model_change_scope(
        &mut self,
        scope: ScopeId,
        deadline: Instant,
        drains: bool,
    ) -> Result<(), Error> {
        if drains {
            self.drain_scope(scope, deadline)
        } else {
            self.set_scope_deadline(scope, deadline)
        }
    }

    pub fn model_is_sweeping(&self) -> bool {
        self.is_sweeping()
    }

    pub fn model_detach(&mut self, scope: ScopeId) {
        self.detach_scope(scope);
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
            Poll::Ready(key) => Ok(WaitKey(key.0)),
            Poll::Pending => panic!("it waits with no waker"),
        }
    }

    pub fn model_give_back(&mut self, key: WaitKey) -> bool {
        self.cancel(ReservationKey(key.0)).is_ok()
    }

    pub fn model_peek(&self, key: SubscriptionKey, mut weight: usize) -> Vec<Delivery<E>> {
        let (mut all, mut peek, mut staged) = (Vec::new(), Peek::default(), Staged::new());
        // A little at a time, so that it has to find its place again.
        while weight > 0 {
            let (mut part, before) = (1, all.len());
            self.peek(key, &mut peek, &mut part, &mut staged);
            if staged.hand_over(&mut all) == 0 {
                break;
            }
            weight = weight.saturating_sub(all[before..].iter().map(|it| it.weight()).sum());
        }
        all
    }

    pub fn model_recv_queued(&mut self, key: SubscriptionKey, limit: usize) -> Vec<Delivery<E>> {
        let (mut all, mut staged) = (Vec::new(), Staged::new());
        self.recv_queued(key, limit, &mut staged);
        staged.hand_over(&mut all);
        all
    }

    /// As a bus reads.
    pub fn model_recv(&mut self, key: SubscriptionKey) -> Received<E> {
        let mut received = Received::Empty;
        match self.recv_or_park(key, (None, &mut None), |it| received = Received::Event(it)) {
            Read::Other => self.recv(key),
            Read::Taken | Read::Parked => received,
        }
    }

    /// As a bus takes.
    pub fn model_take(&mut self, key: WaitKey) -> Poll<Result<Delivery<E>, Ended>> {
        let mut outcome = Poll::Pending;
        match self.take_or_park(key, (None, &mut None), |it| outcome = Poll::Ready(Ok(it))) {
            Read::Other => self.take(key),
            Read::Taken | Read::Parked => outcome,
        }
    }

    pub fn model_consume(&mut self, key: SubscriptionKey, mut count: usize) {
        while count > 0 {
            count = self.consume(key, count);
        }
    }
}
