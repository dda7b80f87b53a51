//! Lists linked through slots by index. A list's owner keeps only its ends.

use super::slots::{Chained, Id, MaybeId};

/// A slot's place in a doubly linked list.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Neighbours {
    pub(crate) prev: MaybeId,
    pub(crate) next: MaybeId,
}

impl Neighbours {
    pub(crate) const NONE: Self = Self { prev: MaybeId::NONE, next: MaybeId::NONE };
}

/// Puts `id` first in the list that starts at `head`. `neighbours` picks which of a slot's lists.
#[cfg_attr(feature = "alloc", inline(always))]
pub(crate) fn push<T>(
    head: &mut MaybeId,
    slots: &mut [T],
    id: Id,
    neighbours: impl Fn(&mut T) -> &mut Neighbours,
) {
    let next = core::mem::replace(head, id.some());
    *neighbours(&mut slots[id.index()]) = Neighbours { prev: MaybeId::NONE, next };
    if let Some(second) = slots.get_mut(next.index()) {
        neighbours(second).prev = id.some();
    }
}

/// Puts `id` just after `before`, in whichever list that is.
pub(crate) fn insert_after<T>(
    slots: &mut [T],
    before: Id,
    id: Id,
    neighbours: impl Fn(&mut T) -> &mut Neighbours,
) {
    let next = core::mem::replace(&mut neighbours(&mut slots[before.index()]).next, id.some());
    *neighbours(&mut slots[id.index()]) = Neighbours { prev: before.some(), next };
    if let Some(after) = slots.get_mut(next.index()) {
        neighbours(after).prev = id.some();
    }
}

/// Takes `id` out of the list that starts at `head`.
#[inline]
pub(crate) fn unlink<T>(
    head: &mut MaybeId,
    slots: &mut [T],
    id: Id,
    neighbours: impl Fn(&mut T) -> &mut Neighbours,
) {
    let place = *neighbours(&mut slots[id.index()]);
    bypass(head, slots, place, neighbours);
}

/// [`unlink`], for a caller that has read the slot's neighbours.
#[inline]
pub(crate) fn bypass<T>(
    head: &mut MaybeId,
    slots: &mut [T],
    Neighbours { prev, next }: Neighbours,
    neighbours: impl Fn(&mut T) -> &mut Neighbours,
) {
    match slots.get_mut(prev.index()) {
        Some(before) => neighbours(before).next = next,
        None => *head = next,
    }
    if let Some(after) = slots.get_mut(next.index()) {
        neighbours(after).prev = prev;
    }
}

/// A singly linked queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fifo {
    head: MaybeId,
    /// It means nothing while the queue is empty.
    tail: MaybeId,
}

impl Fifo {
    pub(crate) const EMPTY: Self = Self { head: MaybeId::NONE, tail: MaybeId::NONE };

    #[inline]
    pub(crate) fn front(&self) -> Option<Id> {
        self.head.get()
    }

    pub(crate) fn back(&self) -> Option<Id> {
        self.tail.get().filter(|_| !self.is_empty())
    }

    #[inline]
    pub(crate) fn head(&self) -> MaybeId {
        self.head
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.head.is_some()
    }

    /// Adds a slot that has no next.
    #[inline]
    pub(crate) fn push_back(&mut self, slots: &mut [impl Chained], id: Id) {
        self.append(slots, Self { head: id.some(), tail: id.some() });
    }

    #[inline]
    pub(crate) fn pop_front(&mut self, slots: &mut [impl Chained]) -> Option<Id> {
        let id = self.head.get()?;
        self.pass(*slots[id.index()].next_mut());
        Some(id)
    }

    /// [`Self::pop_front`], for a caller that has read the front slot's `next`.
    #[inline]
    pub(crate) fn pass(&mut self, second: MaybeId) {
        self.head = second;
    }

    /// Takes `id` out. `before` is the slot ahead of it, unless it is at the front.
    pub(crate) fn remove(&mut self, slots: &mut [impl Chained], before: MaybeId, id: Id) {
        let next = *slots[id.index()].next_mut();
        *slots.get_mut(before.index()).map_or(&mut self.head, Chained::next_mut) = next;
        if !next.is_some() {
            self.tail = before;
        }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn append(&mut self, slots: &mut [impl Chained], other: Self) {
        if other.is_empty() {
            return;
        }
        if self.is_empty() {
            self.head = other.head;
        } else {
            *slots[self.tail.index()].next_mut() = other.head;
        }
        self.tail = other.tail;
    }
}

/// The members of a doubly linked list, once each `prev` is found to be right.
#[cfg(feature = "_audit")]
pub(crate) fn audit(
    mut next: MaybeId,
    mut neighbours: impl FnMut(Id) -> Neighbours,
) -> std::vec::Vec<Id> {
    let mut members = std::vec::Vec::<Id>::new();
    while let Some(id) = next.get() {
        assert_eq!(neighbours(id).prev.get().as_ref(), members.last(), "a prev");
        members.push(id);
        next = neighbours(id).next;
    }
    members
}

#[cfg(feature = "_audit")]
impl Fifo {
    /// Its members, once its tail is found to be right.
    pub(crate) fn audit(&self, slots: &mut [impl Chained]) -> std::vec::Vec<Id> {
        let members: std::vec::Vec<_> =
            core::iter::successors(self.head.get(), |&id| slots[id.index()].next_mut().get())
                .collect();
        assert!(members.last().is_none_or(|last| last.some() == self.tail), "a queue's tail");
        members
    }
}
