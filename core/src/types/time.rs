//! Time as the router sees it: a count of ticks that the caller supplies.

use core::time::Duration;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// A reading of the bus's clock, in ticks since that clock began.
///
/// The [`Host`](crate::Host) chooses the tick. Both adapters use one nanosecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[repr(Rust, packed(4))]
pub struct Instant(u64);

impl Instant {
    /// Where the clock begins.
    pub const ZERO: Self = Self(0);

    /// The instant that never comes. Sums that would overflow end up here.
    pub const NEVER: Self = Self(u64::MAX);

    /// The instant `ticks` after the clock began.
    pub const fn from_ticks(ticks: u64) -> Self {
        Self(ticks)
    }

    /// What a clock of this rate reads when it has run for `elapsed`, or [`Instant::NEVER`] if
    /// that is too many ticks.
    #[inline]
    pub fn from_elapsed(elapsed: Duration, ticks_per_second: u32) -> Self {
        // Both adapters' rate, within the 136 years in which no product can overflow.
        if let (NANOS_PER_SECOND, Ok(seconds)) =
            (ticks_per_second.into(), u32::try_from(elapsed.as_secs()))
        {
            return Self(u64::from(seconds) * NANOS_PER_SECOND + u64::from(elapsed.subsec_nanos()));
        }
        Self(Ticks::of(elapsed, ticks_per_second).whole)
    }

    /// Ticks since the clock began.
    pub const fn ticks(self) -> u64 {
        self.0
    }

    /// The instant `ticks` later, or [`Instant::NEVER`] if there is none.
    #[must_use]
    pub const fn plus(self, ticks: u64) -> Self {
        Self(self.0.saturating_add(ticks))
    }

    /// A router's time after it is told `reading`. It never goes back, and never reaches `NEVER`.
    #[inline]
    pub(crate) fn advanced_to(self, reading: Self) -> Self {
        reading.min(Self(u64::MAX - 1)).max(self)
    }

    /// Ticks since `earlier`, or zero if that is not earlier.
    pub const fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Instant {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Instant({=u64})", self.ticks());
    }
}

/// When something gives up. Calls take a [`Duration`] or `None` in its place, or an instant: the bus's
/// own [`Instant`], std's or tokio's.
///
/// A deadline takes effect once the bus has seen that time on its clock, which is never early.
/// If the driver is late, an event that is published meanwhile is still delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Deadline {
    /// It does not give up.
    #[default]
    Never,
    /// This long after the call, rounded up to a tick.
    After(Duration),
    /// At this reading of the bus's clock.
    At(Instant),
}

impl Deadline {
    /// The instant that it stands for, on a clock of this rate whose readings may be `lag` old.
    #[inline]
    pub(crate) fn resolve(self, now: Instant, ticks_per_second: u32, lag: u64) -> Instant {
        match self {
            Self::Never => Instant::NEVER,
            Self::At(instant) => instant,
            Self::After(duration) => {
                now.plus(Ticks::of(duration, ticks_per_second).rounded_up().saturating_add(lag))
            }
        }
    }
}

impl From<Duration> for Deadline {
    fn from(duration: Duration) -> Self {
        Self::After(duration)
    }
}

impl From<Option<Duration>> for Deadline {
    fn from(duration: Option<Duration>) -> Self {
        duration.map_or(Self::Never, Self::After)
    }
}

impl From<Instant> for Deadline {
    fn from(instant: Instant) -> Self {
        Self::At(instant)
    }
}

#[cfg(feature = "std")]
impl From<std::time::Instant> for Deadline {
    /// The time that is left until then, so convert it where it is used.
    fn from(instant: std::time::Instant) -> Self {
        Self::After(instant.saturating_duration_since(std::time::Instant::now()))
    }
}

#[cfg(feature = "_tokio")]
impl From<tokio::time::Instant> for Deadline {
    /// The time that is left until then on tokio's clock, so convert it where it is used.
    fn from(instant: tokio::time::Instant) -> Self {
        Self::After(instant.saturating_duration_since(tokio::time::Instant::now()))
    }
}

#[cfg(feature = "embassy")]
impl From<embassy_time::Duration> for Deadline {
    #[inline]
    fn from(duration: embassy_time::Duration) -> Self {
        Self::After(duration_of(duration.as_ticks(), embassy_time::TICK_HZ as u32))
    }
}

#[cfg(feature = "embassy")]
impl From<embassy_time::Instant> for Deadline {
    /// The time that is left until then on embassy's clock, so convert it where it is used.
    #[inline]
    fn from(instant: embassy_time::Instant) -> Self {
        instant.saturating_duration_since(embassy_time::Instant::now()).into()
    }
}

/// A number of ticks, exact to a billionth of one, so that adding periods does not drift.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ticks {
    whole: u64,
    billionths: u64,
}

impl Ticks {
    pub(crate) const fn whole(whole: u64) -> Self {
        Self { whole, billionths: 0 }
    }

    #[inline]
    pub(crate) fn of(duration: Duration, per_second: u32) -> Self {
        // The rate is a constant, so this takes a small core far less code than `saturating_mul`.
        let fits = duration.as_secs() <= u64::MAX / u64::from(per_second.max(1));
        let whole = if fits { duration.as_secs() * u64::from(per_second) } else { u64::MAX };
        let (nanos, nanos_per_second) = (duration.subsec_nanos(), NANOS_PER_SECOND as u32);
        if nanos_per_second.is_multiple_of(per_second) {
            // The usual rates need no 64-bit division.
            let tick = nanos_per_second / per_second;
            let billionths = (nanos % tick * per_second).into();
            return Self { whole: whole.saturating_add((nanos / tick).into()), billionths };
        }
        Self::carry(whole, u64::from(nanos) * u64::from(per_second))
    }

    #[inline]
    fn carry(whole: u64, billionths: u64) -> Self {
        Self {
            whole: whole.saturating_add(billionths / NANOS_PER_SECOND),
            billionths: billionths % NANOS_PER_SECOND,
        }
    }

    #[inline]
    pub(crate) fn rounded_up(self) -> u64 {
        self.whole.saturating_add(u64::from(self.billionths > 0))
    }

    pub(crate) fn is_below_one(self) -> bool {
        self.whole == 0
    }

    /// `self + step * times`, saturating.
    pub(crate) fn advanced(self, step: Self, times: u64) -> Self {
        let (billions, rest) = (times / NANOS_PER_SECOND, times % NANOS_PER_SECOND);
        let whole = (self.whole)
            .saturating_add(step.whole.saturating_mul(times))
            .saturating_add(step.billionths.saturating_mul(billions));
        Self::carry(whole, self.billionths + step.billionths * rest)
    }
}

pub(crate) fn duration_of(ticks: u64, per_second: u32) -> Duration {
    let per_second = u64::from(per_second);
    let nanos = ticks % per_second * NANOS_PER_SECOND / per_second;
    Duration::new(ticks / per_second, nanos as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_round_up_and_saturate() {
        let ticks = |duration, rate| Ticks::of(duration, rate).rounded_up();
        assert_eq!(ticks(Duration::ZERO, 1000), 0);
        assert_eq!(ticks(Duration::from_nanos(1), 1000), 1);
        assert_eq!(ticks(Duration::from_millis(10), 32_768), 328);
        assert_eq!(ticks(Duration::MAX, 1), u64::MAX);
        assert_eq!(ticks(Duration::MAX, u32::MAX), u64::MAX);
    }

    #[test]
    fn periods_that_are_not_whole_ticks_add_up_exactly() {
        let period = Ticks::of(Duration::from_millis(10), 32_768);
        let sum = Ticks::whole(5).advanced(period, 100_000_000_000);
        assert_eq!(sum, Ticks::whole(5 + 32_768 * 1_000_000_000));
    }
}
