//! Notices when a gather's replies stop coming.

use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use crate::bus::{Bus, Host, Scope, Timer};
use crate::types::{Deadline, Error, Instant};

pub(super) struct Stall<H: Host> {
    bus: Bus<H>,
    after: Duration,
    /// When the gather stalls, unless there is progress first.
    pub(super) at: Instant,
    /// Armed for `armed_for`, which trails `at`: it is moved when it fires, not for each reply.
    timer: Timer<H>,
    armed_for: Instant,
}

impl<H: Host> Stall<H> {
    pub(super) fn start(scope: &Scope<H>, after: Duration, now: Instant) -> Result<Self, Error> {
        let at = Self::later(now, after);
        Ok(Self { bus: scope.bus().clone(), after, at, timer: scope.timer(at)?, armed_for: at })
    }

    pub(super) fn note_progress(&mut self, at: Instant) {
        self.at = self.at.max(Self::later(at, self.after));
    }

    /// What was lost may have been progress, at any time until now.
    pub(super) fn note_loss(&mut self) {
        self.note_progress(self.bus.now());
    }

    /// If the timer ends any other way, so does the subscription beside it.
    pub(super) fn poll_passed(&mut self, mut cx: Option<&mut Context<'_>>) -> bool {
        while self.has_fired(cx.as_deref_mut()) {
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

    fn has_fired(&mut self, cx: Option<&mut Context<'_>>) -> bool {
        match cx {
            Some(cx) => Pin::new(&mut self.timer).poll(cx) == Poll::Ready(Ok(())),
            None => self.timer.has_fired() == Ok(true),
        }
    }

    fn later(start: Instant, after: Duration) -> Instant {
        Deadline::After(after).resolve(start, H::TICKS_PER_SECOND, H::CLOCK_LAG)
    }
}
