//! Counting a program's own buffers against the bus's byte budget.

use core::fmt;
use core::future::poll_fn;
use core::task::Poll;

use super::listening::Listening;
use super::{Host, Scope};
use crate::{Delivery, Error, WaitKey};

impl<H: Host> Scope<H> {
    /// Sets aside `bytes` of [`Pool::EventBytes`](crate::Pool), so that one budget covers the
    /// stored events and, say, the half-read messages that will become events.
    ///
    /// Room is made as for an event: history goes, then the largest backlog, and if that is
    /// [protected](crate::Priority::Protected) this waits for its reader.
    ///
    /// # Errors
    /// If the store is full of what cannot be evicted, there is no slot for a wait, or the
    /// scope or the bus has ended.
    ///
    /// # Cancel safety
    /// Nothing is reserved until the poll that completes.
    pub async fn reserve(&self, bytes: usize) -> Result<Reservation<H>, Error> {
        let mut parked = Listening::new(&self.bus, None);
        let attempts = poll_fn(|cx| {
            let mut replaced = None;
            let attempt = self.bus.retry(|router, deferred| {
                if let Some(key) = parked.key.take() {
                    replaced = router.cancel(key).ok();
                }
                match router.reserve(self.id, bytes, deferred) {
                    Err(Error::Held) => {
                        let key = *parked.key.insert(router.park_publisher(self.id)?);
                        router.set_waker(key, cx.waker());
                        Ok(None)
                    }
                    result => result.map(Some),
                }
            });
            attempt.transpose().map_or(Poll::Pending, Poll::Ready)
        });
        Ok(Reservation(Listening::new(&self.bus, Some(attempts.await?))))
    }

    /// Keeps an event counted against the budget after it has left the caller's queue, as while
    /// it is being written to a slow socket. It is counted once, however many do this.
    ///
    /// # Errors
    /// As for [`reserve`](Self::reserve), and [`Error::Held`] where that would wait. Room is
    /// needed only if the event has left the store, so call this before
    /// [`consume`](crate::Peeked::consume) where you can.
    pub fn reserve_for(&self, delivery: &Delivery<H::Event>) -> Result<Reservation<H>, Error> {
        let key =
            self.bus.retry(|router, deferred| router.reserve_for(self.id, delivery, deferred))?;
        Ok(Reservation(Listening::new(&self.bus, Some(key))))
    }
}

/// Room in the store, until this is dropped or its scope is closed. It comes from
/// [`Scope::reserve`] or [`Scope::reserve_for`].
///
/// It takes the slots of a wait and an event, and reports show it as a wait with an unread event.
#[must_use = "dropping a reservation gives the room back"]
pub struct Reservation<H: Host>(Listening<H, WaitKey>);

impl<H: Host> fmt::Debug for Reservation<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reservation").field(&self.0).finish()
    }
}
