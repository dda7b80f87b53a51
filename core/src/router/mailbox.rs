//! The slots through which an endpoint's requests and replies pass, with their types hidden.
//!
//! A value is only ever moved into an empty place, so nothing is boxed and nothing is dropped under
//! the lock.

// With neither feature there is nowhere to keep the slots.
#![cfg_attr(not(any(feature = "alloc", feature = "critical-section")), allow(dead_code))]

use core::any::Any;
use core::task::Waker;

use crate::arena::{Arena, Blank, Chained, Id, MaybeId, Slots, fill};
use crate::types::sizes::SLOTS_MAX;
use crate::types::{Error, Quantity};

pub(crate) struct Slot<Q, R> {
    request: Option<Q>,
    reply: Option<R>,
    /// The task on the server's side that is to hear when the caller has gone.
    watcher: Option<Waker>,
    next: MaybeId,
}

impl<Q, R> Blank for Slot<Q, R> {
    const BLANK: Self = Self { request: None, reply: None, watcher: None, next: MaybeId::NONE };
}

impl<Q, R> Chained for Slot<Q, R> {
    #[inline]
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.next
    }
}

impl<Q, R> Drop for Slot<Q, R> {
    /// A slot is dropped when its scope has been closed, which takes its caller away.
    fn drop(&mut self) {
        if let Some(watcher) = self.watcher.take() {
            watcher.wake();
        }
    }
}

pub(crate) struct Table<A> {
    pub(crate) slots: Slots<A>,
    capacity: usize,
}

impl<Q, R, A: Arena<Item = Slot<Q, R>>> Table<A> {
    pub(crate) const fn new(capacity: usize) -> Self {
        Self { slots: Slots::EMPTY, capacity }
    }
}

#[cfg(feature = "alloc")]
type OnHeap<Q, R> = Table<alloc::vec::Vec<Slot<Q, R>>>;

/// A table, whatever its types and its memory.
pub(crate) trait AnyTable: Any {
    /// Takes a slot, if there is one.
    fn occupy(&mut self) -> Option<Id>;

    /// Frees a slot that has been emptied.
    fn free(&mut self, slot: Id);

    /// The `Option`s of a slot's request and reply, and its watcher.
    fn places(&mut self, slot: Id) -> (&mut dyn Any, &mut dyn Any, &mut Option<Waker>);
}

impl<Q: 'static, R: 'static, A: Arena<Item = Slot<Q, R>> + 'static> AnyTable for Table<A> {
    #[cfg_attr(feature = "alloc", inline(always))]
    fn occupy(&mut self) -> Option<Id> {
        (self.slots.len() < self.capacity).then(|| self.slots.occupy().0)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn free(&mut self, slot: Id) {
        self.slots.remove(slot);
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn places(&mut self, slot: Id) -> (&mut dyn Any, &mut dyn Any, &mut Option<Waker>) {
        let slot = &mut self.slots[slot];
        (&mut slot.request, &mut slot.reply, &mut slot.watcher)
    }
}

/// One of those places, with its type.
#[inline]
pub(crate) fn typed<T: 'static>(place: &mut dyn Any) -> &mut Option<T> {
    place.downcast_mut().expect("a call's types are checked when it starts")
}

/// Moves a value, if there is one, to a place that is then empty.
#[inline]
pub(crate) fn shift<T>(from: &mut Option<T>, to: &mut Option<T>) {
    if let Some(value) = from.take() {
        fill(to, value);
    }
}

/// Slots in a `static`, which have a lock of their own.
pub(crate) trait Lent: Sync + core::panic::RefUnwindSafe {
    fn with_table(&self, work: &mut dyn FnMut(&mut dyn AnyTable));

    /// Drops what is in the slots, and leaves them free for another server.
    fn give_back(&self);
}

/// Gives lent slots back when it is dropped.
pub(crate) struct Loan(pub(crate) &'static dyn Lent);

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.give_back();
    }
}

pub(crate) fn check_capacity(capacity: usize) -> Result<(), Error> {
    if capacity == 0 {
        return Err(Error::Zero { what: Quantity::Calls });
    }
    Error::check_size(Quantity::Calls, capacity, SLOTS_MAX)
}

pub(crate) enum Mailbox {
    /// The mutex is never locked. It only keeps a router `Sync` when a request is not.
    #[cfg(feature = "alloc")]
    Owned(spin::mutex::SpinMutex<alloc::boxed::Box<dyn AnyTable + Send>>),
    #[cfg_attr(not(feature = "critical-section"), expect(dead_code))]
    Lent(Loan),
}

impl Mailbox {
    #[cfg(feature = "alloc")]
    pub(crate) fn on_heap<Q: Send + 'static, R: Send + 'static>(
        capacity: usize,
    ) -> Result<Self, Error> {
        check_capacity(capacity)?;
        let mut table = OnHeap::<Q, R>::new(capacity);
        table.slots.arena.try_reserve_exact(capacity).map_err(|_| Error::OutOfMemory)?;
        Ok(Self::Owned(spin::mutex::SpinMutex::new(alloc::boxed::Box::new(table))))
    }

    /// [`Self::with`] for a caller that knows both types. `work` is then compiled for them, with no
    /// indirect calls and no further checks.
    #[cfg_attr(feature = "alloc", inline(always))]
    #[cfg_attr(not(feature = "alloc"), expect(clippy::extra_unused_type_parameters))]
    pub(crate) fn with_types<Q: 'static, R: 'static>(
        &mut self,
        mut work: impl FnMut(&mut dyn AnyTable),
    ) {
        #[cfg(feature = "alloc")]
        if let Self::Owned(table) = self
            && let Some(table) =
                (&mut **table.get_mut() as &mut dyn Any).downcast_mut::<OnHeap<Q, R>>()
        {
            return work(table);
        }
        self.with(&mut work);
    }

    #[inline]
    pub(crate) fn with(&mut self, mut work: impl FnMut(&mut dyn AnyTable)) {
        match self {
            #[cfg(feature = "alloc")]
            Self::Owned(table) => work(&mut **table.get_mut()),
            Self::Lent(loan) => loan.0.with_table(&mut work),
        }
    }
}
