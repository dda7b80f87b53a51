//! Which calls are under way in each direction.
//!
//! Each status says which of our calls we await, and which of the peer's we are working on. That
//! cancels a call, and shows up a lost frame, with no frame that has to get through. A channel is used
//! again only once the peer is known to be done with it, so a reply cannot be taken for a later call's.

use core::task::{Context, Poll};

use super::route::Routes;
use crate::link::frame::{ChannelSet, EndpointKey, Failure, Progress};
use crate::types::Ended;

pub(in crate::link) const CHANNELS_MAX: usize = ChannelSet::BITS as usize;

/// A frame to send, with the length of what has been written to the buffer.
pub(in crate::link) enum Outgoing {
    Call(EndpointKey, usize),
    Reply(Result<usize, Failure>),
}

pub(in crate::link) struct Channels<const WINDOW: usize> {
    /// Our calls that the peer may still have, and those of them whose callers are still there.
    in_use: ChannelSet,
    awaited: ChannelSet,
    /// The `frames_sent` of each one's frame.
    sent_in: [u16; WINDOW],
    /// The peer's calls that we have yet to answer, and the answers of those that could not start.
    working: ChannelSet,
    refusals: [Option<Failure>; WINDOW],
    /// The outbound routes take turns, and this many have had theirs.
    turn: usize,
}

fn members(set: ChannelSet) -> impl Iterator<Item = u8> {
    (0..ChannelSet::BITS - set.leading_zeros())
        .filter(move |bit| set & 1 << bit != 0)
        .map(|bit| bit as u8)
}

impl<const WINDOW: usize> Channels<WINDOW> {
    pub(in crate::link) const fn new() -> Self {
        Self {
            in_use: 0,
            awaited: 0,
            sent_in: [0; WINDOW],
            working: 0,
            refusals: [None; WINDOW],
            turn: 0,
        }
    }

    pub(in crate::link) fn is_busy(&self) -> bool {
        self.working | self.awaited != 0
    }

    pub(in crate::link) fn add_to(&self, progress: Progress) -> Progress {
        Progress { awaited: self.awaited, working: self.working, ..progress }
    }

    /// Starts a call from the peer. Returns the endpoint's name if the peer has other types for it.
    pub(in crate::link) fn handle_call(
        &mut self,
        routes: &mut dyn Routes,
        channel: u8,
        key: &EndpointKey,
        request: &[u8],
    ) -> Option<&'static str> {
        self.cancel(routes, 1 << channel);
        let mut found = None;
        routes.each_inbound(|route| {
            let (name, ours) = route.endpoint();
            if found.is_none() && ours.name == key.name {
                let agrees = ours.types == key.types;
                found = Some((
                    name,
                    if agrees { route.start(channel, request) } else { Err(Failure::WrongTypes) },
                ));
            }
        });
        self.working |= 1 << channel;
        self.refusals[usize::from(channel)] = found.map_or(Some(Failure::Unheard), |it| it.1.err());
        found.filter(|it| it.1 == Err(Failure::WrongTypes)).map(|it| it.0)
    }

    /// Ends one of our calls, which the peer is done with.
    pub(in crate::link) fn finish(
        &mut self,
        routes: &mut dyn Routes,
        channel: u8,
        outcome: Result<&[u8], Ended>,
    ) {
        self.in_use &= !(1 << channel);
        self.awaited &= self.in_use;
        routes.each_outbound(|route| route.finish(channel, outcome));
    }

    /// Returns whether the peer has given up any calls, and so is to be told that their channels are free.
    pub(in crate::link) fn handle_progress(
        &mut self,
        routes: &mut dyn Routes,
        theirs: Progress,
        frames_sent: u16,
    ) -> bool {
        let unseen = frames_sent.wrapping_sub(theirs.frames_seen);
        for channel in members(self.in_use & !theirs.working) {
            // Any reply was sent before this status, so either it or the call has been lost.
            if frames_sent.wrapping_sub(self.sent_in[usize::from(channel)]) >= unseen {
                self.finish(routes, channel, Err(Ended::Unanswered));
            }
        }
        let given_up = self.working & !theirs.awaited;
        self.cancel(routes, given_up);
        given_up != 0
    }

    /// Returns whether any of our callers has gone, so that the peer is to be told.
    pub(in crate::link) fn forget_gone_callers(
        &mut self,
        routes: &mut dyn Routes,
        cx: &mut Context<'_>,
    ) -> bool {
        let before = self.awaited;
        if before != 0 {
            routes.each_outbound(|route| self.awaited &= !route.forget_gone(cx));
        }
        self.awaited != before
    }

    /// Ends all calls in both directions.
    pub(in crate::link) fn reset(&mut self, routes: &mut dyn Routes, reason: Ended) {
        members(self.in_use).for_each(|channel| self.finish(routes, channel, Err(reason)));
        self.cancel_work(routes);
    }

    /// Ends the peer's calls. It learns that from the next status that it gets.
    pub(in crate::link) fn cancel_work(&mut self, routes: &mut dyn Routes) {
        self.cancel(routes, self.working);
    }

    fn cancel(&mut self, routes: &mut dyn Routes, channels: ChannelSet) {
        for channel in members(self.working & channels) {
            routes.each_inbound(|route| route.cancel(channel));
        }
        self.working &= !channels;
    }

    /// The next reply or call, with its channel. The peer takes `limit` calls at a time, and
    /// `frames_sent` is what the frame will have.
    pub(in crate::link) fn poll_next(
        &mut self,
        routes: &mut dyn Routes,
        cx: &mut Context<'_>,
        (limit, frames_sent): (u8, u16),
        buffer: &mut [u8],
    ) -> Option<(u8, Outgoing)> {
        // Replies go first. They cannot keep calls out for long, since each has had to come in.
        if let Some((channel, outcome)) = self.poll_reply(routes, cx, buffer) {
            self.working &= !(1 << channel);
            return Some((channel, Outgoing::Reply(outcome)));
        }
        let channel = Some(self.in_use.trailing_ones() as u8).filter(|&free| free < limit);
        if channel.is_none() && limit > 0 {
            return None;
        }
        let (key, len) = self.poll_request(routes, cx, channel, buffer)?;
        let channel = channel?;
        self.in_use |= 1 << channel;
        self.awaited |= 1 << channel;
        self.sent_in[usize::from(channel)] = frames_sent;
        Some((channel, Outgoing::Call(key, len)))
    }

    fn poll_reply(
        &mut self,
        routes: &mut dyn Routes,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Option<(u8, Result<usize, Failure>)> {
        members(self.working).find_map(|channel| {
            let mut outcome = self.refusals[usize::from(channel)].take().map(Err);
            routes.each_inbound(|route| {
                if let Poll::Ready(ready) = route.poll_reply(channel, cx, buffer) {
                    outcome = Some(ready);
                }
            });
            Some((channel, outcome?))
        })
    }

    fn poll_request(
        &mut self,
        routes: &mut dyn Routes,
        cx: &mut Context<'_>,
        channel: Option<u8>,
        buffer: &mut [u8],
    ) -> Option<(EndpointKey, usize)> {
        let mut found = None;
        for places in [self.turn..usize::MAX, 0..self.turn] {
            let mut place = 0;
            routes.each_outbound(|route| {
                if found.is_none()
                    && places.contains(&place)
                    && let Poll::Ready(request) = route.poll_request(channel, cx, buffer)
                {
                    (found, self.turn) = (Some(request), place + 1);
                }
                place += 1;
            });
        }
        found
    }
}
