//! The waits whose deadlines have yet to be counted, and how busy the bus is.

use crate::arena::Blank;
use crate::router::key::WaitKey;
use crate::types::Instant;

pub(crate) const UNSTAMPED_MAX: usize = if cfg!(loom) { 3 } else { 32 };

pub(crate) struct LazyClock {
    /// Each with its duration in ticks. It is empty unless the clock is lazy.
    pub(crate) unstamped: heapless::Vec<(WaitKey, u64), UNSTAMPED_MAX>,
    pub(crate) is_lazy: bool,
    /// How often a wait has read the clock in the present period, which lasts for the slack.
    pub(crate) readings: usize,
    pub(crate) period_end: Instant,
}

impl Blank for LazyClock {
    const BLANK: Self = Self {
        unstamped: heapless::Vec::new(),
        is_lazy: false,
        readings: 0,
        period_end: Instant::ZERO,
    };
}
