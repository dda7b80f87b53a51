//! A set of slots in one word, for arenas of up to 32.

use core::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use super::slots::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SlotSet(u32);

impl SlotSet {
    pub(crate) const EMPTY: Self = Self(0);

    #[inline]
    pub(crate) fn of(id: Id) -> Self {
        Self(1 << id.0)
    }

    /// All the slots of an arena that has fewer than 32.
    #[inline]
    pub(crate) fn below(len: usize) -> Self {
        Self((1 << len) - 1)
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    #[inline]
    pub(crate) fn has(self, id: Id) -> bool {
        !(self & Self::of(id)).is_empty()
    }

    /// A small core has no instruction that counts zeros, so there is one copy of the code for it.
    #[inline(never)]
    fn take_lowest(&mut self) -> Id {
        let lowest = self.0.trailing_zeros();
        self.0 &= self.0.wrapping_sub(1);
        Id(lowest as _)
    }
}

/// It takes its slots out, from the lowest up.
impl Iterator for SlotSet {
    type Item = Id;

    #[inline]
    fn next(&mut self) -> Option<Id> {
        (!self.is_empty()).then(|| self.take_lowest())
    }
}

impl BitAnd for SlotSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for SlotSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for SlotSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl Sub for SlotSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_that_is_in_both_sets_is_in_their_union() {
        assert!((SlotSet::of(Id(3)) | SlotSet::below(4)).has(Id(3)));
    }
}
