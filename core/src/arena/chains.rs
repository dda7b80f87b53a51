//! A hash table whose chains run through the slots of an arena.

use super::list::{self, Neighbours};
use super::slots::{Id, MaybeId};
use super::storage::{Arena, Blank};
use crate::types::sizes::Count;

/// A slot's hash, and its place in a chain while it is filed.
#[derive(Clone, Copy)]
pub(crate) struct Filing {
    hash: Count,
    neighbours: Neighbours,
    is_filed: bool,
}

impl Blank for Filing {
    const BLANK: Self = Self { hash: 0, neighbours: Neighbours::NONE, is_filed: false };
}

pub(crate) trait Filed {
    fn filing(&self) -> &Filing;
    fn filing_mut(&mut self) -> &mut Filing;
}

/// The heads of the chains. They are plain integers, so on the heap they start as untouched zero pages.
pub(crate) struct Chains<A> {
    pub(crate) heads: A,
}

impl<A: Arena<Item = Count>> Chains<A> {
    pub(crate) const EMPTY: Self = Self { heads: A::EMPTY };

    /// The slots that are filed under `hash`.
    #[inline]
    pub(crate) fn with_hash<T: Filed>(&self, slots: &[T], hash: Count) -> impl Iterator<Item = Id> {
        let head = self.heads.as_ref().get(self.bucket(hash)).and_then(|&head| MaybeId(head).get());
        core::iter::successors(head, |id| slots[id.index()].filing().neighbours.next.get())
            .filter(move |id| slots[id.index()].filing().hash == hash)
    }

    pub(crate) fn file(&mut self, slots: &mut [impl Filed], id: Id, hash: Count) {
        *slots[id.index()].filing_mut() = Filing { hash, is_filed: true, ..Filing::BLANK };
        self.edit(hash, |head| list::push(head, slots, id, |it| &mut it.filing_mut().neighbours));
    }

    /// It does nothing to a slot that is not filed.
    #[inline]
    pub(crate) fn unfile(&mut self, slots: &mut [impl Filed], id: Id) {
        let filing = slots[id.index()].filing_mut();
        if core::mem::take(&mut filing.is_filed) {
            self.edit(filing.hash, |head| {
                list::unlink(head, slots, id, |it| &mut it.filing_mut().neighbours);
            });
        }
    }

    fn edit(&mut self, hash: Count, edit: impl FnOnce(&mut MaybeId)) {
        let bucket = self.bucket(hash);
        let first = &mut self.heads.as_mut()[bucket];
        let mut head = MaybeId(*first);
        edit(&mut head);
        *first = head.0;
    }

    #[inline]
    fn bucket(&self, hash: Count) -> usize {
        bucket_of(hash, self.heads.as_ref().len())
    }
}

/// Scales a hash to a table, whose length need not be a power of two.
#[inline]
pub(crate) fn bucket_of(hash: Count, len: usize) -> usize {
    (u64::from(hash).wrapping_mul(len as u64) >> Count::BITS) as usize
}

/// Spreads numbers that are close together, or differ in a few bits, over the top bits that pick a bucket.
#[inline]
pub(crate) const fn scramble(number: u64) -> Count {
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - Count::BITS)) as Count
}
