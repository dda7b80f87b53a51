//! The end of a link whose bus has stopped: it sends what it had accepted, or says that it could not.

use core::task::Context;

use super::endpoint::{End, Ending};
use super::portable::Portable;
use crate::bus::{Bus, Host, Subscription};
use crate::types::{Deadline, Ended, Instant, RecvError};

/// Heartbeats in which the peer takes nothing, after which the rest is given up.
const PATIENCE_BEATS: u32 = 3;

impl<H: Host<Event: Portable>, const FRAME: usize, const WINDOW: usize> End<H, FRAME, WINDOW> {
    /// Fails if `reason` is one that ends the link at once.
    pub(super) fn begin_ending(&mut self, reason: Ended) -> Result<(), Ended> {
        if !matches!(reason, Ended::Shutdown | Ended::DriverGone) {
            return Err(reason);
        }
        self.begin(reason);
        Ok(())
    }

    /// A drain lets calls finish, and those that have yet to be sent show as output.
    pub(super) fn notice_drain(&mut self) {
        let is_idle =
            self.unsent.is_empty() && self.session.may_send_call() && !self.channels.is_busy();
        if (is_idle || !self.session.is_up()) && self.scope.ended() == Some(Ended::Drained) {
            self.begin(Ended::Drained);
        }
    }

    fn begin(&mut self, reason: Ended) {
        let until = self.end_of_patience();
        self.ending.get_or_insert(Ending { reason, until, is_written_off: false });
    }

    pub(super) fn renew_patience(&mut self) {
        self.ending = self.ending.map(|ending| Ending { until: self.end_of_patience(), ..ending });
    }

    fn end_of_patience(&self) -> Instant {
        Bus::<H>::resolve(
            Deadline::After(self.heartbeat() * PATIENCE_BEATS),
            self.scope.bus().now(),
        )
    }

    /// Whether it is ending, and may still wait for the peer or the stream.
    pub(super) fn has_patience(&self) -> bool {
        self.ending.is_some_and(|it| self.session.is_up() && self.scope.bus().now() < it.until)
    }

    /// Fails once the link has ended.
    pub(super) fn go_on_ending(&mut self, cx: &mut Context<'_>) -> Result<(), Ended> {
        let Some(Ending { reason, is_written_off, .. }) = self.ending else { return Ok(()) };
        let queued = self.outbox.as_ref().and_then(Subscription::stats).map_or(0, |it| it.queued);
        let has_more = queued > 0 || self.channels.is_busy();
        if !(is_written_off || has_more && self.has_patience()) {
            self.write_off();
            // The totals need no credit, so they can still go to a peer that holds its events.
            self.ending =
                Some(Ending { reason, until: self.end_of_patience(), is_written_off: true });
            return self.go_on_ending(cx);
        }
        if is_written_off && self.session.has_untold_loss() && self.unsent.is_empty() {
            self.session.owe_status();
            self.send_status();
        }
        let has_output =
            self.session.has_untold_loss() || self.is_output_needed && !self.unsent.is_empty();
        if is_written_off && !(has_output && self.has_patience()) {
            return Err(reason);
        }
        cx.waker().wake_by_ref();
        Ok(())
    }

    /// Counts all that is left in the outbox as lost.
    pub(super) fn write_off(&mut self) {
        while let Some(next) = self.outbox.as_mut().and_then(|it| it.try_recv().transpose()) {
            match next {
                Ok(_) => {
                    self.stats.stranded += 1;
                    self.session.skip(Some(1));
                }
                Err(RecvError::Gap(gap)) => self.session.skip(gap.count()),
                Err(RecvError::Ended(_)) => return,
            }
        }
    }
}
