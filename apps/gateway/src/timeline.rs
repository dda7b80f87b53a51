//! Finds the place in history that stands for a time. An event's own stamp is its sender's to choose.

use std::collections::VecDeque;
use std::time::SystemTime;

use tagbus_tokio::Position;

/// Past this, the oldest tokens see less of history.
const MARKS_MAX: usize = 65_536;

/// Where the bus stood at some times, in their order.
#[derive(Default)]
pub(crate) struct Timeline(VecDeque<(SystemTime, Position)>);

impl Timeline {
    /// A position after which no event is from before `time`. It is the same each time that it is asked for.
    pub(crate) fn position_at(
        &mut self,
        time: SystemTime,
        now: (SystemTime, Position),
    ) -> Position {
        // After the clock has been set back, these would pass for later than a new login.
        while self.0.pop_back_if(|mark| mark.0 > now.0).is_some() {}
        if let Some(mark) = self.0.get(self.0.partition_point(|mark| mark.0 < time)) {
            return mark.1;
        } else if self.0.len() == MARKS_MAX {
            self.0.pop_front();
        }
        self.0.push_back(now);
        now.1
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_position_is_never_from_before_its_time_even_if_the_clock_goes_back() {
        let mut timeline = Timeline::default();
        let mut ask = |time, now, sequence| {
            let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            timeline.position_at(at(time), (at(now), Position { epoch: 1, sequence })).sequence
        };
        assert_eq!([ask(10, 11, 5), ask(20, 21, 8), ask(10, 30, 9), ask(12, 30, 9)], [5, 8, 5, 8]);
        assert_eq!(ask(15, 16, 12), 12);
    }
}
