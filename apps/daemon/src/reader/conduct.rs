//! Judges a reader that is behind: whether it may hold writers back.

use std::time::{Duration, Instant};

use tagbus_service::window::Window;

use crate::clients::{Standing, Status};
use crate::config::Policy;
use crate::holds::allowance::USEFUL_RATE;

const SECOND: Duration = Duration::from_secs(1);

/// What a reader has read towards the useful rate.
#[derive(Default)]
pub(super) struct Pace(Window);

impl Pace {
    pub(super) fn note(&mut self, status: &mut Status, bytes: usize, now: Instant) {
        if self.0.add(bytes, SECOND, now) >= USEFUL_RATE {
            (self.0, status.useful_until, status.is_overdrawn) =
                (Window::default(), Some(now + SECOND), false);
        }
    }
}

/// A reader's record since its socket last filled.
pub(super) struct Conduct {
    policy: Policy,
    last_progress: Instant,
    /// What lay in its socket at the first look since then.
    unread: Option<u32>,

    /// How long writers had been held before.
    held_before: Duration,
}

impl Conduct {
    pub(super) fn begin(policy: Policy, held_before: Duration, now: Instant) -> Self {
        Self { policy, last_progress: now, unread: None, held_before }
    }

    /// Its socket has taken so many `bytes` more, and writers have been `held` for so long in all.
    /// `unread` asks the system what lies in its socket, and is called only twice for each silence.
    pub(super) fn review(
        &mut self,
        status: &mut Status,
        bytes: usize,
        held: Duration,
        now: Instant,
        unread: impl FnOnce() -> Option<u32>,
    ) {
        let quiet = now - self.last_progress;
        let has_progressed = match self.unread {
            _ if bytes > 0 => true,
            _ if status.standing == Standing::Silent => false,
            None if quiet >= self.policy.tick() => {
                self.unread = unread();
                false
            }
            before => quiet >= self.policy.silence && unread().is_some_and(|it| Some(it) < before),
        };
        if has_progressed {
            (self.last_progress, self.unread) = (now, None);
        }
        status.standing = if now - self.last_progress >= self.policy.silence {
            Standing::Silent
        } else if status.is_overdrawn || held.saturating_sub(self.held_before) >= self.policy.hold {
            Standing::TooSlow
        } else {
            Standing::Live
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A reader's status after each second in which it reads so much while it holds writers.
    fn history(rates: &[usize]) -> Vec<(Standing, bool)> {
        let (silence, hold) = (3 * SECOND, 6 * SECOND);
        let policy = Policy { silence, hold, is_patient: false, closes: false, backlog: 0 };
        let (start, mut status) = (Instant::now(), Status::default());
        let (mut conduct, mut pace) =
            (Conduct::begin(policy, Duration::ZERO, start), Pace::default());
        let second = |(second, rate): (u32, &usize)| {
            for time in (1..=10).map(|tenth| SECOND * second + SECOND / 10 * tenth) {
                pace.note(&mut status, rate / 10, start + time);
                conduct.review(&mut status, rate / 10, time, start + time, || None);
            }
            (status.standing, status.useful_until >= Some(start + SECOND * (second + 1)))
        };
        (0..).zip(rates).map(second).collect()
    }

    #[test]
    fn a_reader_is_useful_only_at_the_rate_and_holds_until_its_silence_or_its_limit() {
        use Standing::*;
        let [fast, slow] = [USEFUL_RATE * 5 / 4, USEFUL_RATE * 3 / 4];
        assert_eq!(history(&[fast; 6])[4..], [(Live, true), (TooSlow, true)]);
        assert_eq!(history(&[fast, slow, slow])[2], (Live, false));
        assert_eq!(history(&[0, 0, 0, 10])[1..], [(Live, false), (Silent, false), (Live, false)]);
    }
}
