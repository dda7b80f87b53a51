//! What the router asks of an event, and two ready-made kinds.

mod inline;
#[cfg(feature = "alloc")]
mod shared;
#[cfg(feature = "postcard")]
mod typed;

use core::ops::Deref;

pub use inline::InlineEvent;
#[cfg(feature = "alloc")]
pub use shared::{Event, Weigh};
#[cfg(feature = "postcard")]
pub use typed::PayloadError;

use crate::{Instant, Position};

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
    /// The router's time when it was accepted, which trails the clock unless a queue is timed.
    pub(crate) at: Instant,
    /// Where it was stored, and may still be.
    #[cfg(feature = "alloc")]
    pub(crate) slot: crate::slots::Id,
}

impl<E> Deref for Delivery<E> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.event
    }
}
