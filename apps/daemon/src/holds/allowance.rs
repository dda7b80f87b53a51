//! The time for which slow readers, all together, may hold writers back.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// In any span of `PERIOD`.
pub(crate) const SHARED_HOLD: Duration = Duration::from_secs(5);
const PERIOD: Duration = Duration::from_secs(60);

/// For the time that it takes to notice, and for the readers to give way.
const MARGIN: Duration = Duration::from_millis(250);

/// In bytes a second. A client that is this fast is not slow.
pub(crate) const USEFUL_RATE: usize = 512 << 10;

/// The holds that have ended within the last period.
#[derive(Default)]
pub(super) struct Allowance(VecDeque<(Instant, Duration)>);

impl Allowance {
    /// Counts a hold that has lasted until `now`. Returns whether the time is used up.
    pub(super) fn spend(&mut self, held: Duration, now: Instant) -> bool {
        while self.0.pop_front_if(|(end, _)| now - *end > PERIOD).is_some() {}
        self.0.push_back((now, held));
        self.0.iter().map(|(_, held)| *held).sum::<Duration>() + MARGIN >= SHARED_HOLD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readers_that_hold_whenever_they_may_get_nearly_their_time_in_each_minute_and_no_more() {
        const TICK: Duration = Duration::from_millis(20);
        let (mut allowance, start) = (Allowance::default(), Instant::now());
        let mut is_holding = true;
        let hold = |tick| {
            let was_holding = is_holding;
            is_holding = !allowance.spend(TICK * u32::from(was_holding), start + TICK * tick);
            u32::from(was_holding)
        };
        let ticks = Vec::from_iter((0..15_000).map(hold));
        for minute in ticks.windows(3000).step_by(50) {
            let held = TICK * minute.iter().sum::<u32>();
            assert!(held <= SHARED_HOLD && held > SHARED_HOLD - 2 * MARGIN, "{held:?}");
        }
    }
}
