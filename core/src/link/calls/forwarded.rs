//! This bus's calls to one endpoint of the peer.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use postcard_schema::Schema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::route::{AsRoute, Outbound, Route, key_of_endpoint};
use crate::bus::{Caller, Host, Server};
use crate::link::frame::{ChannelSet, EndpointKey};
use crate::types::{Ended, decode};

/// Calls that one poll turns away before it lets other tasks run.
const TURNED_AWAY_MAX: usize = 128;

pub(in crate::link) struct Forwarded<H: Host, Q, R, const WINDOW: usize> {
    server: Server<H, Q, R>,
    key: EndpointKey,
    /// By their channels.
    callers: [Option<Caller<H, R>>; WINDOW],
}

impl<H: Host, Q: Schema, R: Schema, const WINDOW: usize> Forwarded<H, Q, R, WINDOW> {
    pub(in crate::link) fn new(server: Server<H, Q, R>) -> Self {
        Self { key: key_of_endpoint(server.endpoint), server, callers: [const { None }; WINDOW] }
    }
}

impl<H: Host, Q, R, const WINDOW: usize> AsRoute for Forwarded<H, Q, R, WINDOW>
where
    Self: Outbound,
{
    fn as_route(&mut self) -> Route<'_> {
        Route::Outbound(self)
    }
}

impl<H: Host, Q, R, const WINDOW: usize> Outbound for Forwarded<H, Q, R, WINDOW>
where
    Q: Serialize + Send + 'static,
    R: DeserializeOwned + Send + 'static,
{
    fn poll_request(
        &mut self,
        channel: Option<u8>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<(EndpointKey, usize)> {
        for _ in 0..TURNED_AWAY_MAX {
            let Some((request, caller)) = ready!(Pin::new(&mut self.server.next()).poll(cx)) else {
                return Poll::Pending;
            };
            match channel.map(|channel| (channel, postcard::to_slice(&request, buffer))) {
                None => caller.fail(Ended::Unheard),
                Some((_, Err(_))) => caller.fail(Ended::TooLarge),
                Some((channel, Ok(bytes))) => {
                    self.callers[usize::from(channel)] = Some(caller);
                    return Poll::Ready((self.key, bytes.len()));
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn finish(&mut self, channel: u8, outcome: Result<&[u8], Ended>) {
        let Some(caller) = self.callers[usize::from(channel)].take() else { return };
        // The call has run, which `WrongTypes` would deny.
        match outcome.and_then(|reply| decode(reply).map_err(|_| Ended::Unanswered)) {
            Ok(reply) => caller.reply(reply),
            Err(reason) => caller.fail(reason),
        }
    }

    fn forget_gone(&mut self, cx: &mut Context<'_>) -> ChannelSet {
        let mut gone = 0;
        for (channel, place) in self.callers.iter_mut().enumerate() {
            if place.take_if(|caller| Pin::new(&mut caller.gone()).poll(cx).is_ready()).is_some() {
                gone |= 1 << channel;
            }
        }
        gone
    }
}
