//! Counts what happens within a span of time, to limit how often it may.

use std::time::{Duration, Instant};

/// When the present span began, and its count. A span begins with the first count after the last.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window(Option<(Instant, usize)>);

impl Window {
    /// Adds to the count, and returns it.
    pub fn add(&mut self, amount: usize, span: Duration, now: Instant) -> usize {
        self.0.take_if(|(start, _)| now - *start >= span);
        let (_, count) = self.0.get_or_insert((now, 0));
        *count = count.saturating_add(amount);
        *count
    }

    /// The count of the last span, which may be over.
    pub fn count(&self) -> usize {
        self.0.map_or(0, |(_, count)| count)
    }

    /// What is left of the span, unless it is over.
    pub fn time_left(&self, span: Duration, now: Instant) -> Option<Duration> {
        span.checked_sub(now - self.0?.0)
    }
}
