//! The members of a work group.

use core::fmt;
use core::future::poll_fn;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use futures_core::{FusedStream, Stream};

use super::handle::Bus;
use super::host::Host;
use super::listening::ready_now;
use super::locking::SteppedOf;
use super::subscription::{Subscription, outcome_of, stream_item};
use super::ticked::Ticked;
use crate::router::{Goal, Handover, SubscriptionKey, WaitKey, wake};
use crate::types::{Delivery, Ended, Error, Gap, Pool, QueueStats, RecvError};

impl<H: Host> Subscription<H> {
    /// Makes this the subscription of a work group, and returns the group's first member.
    ///
    /// # Errors
    /// If there is no slot for a wait, or the scope or the bus has ended. Inline storage has room for
    /// groups only if it has some [`holding_patterns`](crate::Limits::holding_patterns).
    pub fn into_worker(mut self) -> Result<Worker<H>, Error> {
        let key = self.slot.key.ok_or(Ended::Closed)?;
        Worker::join(&self.slot.bus, key).inspect(|_| self.slot.key = None)
    }
}

/// A member of a work group. Each event of the group's one subscription goes to one member.
///
/// It comes from [`Subscription::into_worker`], and takes a wait's slot. Events stay in the group's queue
/// until a member asks, so one that leaves takes none with it. Those that are waiting take turns. The
/// subscription, with whatever is queued, lasts until the last member is dropped.
///
/// ```
/// use tagbus_std::{Bus, Event, Limits, Overflow, Queue};
///
/// let bus = Bus::new(Limits::default());
/// let mut first = bus.subscribe("job", Queue::new(100).overflow(Overflow::Hold))?.into_worker()?;
/// let mut second = first.try_clone()?;
///
/// bus.publish(Event::new("job", 1))?;
/// bus.publish(Event::new("job", 2))?;
/// assert_eq!(first.try_recv()?.map(|job| *job.payload()), Some(1));
/// assert_eq!(second.try_recv()?.map(|job| *job.payload()), Some(2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Cancel safety
/// An event leaves the queue only in the poll that returns it. In `select!`, prefer [`recv`](Self::recv)
/// to the [`Stream`], which cannot tell when it is no longer awaited and so keeps its turn.
#[must_use = "dropping the last worker cancels the subscription"]
pub struct Worker<H: Host> {
    bus: Bus<H>,
    keys: (SubscriptionKey, WaitKey),
    /// Its last poll found nothing.
    is_waiting: bool,
    ended: Option<Ended>,
}

type Next<H> = Result<Delivery<<H as Host>::Event>, RecvError>;

impl<H: Host> Worker<H> {
    fn join(bus: &Bus<H>, subscription: SubscriptionKey) -> Result<Self, Error> {
        let key = bus.register(Ticked::NEVER, |router, _| {
            router.stepped_for(Pool::HoldingPatterns)?.add_worker(subscription)
        })?;
        Ok(Self { bus: bus.clone(), keys: (subscription, key), is_waiting: false, ended: None })
    }

    /// Adds a member to the group.
    ///
    /// # Errors
    /// If there is no slot for a wait, or the scope or the bus has ended.
    pub fn try_clone(&self) -> Result<Self, Error> {
        Self::join(&self.bus, self.keys.0)
    }

    /// Waits for an event that no other member gets.
    ///
    /// # Errors
    /// A gap, which one member gets, or the reason that the subscription ended, which all do.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, and passes its turn to another member.
    #[inline]
    pub fn recv(&mut self) -> impl Future<Output = Next<H>> + Unpin {
        let mut turn = Turn(self);
        poll_fn(move |cx| turn.poll(cx))
    }

    /// The next event, or `None` if there is none yet.
    ///
    /// # Errors
    /// As for [`recv`](Self::recv).
    pub fn try_recv(&mut self) -> Result<Option<Delivery<H::Event>>, RecvError> {
        ready_now(self.poll_recv(None))
    }

    /// The counters of the whole group, unless its scope has been closed.
    pub fn stats(&self) -> Option<QueueStats> {
        self.bus.run(|router| router.queue_stats(self.keys.0))
    }

    /// Why the subscription ended, once this member has met the end.
    pub fn ended(&self) -> Option<Ended> {
        self.ended
    }

    #[inline]
    fn poll_recv(&mut self, waker: Option<&Waker>) -> Poll<Next<H>> {
        loop {
            let received = self.in_group(|router, it| router.recv_as_worker(self.keys, waker, it));
            if let Some(next) = outcome_of(received, &mut self.ended) {
                self.is_waiting = next.is_pending() && waker.is_some();
                return next;
            }
        }
    }

    #[inline]
    fn in_group<R>(&self, work: impl FnOnce(&mut SteppedOf<H>, &mut Handover) -> R) -> R {
        let mut handover = Handover::default();
        let (result, unfinished) = self.bus.host.lock(|state| {
            let goal = state.router.goal();
            let result = work(state.router.known_stepped(), &mut handover);
            (result, (!state.router.has_reached(goal)).then_some(goal.discarded))
        });
        wake(handover.next.take());
        if let Some(discarded) = unfinished {
            self.bus.catch_up(Goal { discarded, ..Goal::NOTHING });
        }
        result
    }
}

/// A worker's place among the idle, which it gives up when this is dropped.
struct Turn<'a, H: Host>(&'a mut Worker<H>);

impl<H: Host> Turn<'_, H> {
    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Next<H>> {
        H::cooperate(cx, |cx| self.0.poll_recv(Some(cx.waker())))
    }
}

impl<H: Host> Drop for Turn<'_, H> {
    #[inline]
    fn drop(&mut self) {
        if core::mem::take(&mut self.0.is_waiting) {
            self.0.in_group(|router, handover| router.stop_idling(self.0.keys.1, handover));
        }
    }
}

impl<H: Host> Drop for Worker<H> {
    fn drop(&mut self) {
        self.in_group(|router, handover| router.remove_worker(self.keys, handover));
    }
}

impl<H: Host> Unpin for Worker<H> {}

impl<H: Host> Stream for Worker<H> {
    type Item = Result<Delivery<H::Event>, Gap>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        H::cooperate(cx, |cx| self.poll_recv(Some(cx.waker()))).map(stream_item)
    }
}

impl<H: Host> FusedStream for Worker<H> {
    fn is_terminated(&self) -> bool {
        self.ended.is_some()
    }
}

impl<H: Host> fmt::Debug for Worker<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Worker").field(&self.keys.0).finish()
    }
}
