//! What each frame from the peer does.

use super::calls::Routes;
use super::endpoint::{End, open_outbox};
use super::frame::{
    self, Abilities, BadFrame, Decoded, EventFrame, Frame, Hello, Progress, Trailer,
};
use super::portable::Portable;
use crate::bus::{Host, Subscription, is_early_reply};
use crate::types::{Ended, Tagged};

impl<H: Host<Event: Portable>, const FRAME: usize, const WINDOW: usize> End<H, FRAME, WINDOW> {
    pub(super) fn handle_frame(&mut self, decoded: Decoded<'_>, routes: &mut dyn Routes) {
        let (frame, trailer) = match decoded {
            Ok(good) => good,
            Err(BadFrame::Corrupt) => return self.stats.corrupt_frames += 1,
            Err(BadFrame::Version(version)) => {
                self.news.foreign_version.take_if(|(known, _)| *known != version);
                self.news.foreign_version.get_or_insert((version, false));
                return;
            }
        };
        if trailer.is_some_and(|trailer| self.is_echo(&frame, trailer)) {
            self.news.echo.get_or_insert(false);
            return;
        }
        match (frame, trailer) {
            (Frame::Hello(hello), Some(Trailer::Hello(abilities))) => {
                self.handle_hello(hello, Some(abilities), routes);
            }
            (Frame::Hello(hello), _) => self.handle_hello(hello, None, routes),
            (Frame::Status(status), _) => {
                self.inbox.note_lost(self.session.handle_status(status));
                if let (Some(Trailer::Status(_, progress)), true) =
                    (trailer, self.session.is_confirmed())
                {
                    self.handle_progress(progress, routes);
                }
            }
            (Frame::Want { index, pattern }, _) => self.handle_want(index, pattern),
            (Frame::Event(event) | Frame::Retained(event), _) => {
                self.handle_event(event, matches!(frame, Frame::Retained(_)), trailer);
            }
            (Frame::Call { flow, channel, key, request }, _) => {
                if self.session.handle_flow(flow) && channel < Self::CHANNELS {
                    let mistyped = self.channels.handle_call(routes, channel, &key, request);
                    self.news.wrong_types = mistyped.or(self.news.wrong_types);
                }
            }
            (Frame::Reply { flow, channel, outcome }, _) => {
                if self.session.handle_flow(flow) && channel < Self::CHANNELS {
                    self.channels.finish(routes, channel, outcome.map_err(frame::Failure::reason));
                }
            }
        }
    }

    fn is_echo(&mut self, frame: &Frame<'_>, trailer: Trailer) -> bool {
        match (frame, trailer) {
            (&Frame::Hello(hello), Trailer::Hello(Abilities { nonce, .. })) => {
                self.identity.is_own(hello, nonce, || self.scope.bus().now())
            }
            (_, Trailer::Status(side, _) | Trailer::Other(side) | Trailer::Event(side, _)) => {
                self.session.is_confirmed() && side == self.side()
            }
            (_, Trailer::Hello(_)) => false,
        }
    }

    fn handle_hello(
        &mut self,
        hello: Hello,
        abilities: Option<Abilities>,
        routes: &mut dyn Routes,
    ) {
        self.news.foreign_version = None;
        let greeting = self.session.handle_hello(hello, abilities);
        if greeting.is_gap {
            self.inbox.note_restart();
        }
        if let Some(stranded) = greeting.stranded {
            self.forget_peer(stranded);
            self.channels.reset(routes, Ended::PeerRestarted);
        }
        if greeting.is_confirmation {
            self.identity.handle_confirmation();
            let theirs = abilities.map_or(0, |it| it.earlier_sessions);
            self.shuns_early_replies |= self.scope.bus().count_link_session(theirs);
            self.news.has_wrong_events = self.session.has_wants() && !self.agrees_on_events();
        }
    }

    /// Drops the patterns of the last peer, and the events that were waiting for it.
    fn forget_peer(&mut self, stranded: u64) {
        let queue = self.outbox.as_ref().and_then(Subscription::stats).unwrap_or_default();
        self.stats.stranded += stranded + queue.queued as u64;
        self.stats.overflowed += queue.lost;
        (self.news.has_dropped, self.replayed_through) = (true, 0);
        self.earlier_sessions = self.scope.bus().link_sessions();
        // The old peer's heartbeat may have been far slower. The next poll sees any error.
        _ = self.restart_heartbeat();
        // The old one goes first, so that its slot is free. If another takes that, the link ends.
        self.outbox = None;
        self.outbox = open_outbox(&self.scope, self.queue).ok();
    }

    fn handle_progress(&mut self, progress: Progress, routes: &mut dyn Routes) {
        if self.session.handle_gaps(progress.gaps) {
            self.inbox.note_uncounted();
        }
        if self.channels.handle_progress(routes, progress, self.session.frames_sent()) {
            self.session.owe_status();
        }
    }

    fn handle_want(&mut self, index: u16, pattern: Option<(u8, &str)>) {
        let pattern = pattern.and_then(frame::unspell).filter(|_| self.agrees_on_events());
        let Some(outbox) = &self.outbox else { return };
        if self
            .session
            .handle_want(index, || pattern.is_some_and(|it| outbox.add_pattern(it).is_ok()))
        {
            if self.scope.bus().position().sequence > 0 {
                self.session.skip_earlier_events();
            }
            self.replayed_through = outbox.start_from_retained().unwrap_or(0);
        }
    }

    fn handle_event(&mut self, frame: EventFrame<'_>, is_retained: bool, trailer: Option<Trailer>) {
        if let Some(lost) =
            self.session.handle_event(frame.frames_sent, frame.offered, frame.credit)
        {
            self.inbox.note_lost(lost);
            if matches!(trailer, Some(Trailer::Event(_, gaps)) if self.session.handle_low_gaps(gaps))
            {
                self.inbox.note_uncounted();
            }
            let event =
                self.agrees_on_events().then(|| H::Event::from_parts(frame.tag, frame.payload));
            let is_current = |event: &H::Event| !self.is_for_an_earlier_boot(event.tag());
            self.inbox.push(event.flatten().filter(is_current), is_retained);
        }
    }

    /// Once the bus has had a second session, the reply may be for a device beyond it.
    fn is_for_an_earlier_boot(&self, tag: &str) -> bool {
        self.shuns_early_replies && is_early_reply(tag) && self.scope.bus().link_sessions() == 1
    }
}
