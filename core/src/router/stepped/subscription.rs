//! Subscriptions: listeners with a queue, which may start in history.

use super::parking::{Parking, Read};
use super::records::listener::{Interest, Role};
use super::state::Stepped;
use crate::arena::{Id, Serial, Storage};
use crate::index::Owner;
use crate::pattern::{Filter, Patterns};
use crate::router::demand::Demand;
use crate::router::key::{ScopeId, SubscriptionKey};
use crate::router::outcome::State;
use crate::router::received::Received;
use crate::store::Staged;
use crate::types::{
    Delivery, Ended, Error, Instant, Overflow, Position, Quantity, Queue, QueueStats, Start, Tagged,
};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    pub(crate) fn subscribe(
        &mut self,
        scope: ScopeId,
        patterns: impl Patterns,
        filter: Option<&Filter<E>>,
        mut queue: Queue,
        deadline: Instant,
    ) -> Result<SubscriptionKey, Error> {
        let mut demand = Demand::for_subscription::<S>(&patterns, filter.is_some(), &queue)?;
        if S::PARTS.pressure && queue.overflow == Overflow::Hold {
            Error::check_size(Quantity::HoldingBound, queue.events, self.limits().queue_entries)?;
            (demand.holding_patterns, demand.holding_entries) = (demand.patterns, queue.events);
            queue.bytes = self.bytes_to_promise(scope, queue.bytes)?;
        }
        let key = self.join(scope, &demand, deadline)?;

        let id = self.queues.open(&queue, key.id, self.position());
        let is_metered = self.byte_quota(self.listeners[key.id].scope).is_some();
        let backlog = &mut self.queues.backlogs[id];
        if S::PARTS.last_values && queue.start == Start::Retained && self.retained.slots.len() == 0
        {
            backlog.replay.after = backlog.replay.through;
        }
        backlog.is_watched = is_metered || backlog.holds_publishers();
        if S::PARTS.pressure {
            self.open_gate(id);
        }

        let owner = Owner { listener: key.id, queue: id.some() };
        let interest = match self.share_log(id, &patterns, filter) {
            Some(()) => self.add_unfiled_interest(owner, &patterns, filter),
            None => self.add_interest(owner, &patterns, filter),
        };
        self.listeners[key.id].role = Role::Subscription { interest, queue: id };
        self.keep_unless_crowding(key).map(SubscriptionKey)
    }

    pub(crate) fn recv(&mut self, key: SubscriptionKey) -> Received<E> {
        let Some((id, _, queue)) = self.find_subscription(key) else {
            return Received::Ended(Ended::Closed);
        };
        if self.queues.backlogs[queue].is_in_history()
            && let Some(received) = self.replay(id, queue)
        {
            return received;
        }
        let mut received = Received::Empty;
        if self.take_next(queue, |delivery| received = Received::Event(delivery)) {
            return received;
        }
        match (self.queues.take_gap(queue), self.listeners[id].state.reason()) {
            (Some(gap), _) => Received::Gap(gap),
            (None, Some(reason)) => Received::Ended(reason),
            (None, None) => Received::Empty,
        }
    }

    /// [`Self::recv`] for the two common cases: it `put`s a queued event, or an open subscription has
    /// nothing and it leaves `waker`.
    #[inline(always)]
    pub(crate) fn recv_or_park(
        &mut self,
        key: SubscriptionKey,
        (waker, replaced): Parking<'_>,
        put: impl FnOnce(Delivery<E>),
    ) -> Read {
        let Some((id, _, queue)) = self.find_subscription(key) else { return Read::Other };
        if self.queues.is_in_step(queue) {
            if self.queues.take_logged(queue, (&mut self.store, self.epoch), put) {
                return Read::Taken;
            }
        } else {
            let backlog = &self.queues.backlogs[queue];
            if backlog.is_in_history() {
                return Read::Other;
            } else if !backlog.has_nothing_to_read() {
                return if self.take_queued(queue, put) { Read::Taken } else { Read::Other };
            } else if self.listeners[id].state != State::OPEN {
                return Read::Other;
            }
        }
        self.park(id, (waker, replaced))
    }

    /// Takes up to `limit` events that need no search and have no gap before them.
    #[inline]
    pub(crate) fn recv_queued(
        &mut self,
        key: SubscriptionKey,
        limit: usize,
        staged: &mut Staged<E>,
    ) {
        let Some((_, _, queue)) = self.find_subscription(key) else {
            return;
        };
        if self.queues.is_in_step(queue) {
            self.queues.take_many_logged(queue, (&mut self.store, self.epoch), limit, staged);
        } else if !self.queues.backlogs[queue].is_in_history() {
            for _ in 0..limit.min(staged.room()) {
                if !self.take_queued(queue, |delivery| staged.push(delivery)) {
                    return;
                }
            }
        }
    }

    #[inline]
    fn take_next(&mut self, queue: Id, put: impl FnOnce(Delivery<E>)) -> bool {
        if self.queues.is_in_step(queue) {
            self.queues.take_logged(queue, (&mut self.store, self.epoch), put)
        } else {
            self.take_queued(queue, put)
        }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn take_queued(&mut self, queue: Id, put: impl FnOnce(Delivery<E>)) -> bool {
        let bytes_before = self.watched_bytes(queue);
        let has_taken = self.queues.take(queue, (&mut self.store, self.epoch), put);
        if has_taken && bytes_before.is_some() {
            self.after_shrinking(queue, bytes_before);
        }
        has_taken
    }

    /// The position up to which the reader has had all events and gaps, unless a gap comes next.
    pub(crate) fn read_position(&self, key: SubscriptionKey) -> Option<Position> {
        let (id, _, queue) = self.find_subscription(key)?;
        let backlog = &self.queues.backlogs[queue];
        let sequence = if backlog.is_in_history() {
            Some(backlog.replay.after)
                .filter(|_| !backlog.restarted && !self.starts_retained(queue))?
        } else if self.queues.gap_ahead(queue).is_some() {
            return None;
        } else if let Some(oldest) = self.queues.oldest(queue) {
            self.store.events[oldest].sequence() - 1
        } else {
            self.check_listening(id).ok()?;
            // What is still on its way may yet be queued.
            let is_gap_on_its_way = self.spreading.is_under_way() && !self.is_sweeping();
            let delivered = self.newest_before_fan_out() - u64::from(is_gap_on_its_way);
            delivered.max(backlog.replay.through)
        };
        Some(Position { epoch: self.epoch, sequence })
    }

    pub(crate) fn queue_stats(&self, key: SubscriptionKey) -> Option<QueueStats> {
        self.find_subscription(key).map(|(_, _, queue)| self.queues.stats(queue))
    }

    /// The listener of a queue's slot, unless the slot is vacant.
    pub(super) fn subscription_of(&self, queue: Id) -> Option<Id> {
        let id = self.queues.backlogs[queue].listener.get()?;
        let listener = self.listeners.get(id).filter(|it| it.serial != Serial::VACANT)?;
        matches!(listener.role, Role::Subscription { queue: own, .. } if own == queue).then_some(id)
    }

    #[inline]
    pub(super) fn find_subscription(&self, key: SubscriptionKey) -> Option<(Id, Interest, Id)> {
        let id = self.find(key)?;
        match self.listeners[id].role {
            Role::Subscription { interest, queue } => Some((id, interest, queue)),
            _ => None,
        }
    }
}
