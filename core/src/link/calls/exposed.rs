//! The peer's calls to one endpoint of this bus.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use postcard_schema::Schema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::route::{AsRoute, Inbound, Route, key_of_endpoint};
use crate::bus::{Bus, CallError, Endpoint, Host, OwnedCall};
use crate::link::frame::{EndpointKey, Failure};
use crate::types::{Ended, Error, decode};

pub(in crate::link) struct Exposed<H: Host, Q: 'static, R: 'static, const WINDOW: usize> {
    bus: Bus<H>,
    endpoint: Endpoint<Q, R>,
    key: EndpointKey,
    /// By their channels.
    calls: [Option<OwnedCall<H, Q, R>>; WINDOW],
}

impl<H: Host, Q: Schema, R: Schema, const WINDOW: usize> Exposed<H, Q, R, WINDOW> {
    pub(in crate::link) fn new(bus: &Bus<H>, endpoint: Endpoint<Q, R>) -> Self {
        Self {
            bus: bus.clone(),
            endpoint,
            key: key_of_endpoint(endpoint),
            calls: [const { None }; WINDOW],
        }
    }
}

impl<H: Host, Q: DeserializeOwned, R: Serialize, const WINDOW: usize> AsRoute
    for Exposed<H, Q, R, WINDOW>
{
    fn as_route(&mut self) -> Route<'_> {
        Route::Inbound(self)
    }
}

impl<H: Host, Q: DeserializeOwned, R: Serialize, const WINDOW: usize> Inbound
    for Exposed<H, Q, R, WINDOW>
{
    fn endpoint(&self) -> (&'static str, &EndpointKey) {
        (self.endpoint.name(), &self.key)
    }

    fn start(&mut self, channel: u8, request: &[u8]) -> Result<(), Failure> {
        let request = decode(request).map_err(|_| Failure::WrongTypes)?;
        let call = self.bus.start_owned_call(self.endpoint, request).map_err(failure_of)?;
        self.calls[usize::from(channel)] = Some(call);
        Ok(())
    }

    fn poll_reply(
        &mut self,
        channel: u8,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Result<usize, Failure>> {
        let Some(call) = &mut self.calls[usize::from(channel)] else { return Poll::Pending };
        let outcome = ready!(Pin::new(call).poll(cx)).map_err(failure_of);
        self.cancel(channel);
        Poll::Ready(outcome.and_then(|reply| {
            postcard::to_slice(&reply, buffer)
                .map(|bytes| bytes.len())
                .map_err(|_| Failure::TooLarge)
        }))
    }

    fn cancel(&mut self, channel: u8) {
        self.calls[usize::from(channel)] = None;
    }
}

/// The end of a scope or of this bus is not passed on, since the caller would take it for its own.
fn failure_of<Q>(CallError { error, request, .. }: CallError<Q>) -> Failure {
    match (error, request) {
        (Error::Ended(Ended::WrongTypes), _) => Failure::WrongTypes,
        (Error::Ended(_), Some(_)) => Failure::Unheard,
        (Error::Ended(_), None) => Failure::Unanswered,
        _ => Failure::Full,
    }
}
