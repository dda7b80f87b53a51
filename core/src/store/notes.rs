//! What the queues that keep the latest events note, beside their backlogs and entries.

use crate::arena::{Blank, Chains, Filed, Filing, Id, MaybeId, SideTable, Storage};
use crate::types::sizes::Count;

pub(crate) struct Note {
    pub(super) filing: Filing,
    pub(super) queue: Id,
    /// The entry ahead of it. That means nothing once this one is at the front.
    pub(super) ahead: MaybeId,
    pub(super) sequence: u64,
    pub(super) holes_ahead: u64,
}

impl Blank for Note {
    const BLANK: Self = Self {
        filing: Filing::BLANK,
        queue: Id::BLANK,
        ahead: MaybeId::NONE,
        sequence: 0,
        holes_ahead: 0,
    };
}

impl Filed for Note {
    fn filing(&self) -> &Filing {
        &self.filing
    }

    fn filing_mut(&mut self) -> &mut Filing {
        &mut self.filing
    }
}

/// What last values add to a subscription.
pub(crate) struct LatestQueue {
    /// Its bound, if it keeps the latest.
    pub(super) tags_max: Count,
    /// All the holes in its ordinals, and those that the reader has yet to be moved past.
    pub(crate) holes: u64,
    pub(super) holes_ahead: u64,
    /// If it starts with the retained events: the last of their slots that it has taken, and the last
    /// that it has passed over.
    pub(crate) retained_cursors: [MaybeId; 2],
    pub(crate) starts_retained: bool,
}

impl Blank for LatestQueue {
    const BLANK: Self = Self {
        tags_max: 0,
        holes: 0,
        holes_ahead: 0,
        retained_cursors: [MaybeId::NONE; 2],
        starts_retained: false,
    };
}

pub(crate) struct Latest<S: Storage> {
    /// By the ids of the queues, and of the entries.
    pub(crate) queues: SideTable<S::LatestQueues<LatestQueue>>,
    pub(crate) notes: SideTable<S::LatestEntries<Note>>,
    pub(crate) by_tag: Chains<S::LatestEntries<Count>>,
}

impl<S: Storage> Latest<S> {
    pub(crate) const EMPTY: Self =
        Self { queues: SideTable::EMPTY, notes: SideTable::EMPTY, by_tag: Chains::EMPTY };
}
