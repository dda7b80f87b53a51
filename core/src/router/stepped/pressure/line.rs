//! Joining a line, leaving it, and being woken in it.

use crate::arena::{Budget, Id, MaybeId, Serial, Storage};
use crate::router::deferred::Deferred;
use crate::router::outcome::State;
use crate::router::stepped::records::line::{Line, splice};
use crate::router::stepped::records::listener::{Precedence, Role};
use crate::router::stepped::records::pressure::Need;
use crate::router::stepped::state::Stepped;
use crate::store::Room;
use crate::types::Tagged;

/// Bounds the search for the place of a sender that comes from another line.
const PASSED_MAX: usize = 64;

/// The order of senders, in whichever line they stand.
pub(super) type Turn = (Precedence, Serial);

/// A copy of the fields of [`Role::Ticket`], which has them inline so as to stay small.
pub(crate) struct Ticket {
    precedence: Precedence,
    pub(crate) prev: Id,
    pub(crate) next: Id,
    pub(crate) queue: MaybeId,
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    pub(super) fn turn_of(&self, id: Id) -> Turn {
        (self.ticket(id).precedence, self.listeners[id].serial)
    }

    /// Puts a ticket in the line for `queue`, or for the store. If it is there, it keeps its place.
    pub(super) fn join_line(&mut self, id: Id, queue: MaybeId) {
        if self.is_in_line(id) && self.ticket(id).queue == queue {
            return;
        }
        self.leave_line(id);
        if let Role::Ticket { queue: own, .. } = &mut self.listeners[id].role {
            *own = queue;
        }
        self.pressure.waiting += 1;
        let first = self.pressure.line_mut(queue).first.get().unwrap_or(id);
        if self.turn_of(id) <= self.turn_of(first) {
            splice(self.listeners.all_mut(), first, id);
            self.pressure.line_mut(queue).first = id.some();
        } else {
            let mut behind = first;
            for _ in 0..PASSED_MAX {
                let ahead = self.ticket(behind).prev;
                if self.turn_of(ahead) < self.turn_of(id) {
                    break;
                }
                behind = ahead;
            }
            splice(self.listeners.all_mut(), behind, id);
        }
        if let Some(queue) = queue.get() {
            self.review_gate(queue);
        }
    }

    /// Takes a ticket out of its line, if it is in one. The next sender's turn comes by itself.
    pub(crate) fn leave_line(&mut self, id: Id) {
        if !self.is_in_line(id) {
            return;
        }
        let queue = self.ticket(id).queue;
        self.pressure.waiting -= 1;
        if self.pressure.dismissed.first == id.some() {
            return self.pressure.dismissed.remove(self.listeners.all_mut(), id);
        }
        let line = self.pressure.line_mut(queue);
        let was_first = line.first == id.some();
        line.remove(self.listeners.all_mut(), id);
        if was_first {
            match queue.get() {
                Some(queue) => self.review_gate(queue),
                None => self.pressure.set_store_need(Need::NOTHING),
            }
        }
    }

    /// Has all who wait for a queue try again, in constant time.
    pub(crate) fn dismiss_line(&mut self, queue: Id) {
        if let Some(first) = self.pressure.gates[queue].line.first.take() {
            self.pressure.dismissed.append(self.listeners.all_mut(), first);
            self.review_gate(queue);
        }
    }

    #[inline]
    pub(crate) fn has_sender_to_wake(&self) -> bool {
        S::PARTS.pressure && self.pressure.waiting > 0 && self.can_a_line_move()
    }

    #[cold]
    fn can_a_line_move(&self) -> bool {
        self.pressure.dismissed.first.is_some()
            || self.pressure.has_eased
            || self.first_asleep(self.pressure.store_line).is_some()
                && self.obstacle(self.pressure.store_need()).is_none()
    }

    /// The chore for [`Self::has_sender_to_wake`].
    pub(crate) fn wake_a_sender(&mut self, deferred: &mut Deferred<E>, budget: &mut Budget) {
        let sender = if let Some(id) = self.pressure.dismissed.first.get() {
            self.leave_line(id);
            // A batch is run from its end, so these go in a batch each, to be woken in order.
            budget.spend(self.limits().step_budget);
            Some(id)
        } else if self.pressure.has_eased {
            let with_room = (self.pressure.listed(self.pressure.contested))
                .inspect(|_| budget.spend(1))
                .filter(|&queue| !self.is_full(queue, Room::NONE))
                .find_map(|queue| self.first_asleep(self.pressure.gates[queue].line));
            self.pressure.has_eased = with_room.is_some();
            with_room
        } else if self.correct_ranking() {
            None
        } else {
            self.pressure.store_line.first.get()
        };
        if let Some(id) = sender {
            self.end_and_wake(id, State::SERVED, deferred);
        }
    }

    pub(super) fn first_asleep(&self, line: Line) -> Option<Id> {
        line.first.get().filter(|&id| self.listeners[id].state == State::OPEN)
    }

    /// A ticket that is in no line is a ring by itself, and not the first of any.
    fn is_in_line(&mut self, id: Id) -> bool {
        let queue = self.ticket(id).queue;
        self.ticket(id).next != id
            || self.pressure.dismissed.first == id.some()
            || self.pressure.line_mut(queue).first == id.some()
    }

    pub(crate) fn ticket(&self, id: Id) -> Ticket {
        match self.listeners[id].role {
            Role::Ticket { precedence, prev, next, queue } => {
                Ticket { precedence, prev, next, queue }
            }
            _ => panic!("only tickets stand in a line"),
        }
    }
}
