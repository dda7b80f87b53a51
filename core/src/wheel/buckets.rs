//! The wheel's levels of buckets, and the span of time that each bucket stands for.

use crate::arena::{Blank, MaybeId};
use crate::types::Instant;
use crate::types::sizes::WHEEL_LEVEL_BITS;

const BITS: u32 = WHEEL_LEVEL_BITS;
const BUCKETS_PER_LEVEL: usize = 1 << BITS;
const BUCKETS: usize = u64::BITS.div_ceil(BITS) as usize * BUCKETS_PER_LEVEL;
const WORD_BITS: usize = usize::BITS as usize;

pub(crate) struct Buckets {
    /// The time that deadlines are filed against.
    pub(super) elapsed: u64,
    occupied: [usize; BUCKETS.div_ceil(WORD_BITS)],
    pub(super) heads: [MaybeId; BUCKETS],
}

impl Blank for Buckets {
    const BLANK: Self = Self {
        elapsed: 0,
        occupied: [0; BUCKETS.div_ceil(WORD_BITS)],
        heads: [MaybeId::NONE; BUCKETS],
    };
}

impl Buckets {
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn bucket_of(&self, deadline: Instant) -> usize {
        let deadline = deadline.ticks();
        let level = (deadline ^ self.elapsed).ilog2() / BITS;
        let digit = (deadline >> (level * BITS)) as usize % BUCKETS_PER_LEVEL;
        level as usize * BUCKETS_PER_LEVEL + digit
    }

    /// The first and last tick that a bucket stands for.
    pub(super) fn span_of(&self, bucket: usize) -> (Instant, Instant) {
        let shift = (bucket / BUCKETS_PER_LEVEL) as u32 * BITS;
        let digit = (bucket % BUCKETS_PER_LEVEL) as u64;
        let first = ((self.elapsed >> shift >> BITS << BITS) + digit) << shift;
        (Instant::from_ticks(first), Instant::from_ticks(first + ((1 << shift) - 1)))
    }

    pub(super) fn first(&self) -> Option<usize> {
        let word = self.occupied.iter().position(|&bits| bits != 0)?;
        Some(word * WORD_BITS + self.occupied[word].trailing_zeros() as usize)
    }

    /// The head of a bucket's list, for a caller that is about to add to it.
    #[inline]
    pub(super) fn occupy(&mut self, bucket: usize) -> &mut MaybeId {
        self.occupied[bucket / WORD_BITS] |= 1 << (bucket % WORD_BITS);
        &mut self.heads[bucket]
    }

    #[cfg(feature = "_audit")]
    pub(super) fn is_occupied(&self, bucket: usize) -> bool {
        self.occupied[bucket / WORD_BITS] >> (bucket % WORD_BITS) & 1 == 1
    }

    /// Empties a bucket, and returns its list.
    #[inline]
    pub(super) fn take(&mut self, bucket: usize) -> MaybeId {
        self.occupied[bucket / WORD_BITS] &= !(1 << (bucket % WORD_BITS));
        core::mem::replace(&mut self.heads[bucket], MaybeId::NONE)
    }
}
