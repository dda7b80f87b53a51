//! A stored pattern.

use super::anchor::Class;
use super::text::{Chunk, extra_chunks};
use crate::arena::{Blank, Chained, Id, MaybeId, Neighbours};
use crate::pattern::Kind;
use crate::types::sizes::{Count, TextLen};

/// Whose a pattern is. The queue is named too, so that fetching it need not wait for the listener.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub(crate) listener: Id,
    pub(crate) queue: MaybeId,
}

pub(crate) struct Entry {
    /// These three are the caller's.
    pub(crate) owner: Owner,
    pub(crate) sibling: MaybeId,
    pub(crate) regex: MaybeId,
    pub(super) chain: Neighbours,
    pub(super) hash: Count,
    pub(super) class: Class,
    pub(super) kind: Kind,
    pub(super) flags: Flags,
    pub(super) len: TextLen,
    /// How much plain text it starts and ends with, around wildcards. Only the rest is interpreted.
    pub(super) ends: (u8, u8),
    pub(super) text: Chunk,
}

/// Four facts in one byte, since an entry has no room for more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Flags(u8);

impl Flags {
    pub(super) const NONE: Self = Self(0);
    /// The pattern before it in the chain is equal to it.
    pub(super) const TWIN_BEFORE: Self = Self(1);
    pub(super) const TWIN_AFTER: Self = Self(2);
    /// No anchor singles it out, so it counts against [`Pool::UnanchoredPatterns`](crate::Pool).
    pub(super) const UNANCHORED: Self = Self(4);
    /// The slot's note in `walked_by` is this pattern's, and not left from an earlier one.
    pub(super) const WALKED: Self = Self(8);

    #[inline]
    pub(super) fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline]
    pub(super) fn set(&mut self, flag: Self, is_set: bool) {
        self.0 = if is_set { self.0 | flag.0 } else { self.0 & !flag.0 };
    }
}

impl Blank for Entry {
    const BLANK: Self = Self {
        owner: Owner { listener: Id::BLANK, queue: MaybeId::NONE },
        sibling: MaybeId::NONE,
        regex: MaybeId::NONE,
        chain: Neighbours::NONE,
        hash: 0,
        class: Class(0),
        kind: Kind::Exact,
        flags: Flags::NONE,
        len: 0,
        ends: (0, 0),
        text: Chunk::BLANK,
    };
}

impl Chained for Entry {
    #[inline]
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.sibling
    }
}

impl Entry {
    pub(crate) fn chunks(&self) -> usize {
        extra_chunks(self.len.into())
    }

    /// Whether it is a short glob that ends with plain text, and `tag` ends with another byte.
    #[inline]
    pub(super) fn ends_unlike(&self, tag: &[u8]) -> bool {
        self.ends.1 > 0
            && self.text.whole(self.len.into()).is_some_and(|it| it.last() != tag.last())
    }

    #[inline]
    pub(crate) fn is_unanchored(&self) -> bool {
        self.flags.has(Flags::UNANCHORED)
    }
}
