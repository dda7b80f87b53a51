//! Turns the stamps of a recording into time that only moves forward.

use std::time::{Duration, SystemTime};

/// Salt's processes stamp events before they queue them, so stamps come a little out of order.
/// One that is further off than this may be stray, and the stamp after it decides.
const DISORDER_MAX: Duration = Duration::from_secs(10);

pub struct Clock {
    newest: Option<SystemTime>,
    /// A longer leap would end no more jobs, and wild stamps would use up the clock's range.
    leap_max: Duration,
}

impl Clock {
    pub fn new(timeout: Duration) -> Self {
        Self { newest: None, leap_max: timeout }
    }

    pub fn is_leap(&self, stamp: SystemTime) -> bool {
        self.newest.is_some_and(|newest| distance(newest, stamp) > DISORDER_MAX)
    }

    /// Whether `next` goes on from the time before `leap` rather than from `leap`.
    pub fn is_stray(&self, leap: SystemTime, next: SystemTime) -> bool {
        self.newest.is_some_and(|newest| distance(newest, next) < distance(leap, next))
    }

    /// The time that has passed with this stamp, if any has. A leap back starts a new timeline.
    pub fn observe(&mut self, stamp: SystemTime) -> Option<Duration> {
        let elapsed = stamp.duration_since(*self.newest.get_or_insert(stamp)).ok();
        if elapsed.is_some() || self.is_leap(stamp) {
            self.newest = Some(stamp);
        }
        elapsed.map(|elapsed| elapsed.min(self.leap_max))
    }
}

fn distance(a: SystemTime, b: SystemTime) -> Duration {
    a.duration_since(b).unwrap_or_else(|earlier| earlier.duration())
}
