//! User code that a step has set aside, to run once the lock is released.

use core::fmt;
use core::task::Waker;

use heapless::Vec;

use crate::contain::contain;
use crate::filter::Test;
use crate::width::BATCH_LEN;

/// The wakers to wake, and the events and filters to drop, after a step.
///
/// Any of these may call the bus, so none may run under its lock. The batch is small and
/// fixed: a step stops early when it fills. Call [`run`](Self::run) after each step.
pub struct Deferred<E> {
    wakers: Vec<Waker, BATCH_LEN>,
    events: Vec<E, BATCH_LEN>,
    filter: Option<Test<E>>,
}

impl<E> Deferred<E> {
    /// An empty batch.
    #[inline]
    pub const fn new() -> Self {
        Self { wakers: Vec::new(), events: Vec::new(), filter: None }
    }

    /// Wakes and drops everything in the batch. With `std`, a panic in one item is contained.
    #[inline]
    pub fn run(&mut self) {
        if !self.wakers.is_empty() || !self.events.is_empty() || self.filter.is_some() {
            self.run_each();
        }
    }

    fn run_each(&mut self) {
        while let Some(waker) = self.wakers.pop() {
            contain(|| waker.wake());
        }
        while let Some(event) = self.events.pop() {
            contain(|| drop(event));
        }
        let filter = self.filter.take();
        contain(move || filter.into_iter().for_each(drop));
    }

    /// Whether one more of each kind fits. No unit of work adds more than that.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        !self.wakers.is_full() && !self.events.is_full() && self.filter.is_none()
    }

    #[inline]
    pub(crate) fn wake(&mut self, waker: Option<Waker>) {
        if let Some(waker) = waker {
            assert!(self.wakers.push(waker).is_ok(), "room is checked before each unit of work");
        }
    }

    #[inline]
    pub(crate) fn drop_event(&mut self, event: E) {
        assert!(self.events.push(event).is_ok(), "room is checked before each unit of work");
    }

    pub(crate) fn drop_filter(&mut self, filter: Option<Test<E>>) {
        debug_assert!(self.filter.is_none());
        self.filter = filter;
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
        f.debug_struct("Deferred")
            .field("wakers", &self.wakers.len())
            .field("events", &self.events.len())
            .finish_non_exhaustive()
    }
}
