//! The stream of matching events.

use core::fmt;
use core::future::poll_fn;
use core::mem::{forget, replace};
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

use futures_core::{FusedStream, Stream};

use super::host::Host;
use super::listening::{Listening, ready_now};
use super::scope::Scope;
use super::ticked::Ticked;
use super::trace::trace;
use crate::arena::{Arenas, fill};
use crate::pattern::{AsPattern, Filter, Patterns};
use crate::router::{Read, Received, SubscriptionKey};
use crate::store::Staged;
use crate::types::{
    Deadline, Delivery, Ended, Error, Gap, Instant, Pool, Position, Priority, Queue, QueueStats,
    RecvError,
};

impl<H: Host> Scope<H> {
    /// Subscribes, from this call on, to the events that match one of `patterns`.
    ///
    /// `queue` is a [`Queue`], or just the number of events that may wait to be read.
    ///
    /// # Errors
    /// If there is no room, a pattern is too long, a bound is zero, or the scope or the bus
    /// has ended.
    pub fn subscribe(
        &self,
        patterns: impl Patterns,
        queue: impl Into<Queue>,
    ) -> Result<Subscription<H>, Error> {
        self.start_subscription(patterns, None, queue.into())
    }

    /// Like [`subscribe`](Self::subscribe). Events that fail `filter` take no room in the
    /// queue and do not count as lost.
    ///
    /// # Errors
    /// As for [`subscribe`](Self::subscribe).
    pub fn subscribe_where(
        &self,
        patterns: impl Patterns,
        filter: &Filter<H::Event>,
        queue: impl Into<Queue>,
    ) -> Result<Subscription<H>, Error> {
        self.start_subscription(patterns, Some(filter), queue.into())
    }

    fn start_subscription(
        &self,
        patterns: impl Patterns,
        filter: Option<&Filter<H::Event>>,
        queue: Queue,
    ) -> Result<Subscription<H>, Error> {
        let key = (self.bus).register(Ticked::NEVER, |router, deadline| {
            router.subscribe(self.id, &patterns, filter, queue, deadline)
        })?;
        Ok(Subscription { slot: Listening::new(&self.bus, Some(key)), ended: None, reader: 0 })
    }
}

/// Matching events in the order of publishing, with a [`Gap`] wherever some are missing.
///
/// It comes from [`Scope::subscribe`]. As a [`Stream`] it stops when the subscription has
/// ended and all is read; [`ended`](Self::ended) then says why.
///
/// ```
/// use tagbus_std::{Block, Bus, Event, Limits, Pattern, RecvError};
///
/// let bus = Bus::new(Limits::default());
/// let mut readings = bus.subscribe(Pattern::glob("sensor/*"), 2)?;
/// for reading in 1..=5 {
///     bus.publish(Event::new("sensor/7", reading))?;
/// }
/// bus.shutdown();
///
/// let mut lines = Vec::new();
/// loop {
///     match readings.recv().block() { // or `.await`
///         Ok(reading) => lines.push(reading.payload().to_string()),
///         Err(RecvError::Gap(gap)) => lines.push(gap.to_string()),
///         Err(RecvError::Ended(_)) => break,
///     }
/// }
/// assert_eq!(lines, ["3 events were lost", "4", "5"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Cancel safety
/// Every way of receiving is cancel safe: an event leaves the queue only in the poll that
/// returns it. Dropping the subscription itself drops what is queued.
#[must_use = "dropping a subscription cancels it"]
pub struct Subscription<H: Host> {
    pub(super) slot: Listening<H, SubscriptionKey>,
    ended: Option<Ended>,
    /// The task that the router knows as its reader.
    reader: usize,
}

type Next<H> = Result<Delivery<<H as Host>::Event>, RecvError>;

impl<H: Host> Subscription<H> {
    /// Waits for the next event.
    ///
    /// # Errors
    /// A gap, after which the subscription goes on, or the reason that it ended.
    ///
    /// # Cancel safety
    /// An event leaves the queue only in the poll that returns it.
    #[inline]
    pub fn recv(&mut self) -> impl Future<Output = Next<H>> + Unpin {
        poll_fn(
            #[cfg_attr(feature = "alloc", inline(always))]
            |cx| self.poll_recv(cx),
        )
    }

    /// [`recv`](Self::recv), for those who write their own futures.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Next<H>> {
        self.note_reader(cx.waker());
        if !cfg!(feature = "alloc") {
            return H::cooperate(cx, |cx| self.poll_in_general(Some(cx.waker())));
        }
        let mut next = Poll::Pending;
        let put = |it| forget(replace(&mut next, Poll::Ready(Ok(it))));
        let read = H::cooperate(
            cx,
            #[inline(always)]
            |cx| self.poll_at_once(Some(cx.waker()), put),
        );
        if read == Poll::Ready(Read::Other) {
            return self.poll_in_general(Some(cx.waker()));
        }
        next
    }

    /// The next event, or `None` if there is none yet.
    ///
    /// # Errors
    /// As for [`recv`](Self::recv).
    #[cfg_attr(feature = "alloc", inline(always))]
    pub fn try_recv(&mut self) -> Result<Option<Delivery<H::Event>>, RecvError> {
        let mut next = None;
        if self.poll_at_once(None, |it| fill(&mut next, it)) == Poll::Ready(Read::Other) {
            return ready_now(self.poll_in_general(None));
        }
        Ok(next)
    }

    /// Waits for an event, then adds to `batch` those that are queued, up to `limit`, and
    /// returns how many. It takes the lock far less often than [`recv`](Self::recv) would.
    ///
    /// # Errors
    /// A batch stops short of a gap or the end, and the next call reports that.
    ///
    /// # Cancel safety
    /// Events are added to `batch` only in the poll that completes.
    pub fn recv_many(
        &mut self,
        batch: &mut impl Extend<Delivery<H::Event>>,
        limit: usize,
    ) -> impl Future<Output = Result<usize, RecvError>> + Unpin {
        poll_fn(move |cx| {
            self.note_reader(cx.waker());
            H::cooperate(cx, |cx| self.poll_many(Some(cx.waker()), batch, limit))
        })
    }

    /// Like [`recv_many`](Self::recv_many), but returns 0 if there is no event yet.
    ///
    /// # Errors
    /// As for [`recv_many`](Self::recv_many).
    pub fn try_recv_many(
        &mut self,
        batch: &mut impl Extend<Delivery<H::Event>>,
        limit: usize,
    ) -> Result<usize, RecvError> {
        ready_now(self.poll_many(None, batch, limit)).map(Option::unwrap_or_default)
    }

    /// Adds a pattern, for events published from now on and for history not yet read.
    /// Returns false if it is there already.
    ///
    /// # Errors
    /// If there is no room, the pattern is too long, or the subscription has ended.
    pub fn add_pattern(&self, pattern: impl AsPattern) -> Result<bool, Error> {
        let key = self.slot.key.ok_or(Ended::Closed)?;
        self.slot.bus.after_earlier_events(|router, _| router.add_pattern_now(key, &pattern))
    }

    /// Removes a pattern. Events that it has matched stay queued. Returns false if it was
    /// not there.
    ///
    /// # Errors
    /// If the subscription has ended.
    pub fn remove_pattern(&self, pattern: impl AsPattern) -> Result<bool, Error> {
        let key = self.slot.key.ok_or(Ended::Closed)?;
        self.slot.bus.after_earlier_events(|router, _| router.remove_pattern_now(key, &pattern))
    }

    /// Has the subscription end at `deadline`, with what it has queued still readable.
    /// Returns false if it has ended.
    pub fn set_deadline(&self, deadline: impl Into<Deadline>) -> bool {
        self.slot.set_deadline(deadline.into())
    }

    /// Sets what becomes of its backlog when the store runs out. Its own bounds apply as before,
    /// and one that [holds](crate::Overflow::Hold) is never evicted from anyway.
    ///
    /// # Errors
    /// If the subscription has ended, or the storage has no `holding_patterns`.
    pub fn set_priority(&self, priority: Priority) -> Result<(), Error> {
        let key = self.slot.key.ok_or(Ended::Closed)?;
        self.slot.bus.after_earlier_events(|router, _| {
            router.stepped_for(Pool::HoldingPatterns)?.set_priority(key, priority)
        })
    }

    /// Changes its [bound in bytes](crate::Queue::bytes) for the events to come. A server can so
    /// bound a client only while its socket is full. One that [holds](crate::Overflow::Hold) keeps its bound.
    ///
    /// # Errors
    /// As for [`set_priority`](Self::set_priority).
    pub fn set_bytes(&self, bytes: usize) -> Result<(), Error> {
        let key = self.slot.key.ok_or(Ended::Closed)?;
        self.slot.bus.after_earlier_events(|router, _| {
            router.stepped_for(Pool::HoldingPatterns)?.set_bytes(key, bytes)
        })
    }

    /// Its counters, unless its scope has been closed.
    pub fn stats(&self) -> Option<QueueStats> {
        self.slot.bus.run(|router| router.queue_stats(self.slot.key?))
    }

    /// Why it ended, once it has been read to the end.
    pub fn ended(&self) -> Option<Ended> {
        self.ended
    }

    /// When it stopped listening, if a deadline or the shutdown stopped it.
    pub fn ended_at(&self) -> Option<Instant> {
        self.slot.bus.run(|router| router.ended_at(self.slot.key?))
    }

    /// Where it has read to. A subscription that starts [after](Queue::after) this position gets
    /// the same events next, and none of the gaps that this one has reported.
    ///
    /// It is `None` if a gap comes next or a retained event may, or the subscription has ended and has nothing queued.
    pub fn position(&self) -> Option<Position> {
        self.slot.bus.run(|router| router.read_position(self.slot.key?))
    }

    /// Tells the router which task reads it, so that a send from that task cannot wait for ever.
    #[inline]
    fn note_reader(&mut self, waker: &Waker) {
        let task = waker.data().addr();
        if <H::Storage as Arenas>::PARTS.pressure && task != self.reader {
            self.change_reader(task);
        }
    }

    #[cold]
    fn change_reader(&mut self, task: usize) {
        self.reader = task;
        if let Some(key) = self.slot.key {
            self.slot.bus.host.lock(|state| state.router.known_stepped().note_reader(key, task));
        }
    }

    #[inline]
    fn poll_at_once(
        &self,
        waker: Option<&Waker>,
        put: impl FnOnce(Delivery<H::Event>),
    ) -> Poll<Read> {
        let Some(key) = self.slot.key else { return Poll::Pending };
        self.slot.bus.try_reading(
            waker,
            #[inline(always)]
            |router, parking| router.recv_or_park(key, parking, put),
        )
    }

    #[cfg_attr(feature = "alloc", inline(never))]
    fn poll_in_general(&mut self, waker: Option<&Waker>) -> Poll<Next<H>> {
        loop {
            let received = self.slot.poll(waker, |router, key| router.recv(key));
            if let Some(next) = outcome_of(received, &mut self.ended) {
                return next;
            }
        }
    }

    fn poll_many(
        &mut self,
        waker: Option<&Waker>,
        batch: &mut impl Extend<Delivery<H::Event>>,
        limit: usize,
    ) -> Poll<Result<usize, RecvError>> {
        let (Some(key), 1..) = (self.slot.key, limit) else {
            return Poll::Ready(Ok(0));
        };
        let mut taken = Taken { staged: Staged::new(), batch };
        let mut count = 0;
        loop {
            self.slot.bus.run(|router| router.recv_queued(key, limit - count, &mut taken.staged));
            let may_have_more = taken.staged.room() == 0;
            count += taken.staged.hand_over(taken.batch);
            if count == 0 {
                // A gap, the end, history, or nothing yet.
                taken.batch.extend([ready!(self.poll_in_general(waker))?]);
                return Poll::Ready(Ok(1));
            } else if !may_have_more || count == limit {
                return Poll::Ready(Ok(count));
            }
        }
    }
}

/// What a reader is told, unless the router is busy. `ended` keeps the first reason that it meets.
#[inline]
pub(super) fn outcome_of<E>(
    received: Received<E>,
    ended: &mut Option<Ended>,
) -> Option<Poll<Result<Delivery<E>, RecvError>>> {
    Some(Poll::Ready(match received {
        Received::Event(delivery) => Ok(delivery),
        Received::Gap(gap) => {
            trace!(warn, %gap, "a reader has met a gap");
            Err(RecvError::Gap(gap))
        }
        Received::Ended(reason) => Err(RecvError::Ended(*ended.get_or_insert(reason))),
        Received::Empty => return Some(Poll::Pending),
        Received::Busy => return None,
    }))
}

/// The same as an item of a stream.
#[inline]
pub(super) fn stream_item<T>(next: Result<T, RecvError>) -> Option<Result<T, Gap>> {
    match next {
        Ok(delivery) => Some(Ok(delivery)),
        Err(RecvError::Gap(gap)) => Some(Err(gap)),
        Err(RecvError::Ended(_)) => None,
    }
}

/// If an event's `clone` panics, those taken before it still reach the caller.
struct Taken<'a, E, B: Extend<Delivery<E>>> {
    staged: Staged<E>,
    batch: &'a mut B,
}

impl<E, B: Extend<Delivery<E>>> Drop for Taken<'_, E, B> {
    #[inline]
    fn drop(&mut self) {
        if !self.staged.is_empty() {
            self.staged.hand_over(self.batch);
        }
    }
}

impl<H: Host> Stream for Subscription<H> {
    type Item = Result<Delivery<H::Event>, Gap>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_recv(cx).map(stream_item)
    }
}

impl<H: Host> FusedStream for Subscription<H> {
    fn is_terminated(&self) -> bool {
        self.ended.is_some()
    }
}

impl<H: Host> fmt::Debug for Subscription<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.slot).finish()
    }
}
