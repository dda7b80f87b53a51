//! Sizes that follow the target: wide where there is a heap, narrow where there is none.
//!
//! Enabling `alloc` refuses nothing that fitted without it, except that the text of long
//! patterns is rounded up to larger chunks.

#[cfg(feature = "alloc")]
mod chosen {
    pub(crate) type Count = u32;
    pub(crate) type TextLen = u16;
    pub(crate) type ClassSet = u128;
    pub(crate) const PATTERN_LEN_MAX: usize = 1024;
    /// Most of Salt's tags fit in one.
    pub(crate) const CHUNK_LEN: usize = 48;
    pub(crate) const AFFIX_LEN_MAX: usize = 59;
    pub(crate) const RUN_LEN_MAX: usize = 8;
    pub(crate) const WHEEL_LEVEL_BITS: u32 = 6;
    pub(crate) const BATCH_LEN: usize = 32;
    pub(crate) const STAGED_MAX: usize = 64;
    pub(crate) const REENTRY_MAX: u8 = 32;
    pub(crate) const WATCHER_LINES: usize = 64;
}

#[cfg(not(feature = "alloc"))]
mod chosen {
    pub(crate) type Count = u16;
    pub(crate) type TextLen = u8;
    pub(crate) type ClassSet = u32;
    pub(crate) const PATTERN_LEN_MAX: usize = 128;
    pub(crate) const CHUNK_LEN: usize = 16;
    pub(crate) const AFFIX_LEN_MAX: usize = 13;
    pub(crate) const RUN_LEN_MAX: usize = 4;
    pub(crate) const WHEEL_LEVEL_BITS: u32 = 1;
    pub(crate) const BATCH_LEN: usize = 2;
    pub(crate) const STAGED_MAX: usize = 2;
    pub(crate) const REENTRY_MAX: u8 = 3;
    pub(crate) const WATCHER_LINES: usize = 1;
}

pub(crate) use chosen::*;

/// The most logs that subscriptions share. Past that, a new group of them has a queue each.
pub(crate) const LOGS_MAX: usize = 1024;

/// The most slots that one pool can have. One value of `Count` is spent on "no slot".
pub(crate) const SLOTS_MAX: usize = Count::MAX as usize - 1;

/// `Ord::min`, for constants.
pub(crate) const fn least(first: usize, second: usize) -> usize {
    if first < second { first } else { second }
}

/// Narrows a number that is compared with counts, where anything past the top means "no limit".
pub(crate) const fn saturate(number: usize) -> Count {
    least(number, Count::MAX as usize) as Count
}

/// The largest budget of a step, which leaves room to overdraw it by as much.
pub(crate) const STEP_BUDGET_MAX: usize = isize::MAX as usize;
