//! Subscriptions: listeners with a queue, which may start in history.

use super::claim::Claim;
use super::interest::Interest;
use super::listener::{Role, State};
use super::{Router, ScopeId, SubscriptionKey};
use crate::budget::Budget;
use crate::index::Owner;
use crate::queue::Start;
use crate::slots::{Id, Link};
use crate::storage::Storage;
use crate::store::{Grip, Replay};
use crate::{
    AsPattern, Delivery, Ended, Error, Filter, Gap, Instant, Overflow, Patterns, Pool, Quantity,
    Queue, QueueStats, Tagged,
};

/// What [`Router::recv`] finds. Treat a case that you do not know as [`Received::Busy`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Received<E> {
    /// The next event.
    Event(Delivery<E>),
    /// Events are missing at this point. The subscription goes on.
    Gap(Gap),
    /// Nothing yet.
    Empty,
    /// It is still looking through history. Step the router and ask again.
    Busy,
    /// Everything has been read, and no more will come.
    Ended(Ended),
}

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Subscribes to the events that match one of `patterns` and pass `filter`.
    ///
    /// # Errors
    /// If there is no room, a pattern is too long, a bound is zero, or the scope or the
    /// router has ended.
    pub fn subscribe(
        &mut self,
        scope: ScopeId,
        patterns: impl Patterns,
        filter: Option<&Filter<E>>,
        queue: Queue,
        deadline: Instant,
    ) -> Result<SubscriptionKey, Error> {
        if queue.events == 0 || queue.bytes == 0 {
            return Err(Error::Zero { what: Quantity::QueueBound });
        }
        let mut claim =
            Claim { subscriptions: 1, filters: filter.is_some().into(), ..Claim::default() };
        claim.add_patterns::<S>(&patterns, 0)?;
        if queue.overflow == Overflow::Hold {
            if !S::PARTS.holding {
                return Err(self.full(Pool::HoldingPatterns));
            }
            Error::check_size(Quantity::HoldingBound, queue.events, self.limits().queue_entries)?;
            (claim.holding_patterns, claim.holding_entries) = (claim.patterns, queue.events);
        }
        let key = self.join(scope, &claim, deadline)?;

        let through = self.store.sequence;
        let (after, restarted) = match queue.start {
            Start::Now => (through, false),
            Start::Beginning => (0, false),
            Start::After(seen) if seen.epoch == self.epoch && seen.sequence <= through => {
                (seen.sequence, false)
            }
            Start::After(_) => (0, true),
        };
        let id = self.queues.open(&queue, key.id);
        let backlog = &mut self.queues.backlogs[id];

        (backlog.replay, backlog.restarted) = (Replay { after, through }, restarted);

        self.listeners[key.id].role = Role::Subscription {
            interest: self.add_interest(
                Owner { listener: key.id, queue: id.link() },
                &patterns,
                filter,
            ),
            queue: id,
        };
        Ok(SubscriptionKey(key))
    }

    /// Takes what comes next in a subscription.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub fn recv(&mut self, key: SubscriptionKey) -> Received<E> {
        let Some((id, _, queue)) = self.find_subscription(key) else {
            return Received::Ended(Ended::Closed);
        };
        if self.queues.backlogs[queue].is_in_history()
            && let Some(received) = self.replay(id, queue)
        {
            return received;
        }
        if let Some(delivery) = self.take_queued(queue) {
            return Received::Event(delivery);
        }
        match (self.queues.take_gap(queue), self.listeners[id].state.reason()) {
            (0, Some(reason)) => Received::Ended(reason),
            (0, None) => Received::Empty,
            (lost, _) => Received::Gap(Gap::Lost(lost)),
        }
    }

    /// Takes up to `limit` events that need no search and have no gap before them.
    #[inline]
    pub(crate) fn recv_queued<const N: usize>(
        &mut self,
        key: SubscriptionKey,
        batch: &mut heapless::Vec<Delivery<E>, N>,
        limit: usize,
    ) {
        let Some((_, _, queue)) = self.find_subscription(key) else {
            return;
        };
        if !self.queues.backlogs[queue].is_in_history() {
            while batch.len() < limit.min(N)
                && let Some(delivery) = self.take_queued(queue)
            {
                _ = batch.push(delivery);
            }
        }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn take_queued(&mut self, queue: Id) -> Option<Delivery<E>> {
        let backlog = &self.queues.backlogs[queue];
        let holds = S::PARTS.holding && (backlog.grip() == Grip::Pinned || backlog.is_holding);
        let delivery = self.queues.take(queue, &mut self.store, self.epoch)?;
        if holds {
            self.ease_holding(queue);
        }
        Some(delivery)
    }

    /// Reads on in history. `None` means that it has all been read.
    #[cfg_attr(feature = "alloc", cold)]
    fn replay(&mut self, id: Id, queue: Id) -> Option<Received<E>> {
        if self.must_trim_history() {
            self.history.evict(&mut self.store, self.storage.limits());
            return Some(Received::Busy);
        }
        let retained = if S::PARTS.history { self.history.events.used } else { 0 };
        let evicted = self.store.sequence - u64::from(retained);
        let backlog = &mut self.queues.backlogs[queue];
        let Replay { after, through } = backlog.replay;
        if backlog.restarted || after < evicted {
            let gap = if backlog.restarted { Gap::Restarted } else { Gap::Evicted };
            (backlog.replay.after, backlog.restarted) = (evicted.min(through), false);
            return Some(Received::Gap(gap));
        }

        if !S::PARTS.history {
            return None;
        }
        let interest = self.listeners[id].role.interest();
        let mut budget = Budget::new(self.limits().step_budget);
        for before in after..through {
            if budget.is_spent() {
                return Some(Received::Busy);
            }
            budget.spend(1);
            let event = self.history.get(self.store.sequence - before - 1, self.limits())?;
            let stored = &self.store.events[event];
            let found = match self.wants(interest, stored.value(), &mut budget) {
                Ok(is_wanted) => {
                    is_wanted.then(|| stored.deliver(event, stored.value().clone(), self.epoch))
                }
                Err(reason) => return Some(self.abandon_replay(id, queue, reason)),
            };
            self.queues.backlogs[queue].replay.after = before + 1;
            if let Some(delivery) = found {
                return Some(Received::Event(delivery));
            }
        }
        None
    }

    /// Ends a subscription in the middle of history. What it has queued would follow a hole.
    fn abandon_replay(&mut self, id: Id, queue: Id, reason: Ended) -> Received<E> {
        self.end(id, State::ended(reason));
        self.queues.discard(queue);
        let backlog = &mut self.queues.backlogs[queue];
        backlog.replay.after = backlog.replay.through;
        Received::Busy
    }

    /// A subscription's counters, unless the key is stale.
    pub fn queue_stats(&self, key: SubscriptionKey) -> Option<QueueStats> {
        self.find_subscription(key).map(|(_, _, queue)| self.stats_of(queue))
    }

    pub(super) fn stats_of(&self, queue: Id) -> QueueStats {
        let backlog = &self.queues.backlogs[queue];
        QueueStats {
            matched: backlog.matched,
            received: backlog.matched - backlog.lost - u64::from(backlog.len),
            lost: backlog.lost,
            queued: backlog.len as usize,
            queued_bytes: backlog.bytes,
        }
    }

    /// Widens a subscription. Returns false if it already has the pattern.
    ///
    /// # Errors
    /// If there is no room, the pattern is too long, or the subscription has ended.
    /// [`Error::Busy`] while events are on their way, since they must not match it.
    pub fn add_pattern(
        &mut self,
        key: SubscriptionKey,
        pattern: impl AsPattern,
    ) -> Result<bool, Error> {
        self.check_delivered()?;
        self.add_pattern_now(key, &pattern)
    }

    /// For a caller that has seen every earlier event delivered.
    pub(crate) fn add_pattern_now(
        &mut self,
        key: SubscriptionKey,
        pattern: &impl AsPattern,
    ) -> Result<bool, Error> {
        let pattern = pattern.pattern();
        let (id, mut interest, queue) = self.find_subscription(key).ok_or(Ended::Closed)?;
        self.check_listening(id)?;
        if self.patterns_of(interest).any(|entry| self.is_same_pattern(entry, pattern)) {
            return Ok(false);
        }
        let mut claim = Claim::default();
        claim.add_patterns::<S>(&pattern, self.patterns_of(interest).count())?;
        claim.holding_patterns = usize::from(self.queues.backlogs[queue].grip() == Grip::Pinned);
        let scope = self.listeners[id].scope.link();
        self.check_claim(scope, &claim)?;

        self.charge(scope, &claim);
        interest.patterns = self.store_pattern(
            Owner { listener: id, queue: queue.link() },
            pattern,
            interest.patterns,
        );
        self.listeners[id].role = Role::Subscription { interest, queue };
        Ok(true)
    }

    /// Narrows a subscription. Returns false if it does not have the pattern. Events that
    /// are already queued stay.
    ///
    /// # Errors
    /// If the subscription has ended. [`Error::Busy`] while events are on their way, since
    /// they must still match it.
    pub fn remove_pattern(
        &mut self,
        key: SubscriptionKey,
        pattern: impl AsPattern,
    ) -> Result<bool, Error> {
        self.check_delivered()?;
        self.remove_pattern_now(key, &pattern)
    }

    /// For a caller that has seen every earlier event delivered.
    pub(crate) fn remove_pattern_now(
        &mut self,
        key: SubscriptionKey,
        pattern: &impl AsPattern,
    ) -> Result<bool, Error> {
        let (id, mut interest, queue) = self.find_subscription(key).ok_or(Ended::Closed)?;
        self.check_listening(id)?;

        // A pattern may have been given twice at the start. Every copy goes.
        let (mut kept, mut removed) = (Link::NONE, Interest::NONE);
        while let Some(entry) = interest.patterns.get() {
            let is_same = self.is_same_pattern(entry, pattern.pattern());
            let chain = if is_same { &mut removed.patterns } else { &mut kept };
            interest.patterns = core::mem::replace(&mut self.index.entries[entry].sibling, *chain);
            *chain = entry.link();
        }
        interest.patterns = kept;
        self.listeners[id].role = Role::Subscription { interest, queue };

        self.unfile_interest(removed);
        let mut claim = self.remove_interest(removed);
        if self.queues.backlogs[queue].grip() == Grip::Pinned {
            claim.holding_patterns = claim.patterns;
            self.admit_all_publishers(queue);
        }
        self.refund(self.listeners[id].scope.link(), &claim);
        Ok(claim.patterns > 0)
    }

    fn is_same_pattern(&self, entry: Id, pattern: crate::Pattern<'_>) -> bool {
        self.index.is_same(entry, pattern)
            && self.tests.is_for(self.index.entries[entry].test, pattern)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn find_subscription(&self, key: SubscriptionKey) -> Option<(Id, Interest, Id)> {
        let id = self.find(key)?;
        match self.listeners[id].role {
            Role::Subscription { interest, queue } => Some((id, interest, queue)),
            _ => None,
        }
    }
}
