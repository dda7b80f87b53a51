//! The queues that hold publishers: whether each has room, and who is kept out by it.

use crate::arena::{Blank, Id, Storage, list};
use crate::router::stepped::records::pressure::{Gate, Listing, Pressure};
use crate::router::stepped::state::Stepped;
use crate::store::Room;
use crate::types::{Priority, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    pub(crate) fn open_gate(&mut self, queue: Id) {
        *self.pressure.gates.occupy(queue) = Gate::BLANK;
        let backlog = &self.queues.backlogs[queue];
        if backlog.holds_publishers() {
            self.charge_bytes(backlog.owner(), backlog.bytes_max);
            self.relist(queue, Listing::Clear);
        }
    }

    /// For a subscription that is ending.
    pub(crate) fn stop_holding_publishers(&mut self, queue: Id) {
        self.queues.set_priority(queue, Priority::Normal);
        self.relist(queue, Listing::Unlisted);
        self.dismiss_line(queue);
    }

    /// To be called after any change to a holding queue's size, promises or line.
    #[inline(never)]
    pub(super) fn review_gate(&mut self, queue: Id) {
        let Gate { listing, line, .. } = self.pressure.gates[queue];
        if listing != Listing::Unlisted {
            let (is_full, has_line) = (self.is_full(queue, Room::NONE), line.first.is_some());
            self.relist(
                queue,
                if is_full || has_line { Listing::Contested } else { Listing::Clear },
            );
            self.pressure.has_eased |= has_line && !is_full;
        }
    }

    /// Whether a holding queue would be full with `more` in it.
    pub(crate) fn is_full(&self, queue: Id, more: Room) -> bool {
        let backlog = &self.queues.backlogs[queue];
        let promised = self.pressure.gates[queue].promised.plus(more);
        backlog.len as usize + promised.events >= backlog.len_max as usize
            || backlog.bytes.saturating_add(promised.bytes) >= backlog.bytes_max
    }

    /// Of the holding queues that may want an event with this tag, the one with the fewest places.
    pub(super) fn tightest_queue_for(&self, tag: &str) -> Option<Id> {
        let may_want = |&queue: &Id| {
            let id = self.queues.backlogs[queue].owner();
            self.is_listening_at(id, self.now)
                && self.may_want(self.listeners[id].role.interest(), tag)
        };
        let places = |&queue: &Id| {
            let backlog = &self.queues.backlogs[queue];
            (
                (backlog.len_max - backlog.len) as usize
                    - self.pressure.gates[queue].promised.events,
                queue,
            )
        };
        self.pressure.holding_queues().filter(may_want).min_by_key(places)
    }

    fn relist(&mut self, queue: Id, listing: Listing) {
        let Pressure { gates, clear, contested, .. } = &mut self.pressure;
        let old = core::mem::replace(&mut gates[queue].listing, listing);
        if old == listing {
            return;
        }
        if old != Listing::Unlisted {
            let head = if old == Listing::Clear { &mut *clear } else { &mut *contested };
            list::unlink(head, gates.all_mut(), queue, |gate| &mut gate.neighbours);
        }
        if listing != Listing::Unlisted {
            let head = if listing == Listing::Clear { clear } else { contested };
            list::push(head, gates.all_mut(), queue, |gate| &mut gate.neighbours);
        }
    }
}
