//! A deadline in the ticks of a host's clock.

use super::host::Host;
use crate::types::{Deadline, Instant};

/// It is made at the call, where the duration is most often a constant. The compiler then does the
/// division, and a device needs no code for it.
#[derive(Clone, Copy)]
pub(super) struct Ticked {
    pub(super) ticks: u64,
    pub(super) is_duration: bool,
}

impl Ticked {
    pub(super) const NEVER: Self = Self::at(Instant::NEVER);

    pub(super) const fn at(instant: Instant) -> Self {
        Self { ticks: instant.ticks(), is_duration: false }
    }

    #[inline(always)]
    pub(super) fn of<H: Host>(deadline: impl Into<Deadline>) -> Self {
        match deadline.into() {
            Deadline::Never => Self::NEVER,
            Deadline::At(instant) => Self::at(instant),
            Deadline::After(duration) => Self { ticks: ticks_in::<H>(duration), is_duration: true },
        }
    }

    #[inline]
    pub(super) fn counted_from(self, now: Instant) -> Instant {
        if self.is_duration { now } else { Instant::ZERO }.plus(self.ticks)
    }
}

#[inline]
fn ticks_in<H: Host>(duration: core::time::Duration) -> u64 {
    Deadline::After(duration).resolve(Instant::ZERO, H::TICKS_PER_SECOND, H::CLOCK_LAG).ticks()
}
