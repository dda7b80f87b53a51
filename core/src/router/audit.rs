//! Checks every link, count and free list of a router. It may run between any two calls.

use std::collections::BTreeSet;
use std::vec::Vec;

use super::listener::{Role, State};
use super::{Router, SubscriptionKey};
use crate::index::Owner;
use crate::slots::{Id, Link, Serial};
use crate::storage::Storage;
use crate::store::Grip;
use crate::{Instant, Tagged, list};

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

#[doc(hidden)]
impl<E: Tagged, S: Storage> Router<E, S> {
    /// Panics if anything is inconsistent.
    pub fn audit(&mut self) {
        let listeners = self.wheel.slots.audit();
        let is_occupied = |&id: &Id| self.listeners[id].serial != Serial::VACANT;
        assert_same(
            (0..self.wheel.slots.meter().peak).map(Id).filter(is_occupied),
            listeners.clone(),
            "occupied listeners",
        );
        self.audit_scopes(&listeners);
        self.audit_interests(&listeners);
        self.audit_holding(&listeners);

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
                Role::Timer => counts.1 += 1,
                Role::Publisher { .. } => counts.0 += 1,
                Role::Wait { event, .. } => {
                    assert_eq!(event.is_some(), self.listeners[id].state == State::SERVED);
                    counts.0 += 1;
                    waited.extend(event.get());
                }
                Role::Subscription { queue, .. } => {
                    assert_eq!(self.queues.backlogs[queue].listener, id);
                    queues.push(queue);
                }
            }
        }
        assert_eq!(counts, (self.meters.waits.used, self.meters.timers.used));
        assert_same(self.queues.backlogs.audit(), queues, "backlogs");
        self.store.audit(&mut self.queues, &self.history, self.storage.limits(), waited);
    }

    /// Starts a fresh router's serial and sequence numbers here.
    pub fn start_counting_at(&mut self, serial: u64, sequence: u64) {
        (self.serial, self.store.sequence) = (serial, sequence);
    }

    /// Among equal backlogs, the one with the lowest number is evicted from.
    pub fn eviction_order(&self, key: SubscriptionKey) -> Option<usize> {
        match self.listeners[self.find(key)?].role {
            Role::Subscription { queue, .. } => Some(queue.index()),
            _ => None,
        }
    }

    fn audit_scopes(&mut self, listeners: &BTreeSet<Id>) {
        let (scopes, closing) = (self.scopes.audit(), self.closing.audit(self.scopes.all_mut()));
        let (mut reached, mut owned) = (closing.clone(), Vec::new());
        for &id in &scopes {
            let scope = &self.scopes[id];
            assert_eq!(scope.is_closed, closing.contains(&id));
            assert!(scope.parent.get().is_none_or(|parent| scopes.contains(&parent)), "an orphan");
            let children = list::audit(scope.children, |child| self.scopes[child].siblings);
            assert!(children.iter().all(|&child| self.scopes[child].parent == id.link()));
            reached.extend(
                children
                    .into_iter()
                    .chain((!scope.parent.is_some() && !scope.is_closed).then_some(id)),
            );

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
        let (mut patterns, mut listening, mut tests) = (Vec::new(), Vec::new(), Vec::new());
        for &id in listeners {
            let interest = self.listeners[id].role.interest();
            tests.extend(interest.filter.get());
            for pattern in self.patterns_of(interest) {
                let Owner { listener, queue } = self.index.entries[pattern].owner;
                let own_queue = match self.listeners[id].role {
                    Role::Subscription { queue, .. } => queue.link(),
                    _ => Link::NONE,
                };
                assert_eq!((listener, queue), (id, own_queue), "a pattern's owner");
                tests.extend(self.index.entries[pattern].test.get());
                patterns.push(pattern);
                listening.extend((self.listeners[id].state == State::OPEN).then_some(pattern));
            }
        }
        let (stored, filed) = self.index.audit();
        assert_same(stored, patterns, "stored patterns");
        assert_same(filed, listening, "filed patterns");
        assert_same(self.tests.audit(), tests, "filters");
    }

    fn audit_holding(&self, listeners: &BTreeSet<Id>) {
        let line = |head: Link| {
            list::audit(head, |id| match self.listeners[id].role {
                Role::Publisher { links, .. } => links,
                _ => panic!("a listener is among the held publishers"),
            })
        };
        let (mut full, mut parked, mut lined_up) = (Vec::new(), Vec::new(), line(self.admitted));
        let mut protected = 0;
        for &id in listeners.iter().filter(|&&id| self.listeners[id].state == State::OPEN) {
            match self.listeners[id].role {
                Role::Publisher { .. } => parked.push(id),
                Role::Subscription { queue, .. } => {
                    let backlog = &self.queues.backlogs[queue];
                    if backlog.is_protected() {
                        protected += 1;
                    } else {
                        let is_full = backlog.grip() == Grip::Pinned && backlog.is_full();
                        assert_eq!(backlog.is_holding, is_full);
                    }
                    full.extend(backlog.is_holding.then_some(queue));
                    let waiting = line(backlog.publishers.newest);
                    assert_eq!(waiting.last().copied(), backlog.publishers.oldest.get());
                    lined_up.extend(waiting);
                }
                Role::Wait { .. } | Role::Timer => {}
            }
        }
        assert_same(
            list::audit(self.full_holders, |queue| self.queues.backlogs[queue].holding),
            full,
            "full holders",
        );
        assert_eq!(protected, self.queues.protected, "protected queues");
        assert_same(lined_up, parked, "held publishers");
    }
}
