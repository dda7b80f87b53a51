//! Events on their way out of the lock, since the caller's `extend` may allocate.

use crate::types::Delivery;
pub(super) use crate::types::sizes::BATCH_LEN as STAGED_MAX;

pub(super) struct Staged<'a, E, B: Extend<Delivery<E>>> {
    /// The first `len` are filled. A slice tells `extend` its exact length, which a drain does not.
    pub(super) places: [Option<Delivery<E>>; STAGED_MAX],
    pub(super) len: usize,
    pub(super) batch: &'a mut B,
}

impl<'a, E, B: Extend<Delivery<E>>> Staged<'a, E, B> {
    #[inline]
    pub(super) fn new(batch: &'a mut B) -> Self {
        Self { places: [const { None }; STAGED_MAX], len: 0, batch }
    }

    /// Returns how many there were.
    #[inline]
    pub(super) fn hand_over(&mut self) -> usize {
        let filled = &mut self.places[..core::mem::take(&mut self.len)];
        let take = |place: &mut Option<_>| place.take().expect("the place has been filled");
        self.batch.extend(filled.iter_mut().map(take));
        // An `extend` need not take them all.
        if filled.last().is_some_and(Option::is_some) {
            filled.fill_with(|| None);
        }
        filled.len()
    }
}

impl<E, B: Extend<Delivery<E>>> Drop for Staged<'_, E, B> {
    /// If an event's `clone` panics, those taken before it still reach the caller.
    #[inline]
    fn drop(&mut self) {
        if self.len > 0 {
            self.hand_over();
        }
    }
}
