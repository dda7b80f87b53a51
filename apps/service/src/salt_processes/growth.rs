//! Whether one process is growing steadily, from its size each second.
//!
//! It goes by the least of the last few sizes, so that what is soon freed does not count. A leak
//! shows as many steps at a pace that keeps up. A warm-up has a few large steps, or slows down.

use std::collections::VecDeque;
use std::time::Duration;

/// So many sizes make the floor.
pub(super) const SMOOTHING: usize = 3;
pub(super) const STEP: u64 = 2 << 20;
const STEPS_MIN: usize = 12;
const STEPS_KEPT: usize = 64;
const GROWTH_MIN: u64 = 32 << 20;
const SPAN_MIN: Duration = Duration::from_secs(30);
/// The later half of the steps may be this many times slower than the earlier.
const SLOWING_MAX: f64 = 2.0;
const POINTS_MAX: usize = 64;

pub(super) struct Growth {
    recent: VecDeque<u64>,
    /// The highest that the floor has been.
    high: u64,
    /// When it had risen by each step, and to what.
    steps: VecDeque<(Duration, u64)>,
    /// When it was first seen, and its size then.
    pub(super) first: (Duration, u64),
    /// When it had finished loading, if it has. Earlier steps are no part of steady growth.
    pub(super) loaded_at: Option<Duration>,
    pub(super) steady_since: Option<Duration>,
    /// Its size at even times since it was first seen.
    pub(super) points: Vec<u64>,
    pub(super) point_gap: Duration,
}

impl Growth {
    pub(super) fn new(now: Duration, size: u64) -> Self {
        let (steps, points, point_gap) = ([(now, size)].into(), Vec::new(), Duration::from_secs(1));
        Self {
            recent: VecDeque::new(),
            high: size,
            steps,
            first: (now, size),
            loaded_at: None,
            steady_since: None,
            points,
            point_gap,
        }
    }

    /// Returns how much it has gained that it had not had before.
    pub(super) fn add(&mut self, now: Duration, size: u64) -> u64 {
        self.plot(now, size);
        self.recent.push_back(size);
        self.recent.drain(..self.recent.len().saturating_sub(SMOOTHING));
        let floor = self.recent.iter().fold(size, |least, &it| least.min(it));
        let (base, top) = (self.steps[0].1, self.steps[self.steps.len() - 1].1);
        if floor + STEP < base.midpoint(top) {
            // It has given most of it back.
            (self.steps, self.high) = ([(now, floor)].into(), floor);
        } else if floor >= top + STEP {
            self.steps.push_back((now, floor));
            self.steps.drain(..self.steps.len().saturating_sub(STEPS_KEPT));
        }
        self.steady_since = self.steady_start(now).map(|start| self.steady_since.unwrap_or(start));
        let gain = floor.saturating_sub(self.high);
        self.high += gain;
        gain
    }

    /// In bytes a second, over its last few steps. One jump gives no rate.
    pub(super) fn rate(&self, now: Duration) -> f64 {
        let Some(&(then, size)) = self.steps.iter().skip(1).rev().nth(3) else { return 0.0 };
        (self.high - size) as f64 / (now - then).as_secs_f64()
    }

    /// The earliest step from which the growth has been steady. Earlier ones may be its warm-up.
    fn steady_start(&self, now: Duration) -> Option<Duration> {
        let (count, &(last, top)) = (self.steps.len(), self.steps.back()?);
        let is_steady = |&place: &usize| {
            let ((start, base), (middle, half)) =
                (self.steps[place], self.steps[place.midpoint(count - 1)]);
            let pace = |gain: u64, time: Duration| gain as f64 / time.as_secs_f64();
            self.loaded_at.is_some_and(|loaded| start >= loaded)
                && top - base >= GROWTH_MIN
                && last - start >= SPAN_MIN
                && pace(half - base, middle - start) <= SLOWING_MAX * pace(top - half, now - middle)
        };
        (1..count.saturating_sub(STEPS_MIN)).find(is_steady).map(|place| self.steps[place].0)
    }

    fn plot(&mut self, now: Duration, size: u64) {
        while now >= self.first.0 + self.point_gap * self.points.len() as u32 {
            self.points.push(size);
            if self.points.len() > POINTS_MAX {
                (self.points, self.point_gap) =
                    (self.points.iter().copied().step_by(2).collect(), self.point_gap * 2);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first second at which it is steady, for a size in MiB that depends on the second.
    fn alarm_at(seconds: u64, size: impl Fn(f64) -> f64) -> Option<u64> {
        let bytes = |second: u64| ((80.0 + size(second as f64)) * 1048576.0) as u64;
        let mut growth = Growth::new(Duration::ZERO, bytes(0));
        growth.loaded_at = Some(Duration::ZERO);
        (0..seconds).find(|&second| {
            growth.add(Duration::from_secs(second), bytes(second));
            assert!(growth.points.len() <= POINTS_MAX);
            growth.steady_since.is_some()
        })
    }

    #[test]
    fn a_leak_is_found_at_any_pace_and_after_a_warm_up() {
        assert!(alarm_at(40, |t| 2.0 * t).is_some());
        assert!(alarm_at(150_000, |t| (t / 3600.0).floor()).is_some());
        assert!(alarm_at(600, |t| (10.0 * t).min(100.0) + t / 10.0).is_some());
        assert!(alarm_at(600, |t| t / 10.0 + if t % 7.0 == 0.0 { 200.0 } else { 0.0 }).is_some());
    }

    #[test]
    fn a_warm_up_a_burst_and_what_is_given_back_are_no_leak() {
        assert_eq!(alarm_at(5000, |t| 60.0 * (1.0 - (-t / 20.0).exp())), None);
        assert_eq!(alarm_at(5000, |t| 25.0 * (t / 60.0).floor().min(5.0)), None);
        assert_eq!(alarm_at(5000, |t| (10.0 * t).min(200.0)), None);
        assert_eq!(alarm_at(5000, |t| t % 25.0), None);
    }
}
