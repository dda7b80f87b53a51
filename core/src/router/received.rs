//! What a subscription's reader meets.

use crate::types::{Delivery, Ended, Gap};

/// What [`Router::recv`](crate::raw::Router::recv) finds. Treat a case that you do not know as [`Received::Busy`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Received<E> {
    /// The next event.
    Event(Delivery<E>),
    /// Events are missing at this point. The subscription goes on.
    Gap(Gap),
    /// Nothing yet.
    Empty,
    /// It is still looking through history. Step the router and ask again.
    Busy,
    /// Everything has been read, and no more will come.
    Ended(Ended),
}
