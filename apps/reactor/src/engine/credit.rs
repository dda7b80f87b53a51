//! Whether a rule that is full may keep further events waiting, in place of dropping them.
//!
//! It may while only the processor holds it up. One that is stuck, or whose expressions are slow,
//! would hold up the other rules and then the bus, so its credit runs out.

use std::time::Duration;

const CREDIT_MAX: Duration = Duration::from_secs(1);

/// What an event earns that took another thread. So such a rule must do 500 a second.
const EARNED_ASIDE: Duration = Duration::from_millis(2);

/// When it runs out. It starts to run when it is first needed.
#[derive(Default)]
pub(super) struct Credit(Option<Duration>);

impl Credit {
    /// The rule has dealt with an event.
    pub(super) fn earn(&mut self, was_light: bool) {
        self.0 = self.0.filter(|_| !was_light).map(|end| end + EARNED_ASIDE);
    }

    /// When it runs out, unless it has.
    pub(super) fn lasts_until(&mut self, now: Duration) -> Option<Duration> {
        let end = self.0.unwrap_or(Duration::MAX).clamp(now, now + CREDIT_MAX);
        self.0 = Some(end);
        (end > now).then_some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_lasts_while_light_work_goes_on_or_other_work_is_quick() {
        for (was_light, each_ms, lasts) in
            [(true, 900, true), (true, 1100, false), (false, 1, true), (false, 3, false)]
        {
            let mut credit = Credit::default();
            let mut times = (0..5000).map(|event| Duration::from_millis(event * each_ms));
            let has_lasted = times.all(|start| {
                credit.lasts_until(start);
                let has_credit =
                    credit.lasts_until(start + Duration::from_millis(each_ms)).is_some();
                credit.earn(was_light);
                has_credit
            });
            assert_eq!(has_lasted, lasts, "{was_light}, {each_ms}");
        }
    }
}
