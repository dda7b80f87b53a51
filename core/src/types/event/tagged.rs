//! What the router asks of an event, and what it hands to a listener.

use core::ops::Deref;

use crate::types::position::Position;
use crate::types::time::Instant;

/// A value that can be published.
///
/// The router stores it once. Each reader gets a clone, except the last, which gets the value
/// itself. These methods and `clone` run under the bus's lock: they must be quick, must not
/// call the bus, and must give the same answer every time.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event, since it has no tag",
    note = "publish it as the payload of an `Event`, or implement `Tagged` for it"
)]
pub trait Tagged: Clone {
    /// What patterns are matched against.
    fn tag(&self) -> &str;

    /// All the memory that the event keeps alive, in bytes. Byte budgets add these up.
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

/// An event that is nothing but its tag, which it borrows.
impl Tagged for &str {
    fn tag(&self) -> &str {
        self
    }
}

/// An event as a listener receives it. It dereferences to the event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery<E> {
    /// The event.
    pub event: E,
    /// Its place in the order of publishing. [`Queue::after`](crate::Queue::after) resumes from it.
    pub position: Position,
    pub(crate) at: Instant,
    /// Where it was stored, and may still be.
    #[cfg(feature = "alloc")]
    pub(crate) slot: crate::types::sizes::Count,
}

impl<E> Delivery<E> {
    /// A delivery that has been on no bus, for testing the code that handles them. It counts as
    /// published at [`Instant::ZERO`].
    ///
    /// ```
    /// # use tagbus_core::{Delivery, Position};
    /// let delivery = Delivery::from_event("door/open", Position { epoch: 0, sequence: 1 });
    /// assert_eq!(delivery.event, "door/open");
    /// ```
    pub const fn from_event(event: E, position: Position) -> Self {
        Self {
            event,
            position,
            at: Instant::ZERO,
            #[cfg(feature = "alloc")]
            slot: crate::types::sizes::SLOTS_MAX as _,
        }
    }

    /// When the event was published. Unless some queue on the bus is
    /// [timestamped](crate::Queue::timestamped), the time may be too early.
    ///
    /// It is not a method, so that it cannot hide one of the event's.
    pub fn published_at(delivery: &Self) -> Instant {
        delivery.at
    }
}

impl<E> Deref for Delivery<E> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.event
    }
}
