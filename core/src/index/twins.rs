//! Twins: equal patterns, which stand in one unbroken run in their chain.
//!
//! The first and the last of a run know each other, so the run can be passed over in one move.
//! A run counts as one pattern in a crowd, and its first is the one that may be marked unanchored.

use super::entry::{Entry, Flags};
use super::table::Index;
use crate::arena::{Id, MaybeId, Storage, list};

/// Bounds the search for a twin. A pattern that finds none in time starts a run of its own.
const SEARCHED_MAX: usize = 1024;

impl<S: Storage> Index<S> {
    /// The first of each run in a chain.
    pub(super) fn different_patterns(&self, head: MaybeId) -> impl Iterator<Item = Id> {
        core::iter::successors(head.get(), |&first| self.after_run(first).get()).take(SEARCHED_MAX)
    }

    /// What follows the run that `first` begins.
    pub(super) fn after_run(&self, first: Id) -> MaybeId {
        let has_twins = self.entries[first].flags.has(Flags::TWIN_AFTER);
        self.entries[if has_twins { self.far_end(first) } else { first }].chain.next
    }

    /// Files `id` in the run of `twin`, just after it.
    pub(super) fn add_twin(&mut self, twin: Id, id: Id) {
        let flags = self.entries[twin].flags;
        list::insert_after(self.entries.all_mut(), twin, id, |entry| &mut entry.chain);
        self.entries[id].flags.set(Flags::TWIN_BEFORE, true);
        self.entries[id].flags.set(Flags::TWIN_AFTER, flags.has(Flags::TWIN_AFTER));
        self.entries[twin].flags.set(Flags::TWIN_AFTER, true);
        if !flags.has(Flags::TWIN_AFTER) {
            let first = if flags.has(Flags::TWIN_BEFORE) { self.far_end(twin) } else { twin };
            self.set_ends(first, id);
        }
    }

    /// Hands a twin's duties to its neighbour, if it is at an end. The caller then unlinks it.
    #[inline(never)]
    pub(super) fn remove_twin(&mut self, id: Id) {
        let Entry { chain, flags, .. } = self.entries[id];
        if let (false, Some(second)) = (flags.has(Flags::TWIN_BEFORE), chain.next.get()) {
            self.entries[second].flags.set(Flags::TWIN_BEFORE, false);
            self.entries[second].flags.set(Flags::UNANCHORED, flags.has(Flags::UNANCHORED));
            self.set_ends(second, self.far_end(id));
        } else if let (false, Some(before)) = (flags.has(Flags::TWIN_AFTER), chain.prev.get()) {
            self.entries[before].flags.set(Flags::TWIN_AFTER, false);
            self.set_ends(self.far_end(id), before);
        }
        self.entries[id].flags = Flags::NONE;
    }

    fn far_end(&self, end: Id) -> Id {
        Id(self.far_ends.as_ref()[end.index()])
    }

    fn set_ends(&mut self, first: Id, last: Id) {
        self.far_ends.as_mut()[first.index()] = last.0;
        self.far_ends.as_mut()[last.index()] = first.0;
    }
}
