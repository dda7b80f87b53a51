//! Subscriptions. There is no history, so one that asks for some begins with a gap.

use super::state::Flat;
use crate::arena::{Id, Storage};
use crate::pattern::{AsPattern, Filter, Patterns};
use crate::router::demand::Demand;
use crate::router::key::{KeyKind, ScopeId, SubscriptionKey};
use crate::router::received::Received;
use crate::store::{Peek, Staged};
use crate::types::{Ended, Error, Instant, Position, Queue, QueueStats, Tagged};

impl<E: Tagged, S: Storage> Flat<E, S> {
    pub(crate) fn subscribe(
        &mut self,
        scope: ScopeId,
        patterns: impl Patterns,
        filter: Option<&Filter<E>>,
        queue: Queue,
        deadline: Instant,
    ) -> Result<SubscriptionKey, Error> {
        let demand = Demand::for_subscription::<S>(&patterns, filter.is_some(), &queue)?;
        let key = self.join(scope, KeyKind::Subscription, &demand, deadline)?;
        let queue = self.queues.open(&queue, key.id, self.position());
        self.listeners[key.id].set_slot(queue);
        patterns.patterns().for_each(|pattern| self.patterns.insert(pattern, key.id));
        Ok(SubscriptionKey(key))
    }

    pub(crate) fn recv(&mut self, key: SubscriptionKey) -> Received<E> {
        let Some(id) = self.find(key) else { return Received::Ended(Ended::Closed) };
        let listener = &self.listeners[id];
        let (queue, mut received) = (listener.slot(), Received::Empty);
        let backlog = &mut self.queues.backlogs[queue];
        if backlog.is_in_history()
            && let Some(gap) = backlog.skip_history(u64::MAX)
        {
            return Received::Gap(gap);
        } else if self
            .queues
            .take(queue, (&mut self.store, self.epoch), |it| received = Received::Event(it))
        {
            return received;
        }
        match self.queues.take_gap(queue) {
            Some(gap) => Received::Gap(gap),
            None => listener.state.reason().map_or(Received::Empty, Received::Ended),
        }
    }

    pub(crate) fn recv_queued(
        &mut self,
        key: SubscriptionKey,
        limit: usize,
        staged: &mut Staged<E>,
    ) {
        let Some(queue) =
            self.queue_of(key).filter(|&it| !self.queues.backlogs[it].is_in_history())
        else {
            return;
        };
        for _ in 0..limit.min(staged.room()) {
            if !self.queues.take(queue, (&mut self.store, self.epoch), |it| staged.push(it)) {
                return;
            }
        }
    }

    pub(crate) fn peek(
        &self,
        key: SubscriptionKey,
        peek: &mut Peek,
        weight_left: &mut usize,
        staged: &mut Staged<E>,
    ) {
        if let Some(queue) = self.queue_of(key) {
            self.queues.peek(queue, peek, (&self.store, self.epoch), weight_left, staged);
        }
    }

    pub(crate) fn consume(&mut self, key: SubscriptionKey, count: usize) -> usize {
        if let Some(queue) = self.queue_of(key) {
            self.queues.consume(queue, count, &mut self.store);
        }
        0
    }

    pub(crate) fn add_pattern_now(
        &mut self,
        key: SubscriptionKey,
        pattern: &impl AsPattern,
    ) -> Result<bool, Error> {
        let (id, pattern) = (self.find_listening(key)?, pattern.pattern());
        let is_new = self.patterns.find(pattern, id).is_none();
        if is_new {
            let mut demand = Demand::default();
            demand.add_patterns::<S>(&pattern, 0)?;
            self.check_demand(&demand)?;
            self.patterns.insert(pattern, id);
        }
        Ok(is_new)
    }

    pub(crate) fn remove_pattern_now(
        &mut self,
        key: SubscriptionKey,
        pattern: &impl AsPattern,
    ) -> Result<bool, Error> {
        let (id, pattern) = (self.find_listening(key)?, pattern.pattern());
        let was_there = self.patterns.find(pattern, id).is_some();
        self.patterns.remove(pattern, id);
        Ok(was_there)
    }

    pub(crate) fn read_position(&self, key: SubscriptionKey) -> Option<Position> {
        let queue = self.queue_of(key)?;
        let backlog = &self.queues.backlogs[queue];
        let sequence = if backlog.is_in_history() {
            Some(backlog.replay.after).filter(|_| !backlog.restarted)?
        } else if self.queues.gap_ahead(queue).is_some() {
            return None;
        } else if let Some(oldest) = self.queues.oldest(queue) {
            self.store.events[oldest].sequence() - 1
        } else {
            self.find_listening(key).map(|_| self.store.sequence).ok()?
        };
        Some(Position { epoch: self.epoch, sequence })
    }

    pub(crate) fn queue_stats(&self, key: SubscriptionKey) -> Option<QueueStats> {
        self.queue_of(key).map(|queue| self.queues.stats(queue))
    }

    pub(super) fn queue_of(&self, key: SubscriptionKey) -> Option<Id> {
        self.find(key).map(|id| self.listeners[id].slot())
    }
}
