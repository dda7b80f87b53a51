//! How long a sender waits, and how one is found that is waiting for itself.
//!
//! A task that reads a full subscription, and awaits a send that the subscription holds, would
//! wait for ever. It cannot be refused at once, since it may be reading in another branch of a
//! `join!`. So it is refused only if the subscription then goes unread for a long time.

use core::task::Waker;

use super::admission::Blocked;
use super::eviction::Obstacle;
use crate::arena::{Id, Storage};
use crate::router::key::SubscriptionKey;
use crate::router::sender::{Patience, Suspect};
use crate::router::stepped::state::Stepped;
use crate::types::{Ended, Error, Instant, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Notes the task that awaits a subscription, by the address of its waker's data.
    pub(crate) fn note_reader(&mut self, key: SubscriptionKey, task: usize) {
        if let (true, Some((_, _, queue))) = (S::PARTS.pressure, self.find_subscription(key)) {
            self.pressure.gates[queue].reader = task;
        }
    }

    /// When a blocked sender is to be woken even if there is no room, unless it is to give up now.
    pub(super) fn next_alarm(
        &self,
        patience: &mut Patience,
        blocked: Blocked,
        scope: Id,
        waker: &Waker,
    ) -> Result<Instant, Error> {
        let (period, next_look, suspect) = match patience {
            Patience::Until(deadline) if *deadline <= self.now => {
                return Err(Ended::TimedOut.into());
            }
            Patience::Until(deadline) => return Ok(*deadline),
            Patience::Watchful { period, next_look, suspect } => (*period, next_look, suspect),
        };
        let found = self.find_suspect(blocked, scope, waker.data().addr());
        let (is_same, is_time) = (found == *suspect, *next_look <= self.now);
        if found.is_some() && is_same && is_time {
            return Err(Error::Deadlock);
        } else if !is_same || is_time {
            (*suspect, *next_look) = (found, self.now.plus(period));
        }
        // Whose backlog fills the store changes as others read theirs.
        let has_readers = self.queues.protected > 0 || self.meters.holding_entries.used > 0;
        let may_change = matches!(blocked, Blocked::ByStore(..)) && has_readers;
        Ok(if found.is_some() || may_change { *next_look } else { Instant::NEVER })
    }

    fn find_suspect(&self, blocked: Blocked, scope: Id, task: usize) -> Option<Suspect> {
        let is_own = |&queue: &Id| {
            let backlog = &self.queues.backlogs[queue];
            backlog.len > 0
                && match self.pressure.gates[queue].reader {
                    0 => self.listeners[backlog.owner()].scope == scope,
                    reader => reader == task,
                }
        };
        let queue = match blocked {
            Blocked::ByQueue(queue) => Some(queue).filter(is_own),
            // What stops the first in line stops this sender too.
            Blocked::ByStore(need, _) => {
                match self.obstacle(need).or(self.obstacle(self.pressure.store_need()))? {
                    Obstacle::Pinned => self.pressure.holding_queues().filter(is_own).min(),
                    Obstacle::Protected(queue) => Some(queue).filter(is_own),
                }
            }
            Blocked::Refused(_) => None,
        }?;
        Some(Suspect { queue, progress: self.queues.backlogs[queue].progress() })
    }
}
