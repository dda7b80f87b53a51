//! Requests by key: replies that find their caller by a number, with no tag and no event.
//!
//! A request is a wait with no patterns, which gives it its deadline, its owner and its place in
//! reports. Its value goes through the table, whose lock is always taken before the bus's.

mod table;

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use futures_core::FusedFuture;

use self::table::Table;
use super::guarded::Guarded;
use super::host::Host;
use super::listening::ready_now;
use super::scope::Scope;
use crate::bus::ticked::Ticked;
use crate::pattern::Pattern;
use crate::router::{WaitKey, wake};
use crate::types::sizes::SLOTS_MAX;
use crate::types::{Deadline, Ended, Error, Quantity};

impl<H: Host> Scope<H> {
    /// Opens a table for up to `capacity` requests at a time. Its memory is reserved now.
    ///
    /// It takes a scope inside this one, and each pending request takes a wait's slot.
    ///
    /// # Errors
    /// If there is no room for that scope or no memory for the table, `capacity` is zero, or this
    /// scope or the bus has ended.
    #[cfg(feature = "alloc")]
    pub fn requests<T>(&self, capacity: usize) -> Result<Requests<H, T>, Error> {
        let requests = Requests::open(self, capacity)?;
        requests.table.with(Table::reserve).map_err(|_| Error::OutOfMemory)?;
        Ok(requests)
    }

    /// Opens a table that has room for `N` requests inside it, and so needs no heap.
    ///
    /// # Errors
    /// If there is no room for its scope, `N` is zero, or this scope or the bus has ended.
    pub fn inline_requests<T, const N: usize>(&self) -> Result<Requests<H, T, N>, Error> {
        Requests::open(self, N)
    }
}

/// The pending requests of a client that multiplexes one connection. Replies are of any type `T`.
///
/// It comes from `Scope::requests` or [`Scope::inline_requests`], and is shared by reference.
/// Nothing in it allocates. For replies that come as events, use [`Scope::request`].
///
/// ```
/// use std::time::Duration;
/// use tagbus_std::{Block, Bus, Limits};
///
/// let bus: Bus = Bus::new(Limits::default());
/// let connection = bus.scope("connection")?;
/// let pending = connection.requests(100)?;
///
/// // The caller sends `id` with its request.
/// let (id, response) = pending.start(Duration::from_secs(5))?;
/// // The read loop finds it in the reply.
/// pending.finish(id, "pong")?;
/// assert_eq!(response.block(), Ok("pong")); // or `response.await`
///
/// assert_eq!(pending.finish(id, "again").unwrap_err().value, "again");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Ids
/// An id is a slot of the table, with the count of all that the bus has ever started above it. It
/// cannot recur before the bus has started 2<sup>64</sup> / `capacity` more scopes and listeners, with
/// `capacity` rounded up to a power of two. For 1,024, at a million a second, that is 570 years, and ids
/// are exact in JavaScript for the first 100 days.
///
/// That holds across tables of one capacity on one bus, so a reply from an old connection cannot
/// finish a request on the next. A new bus counts from the start again.
#[must_use = "dropping the table ends its requests"]
pub struct Requests<H: Host, T, const N: usize = 0> {
    scope: Scope<H>,
    table: Guarded<Table<T, N>>,
}

impl<H: Host, T, const N: usize> Requests<H, T, N> {
    fn open(owner: &Scope<H>, capacity: usize) -> Result<Self, Error> {
        if capacity == 0 {
            return Err(Error::Zero { what: Quantity::Requests });
        }
        Error::check_size(Quantity::Requests, capacity, SLOTS_MAX)?;
        Ok(Self { scope: owner.scope("requests")?, table: Guarded::new(Table::new(capacity)) })
    }

    /// Starts a request, and returns its id and the future of its reply.
    ///
    /// It is pending from this call on, so the reply cannot come too early.
    ///
    /// # Errors
    /// If the table or the bus has no room, or either has ended.
    #[inline]
    pub fn start(
        &self,
        deadline: impl Into<Deadline>,
    ) -> Result<(u64, Response<'_, H, T, N>), Error> {
        let wait = self.scope.register_wait([Pattern::ALL; 0], None, Ticked::of::<H>(deadline))?;
        let inserted = self.table.with(|table| table.insert(wait));
        let id = inserted.inspect_err(|_| self.scope.bus.release(wait))?;
        Ok((id, Response { requests: self, id, wait: Some(wait), has_waited: false }))
    }

    /// Gives a request its reply. That stays readable even if the table is closed next.
    ///
    /// # Errors
    /// Hands the value back unless `id` is pending. The request may have been finished, have ended
    /// or have been dropped, or there may never have been one.
    #[inline]
    pub fn finish(&self, id: u64, value: T) -> Result<(), Unexpected<T>> {
        let end = |wait| {
            self.scope.bus.host.lock(|state| {
                *state.router.has_news() = true;
                state.router.cancel_if_listening(wait)
            })
        };
        let finished = self.table.with(|table| table.finish(id, value, end));
        finished.map(wake).map_err(|value| Unexpected { id, value })
    }

    /// Ends every pending request with [`Ended::Closed`] and refuses new ones, as closing the scope
    /// around the table would. Call it when the connection ends.
    pub fn close(&self) {
        self.scope.close();
    }
}

impl<H: Host, T, const N: usize> fmt::Debug for Requests<H, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Requests").field(&self.scope).finish()
    }
}

/// A request's reply, or the reason that there is none. It comes from [`Requests::start`].
///
/// Like a [`Wait`](crate::Wait), it is never ready again once its outcome has been taken.
///
/// # Cancel safety
/// Dropping it frees its slot and any reply that it was given. A later reply is [`Unexpected`].
#[must_use = "dropping a response cancels its request"]
pub struct Response<'a, H: Host, T, const N: usize = 0> {
    requests: &'a Requests<H, T, N>,
    id: u64,
    /// `None` once the outcome has been taken.
    wait: Option<WaitKey>,
    has_waited: bool,
}

impl<H: Host, T, const N: usize> Response<'_, H, T, N> {
    /// The reply, or `None` if there is no outcome yet. The outcome is given once, and `None` for
    /// ever after.
    ///
    /// # Errors
    /// The reason that there will be no reply.
    pub fn try_take(&mut self) -> Result<Option<T>, Ended> {
        ready_now(self.poll_take(None))
    }

    #[inline]
    fn poll_take(&mut self, waker: Option<&Waker>) -> Poll<Result<T, Ended>> {
        let (Some(wait), Requests { scope, table }) = (self.wait, self.requests) else {
            return Poll::Pending;
        };
        // Each poll asks first where it is likely to find its answer, and so takes one lock.
        if core::mem::replace(&mut self.has_waited, true)
            && let Some(value) = table.with(|table| table.take(self.id))
        {
            self.wait = None;
            return Poll::Ready(Ok(value));
        }
        let reason = core::task::ready!(scope.bus.poll(wait, waker, |it, key| it.take_end(key)));
        self.wait = None;
        // A wait that `finish` has ended looks closed, and the table has its value by then.
        Poll::Ready(table.with(|table| table.remove(self.id)).ok_or(reason))
    }
}

impl<H: Host, T, const N: usize> Future for Response<'_, H, T, N> {
    type Output = Result<T, Ended>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        H::cooperate(cx, |cx| self.poll_take(Some(cx.waker())))
    }
}

impl<H: Host, T, const N: usize> FusedFuture for Response<'_, H, T, N> {
    fn is_terminated(&self) -> bool {
        self.wait.is_none()
    }
}

impl<H: Host, T, const N: usize> Drop for Response<'_, H, T, N> {
    #[inline]
    fn drop(&mut self) {
        if let Some(wait) = self.wait {
            self.requests.scope.bus.release(wait);
            drop(self.requests.table.with(|table| table.remove(self.id)));
        }
    }
}

impl<H: Host, T, const N: usize> fmt::Debug for Response<'_, H, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Response").field(&self.id).finish()
    }
}

/// A reply for which no request is pending, handed back by [`Requests::finish`].
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unexpected<T> {
    /// The id that it came with.
    pub id: u64,
    /// The reply, untouched.
    pub value: T,
}

impl<T> fmt::Debug for Unexpected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unexpected").field("id", &self.id).finish_non_exhaustive()
    }
}

impl<T> fmt::Display for Unexpected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no request with id {} is pending; the reply is late, repeated or stray", self.id)
    }
}

impl<T> core::error::Error for Unexpected<T> {}

#[cfg(feature = "defmt")]
impl<T> defmt::Format for Unexpected<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Unexpected({=u64})", self.id);
    }
}
