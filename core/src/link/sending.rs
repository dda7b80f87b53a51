//! Choosing the next frame for the peer.

use core::task::{Context, Poll};

use super::calls::{Outgoing, Routes};
use super::endpoint::End;
use super::frame::{self, Abilities, EventFrame, Frame, Side, Trailer};
use super::portable::Portable;
use crate::bus::Host;
use crate::pattern::Patterns;
use crate::types::{Delivery, Ended, RecvError, Tagged};

/// Events that one poll passes over before it lets other tasks run.
const PASSED_OVER_MAX: usize = 128;

/// Each `send_` method fills the output if it has a frame, and returns whether it has.
impl<H: Host<Event: Portable>, const FRAME: usize, const WINDOW: usize> End<H, FRAME, WINDOW> {
    pub(super) fn fill_output(
        &mut self,
        cx: &mut Context<'_>,
        wants: &mut (impl Patterns + Routes),
    ) -> Result<(), Ended> {
        if self.send_hello() || self.send_status() || self.send_want(wants) {
            return Ok(());
        }
        // Calls and events take turns, so that a flood of either does not keep the other out.
        let (buffer, calls_go_first) = (&mut [0; FRAME], self.is_turn_of_calls);
        let has_sent = (calls_go_first && self.send_call(cx, wants, buffer))
            || self.send_event(cx, wants, buffer)?
            || (!calls_go_first && self.send_call(cx, wants, buffer));
        if !has_sent {
            self.send_status();
        }
        Ok(())
    }

    pub(super) fn side(&self) -> Side {
        self.identity.side(self.session.abilities())
    }

    fn send_hello(&mut self) -> bool {
        let Some(hello) = self.session.poll_hello() else { return false };
        // Two links in one program may have nothing else to tell them apart.
        let address = core::ptr::from_ref(self).addr();
        let abilities = Abilities {
            nonce: self.identity.nonce((hello.id, hello.terms.wants, address)),
            earlier_sessions: self.earlier_sessions,
            events: H::Event::__TYPE,
            channels: Self::CHANNELS,
        };
        self.put(&Frame::Hello(hello), Trailer::Hello(abilities), false)
    }

    pub(super) fn send_status(&mut self) -> bool {
        let is_needed = self.session.has_untold_loss();
        let Some(status) = self.session.poll_status(self.inbox.room(), WINDOW.div_ceil(2) as u16)
        else {
            return false;
        };
        let progress = self.channels.add_to(self.session.progress());
        self.put(&Frame::Status(status), Trailer::Status(self.side(), progress), is_needed)
    }

    fn send_want(&mut self, wants: &impl Patterns) -> bool {
        let Some((index, len_max)) = self.session.poll_want() else { return false };
        let len_max = len_max.min(frame::content_len_max(FRAME));
        let pattern = wants.patterns().nth(index.into()).map(frame::spell);
        let pattern = pattern.filter(|(_, text)| text.len() <= len_max && self.agrees_on_events());
        self.put(&Frame::Want { index, pattern }, Trailer::Other(self.side()), false)
    }

    fn send_call(
        &mut self,
        cx: &mut Context<'_>,
        routes: &mut dyn Routes,
        buffer: &mut [u8],
    ) -> bool {
        if !self.session.may_send_call() {
            return false;
        }
        let buffer = &mut buffer[..self.session.call_len_max()];
        let limit = self.session.abilities().map_or(0, |it| it.channels).min(Self::CHANNELS);
        let frames_sent = self.session.frames_sent().wrapping_add(1);
        let Some((channel, next)) =
            self.channels.poll_next(routes, cx, (limit, frames_sent), buffer)
        else {
            return false;
        };
        let flow = self.session.send(0, self.inbox.room()).0;
        let frame = match next {
            Outgoing::Call(key, len) => Frame::Call { flow, channel, key, request: &buffer[..len] },
            Outgoing::Reply(len) => {
                Frame::Reply { flow, channel, outcome: len.map(|len| &buffer[..len]) }
            }
        };
        self.is_turn_of_calls = false;
        self.put(&frame, Trailer::Other(self.side()), true)
    }

    /// The peer learns of events that are passed over from the totals in the next one, or in the next
    /// heartbeat.
    fn send_event(
        &mut self,
        cx: &mut Context<'_>,
        wants: &impl Patterns,
        buffer: &mut [u8],
    ) -> Result<bool, Ended> {
        if !self.session.may_send_event() {
            return Ok(false);
        }
        for _ in 0..PASSED_OVER_MAX {
            match self.outbox.as_mut().ok_or(Ended::Closed)?.poll_recv(cx) {
                Poll::Pending => return Ok(false),
                Poll::Ready(Ok(next)) => {
                    if self.offer(&next, wants, buffer) {
                        return Ok(true);
                    }
                }
                Poll::Ready(Err(RecvError::Gap(gap))) => {
                    self.session.skip(gap.count());
                    if gap.count().is_none() && self.send_status() {
                        return Ok(true);
                    }
                }
                // Calls may have yet to finish.
                Poll::Ready(Err(RecvError::Ended(Ended::Drained))) => return Ok(false),
                Poll::Ready(Err(RecvError::Ended(reason))) => {
                    return self.begin_ending(reason).map(|()| false);
                }
            }
        }
        cx.waker().wake_by_ref();
        Ok(false)
    }

    fn offer(
        &mut self,
        next: &Delivery<H::Event>,
        wants: &impl Patterns,
        buffer: &mut [u8],
    ) -> bool {
        let retained = self.scope.bus().retention_of(next);
        // It may be the peer's own value from an earlier session, and must not replace a newer one there.
        if retained.is_some_and(|it| it.is_relayed)
            && next.position.sequence <= self.replayed_through
            && wants.patterns().any(|pattern| pattern.matches(next.tag()))
        {
            return false;
        }
        let fits = |(tag, payload): &(&str, &[u8])| self.session.fits(tag.len(), payload.len());
        let Some((tag, payload)) = next.event.__parts(buffer).filter(fits) else {
            self.stats.too_large += 1;
            self.session.skip(Some(1));
            return false;
        };
        let (flow, offered) = self.session.send(1, self.inbox.room());
        let event = EventFrame {
            frames_sent: flow.frames_sent,
            offered,
            credit: flow.credit,
            tag,
            payload,
        };
        let is_retained = retained.is_some() && self.session.abilities().is_some();
        self.stats.sent += 1;
        self.renew_patience();
        self.is_turn_of_calls = true;
        let frame = if is_retained { Frame::Retained(event) } else { Frame::Event(event) };
        self.put(&frame, Trailer::Event(self.side(), self.session.progress().gaps as u8), true)
    }

    fn put(&mut self, frame: &Frame<'_>, trailer: Trailer, is_needed: bool) -> bool {
        self.unsent = 0..frame::encode(frame, &trailer, &mut self.output).unwrap_or(0);
        self.is_output_needed = is_needed;
        true
    }
}
