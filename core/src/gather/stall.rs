//! Notices when a gather's replies stop coming.

use core::task::{Poll, Waker};
use core::time::Duration;

use crate::{Bus, Error, Host, Instant, Scope, Timer};

pub(super) struct Stall<H: Host> {
    after: Duration,
    /// When the gather stalls, unless there is progress first.
    pub(super) at: Instant,
    /// Armed for `armed_for`, which trails `at`: it is moved when it fires, not for each reply.
    timer: Timer<H>,
    armed_for: Instant,
}

impl<H: Host> Stall<H> {
    pub(super) fn start(scope: &Scope<H>, after: Duration, now: Instant) -> Result<Self, Error> {
        let at = Bus::<H>::resolve(after.into(), now);
        Ok(Self { after, at, timer: scope.timer(at)?, armed_for: at })
    }

    pub(super) fn note_progress(&mut self, at: Instant) {
        self.at = self.at.max(Bus::<H>::resolve(self.after.into(), at));
    }

    /// What was lost may have been progress, at any time until now.
    pub(super) fn note_loss(&mut self) {
        self.note_progress(self.timer.slot.bus.now());
    }

    /// If the timer ends any other way, so does the subscription beside it.
    pub(super) fn poll_passed(&mut self, waker: Option<&Waker>) -> bool {
        while self.timer.poll_fired(waker) == Poll::Ready(Ok(())) {
            if self.armed_for == self.at {
                return true;
            }
            if self.timer.reset(self.at).is_err() {
                break;
            }
            self.armed_for = self.at;
        }
        false
    }
}
