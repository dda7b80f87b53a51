//! Room that is taken ahead of an event, or for a program's own buffers.

use core::fmt;
use core::future::poll_fn;
use core::task::Poll;

use super::host::Host;
use super::listening::{Listening, ready_now};
use super::scope::Scope;
use super::send::Sending;
use super::waiting::Waiting;
use crate::router::{Ask, ReservationKey, ScopeId};
use crate::types::Error;

impl<H: Host> Scope<H> {
    /// Waits until there is room for an event of this weight, and keeps it for
    /// [`Reservation::send`]. So the event need not be built until it can go.
    ///
    /// It waits as [`send`](Self::send) does. Given the event's tag, it also waits for the holding
    /// subscriptions whose patterns match, and keeps a place in the one that has the fewest.
    ///
    /// ```
    /// use tagbus_std::{Block, Bus, Event, Limits};
    ///
    /// let bus = Bus::new(Limits::default());
    /// let scope = bus.scope("camera")?;
    ///
    /// let room = scope.permit("frame", 1 << 20).block()?;
    /// let pixels = vec![0u8; 1_000_000];
    /// room.send(Event::new("frame", pixels)).block()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for [`send`](Self::send), and if the weight is over the scope's quota.
    ///
    /// # Cancel safety
    /// Nothing is reserved until the poll that completes.
    pub async fn permit<'a>(
        &self,
        tag: impl Into<Option<&'a str>>,
        weight: usize,
    ) -> Result<Reservation<H>, Error> {
        self.wait_for(Ask { tag: tag.into(), bytes: weight, needs_evictable_room: false }).await
    }

    /// Sets aside `bytes` of [`Pool::EventBytes`](crate::Pool), so that one budget covers the
    /// stored events and, say, the half-read messages that will become events.
    ///
    /// Room is made as for an event: history goes, then the largest backlog, and if that is
    /// [protected](crate::Priority::Protected) this waits for its reader.
    ///
    /// # Errors
    /// As for [`permit`](Self::permit), and where that would wait because the store is full of
    /// what cannot be evicted.
    ///
    /// # Cancel safety
    /// Nothing is reserved until the poll that completes.
    pub async fn reserve(&self, bytes: usize) -> Result<Reservation<H>, Error> {
        self.wait_for(Ask { tag: None, bytes, needs_evictable_room: true }).await
    }

    /// Like [`reserve`](Self::reserve), but it never waits.
    ///
    /// # Errors
    /// As for [`reserve`](Self::reserve), and [`Error::Held`] where that would wait.
    pub fn try_reserve(&self, bytes: usize) -> Result<Reservation<H>, Error> {
        let ask = Ask { tag: None, bytes, needs_evictable_room: true };
        let attempt = Waiting::new(&self.bus, self.id)
            .attempt(|router, sender, deferred| router.reserve(sender, ask, None, deferred));
        at_once(attempt).map(|key| self.reservation(key))
    }

    /// Keeps an event counted against the budget after it has left the caller's queue, as while
    /// it is being written to a slow socket. The store counts it once, however many do this.
    ///
    /// # Errors
    /// As for [`try_reserve`](Self::try_reserve). Room is needed only if the event has left the
    /// store, so call this before [`consume`](crate::Peeked::consume) where you can.
    #[cfg(feature = "alloc")]
    pub fn reserve_for(
        &self,
        delivery: &crate::types::Delivery<H::Event>,
    ) -> Result<Reservation<H>, Error> {
        match self.bus.retry(|router, _| router.pin(self.id, delivery))? {
            Some(key) => Ok(self.reservation(key)),
            None => self.try_reserve(crate::types::Tagged::weight(&delivery.event)),
        }
    }

    async fn wait_for(&self, ask: Ask<'_>) -> Result<Reservation<H>, Error> {
        let mut waiting = Waiting::new(&self.bus, self.id);
        let key = poll_fn(|cx| {
            let waker = Some(cx.waker());
            waiting.attempt(|router, sender, deferred| router.reserve(sender, ask, waker, deferred))
        });
        key.await.map(|key| self.reservation(key))
    }

    fn reservation(&self, key: ReservationKey) -> Reservation<H> {
        Reservation(Reserved { slot: Listening::new(&self.bus, Some(key)), scope: self.id })
    }
}

/// Room in the store, until this is used or dropped, or its scope is closed. It comes from
/// [`Scope::permit`] or [`Scope::reserve`].
///
/// It takes the slots of a wait and an event, and reports show it as a wait with an unread event.
#[must_use = "dropping a reservation gives the room back"]
pub struct Reservation<H: Host>(Reserved<H>);

struct Reserved<H: Host> {
    slot: Listening<H, ReservationKey>,
    scope: ScopeId,
}

impl<H: Host> Reservation<H> {
    /// Publishes an event in this room, ahead of the senders that are waiting for theirs.
    ///
    /// The future waits as that of [`Scope::send`] does, but only for what was not reserved:
    /// more weight, or a place in another holding subscription.
    pub fn send(mut self, event: H::Event) -> Sending<H> {
        let waiting = self.waiting();
        self.0.slot.key = None;
        Sending::new(waiting, event)
    }

    /// Waits for room for `more` bytes, and adds them.
    ///
    /// It keeps the room that it has meanwhile. So several that grow at once can fill the store
    /// and wait for each other: let them take turns, or cap them with a quota.
    ///
    /// # Errors
    /// As for [`Scope::permit`]. The reservation is then as it was.
    ///
    /// # Cancel safety
    /// Nothing is added until the poll that completes.
    pub async fn grow(&mut self, more: usize) -> Result<(), Error> {
        let mut waiting = self.waiting();
        poll_fn(|cx| {
            let waker = Some(cx.waker());
            waiting.attempt(|router, sender, deferred| router.grow(sender, more, waker, deferred))
        })
        .await
    }

    /// Like [`grow`](Self::grow), but it never waits.
    ///
    /// # Errors
    /// As for [`Scope::try_reserve`]. The reservation is then as it was.
    pub fn try_grow(&mut self, more: usize) -> Result<(), Error> {
        at_once(
            self.waiting()
                .attempt(|router, sender, deferred| router.grow(sender, more, None, deferred)),
        )
    }

    fn waiting(&self) -> Waiting<H> {
        let mut waiting = Waiting::new(&self.0.slot.bus, self.0.scope);
        waiting.sender.reservation = self.0.slot.key;
        waiting
    }
}

/// The outcome of an attempt that had no waker, and so is never pending.
fn at_once<T>(attempt: Poll<Result<T, Error>>) -> Result<T, Error> {
    ready_now(attempt)?.ok_or(Error::Held)
}

impl<H: Host> fmt::Debug for Reservation<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reservation").field(&self.0.slot).finish()
    }
}
