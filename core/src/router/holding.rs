//! Back-pressure: full subscriptions that hold publishers, and the publishers that wait.
//!
//! It is decided at admission, so the fan-out cursor never has to stop for a reader.

use super::claim::Claim;
use super::key::PublisherKey;
use super::listener::{Listener, Role, State};
use super::{Router, ScopeId};
use crate::budget::Budget;
use crate::list::{self, Links};
use crate::slots::{Id, Link};
use crate::storage::Storage;
use crate::{Deferred, Error, Instant, Priority, Tagged};

fn publisher_links(listener: &mut Listener) -> &mut Links {
    match &mut listener.role {
        Role::Publisher { links, .. } => links,
        _ => panic!("only publishers are on the list of held publishers"),
    }
}

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Refuses an event that a full holding subscription wants.
    pub(super) fn check_not_held(
        &mut self,
        event: &E,
        origin: Link,
        deferred: &mut Deferred<E>,
    ) -> Result<(), Error> {
        // Events on their way may yet fill a queue, and a deadline may yet end its hold.
        if self.has_work() || !deferred.has_room() {
            return Err(Error::Busy);
        }
        let mut next = self.full_holders;
        while let Some(queue) = next.get() {
            next = self.queues.backlogs[queue].holding.next;
            let id = self.queues.backlogs[queue].listener;
            if id.link() == origin || self.queues.backlogs[queue].is_protected() {
                continue;
            }
            // The holding_patterns pool bounds this loop in place of a budget.
            match self.wants(self.listeners[id].role.interest(), event, &mut Budget::new(0)) {
                Ok(false) => {}
                Ok(true) => return Err(self.hold_for(queue)),
                Err(reason) => {
                    self.end_and_wake(id, State::ended(reason), deferred);
                    return Err(Error::Busy);
                }
            }
        }
        Ok(())
    }

    /// Moves a queue to the front, where `park_publisher` and the next refusal find it.
    pub(super) fn hold_for(&mut self, queue: Id) -> Error {
        self.set_holding(queue, false);
        self.set_holding(queue, true);
        Error::Held
    }

    #[inline]
    pub(super) fn set_holding(&mut self, queue: Id, is_holding: bool) {
        if !S::PARTS.holding || self.queues.backlogs[queue].is_holding == is_holding {
            return;
        }
        self.queues.backlogs[queue].is_holding = is_holding;
        let (head, backlogs) = (&mut self.full_holders, self.queues.backlogs.all_mut());
        if is_holding {
            list::push(head, backlogs, queue, |backlog| &mut backlog.holding);
        } else {
            list::unlink(head, backlogs, queue, |backlog| &mut backlog.holding);
        }
    }

    /// Lets a publisher in if a read has made room in a holding queue.
    pub(super) fn ease_holding(&mut self, queue: Id) {
        let backlog = &self.queues.backlogs[queue];
        if backlog.is_protected() || !backlog.is_full() {
            self.set_holding(queue, false);
            self.admit_next_publisher(queue);
        }
    }

    /// Takes a listener that is ending out of all that has to do with holding.
    pub(super) fn stop_holding(&mut self, id: Id, role: Role) {
        match role {
            Role::Publisher { queue, .. } => self.unlink_publisher(id, queue),
            Role::Subscription { queue, .. } => {
                self.queues.set_priority(queue, Priority::Normal);
                self.set_holding(queue, false);
                self.admit_all_publishers(queue);
            }
            Role::Wait { .. } | Role::Timer => {}
        }
    }

    /// Parks a publisher that was refused with [`Error::Held`] in this same call.
    pub(crate) fn park_publisher(&mut self, scope: ScopeId) -> Result<PublisherKey, Error> {
        let queue = self.full_holders.get().ok_or(Error::Busy)?;
        let claim = Claim { waits: 1, ..Claim::default() };
        let key = self.join(scope, &claim, Instant::NEVER)?;
        self.listeners[key.id].role = Role::Publisher { links: Links::NONE, queue };
        let line = &mut self.queues.backlogs[queue].publishers;
        list::push(&mut line.newest, self.listeners.all_mut(), key.id, publisher_links);
        if !line.oldest.is_some() {
            line.oldest = key.id.link();
        }
        Ok(PublisherKey(key))
    }

    /// Has the publisher that has waited longest for a queue try again, if there is room.
    ///
    /// Each read does this, and so does each publisher as it leaves. The slot may have a new
    /// subscription by then, which costs a needless wake-up at worst.
    #[inline]
    pub(super) fn admit_next_publisher(&mut self, queue: Id) {
        let backlog = &self.queues.backlogs[queue];
        if let (Some(id), false) = (backlog.publishers.oldest.get(), backlog.is_holding) {
            self.unlink_publisher(id, queue);
            list::push(&mut self.admitted, self.listeners.all_mut(), id, publisher_links);
        }
    }

    /// Has all who wait for a queue try again, in constant time.
    pub(super) fn admit_all_publishers(&mut self, queue: Id) {
        let line = &mut self.queues.backlogs[queue].publishers;
        if let (Some(newest), Some(oldest)) = (line.newest.take(), line.oldest.take()) {
            publisher_links(&mut self.listeners[oldest]).next = self.admitted;
            if let Some(first) = self.admitted.get() {
                publisher_links(&mut self.listeners[first]).prev = oldest.link();
            }
            self.admitted = newest.link();
        }
    }

    /// Takes a publisher out of its queue's line, or off the admitted list.
    fn unlink_publisher(&mut self, id: Id, queue: Id) {
        let line = &mut self.queues.backlogs[queue].publishers;
        if line.oldest == id.link() {
            line.oldest = publisher_links(&mut self.listeners[id]).prev;
        }
        let head = if self.admitted == id.link() { &mut self.admitted } else { &mut line.newest };
        list::unlink(head, self.listeners.all_mut(), id, publisher_links);
    }

    #[inline]
    pub(super) fn has_admitted(&self) -> bool {
        S::PARTS.holding && self.admitted.is_some()
    }

    pub(super) fn wake_one_publisher(&mut self, deferred: &mut Deferred<E>) {
        if let Some(id) = self.admitted.get() {
            self.end_and_wake(id, State::SERVED, deferred);
        }
    }
}
