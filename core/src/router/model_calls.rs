//! The calls that only a bus makes, opened to the model.

use core::task::Poll;
use std::vec::Vec;

use super::deferred::Deferred;
use super::front::{Router, either};
use super::key::{ReservationKey, ScopeId, SubscriptionKey, WaitKey};
use super::received::Received;
use super::sender::{Ask, Patience, Sender};
use super::stepped::Read;
use crate::arena::{Budget, Storage};
use crate::store::{Peek, Staged};
use crate::types::{Delivery, Ended, Error, Gap, Instant, Pool, Position, Priority, Tagged};

#[doc(hidden)]
impl<E: Tagged, S: Storage> Router<E, S> {
    /// Panics if anything is inconsistent.
    pub fn audit(&mut self) {
        either!(mut self, engine => engine.audit());
    }

    pub fn start_counting_at(&mut self, serial: u64, sequence: u64) {
        either!(mut self, engine => engine.start_counting_at(serial, sequence));
    }

    /// Among equal backlogs, the one with the lowest number is evicted from.
    pub fn eviction_order(&self, key: SubscriptionKey) -> Option<usize> {
        either!(self, engine => engine.eviction_order(key))
    }

    pub fn model_is_flat(&self) -> bool {
        S::PARTS.flat
    }

    pub fn model_publish_gap(&mut self, gap: Gap) -> Result<Position, Error> {
        self.publish_gap(gap)
    }

    /// Returns whether it has published the event.
    pub fn model_publish_directly(&mut self, event: E) -> bool {
        let had_work = self.has_work();
        let budget = &mut Budget::new(self.limits().step_budget);
        let has_left_work = self
            .stepped()
            .and_then(|it| it.publish_directly(&mut Some(event), &mut Deferred::new(), budget));
        assert!(
            had_work || has_left_work != Some(false) || !self.has_work(),
            "work is left untold"
        );
        has_left_work.is_some()
    }

    pub fn model_publish_retained(&mut self, event: E, is_direct: bool) -> Result<Position, Error> {
        let (lent, deferred) = (&mut Some(event), &mut Deferred::new());
        let budget = &mut Budget::new(self.limits().step_budget);
        let router = self.stepped_to_retain()?;
        if is_direct && router.publish_retained_directly(lent, deferred, budget).is_some() {
            return Ok(router.position());
        }
        router.publish_retained(lent, deferred)
    }

    /// Returns the event that it has cleared.
    pub fn model_clear_retained(&mut self, tag: &str) -> Option<Delivery<E>> {
        let router = self.stepped()?;
        let event = router.retained_event(tag);
        assert_eq!(router.clear_retained(tag), event.is_some());
        event
    }

    pub fn model_change_scope(
        &mut self,
        scope: ScopeId,
        deadline: Instant,
        drains: bool,
    ) -> Result<(), Error> {
        let router = self.stepped_for(Pool::Quotas)?;
        if drains {
            router.drain_scope(scope, deadline)
        } else {
            router.set_scope_deadline(scope, deadline)
        }
    }

    pub fn model_is_sweeping(&mut self) -> bool {
        self.stepped().is_some_and(|it| it.is_sweeping())
    }

    pub fn model_detach(&mut self, scope: ScopeId) {
        self.detach_scope(scope);
    }

    pub fn model_would_hear(&mut self, tag: &str) -> Result<bool, Error> {
        self.stepped()
            .and_then(|it| it.would_hear_at_a_glance(tag))
            .map_or_else(|| self.would_hear(tag), Ok)
    }

    pub fn model_set_priority(&mut self, key: SubscriptionKey, to: Priority) -> Result<(), Error> {
        self.stepped_for(Pool::HoldingPatterns)?.set_priority(key, to)
    }

    pub fn model_set_bytes(&mut self, key: SubscriptionKey, bytes: usize) -> Result<(), Error> {
        self.stepped_for(Pool::HoldingPatterns)?.set_bytes(key, bytes)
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
        let Some(router) = self.stepped() else { return self.recv(key) };
        let mut received = Received::Empty;
        match router.recv_or_park(key, (None, &mut None), |it| received = Received::Event(it)) {
            Read::Other => self.recv(key),
            Read::Taken | Read::Parked => received,
        }
    }

    /// As a bus takes.
    pub fn model_take(&mut self, key: WaitKey) -> Poll<Result<Delivery<E>, Ended>> {
        let Some(router) = self.stepped() else { return self.take(key) };
        let mut outcome = Poll::Pending;
        match router.take_or_park(key, (None, &mut None), |it| outcome = Poll::Ready(Ok(it))) {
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
