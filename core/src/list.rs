//! Lists linked through slots by index. A list's owner holds only its ends.

use crate::slots::{Chained, Id, Link};

/// A slot's place in a doubly linked list.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Links {
    pub(crate) prev: Link,
    pub(crate) next: Link,
}

impl Links {
    pub(crate) const NONE: Self = Self { prev: Link::NONE, next: Link::NONE };
}

/// Puts `id` first in the list that starts at `head`. `links` picks which of a slot's lists.
#[cfg_attr(feature = "alloc", inline(always))]
pub(crate) fn push<T>(
    head: &mut Link,
    slots: &mut [T],
    id: Id,
    links: impl Fn(&mut T) -> &mut Links,
) {
    let next = core::mem::replace(head, id.link());
    *links(&mut slots[id.index()]) = Links { prev: Link::NONE, next };
    if let Some(second) = slots.get_mut(next.index()) {
        links(second).prev = id.link();
    }
}

/// Takes `id` out of the list that starts at `head`.
#[cfg_attr(feature = "alloc", inline(always))]
pub(crate) fn unlink<T>(
    head: &mut Link,
    slots: &mut [T],
    id: Id,
    links: impl Fn(&mut T) -> &mut Links,
) {
    let place = *links(&mut slots[id.index()]);
    bypass(head, slots, place, links);
}

/// [`unlink`], for a caller that has read the slot's links.
#[cfg_attr(feature = "alloc", inline(always))]
pub(crate) fn bypass<T>(
    head: &mut Link,
    slots: &mut [T],
    Links { prev, next }: Links,
    links: impl Fn(&mut T) -> &mut Links,
) {
    match slots.get_mut(prev.index()) {
        Some(before) => links(before).next = next,
        None => *head = next,
    }
    if let Some(after) = slots.get_mut(next.index()) {
        links(after).prev = prev;
    }
}

/// A singly linked queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fifo {
    head: Link,
    /// It means nothing while the queue is empty.
    tail: Link,
}

impl Fifo {
    pub(crate) const EMPTY: Self = Self { head: Link::NONE, tail: Link::NONE };

    #[inline]
    pub(crate) fn front(&self) -> Option<Id> {
        self.head.get()
    }

    #[inline]
    pub(crate) fn head(&self) -> Link {
        self.head
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.head.is_some()
    }

    /// Adds a slot that links to nothing.
    #[inline]
    pub(crate) fn push_back(&mut self, slots: &mut [impl Chained], id: Id) {
        self.append(slots, Self { head: id.link(), tail: id.link() });
    }

    pub(crate) fn push_front(&mut self, slots: &mut [impl Chained], id: Id) {
        *slots[id.index()].next_mut() = self.head;
        if self.is_empty() {
            self.tail = id.link();
        }
        self.head = id.link();
    }

    #[inline]
    pub(crate) fn pop_front(&mut self, slots: &mut [impl Chained]) -> Option<Id> {
        let id = self.head.get()?;
        self.pass(*slots[id.index()].next_mut());
        Some(id)
    }

    /// [`Self::pop_front`], for a caller that has read the front slot's link.
    #[inline]
    pub(crate) fn pass(&mut self, second: Link) {
        self.head = second;
    }

    #[inline]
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

/// The members of a doubly linked list, once its back links are found to be right.
#[cfg(feature = "_audit")]
pub(crate) fn audit(mut next: Link, mut links: impl FnMut(Id) -> Links) -> std::vec::Vec<Id> {
    let mut members = std::vec::Vec::<Id>::new();
    while let Some(id) = next.get() {
        assert_eq!(links(id).prev.get().as_ref(), members.last(), "a back link");
        members.push(id);
        next = links(id).next;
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
        assert!(members.last().is_none_or(|last| last.link() == self.tail), "a queue's tail");
        members
    }
}
