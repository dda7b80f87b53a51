//! Deliveries on their way out of the lock, since a caller's `extend` may allocate.

use crate::types::Delivery;
use crate::types::sizes::STAGED_MAX;

/// Each is `Some`, so that a slice can hand them over. Unlike a drain, it tells `extend` its length.
pub(crate) struct Staged<E>(heapless::Vec<Option<Delivery<E>>, STAGED_MAX>);

impl<E> Staged<E> {
    #[inline]
    pub(crate) const fn new() -> Self {
        Self(heapless::Vec::new())
    }

    #[inline]
    pub(crate) fn room(&self) -> usize {
        STAGED_MAX - self.0.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, delivery: Delivery<E>) {
        if self.0.push(Some(delivery)).map_err(core::mem::forget).is_err() {
            panic!("room is checked before an event is taken");
        }
    }

    /// Returns how many there were.
    #[inline]
    pub(crate) fn hand_over(&mut self, batch: &mut impl Extend<Delivery<E>>) -> usize {
        let staged = ClearOnDrop(&mut self.0);
        batch.extend(staged.0.iter_mut().map(|it| it.take().expect("each is handed over once")));
        staged.0.len()
    }
}

/// So that an `extend` that panics is not given the rest again.
struct ClearOnDrop<'a, T>(&'a mut heapless::Vec<T, STAGED_MAX>);

impl<T> Drop for ClearOnDrop<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.clear();
    }
}
