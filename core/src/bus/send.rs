//! Publishing that waits for holding subscriptions.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use futures_core::FusedFuture;

use super::listening::Listening;
use super::{Host, Scope};
use crate::router::{Origin, PublisherKey};
use crate::{Error, Position, Refused, ScopeId};

impl<H: Host> Scope<H> {
    /// Publishes an event, waiting while a full subscription [holds](crate::Overflow::Hold) it.
    ///
    /// While it waits it takes a wait's slot, and it gives up when this scope ends. Publishers
    /// that wait for one subscription are woken in turn, so keep polling this or drop it.
    ///
    /// # Errors
    /// The future hands the event back where [`Bus::publish`](crate::Bus::publish) would, unless
    /// it is only held; and if there is no slot to wait in, or the scope has ended.
    ///
    /// # Cancel safety
    /// If the future is dropped before it completes, the event has not been published.
    pub fn send(&self, event: H::Event) -> Sending<H> {
        Sending {
            parked: Listening::new(&self.bus, None),
            scope: self.id,
            origin: None,
            event: Some(event),
        }
    }
}

/// The position of a published event, or the event back. It comes from [`Scope::send`].
///
/// # Cancel safety
/// The event is published in the poll that completes, so if this is dropped earlier it was
/// not. [`into_event`](Self::into_event) gets it back.
#[must_use = "the event is not published until this is awaited"]
pub struct Sending<H: Host> {
    parked: Listening<H, PublisherKey>,
    scope: ScopeId,
    pub(crate) origin: Option<Origin>,
    event: Option<H::Event>,
}

impl<H: Host> Sending<H> {
    /// Gives up. Returns the event, unless the future has completed.
    pub fn into_event(self) -> Option<H::Event> {
        self.event
    }

    pub(crate) fn poll_send(&mut self, waker: &Waker) -> Poll<<Self as Future>::Output> {
        if self.event.is_none() {
            return Poll::Pending;
        }
        let Listening { bus, key: parked } = &mut self.parked;
        let (now, mut replaced) = (bus.host.now(), None);
        let attempt = bus.retry(|router, deferred| {
            router.advance(now);
            if let Some(key) = parked.take() {
                replaced = router.cancel(key).ok();
            }
            router.scope_ended(self.scope).map_or(Ok(()), Err)?;
            match router.publish_lent(&mut self.event, self.origin, deferred) {
                Err(Error::Held) => {
                    let key = *parked.insert(router.park_publisher(self.scope)?);
                    router.set_waker(key, waker);
                    Ok(Poll::Pending)
                }
                result => result.map(Poll::Ready),
            }
        });
        match attempt {
            Ok(poll) => poll.map(Ok),
            Err(error) => Poll::Ready(Err(Refused::from_lent(error, self.event.take()))),
        }
    }
}

/// The event is only ever moved, never pinned.
impl<H: Host> Unpin for Sending<H> {}

impl<H: Host> Future for Sending<H> {
    type Output = Result<Position, Refused<H::Event>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        H::cooperate(cx, |cx| self.poll_send(cx.waker()))
    }
}

impl<H: Host> FusedFuture for Sending<H> {
    fn is_terminated(&self) -> bool {
        self.event.is_none()
    }
}

impl<H: Host> fmt::Debug for Sending<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").field("scope", &self.scope).finish_non_exhaustive()
    }
}
