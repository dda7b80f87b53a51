//! Back-pressure: full subscriptions that hold publishers, and the publishers that wait.
//!
//! It is decided at admission, so the fan-out cursor never has to stop for a reader.

use super::claim::Claim;
use super::key::PublisherKey;
use super::listener::{Listener, Role, State};
use super::{Router, ScopeId};
use crate::budget::Budget;
use crate::list::{self, Links};
use crate::slots::Id;
use crate::storage::Storage;
use crate::{Deferred, Error, Instant, Tagged};

fn publisher_links(listener: &mut Listener) -> &mut Links {
    match &mut listener.role {
        Role::Publisher(links) => links,
        _ => panic!("only publishers are on the list of held publishers"),
    }
}

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Refuses an event that a full holding subscription wants.
    pub(super) fn check_not_held(
        &mut self,
        event: &E,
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
            // The holding_patterns pool bounds this loop in place of a budget.
            match self.wants(self.listeners[id].role.interest(), event, &mut Budget::new(0)) {
                Ok(false) => {}
                Ok(true) => return Err(Error::Held),
                Err(reason) => {
                    self.end_and_wake(id, State::Ended(reason), deferred);
                    return Err(Error::Busy);
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn set_holding(&mut self, queue: Id, is_holding: bool) {
        if self.queues.backlogs[queue].is_holding == is_holding {
            return;
        }
        self.queues.backlogs[queue].is_holding = is_holding;
        let (head, backlogs) = (&mut self.full_holders, &mut self.queues.backlogs);
        if is_holding {
            list::push(head, backlogs, queue, |backlog| &mut backlog.holding);
        } else {
            list::unlink(head, backlogs, queue, |backlog| &mut backlog.holding);
            self.note_room();
        }
    }

    /// Has every held publisher try again. Waking only the first would stall the rest
    /// whenever its future is no longer being polled.
    pub(super) fn note_room(&mut self) {
        self.room_made = self.held_publishers.is_some();
    }

    /// Parks a publisher that was just refused with [`Error::Held`].
    pub(crate) fn park_publisher(&mut self, scope: ScopeId) -> Result<PublisherKey, Error> {
        let claim = Claim { waits: 1, ..Claim::default() };
        let key = self.join(scope, &claim, Instant::NEVER)?;
        self.listeners[key.id].role = Role::Publisher(Links::NONE);
        list::push(&mut self.held_publishers, &mut self.listeners, key.id, publisher_links);
        Ok(PublisherKey(key))
    }

    pub(super) fn unlink_publisher(&mut self, id: Id) {
        list::unlink(&mut self.held_publishers, &mut self.listeners, id, publisher_links);
        self.room_made &= self.held_publishers.is_some();
    }

    pub(super) fn wake_one_publisher(&mut self, deferred: &mut Deferred<E>) {
        if let Some(id) = self.held_publishers.get() {
            self.end_and_wake(id, State::Served, deferred);
        }
    }
}
