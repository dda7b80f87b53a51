//! A pool of slots with a free list threaded through the vacant ones.
//!
//! A fresh slot is touched only when the free list is empty, so the number of touched
//! slots is also the peak use. The pool does not know its capacity: callers check first.

use core::ops::{Index, IndexMut};

use super::storage::{Arena, Blank};
use crate::types::sizes::Count;

/// The index of a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(pub(crate) Count);

impl Id {
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub(crate) fn some(self) -> MaybeId {
        MaybeId(self.0 + 1)
    }
}

impl Blank for Id {
    const BLANK: Self = Self(0);
}

/// An optional [`Id`], stored as index + 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MaybeId(pub(crate) Count);

impl MaybeId {
    pub(crate) const NONE: Self = Self(0);

    #[inline]
    pub(crate) fn get(self) -> Option<Id> {
        self.0.checked_sub(1).map(Id)
    }

    /// The index, which for `NONE` is past the end of every arena. One comparison then checks
    /// both that there is a slot and that it is within bounds.
    #[inline]
    pub(crate) fn index(self) -> usize {
        (self.0 as usize).wrapping_sub(1)
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Option<Id> {
        core::mem::replace(self, Self::NONE).get()
    }

    #[inline]
    pub(crate) fn is_some(self) -> bool {
        self != Self::NONE
    }
}

/// The number of a slot's occupant, which is never reused. It is zero while the slot is vacant.
///
/// Like instants, it is aligned to four bytes, so that a device's slots need no padding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
pub(crate) struct Serial(pub(crate) u64);

impl Serial {
    pub(crate) const VACANT: Self = Self(0);
}

impl Blank for Serial {
    const BLANK: Self = Self::VACANT;
}

/// A slot that can join a singly linked list, which is all that a vacant one needs.
pub(crate) trait Chained {
    fn next_mut(&mut self) -> &mut MaybeId;
}

/// Present and highest use of something counted.
#[derive(Clone, Copy)]
pub(crate) struct Meter<N = Count> {
    pub(crate) used: N,
    pub(crate) peak: N,
}

impl<N: Copy + Ord + core::ops::AddAssign> Meter<N> {
    #[inline]
    pub(crate) fn add(&mut self, amount: N) {
        self.used += amount;
        self.peak = self.peak.max(self.used);
    }
}

impl Meter {
    pub(crate) const ZERO: Self = Self { used: 0, peak: 0 };
}

impl Meter<usize> {
    pub(crate) const NO_BYTES: Self = Self { used: 0, peak: 0 };
}

pub(crate) struct Slots<A> {
    pub(crate) arena: A,
    free: MaybeId,
    meter: Meter,
}

impl<A: Arena<Item: Chained>> Slots<A> {
    pub(crate) const EMPTY: Self =
        Self { arena: A::EMPTY, free: MaybeId::NONE, meter: Meter::ZERO };

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn insert(&mut self, value: A::Item) -> Id {
        let (id, slot) = self.occupy();
        // A vacant slot owns nothing, so there is nothing to drop.
        core::mem::forget(core::mem::replace(slot, value));
        id
    }

    /// Takes a slot as its last occupant left it.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn occupy(&mut self) -> (Id, &mut A::Item) {
        let id = self.free.get().unwrap_or_else(|| self.touch_fresh());
        let slot = &mut self.arena.as_mut()[id.index()];
        // A fresh slot is blank, so it leaves the free list empty.
        self.free = *slot.next_mut();
        self.meter.used += 1;
        (id, slot)
    }

    #[cfg_attr(feature = "alloc", cold)]
    fn touch_fresh(&mut self) -> Id {
        let id = Id(self.meter.peak);
        self.meter.peak += 1;
        self.arena.touch(self.meter.peak as usize);
        id
    }

    /// Frees a slot. The caller has taken out whatever it owned.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn remove(&mut self, id: Id) {
        let slot = &mut self.arena.as_mut()[id.index()];
        *slot.next_mut() = core::mem::replace(&mut self.free, id.some());
        self.meter.used -= 1;
    }

    /// Frees every slot. The caller has made them all blank.
    #[cfg(feature = "critical-section")]
    pub(crate) fn forget_all(&mut self) {
        (self.free, self.meter) = (MaybeId::NONE, Meter::ZERO);
    }

    /// The slot with an id that may come from anywhere. It may be vacant.
    #[inline]
    pub(crate) fn get(&self, id: Id) -> Option<&A::Item> {
        self.arena.as_ref().get(id.index())
    }

    #[inline]
    pub(crate) fn at(&self, id: MaybeId) -> Option<&A::Item> {
        self.arena.as_ref().get(id.index())
    }

    #[inline]
    pub(crate) fn at_mut(&mut self, id: MaybeId) -> Option<&mut A::Item> {
        self.arena.as_mut().get_mut(id.index())
    }

    /// For several accesses in a row, which then need not find the arena again.
    #[inline]
    pub(crate) fn all_mut(&mut self) -> &mut [A::Item] {
        self.arena.as_mut()
    }

    #[inline]
    pub(crate) fn meter(&self) -> Meter {
        self.meter
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.meter.used as usize
    }
}

/// More fields for the slots of a pool. The pool itself gives out the ids.
pub(crate) struct SideTable<A> {
    pub(crate) arena: A,
}

impl<A: Arena> SideTable<A> {
    pub(crate) const EMPTY: Self = Self { arena: A::EMPTY };

    /// The slot for an id that the pool has just given out.
    #[inline]
    pub(crate) fn occupy(&mut self, id: Id) -> &mut A::Item {
        if id.index() >= self.arena.as_ref().len() {
            self.arena.touch(id.index() + 1);
        }
        &mut self[id]
    }

    /// The slot with an id that may come from anywhere. It may be vacant.
    #[inline]
    pub(crate) fn get(&self, id: Id) -> Option<&A::Item> {
        self.arena.as_ref().get(id.index())
    }

    #[inline]
    pub(crate) fn at(&self, id: MaybeId) -> Option<&A::Item> {
        self.arena.as_ref().get(id.index())
    }

    #[inline]
    pub(crate) fn all_mut(&mut self) -> &mut [A::Item] {
        self.arena.as_mut()
    }
}

macro_rules! index_by_id {
    ($($pool:ident),*) => {$(
        impl<A: Arena> Index<Id> for $pool<A> {
            type Output = A::Item;

            #[inline]
            fn index(&self, id: Id) -> &A::Item {
                &self.arena.as_ref()[id.index()]
            }
        }

        impl<A: Arena> IndexMut<Id> for $pool<A> {
            #[inline]
            fn index_mut(&mut self, id: Id) -> &mut A::Item {
                &mut self.arena.as_mut()[id.index()]
            }
        }
    )*};
}

index_by_id!(Slots, SideTable);

#[cfg(feature = "_audit")]
impl<A: Arena<Item: Chained>> Slots<A> {
    /// The slots that are in use, once the free list is found to agree with the counts.
    pub(crate) fn audit(&mut self) -> std::collections::BTreeSet<Id> {
        let mut live: std::collections::BTreeSet<_> = (0..self.meter.peak).map(Id).collect();
        let mut next = self.free;
        while let Some(id) = next.get() {
            assert!(live.remove(&id), "a slot is free twice, or was never used");
            next = *self[id].next_mut();
        }
        assert_eq!(live.len(), self.len(), "used slots");
        live
    }
}
