//! User code that a step has set aside, to run once the lock is released.

use core::fmt;
use core::mem::ManuallyDrop;
use core::task::Waker;

use heapless::Vec;

use super::mailbox::Mailbox;
use super::reentry::descend;
use super::unwind::catch_panic;
use crate::pattern::Predicate;
use crate::types::sizes::BATCH_LEN;

/// The wakers to wake, and the events and filters to drop, after a step.
///
/// Any of these may call the bus, so none may run under its lock. The batch is small and
/// fixed: a step stops early when it fills. Call [`run`](Self::run) after each step.
pub struct Deferred<E> {
    /// Emptied by `run`, so that dropping the batch is one comparison.
    items: ManuallyDrop<Vec<Item<E>, BATCH_LEN, u8>>,
}

enum Item<E> {
    Waker(Option<Waker>),
    Event(E),
    #[expect(dead_code, reason = "it is only here to be dropped")]
    Filter(Predicate<E>),
    #[expect(dead_code, reason = "it is only here to be dropped")]
    Mailbox(Option<Mailbox>),
}

impl<E> Deferred<E> {
    /// An empty batch.
    #[inline]
    pub const fn new() -> Self {
        Self { items: ManuallyDrop::new(Vec::new()) }
    }

    /// Wakes and drops everything in the batch. With `std`, a panic in one item is contained.
    #[inline]
    pub fn run(&mut self) {
        if !self.items.is_empty() {
            self.run_each();
        }
    }

    /// [`Self::run`], for a caller whose batch is most often one waker.
    #[inline]
    pub(crate) fn run_inline(&mut self) {
        // Taken in place, since a whole item is slow to read so soon after it was written in parts.
        if let [Item::Waker(waker)] = &mut self.items[..]
            && let Some(waker) = waker.take()
        {
            core::mem::forget(self.items.pop());
            wake(Some(waker));
        } else {
            self.run();
        }
    }

    #[inline(never)]
    fn run_each(&mut self) {
        descend(|| {
            while let Some(item) = self.items.pop() {
                catch_panic(|| match item {
                    Item::Waker(Some(waker)) => waker.wake(),
                    item => drop(item),
                });
            }
        });
    }

    /// Whether one more item fits. No unit of work adds more than that.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        !self.items.is_full()
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn wake(&mut self, waker: Option<Waker>) {
        if waker.is_some() {
            self.push(Item::Waker(waker));
        }
    }

    #[inline]
    pub(crate) fn drop_event(&mut self, event: E) {
        // An event that owns nothing has no code to run.
        if core::mem::needs_drop::<E>() {
            self.push(Item::Event(event));
        }
    }

    pub(crate) fn drop_filter(&mut self, filter: Predicate<E>) {
        self.push(Item::Filter(filter));
    }

    pub(crate) fn drop_mailbox(&mut self, mailbox: Option<Mailbox>) {
        self.push(Item::Mailbox(mailbox));
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn push(&mut self, item: Item<E>) {
        if self.items.push(item).map_err(core::mem::forget).is_err() {
            panic!("room is checked before each unit of work");
        }
    }
}

/// Wakes one task, for a caller that has released the lock and has no batch.
#[inline]
pub(crate) fn wake(waker: Option<Waker>) {
    if let Some(waker) = waker {
        descend(|| _ = catch_panic(|| waker.wake()));
    }
}

impl<E> Default for Deferred<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E> Drop for Deferred<E> {
    /// Runs what is left, so that no wake-up is lost.
    #[inline]
    fn drop(&mut self) {
        self.run();
    }
}

impl<E> fmt::Debug for Deferred<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deferred").field("len", &self.items.len()).finish_non_exhaustive()
    }
}
