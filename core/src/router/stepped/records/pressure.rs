//! The lines in which senders wait, and what they wait for.

use super::line::Line;
use crate::arena::{Blank, Id, MaybeId, Neighbours, SideTable, Storage};
use crate::store::Room;
use crate::types::sizes::Count;

/// What a sender needs of the store.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub(crate) room: Room,
    /// It is about to publish, so its event needs queue entries too.
    pub(crate) is_event: bool,
}

impl Need {
    pub(crate) const NOTHING: Self = Self { room: Room::NONE, is_event: false };
}

/// Which of the two lists a holding subscription's gate is on, while the subscription is open.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Listing {
    Unlisted = 0,
    /// It has room and no line, so no publish has to look at it.
    Clear,
    Contested,
}

/// What back-pressure knows of one subscription.
pub(crate) struct Gate {
    pub(crate) listing: Listing,
    pub(crate) neighbours: Neighbours,
    pub(crate) line: Line,
    /// The places in its queue that permits have been promised.
    pub(crate) promised: Room,
    /// The task that has last awaited it, or zero.
    pub(crate) reader: usize,
    /// If it is a group's: how many members that has, and the line of the idle ones.
    pub(crate) workers: Count,
    pub(crate) idle: Line,
}

impl Blank for Gate {
    const BLANK: Self = Self {
        listing: Listing::Unlisted,
        neighbours: Neighbours::NONE,
        line: Line::EMPTY,
        promised: Room::NONE,
        reader: 0,
        workers: 0,
        idle: Line::EMPTY,
    };
}

pub(crate) struct Pressure<S: Storage> {
    /// By the ids of the queues.
    pub(crate) gates: SideTable<S::Gates<Gate>>,
    pub(crate) clear: MaybeId,
    pub(crate) contested: MaybeId,
    /// A gate that has a line may have room again.
    pub(crate) has_eased: bool,
    pub(crate) store_line: Line,
    /// What the first in that line needs. It is nothing until that sender has said. The two parts
    /// of the [`Need`] are apart to save its padding.
    first_room: Room,
    first_is_event: bool,
    /// Those whose queue no longer holds them. They are all to be woken.
    pub(crate) dismissed: Line,
    /// The tickets in all of the lines.
    pub(crate) waiting: Count,
}

impl<S: Storage> Pressure<S> {
    pub(crate) const EMPTY: Self = Self {
        gates: SideTable::EMPTY,
        clear: MaybeId::NONE,
        contested: MaybeId::NONE,
        has_eased: false,
        store_line: Line::EMPTY,
        first_room: Room::NONE,
        first_is_event: false,
        dismissed: Line::EMPTY,
        waiting: 0,
    };

    pub(crate) fn store_need(&self) -> Need {
        Need { room: self.first_room, is_event: self.first_is_event }
    }

    pub(crate) fn set_store_need(&mut self, need: Need) {
        (self.first_room, self.first_is_event) = (need.room, need.is_event);
    }

    /// The line for a holding queue, or else the one for the store.
    pub(crate) fn line_mut(&mut self, queue: MaybeId) -> &mut Line {
        match queue.get() {
            Some(queue) => &mut self.gates[queue].line,
            None => &mut self.store_line,
        }
    }

    /// The queues on one of the two lists.
    pub(crate) fn listed(&self, head: MaybeId) -> impl Iterator<Item = Id> {
        core::iter::successors(head.get(), |&queue| self.gates[queue].neighbours.next.get())
    }

    /// The queues of all open subscriptions that hold publishers.
    pub(crate) fn holding_queues(&self) -> impl Iterator<Item = Id> {
        self.listed(self.contested).chain(self.listed(self.clear))
    }
}
