//! Checks every list, count and free list of a router. It may run between any two calls.

use std::collections::{BTreeMap, BTreeSet};
use std::vec::Vec;

use super::records::account::Account;
use super::records::line::Line;
use super::records::listener::Role;
use super::state::Stepped;
use crate::arena::{Id, MaybeId, Serial, Storage, list};
use crate::index::Owner;
use crate::router::key::SubscriptionKey;
use crate::router::outcome::State;
use crate::store::Room;
use crate::types::sizes::Count;
use crate::types::{Instant, Tagged};

#[track_caller]
fn assert_same(
    found: impl IntoIterator<Item = Id>,
    expected: impl IntoIterator<Item = Id>,
    what: &str,
) {
    let [mut found, mut expected] = [Vec::from_iter(found), Vec::from_iter(expected)];
    found.sort();
    expected.sort();
    assert_eq!(found, expected, "{what}");
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    pub(crate) fn audit(&mut self) {
        let listeners = self.wheel.slots.audit();
        let is_occupied = |&id: &Id| self.listeners[id].serial != Serial::VACANT;
        assert_same(
            (0..self.wheel.slots.meter().peak).map(Id).filter(is_occupied),
            listeners.clone(),
            "occupied listeners",
        );
        self.audit_scopes(&listeners);
        self.audit_interests(&listeners);
        self.audit_lines(&listeners);
        self.audit_byte_quotas(&listeners);

        let is_armed = |&id: &Id| {
            self.listeners[id].state == State::OPEN && self.wheel.deadline(id) != Instant::NEVER
        };
        assert_same(
            self.wheel.audit(),
            listeners.iter().copied().filter(is_armed),
            "armed listeners",
        );

        let (mut waited, mut queues, mut counts) = (Vec::new(), Vec::new(), (0, 0));
        for &id in &listeners {
            match self.listeners[id].role {
                Role::Timer { .. } => counts.1 += 1,
                Role::Ticket { .. } | Role::Waiter { .. } => counts.0 += 1,
                Role::Reservation { slot, .. } => {
                    counts.0 += 1;
                    waited.push(slot);
                }
                Role::Wait { event, .. } => {
                    assert_eq!(event.is_some(), self.listeners[id].state == State::SERVED);
                    counts.0 += 1;
                    waited.extend(event.get());
                }
                Role::Subscription { queue, .. } => {
                    assert_eq!(self.queues.backlogs[queue].owner(), id);
                    queues.push(queue);
                }
            }
        }
        assert_eq!(counts, (self.meters.waits.used, self.meters.timers.used));
        assert_same(self.queues.backlogs.audit(), queues, "backlogs");
        waited.extend(self.retained.audit(&self.store));
        self.store.audit(&mut self.queues, &self.history, self.storage.limits(), waited);
    }

    /// Starts a fresh router's serial and sequence numbers here.
    pub(crate) fn start_counting_at(&mut self, serial: u64, sequence: u64) {
        (self.serial, self.store.sequence) = (serial, sequence);
    }

    pub(crate) fn eviction_order(&self, key: SubscriptionKey) -> Option<usize> {
        match self.listeners[self.find(key)?].role {
            Role::Subscription { queue, .. } => Some(queue.index()),
            _ => None,
        }
    }

    fn audit_scopes(&mut self, listeners: &BTreeSet<Id>) {
        let scopes = self.scopes.audit();
        let closing = list::audit(self.closing, |id| self.scopes[id].closing);
        assert!(closing.iter().all(|id| scopes.contains(id)), "a freed scope is listed as closed");
        let (mut reached, mut owned) = (Vec::new(), Vec::new());
        for &id in &scopes {
            let scope = &self.scopes[id];
            assert_eq!(scope.is_closed, closing.contains(&id));
            assert!(scope.parent.get().is_none_or(|parent| scopes.contains(&parent)), "an orphan");
            let children = list::audit(scope.children, |child| self.scopes[child].siblings);
            assert!(children.iter().all(|&child| self.scopes[child].parent == id.some()));
            reached.extend(children.into_iter().chain((!scope.parent.is_some()).then_some(id)));

            let own = list::audit(scope.listeners, |listener| self.listeners[listener].in_scope);
            assert!(own.iter().all(|&listener| self.listeners[listener].scope == id));
            owned.extend(own);
        }
        assert_same(reached, scopes.clone(), "the tree of scopes");
        assert_same(owned, listeners.clone(), "owned listeners");
        let accounts =
            BTreeSet::from_iter(scopes.iter().filter_map(|&id| self.scopes[id].account.get()));
        assert_same(self.accounts.audit(), accounts, "accounts");
    }

    fn audit_interests(&mut self, listeners: &BTreeSet<Id>) {
        let (mut patterns, mut listening, mut filters) = (Vec::new(), Vec::new(), Vec::new());
        for &id in listeners {
            let interest = self.listeners[id].role.interest();
            filters.extend(interest.filter.get());
            for pattern in self.patterns_of(interest) {
                let Owner { listener, queue } = self.index.entries[pattern].owner;
                let own_queue = match self.listeners[id].role {
                    Role::Subscription { queue, .. } => queue.some(),
                    _ => MaybeId::NONE,
                };
                assert_eq!((listener, queue), (id, own_queue), "a pattern's owner");
                filters.extend(self.index.entries[pattern].regex.get());
                patterns.push(pattern);
                let is_open = self.listeners[id].state == State::OPEN;
                listening.extend((is_open && !self.is_follower(own_queue)).then_some(pattern));
            }
        }
        let (stored, filed) = self.index.audit();
        let unanchored =
            stored.iter().filter(|&&id| self.index.entries[id].is_unanchored()).count();
        assert_eq!(unanchored, self.meters.unanchored.used as usize, "unanchored patterns");
        assert_same(stored, patterns, "stored patterns");
        assert_same(filed, listening, "filed patterns");
        assert_same(self.filters.audit(), filters, "filters");
    }

    fn is_follower(&self, queue: MaybeId) -> bool {
        let log = self.queues.logs().and_then(|logs| logs.slots.at(logs.members.at(queue)?.log));
        log.is_some_and(|log| log.leader.some() != queue)
    }

    fn audit_lines(&self, listeners: &BTreeSet<Id>) {
        if !S::PARTS.pressure {
            return;
        }
        let members = |line: Line| {
            let is_next = |&id: &Id| id.some() != line.first;
            let next = |&id: &Id| Some(self.ticket(id).next).filter(is_next);
            let members = Vec::from_iter(core::iter::successors(line.first.get(), next));
            assert!(
                members.iter().all(|&id| self.ticket(self.ticket(id).next).prev == id),
                "a ring"
            );
            members
        };
        let mut lined_up =
            [self.pressure.store_line, self.pressure.dismissed].map(members).concat();
        let (mut holding, mut asleep, mut protected) = (Vec::new(), Vec::new(), 0);
        for &id in listeners.iter().filter(|&&id| self.listeners[id].state == State::OPEN) {
            match self.listeners[id].role {
                Role::Ticket { .. } => asleep.push(id),
                Role::Subscription { queue, .. } => {
                    let (backlog, gate) =
                        (&self.queues.backlogs[queue], &self.pressure.gates[queue]);
                    let promised =
                        listeners.iter().filter(|&&it| self.promise_to(it) == queue.some());
                    assert_eq!(promised.count(), gate.promised.events, "promised places");
                    assert!(
                        gate.promised.events
                            <= backlog.len_max.saturating_sub(backlog.len) as usize
                    );
                    let is_contested = self.is_full(queue, Room::NONE) || gate.line.first.is_some();
                    let is_listed =
                        self.pressure.listed(self.pressure.contested).any(|it| it == queue);
                    assert_eq!(
                        is_listed,
                        backlog.holds_publishers() && is_contested,
                        "a gate's list"
                    );
                    holding.extend(backlog.holds_publishers().then_some(queue));
                    lined_up.extend(members(gate.line));
                    protected += Count::from(backlog.is_protected());
                }
                _ => {}
            }
        }
        assert_same(self.pressure.holding_queues(), holding, "holding queues");
        assert_eq!(protected, self.queues.protected, "protected queues");
        assert_eq!(lined_up.len(), self.pressure.waiting as usize, "waiting senders");
        assert!(asleep.iter().all(|id| lined_up.contains(id)), "a sender sleeps in no line");
    }

    fn audit_byte_quotas(&mut self, listeners: &BTreeSet<Id>) {
        let weight = |event: Id| self.store.events[event].refs.weight;
        let mut charged = BTreeMap::<Id, usize>::new();
        for &id in listeners {
            let bytes = match self.listeners[id].role {
                Role::Wait { event, .. } => event.get().map_or(0, weight),
                Role::Reservation { slot, .. } => weight(slot),
                Role::Subscription { queue, .. } => {
                    let backlog = &self.queues.backlogs[queue];
                    if backlog.holds_publishers() { backlog.bytes_max } else { backlog.bytes }
                }
                Role::Timer { .. } | Role::Ticket { .. } | Role::Waiter { .. } => 0,
            };
            let innermost = self.account_of(self.listeners[id].scope.some()).get();
            core::iter::successors(innermost, |&id| self.accounts[id].outer.get())
                .filter(|&id| self.accounts[id].caps_bytes())
                .for_each(|account| *charged.entry(account).or_default() += bytes);
        }
        for id in self.accounts.audit() {
            let Account { quota, event_bytes, .. } = self.accounts[id];
            assert_eq!(event_bytes.used, charged.get(&id).copied().unwrap_or(0), "charged bytes");
            assert!(event_bytes.used <= quota.0.event_bytes, "a quota is overdrawn");
        }
    }
}
