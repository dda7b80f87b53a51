//! Turns the stamps of a recording into time that only moves forward.

use std::time::{Duration, SystemTime};

/// Salt's processes stamp events before they queue them, so stamps come a little out of order.
/// One that is further back than this is from a clock that was set, or from a second recording.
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

    /// The time that has passed with this stamp, if any has.
    pub fn observe(&mut self, stamp: SystemTime) -> Option<Duration> {
        let newest = self.newest.get_or_insert(stamp);
        let elapsed = stamp.duration_since(*newest);
        if !elapsed.as_ref().is_err_and(|behind| behind.duration() <= DISORDER_MAX) {
            *newest = stamp;
        }
        elapsed.ok().map(|elapsed| elapsed.min(self.leap_max))
    }
}
