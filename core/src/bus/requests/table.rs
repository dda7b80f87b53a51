//! The slots of a table of requests, and the ids that name them.

use crate::arena::{Arena, Blank, Chained, Id, MaybeId, Slots};
use crate::router::WaitKey;
use crate::types::Error;
use crate::types::sizes::Count;

struct Slot<T> {
    id: u64,
    state: State<T>,
    next: MaybeId,
}

enum State<T> {
    Vacant,
    Pending(WaitKey),
    Finished(T),
}

impl<T> Blank for Slot<T> {
    const BLANK: Self = Self { id: 0, state: State::Vacant, next: MaybeId::NONE };
}

impl<T> Chained for Slot<T> {
    #[inline]
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.next
    }
}

/// `N` slots in an array or, if `N` is 0, any number on the heap.
struct Memory<T, const N: usize> {
    inline: [Slot<T>; N],
    #[cfg(feature = "alloc")]
    heap: alloc::vec::Vec<Slot<T>>,
}

impl<T, const N: usize> AsRef<[Slot<T>]> for Memory<T, N> {
    #[inline]
    fn as_ref(&self) -> &[Slot<T>] {
        #[cfg(feature = "alloc")]
        if N == 0 {
            return &self.heap;
        }
        &self.inline
    }
}

impl<T, const N: usize> AsMut<[Slot<T>]> for Memory<T, N> {
    #[inline]
    fn as_mut(&mut self) -> &mut [Slot<T>] {
        #[cfg(feature = "alloc")]
        if N == 0 {
            return &mut self.heap;
        }
        &mut self.inline
    }
}

impl<T, const N: usize> Arena for Memory<T, N> {
    type Item = Slot<T>;

    const EMPTY: Self = Self {
        inline: Arena::EMPTY,
        #[cfg(feature = "alloc")]
        heap: Arena::EMPTY,
    };

    #[cfg_attr(not(feature = "alloc"), expect(unused_variables))]
    fn touch(&mut self, len: usize) {
        #[cfg(feature = "alloc")]
        if N == 0 {
            self.heap.touch(len);
        }
    }
}

pub(super) struct Table<T, const N: usize> {
    slots: Slots<Memory<T, N>>,
    capacity: usize,
    /// The low bits of an id are its slot. The others are the serial of its wait on the bus.
    slot_bits: u32,
}

impl<T, const N: usize> Table<T, N> {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            slots: Slots::EMPTY,
            capacity,
            slot_bits: (capacity as u64).next_power_of_two().ilog2(),
        }
    }

    #[cfg(feature = "alloc")]
    pub(super) fn reserve(&mut self) -> Result<(), alloc::collections::TryReserveError> {
        self.slots.arena.heap.try_reserve_exact(self.capacity)
    }

    /// Returns the id of the request that `wait` waits for.
    #[inline]
    pub(super) fn insert(&mut self, wait: WaitKey) -> Result<u64, Error> {
        if self.slots.len() == self.capacity {
            return Err(Error::RequestsFull { capacity: self.capacity });
        }
        let (place, slot) = self.slots.occupy();
        slot.id = wait.serial() << self.slot_bits | u64::from(place.0);
        core::mem::forget(core::mem::replace(&mut slot.state, State::Pending(wait)));
        Ok(slot.id)
    }

    /// Keeps `value` if `id` is pending and `end` agrees to end its wait, and otherwise returns it.
    #[inline]
    pub(super) fn finish<R>(
        &mut self,
        id: u64,
        value: T,
        end: impl FnOnce(WaitKey) -> Option<R>,
    ) -> Result<R, T> {
        let place = self.place_of(id).index();
        if let Some(slot) = self.slots.all_mut().get_mut(place).filter(|slot| slot.id == id)
            && let State::Pending(wait) = slot.state
            && let Some(ended) = end(wait)
        {
            slot.state = State::Finished(value);
            return Ok(ended);
        }
        Err(value)
    }

    /// Frees the slot of a request if it has its value, and returns that.
    #[inline]
    pub(super) fn take(&mut self, id: u64) -> Option<T> {
        let is_finished = matches!(self.slots[self.place_of(id)].state, State::Finished(_));
        if is_finished { self.remove(id) } else { None }
    }

    /// Frees the slot of a request, and returns any value that it has.
    #[inline]
    pub(super) fn remove(&mut self, id: u64) -> Option<T> {
        let place = self.place_of(id);
        let state = core::mem::replace(&mut self.slots[place].state, State::Vacant);
        self.slots.remove(place);
        if let State::Finished(value) = state { Some(value) } else { None }
    }

    #[inline]
    fn place_of(&self, id: u64) -> Id {
        Id((id & ((1 << self.slot_bits) - 1)) as Count)
    }
}
