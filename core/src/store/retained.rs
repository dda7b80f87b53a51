//! The retained event of each tag: a table by tag, and a list in the order of publishing.

use super::events::{Retention, Store};
use crate::arena::{
    Blank, Chained, Chains, Filed, Filing, Id, MaybeId, Neighbours, Slots, Storage, list,
};
use crate::types::Tagged;
use crate::types::sizes::Count;

pub(crate) struct RetainedSlot {
    /// It is pinned in the store. A vacant slot has none.
    event: MaybeId,
    filing: Filing,
    order: Neighbours,
    /// It was sent for someone else, as a link sends its peer's.
    pub(crate) is_relayed: bool,
}

impl Blank for RetainedSlot {
    const BLANK: Self = Self {
        event: MaybeId::NONE,
        filing: Filing::BLANK,
        order: Neighbours::NONE,
        is_relayed: false,
    };
}

impl Chained for RetainedSlot {
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.order.next
    }
}

impl Filed for RetainedSlot {
    fn filing(&self) -> &Filing {
        &self.filing
    }

    fn filing_mut(&mut self) -> &mut Filing {
        &mut self.filing
    }
}

pub(crate) struct Retained<S: Storage> {
    pub(crate) slots: Slots<S::Retained<RetainedSlot>>,
    pub(crate) by_tag: Chains<S::Retained<Count>>,
    oldest: MaybeId,
    newest: MaybeId,
}

impl<S: Storage> Retained<S> {
    pub(crate) const EMPTY: Self = Self {
        slots: Slots::EMPTY,
        by_tag: Chains::EMPTY,
        oldest: MaybeId::NONE,
        newest: MaybeId::NONE,
    };

    /// The slot whose tag has this hash and passes `is_wanted`.
    #[inline]
    pub(crate) fn find<E: Tagged>(
        &self,
        store: &Store<E, S>,
        hash: Count,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<Id> {
        let mut candidates = self.by_tag.with_hash(self.slots.arena.as_ref(), hash);
        candidates
            .find(|&id| self.event(id).is_some_and(|it| is_wanted(store.events[it].value().tag())))
    }

    /// The event in a slot, unless the slot is vacant.
    #[inline]
    pub(crate) fn event(&self, id: Id) -> Option<Id> {
        self.slots[id].event.get()
    }

    /// The slot after one that is in use, or the oldest.
    pub(crate) fn after(&self, id: MaybeId) -> Option<Id> {
        self.slots.at(id).map_or(self.oldest, |slot| slot.order.next).get()
    }

    /// Retains the newest event, in the slot that its tag has or else in a new one. There is room.
    #[inline]
    pub(crate) fn put<E: Clone>(
        &mut self,
        store: &mut Store<E, S>,
        (slot, hash): (Option<Id>, Count),
        event: Id,
        is_relayed: bool,
    ) {
        let id = match slot {
            Some(id) => {
                self.let_go(store, id);
                id
            }
            None => {
                let id = self.slots.occupy().0;
                self.by_tag.file(self.slots.all_mut(), id, hash);
                id
            }
        };
        store.events[event].refs.retain(Retention::Pinned, &mut store.pinned);
        let slot = &mut self.slots[id];
        (slot.event, slot.is_relayed) = (event.some(), is_relayed);
        match core::mem::replace(&mut self.newest, id.some()).get() {
            Some(last) => list::insert_after(self.slots.all_mut(), last, id, |it| &mut it.order),
            None => list::push(&mut self.oldest, self.slots.all_mut(), id, |it| &mut it.order),
        }
    }

    pub(crate) fn remove<E: Clone>(&mut self, store: &mut Store<E, S>, id: Id) {
        self.let_go(store, id);
        self.by_tag.unfile(self.slots.all_mut(), id);
        self.slots.remove(id);
    }

    #[inline]
    fn let_go<E: Clone>(&mut self, store: &mut Store<E, S>, id: Id) {
        let slot = &mut self.slots[id];
        if let Some(event) = slot.event.take() {
            store.release(event, Retention::Pinned);
        }
        if self.newest == id.some() {
            self.newest = slot.order.prev;
        }
        list::unlink(&mut self.oldest, self.slots.all_mut(), id, |it| &mut it.order);
    }
}

#[cfg(feature = "_audit")]
impl<S: Storage> Retained<S> {
    /// The retained events, once they are found to be in order.
    pub(crate) fn audit<E>(&mut self, store: &Store<E, S>) -> std::vec::Vec<Id> {
        let order = list::audit(self.oldest, |id| self.slots[id].order);
        assert_eq!(order.last().copied(), self.newest.get(), "the newest retained event");
        assert_eq!(self.slots.audit(), order.iter().copied().collect(), "retained events");
        let events = std::vec::Vec::from_iter(order.iter().filter_map(|&id| self.event(id)));
        assert!(events.iter().map(|&id| store.events[id].sequence()).is_sorted_by(|a, b| a < b));
        events
    }
}
