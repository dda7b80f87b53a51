//! Storage in heap blocks that are reserved once.

use alloc::vec::Vec;

use super::storage::{Arena, Arenas, Blank, Parts};
use crate::types::{Limits, LimitsError, Pool};

/// Storage sized at run time.
///
/// Each arena is reserved once and written only up to its peak use, so the operating
/// system backs only the part that has been needed.
#[derive(Debug)]
pub struct Heap(pub(crate) Limits);

impl Arenas for Heap {
    type Flat<T: Blank> = [T; 0];
    type Stepped<T: Blank> = [T; 1];
    type Scopes<T: Blank> = Vec<T>;
    type Listeners<T: Blank> = Vec<T>;
    type Subscriptions<T: Blank> = Vec<T>;
    type Patterns<T: Blank> = Vec<T>;
    type Chunks<T: Blank> = Vec<T>;
    type Filters<T: Blank> = Vec<T>;
    type Events<T: Blank> = Vec<T>;
    type Entries<T: Blank> = Vec<T>;
    type History<T: Blank> = Vec<T>;
    type Quotas<T: Blank> = Vec<T>;
    type Buckets<T: Blank> = Vec<T>;
    type IndexTotals<T: Blank> = [T; 1];
    type Ranks<T: Blank> = Vec<T>;
    type Wheel<T: Blank> = [T; 1];
    type PatternNotes<T: Blank> = Vec<T>;
    type Gates<T: Blank> = Vec<T>;
    type Endpoints<T: Blank> = Vec<T>;
    type Retained<T: Blank> = Vec<T>;
    type LatestQueues<T: Blank> = Vec<T>;
    type LatestEntries<T: Blank> = Vec<T>;
    type Uncapped<T: Blank> = Vec<T>;
    type Sweeps<T: Blank> = [T; 1];
    type Watchers<T: Blank> = [T; 1];
    type HeapOnly<T: Blank> = [T; 1];
    type Logs<T: Blank> = Vec<T>;

    const UNSET: Self = Self(Limits::SMALL);
    const PARTS: Parts = Parts {
        flat: false,
        queues: true,
        quotas: true,
        filters: true,
        pressure: true,
        history: true,
        last_values: true,
        endpoints: true,
        hashing: true,
        ranking: true,
    };

    #[inline]
    fn limits(&self) -> &Limits {
        &self.0
    }
}

impl<T: Blank> Arena for Vec<T> {
    type Item = T;
    const EMPTY: Self = Vec::new();

    #[cold]
    fn touch(&mut self, len: usize) {
        debug_assert!(len <= self.capacity(), "an arena must not grow");
        if len > self.len() {
            self.resize_with(len, || T::BLANK);
        }
    }
}

pub(crate) fn reserve<T>(arena: &mut Vec<T>, len: usize, pool: Pool) -> Result<(), LimitsError> {
    arena.try_reserve_exact(len).map_err(|_| LimitsError::OutOfMemory { pool })
}

/// A table of zeroes, which the system backs with memory only where it is written.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize, pool: Pool) -> Result<Vec<T>, LimitsError> {
    bytemuck::try_zeroed_vec(len).map_err(|()| LimitsError::OutOfMemory { pool })
}

/// Has the system back such a table now.
pub(crate) fn prefault<T: Copy>(table: &mut [T]) {
    table.iter_mut().for_each(|item| *item = core::hint::black_box(*item));
}
