//! Publishing that waits for room.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_core::FusedFuture;

use super::handle::Bus;
use super::host::Host;
use super::scope::Scope;
use super::subscription::Subscription;
use super::waiting::Waiting;
use crate::arena::Storage;
use crate::router::{Patience, Router, SubscriptionKey};
use crate::types::{Deadline, Pool, Position, Refused, Tagged};

/// The polls in one turn of a task, in both adapters' [`Host::cooperate`].
const POLLS_PER_TURN: usize = 128;

/// The most weight that a task sends in one turn. It is about what a socket takes at once.
const TURN_BYTES_MAX: usize = 256 << 10;

impl<H: Host> Scope<H> {
    /// Publishes an event, and waits for room if there is none: in a subscription that
    /// [holds](crate::Overflow::Hold) publishers, or in the store.
    ///
    /// Senders get room in the order in which they began to wait, so keep polling this or drop it.
    /// While it waits it takes a wait's slot, and it gives up when this scope ends or at its
    /// [`deadline`](Sending::deadline). A task that sends without a pause lets the readers run
    /// before it has filled much of the store.
    ///
    /// # Errors
    /// The future hands the event back if it is too large, there is no slot to wait in, or the
    /// scope or the bus has ended.
    ///
    /// Unless [`deadline`](Sending::deadline) is called, it also fails with
    /// [`Deadlock`](crate::Error::Deadlock) if the subscription in its way goes unread for 30
    /// seconds and is its own: this task was the last to await it, or no task has and it is in
    /// this scope.
    ///
    /// # Cancel safety
    /// If the future is dropped before it completes, the event has not been published.
    pub fn send(&self, event: H::Event) -> Sending<H> {
        Sending::new(Waiting::new(&self.bus, self.id), event)
    }
}

/// The position of a published event, or the event back. It comes from [`Scope::send`].
///
/// # Cancel safety
/// The event is published in the poll that completes, so if this is dropped earlier it was
/// not. [`into_event`](Self::into_event) gets it back.
#[must_use = "the event is not published until this is awaited"]
pub struct Sending<H: Host> {
    room: OwnRoom<H>,
    except: Option<SubscriptionKey>,
    is_retained: bool,
    event: Option<H::Event>,
}

/// A sender that owns its reservation, if it has one.
struct OwnRoom<H: Host>(Waiting<H>);

impl<H: Host> OwnRoom<H> {
    fn give_back(&mut self) {
        if let Some(reservation) = self.0.sender.reservation.take() {
            self.0.bus.release(reservation);
        }
    }
}

impl<H: Host> Drop for OwnRoom<H> {
    fn drop(&mut self) {
        self.give_back();
    }
}

impl<H: Host> Sending<H> {
    pub(super) fn new(waiting: Waiting<H>, event: H::Event) -> Self {
        Self { room: OwnRoom(waiting), except: None, is_retained: false, event: Some(event) }
    }

    /// Gives up with [`Ended::TimedOut`](crate::Ended::TimedOut) if there is no room by `deadline`.
    /// With `None` it waits for as long as its scope lasts, whoever is in its way.
    pub fn deadline(mut self, deadline: impl Into<Deadline>) -> Self {
        let waiting = &mut self.room.0;
        let deadline = Bus::<H>::resolve(deadline.into(), waiting.bus.host.now());
        waiting.sender.patience = Patience::Until(deadline);
        self
    }

    /// Keeps the event from one subscription on this bus, which then cannot hold it either.
    /// A bridge uses this so that an event does not go back the way that it came.
    pub fn except(mut self, subscription: &Subscription<H>) -> Self {
        self.except = subscription.slot.key;
        self
    }

    /// Also keeps the event as the last value of its tag, as [`Bus::publish_retained`] does.
    pub fn retained(mut self) -> Self {
        self.is_retained = true;
        self
    }

    /// Gives up. Returns the event, unless the future has completed.
    pub fn into_event(self) -> Option<H::Event> {
        self.event
    }
}

/// How many polls of a task's turn an event counts as. One turn may fill a sixteenth of the store,
/// and a quarter of the queue entries.
fn share_of_turn<E: Tagged, S: Storage>(router: &Router<E, S>, weight: usize) -> usize {
    let share = |amount: usize, turn: usize| amount / (turn / POLLS_PER_TURN).max(1);
    let limits = router.limits();
    let bytes = share(weight, TURN_BYTES_MAX.min(limits.event_bytes / 16));
    let entries = share(router.gauge(Pool::Subscriptions).used, limits.queue_entries / 4);
    bytes.max(entries).min(POLLS_PER_TURN)
}

/// The event is only ever moved, never pinned.
impl<H: Host> Unpin for Sending<H> {}

impl<H: Host> Future for Sending<H> {
    type Output = Result<Position, Refused<H::Event>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { room, except, is_retained, event } = self.get_mut();
        let Some(weight) = event.as_ref().map(Tagged::weight) else {
            return Poll::Pending;
        };
        let mut share = 0;
        let sent = core::task::ready!(H::cooperate(cx, |cx| {
            if except.is_none() && !*is_retained && room.0.sender.is_new() {
                let (bus, scope) = (&room.0.bus, room.0.sender.scope);
                let published = bus.try_publishing(|router, deferred, budget| {
                    router.stepped()?.is_timeless(scope).then_some(())?;
                    share = share_of_turn(router, weight);
                    bus.stamp(router);
                    router.stepped()?.publish_directly(event, deferred, budget)
                });
                if let Some(position) = published {
                    return Poll::Ready(Ok(position));
                }
            }
            room.0.attempt(|router, sender, deferred| {
                share = share_of_turn(router, weight);
                let place = is_retained
                    .then(|| router.stepped_to_retain()?.place_to_retain(event))
                    .transpose()?;
                let sent = router.send(sender, event, *except, cx.waker(), deferred)?;
                if let (Poll::Ready(_), Some(place)) = (sent, place) {
                    router.known_stepped().retain_newest(place, except.is_some());
                }
                Ok(sent)
            })
        }));
        room.give_back();
        // Once the turn is used up, the task's next send yields.
        _ = (1..share).all(|_| H::cooperate(cx, |_| Poll::Ready(())).is_ready());
        Poll::Ready(sent.map_err(|error| Bus::<H>::refuse(error, event.take())))
    }
}

impl<H: Host> FusedFuture for Sending<H> {
    fn is_terminated(&self) -> bool {
        self.event.is_none()
    }
}

impl<H: Host> fmt::Debug for Sending<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").field("scope", &self.room.0.sender.scope).finish_non_exhaustive()
    }
}
