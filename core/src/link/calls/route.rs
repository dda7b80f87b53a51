//! The routes of a link, with their types hidden.

use core::task::{Context, Poll};

use postcard_schema::Schema;

use crate::bus::{Endpoint, hash_of_name};
use crate::link::frame::{ChannelSet, EndpointKey, Failure};
use crate::link::portable::key_of;
use crate::pattern::{Pattern, Patterns, sealed};
use crate::types::Ended;

pub(super) fn key_of_endpoint<Q: Schema, R: Schema>(endpoint: Endpoint<Q, R>) -> EndpointKey {
    let types = const { key_of::<(Q, R)>("call") };
    EndpointKey { name: hash_of_name(endpoint.name()).to_le_bytes(), types }
}

/// An endpoint that the peer may call. Each method ignores a channel that is another route's.
pub(in crate::link) trait Inbound {
    fn endpoint(&self) -> (&'static str, &EndpointKey);

    fn start(&mut self, channel: u8, request: &[u8]) -> Result<(), Failure>;

    /// Writes a reply to `buffer`, and returns its length.
    fn poll_reply(
        &mut self,
        channel: u8,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Result<usize, Failure>>;

    fn cancel(&mut self, channel: u8);
}

/// An endpoint whose calls go to the peer.
pub(in crate::link) trait Outbound {
    /// Takes the next call, writes its request to `buffer`, and returns the length. Given no channel,
    /// it turns all calls away.
    fn poll_request(
        &mut self,
        channel: Option<u8>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<(EndpointKey, usize)>;

    /// It ignores a channel that is another route's.
    fn finish(&mut self, channel: u8, outcome: Result<&[u8], Ended>);

    /// Drops the callers that have gone, and returns their channels.
    fn forget_gone(&mut self, cx: &mut Context<'_>) -> ChannelSet;
}

pub(in crate::link) enum Route<'a> {
    Inbound(&'a mut dyn Inbound),
    Outbound(&'a mut dyn Outbound),
}

type Visit<'a> = &'a mut dyn FnMut(Route<'_>);

pub(in crate::link) trait AsRoute {
    fn as_route(&mut self) -> Route<'_>;
}

pub(in crate::link) trait Routes {
    fn each(&mut self, visit: Visit<'_>);
}

impl dyn Routes + '_ {
    pub(super) fn each_inbound(&mut self, mut visit: impl FnMut(&mut dyn Inbound)) {
        self.each(&mut |route| {
            if let Route::Inbound(route) = route {
                visit(route);
            }
        });
    }

    pub(super) fn each_outbound(&mut self, mut visit: impl FnMut(&mut dyn Outbound)) {
        self.each(&mut |route| {
            if let Route::Outbound(route) = route {
                visit(route);
            }
        });
    }
}

/// A link's patterns. Its routes are inside them, so that they need neither a heap nor a type
/// parameter of their own.
pub(in crate::link) struct Routed<P> {
    patterns: P,
    each: fn(&mut P, Visit<'_>),
}

pub(in crate::link) struct WithRoute<P, R>(Routed<P>, R);

impl<P> Routed<P> {
    pub(in crate::link) fn new(patterns: P) -> Self {
        Self { patterns, each: |_, _| {} }
    }

    pub(in crate::link) fn and<R: AsRoute>(self, route: R) -> Routed<WithRoute<P, R>> {
        Routed {
            patterns: WithRoute(self, route),
            each: |WithRoute(earlier, route), visit| {
                earlier.each(visit);
                visit(route.as_route());
            },
        }
    }
}

impl<P> Routes for Routed<P> {
    fn each(&mut self, visit: Visit<'_>) {
        (self.each)(&mut self.patterns, visit);
    }
}

impl<P: Patterns> sealed::Many for Routed<P> {
    fn patterns(&self) -> impl Iterator<Item = Pattern<'_>> {
        self.patterns.patterns()
    }
}

impl<P: Patterns, R> sealed::Many for WithRoute<P, R> {
    fn patterns(&self) -> impl Iterator<Item = Pattern<'_>> {
        self.0.patterns()
    }
}
