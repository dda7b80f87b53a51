//! Lists linked through slots by index. A list's owner holds only its ends.

use core::ops::IndexMut;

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
#[inline]
pub(crate) fn push<T>(
    head: &mut Link,
    slots: &mut impl IndexMut<Id, Output = T>,
    id: Id,
    links: impl Fn(&mut T) -> &mut Links,
) {
    *links(&mut slots[id]) = Links { prev: Link::NONE, next: *head };
    if let Some(second) = head.get() {
        links(&mut slots[second]).prev = id.link();
    }
    *head = id.link();
}

/// Takes `id` out of the list that starts at `head`.
#[inline]
pub(crate) fn unlink<T>(
    head: &mut Link,
    slots: &mut impl IndexMut<Id, Output = T>,
    id: Id,
    links: impl Fn(&mut T) -> &mut Links,
) {
    let Links { prev, next } = *links(&mut slots[id]);
    match prev.get() {
        Some(prev) => links(&mut slots[prev]).next = next,
        None => *head = next,
    }
    if let Some(next) = next.get() {
        links(&mut slots[next]).prev = prev;
    }
}

/// A singly linked queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fifo {
    head: Link,
    tail: Link,
}

impl Fifo {
    pub(crate) const EMPTY: Self = Self { head: Link::NONE, tail: Link::NONE };

    #[inline]
    pub(crate) fn front(&self) -> Option<Id> {
        self.head.get()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.head.is_some()
    }

    #[inline]
    pub(crate) fn push_back(&mut self, slots: &mut impl IndexMut<Id, Output: Chained>, id: Id) {
        *slots[id].next_mut() = Link::NONE;
        let (head, tail) = (id.link(), id.link());
        self.append(slots, Self { head, tail });
    }

    pub(crate) fn push_front(&mut self, slots: &mut impl IndexMut<Id, Output: Chained>, id: Id) {
        *slots[id].next_mut() = self.head;
        if self.is_empty() {
            self.tail = id.link();
        }
        self.head = id.link();
    }

    #[inline]
    pub(crate) fn pop_front(
        &mut self,
        slots: &mut impl IndexMut<Id, Output: Chained>,
    ) -> Option<Id> {
        let id = self.head.get()?;
        self.head = *slots[id].next_mut();
        if self.is_empty() {
            self.tail = Link::NONE;
        }
        Some(id)
    }

    #[inline]
    pub(crate) fn append(&mut self, slots: &mut impl IndexMut<Id, Output: Chained>, other: Self) {
        if other.is_empty() {
            return;
        }
        match self.tail.get() {
            Some(tail) => *slots[tail].next_mut() = other.head,
            None => self.head = other.head,
        }
        self.tail = other.tail;
    }
}

/// The members of a doubly linked list, once its back links are found to be right.
#[cfg(feature = "audit")]
pub(crate) fn audit(mut next: Link, mut links: impl FnMut(Id) -> Links) -> std::vec::Vec<Id> {
    let mut members = std::vec::Vec::<Id>::new();
    while let Some(id) = next.get() {
        assert_eq!(links(id).prev.get().as_ref(), members.last(), "a back link");
        members.push(id);
        next = links(id).next;
    }
    members
}

#[cfg(feature = "audit")]
impl Fifo {
    /// Its members, once its tail is found to be right.
    pub(crate) fn audit(
        &self,
        slots: &mut impl IndexMut<Id, Output: Chained>,
    ) -> std::vec::Vec<Id> {
        let members: std::vec::Vec<_> =
            core::iter::successors(self.head.get(), |&id| slots[id].next_mut().get()).collect();
        assert_eq!(members.last().copied(), self.tail.get(), "a queue's tail");
        members
    }
}
