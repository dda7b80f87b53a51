//! What a caller that wants room brings to each of its attempts.

use core::task::Waker;

use super::key::{ReservationKey, ScopeId, TicketKey};
use crate::arena::Id;
use crate::types::Instant;

/// One who waits for room. Its owner keeps it between attempts, and releases its keys at the end.
pub(crate) struct Sender {
    pub(crate) scope: ScopeId,
    pub(crate) ticket: Option<TicketKey>,
    /// Room that it has already.
    pub(crate) reservation: Option<ReservationKey>,
    pub(crate) patience: Patience,
    /// A waker that an attempt has replaced, to be dropped outside the lock.
    pub(crate) replaced: Option<Waker>,
}

impl Sender {
    pub(crate) fn new(scope: ScopeId, patience: Patience) -> Self {
        Self { scope, ticket: None, reservation: None, patience, replaced: None }
    }

    /// Whether it has neither a place in a line nor any room.
    pub(crate) fn is_new(&self) -> bool {
        self.ticket.is_none() && self.reservation.is_none()
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Patience {
    /// The sender has a deadline of its own, which may be never.
    Until(Instant),
    /// It waits for as long as it takes, but looks every `period` ticks at who is in its way.
    Watchful { period: u64, next_look: Instant, suspect: Option<Suspect> },
}

/// A subscription that its sender should be reading, and how far it had been read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Suspect {
    pub(super) queue: Id,
    pub(super) progress: u64,
}

impl Patience {
    pub(crate) fn watchful(period: u64) -> Self {
        Self::Watchful { period, next_look: Instant::ZERO, suspect: None }
    }
}

/// The room that a new reservation is for.
#[derive(Clone, Copy)]
pub(crate) struct Ask<'a> {
    /// The tag of the event that it will be used for, if that is known.
    pub(crate) tag: Option<&'a str>,
    pub(crate) bytes: usize,
    /// It is refused, and does not wait, if the store is full of what cannot be evicted.
    pub(crate) needs_evictable_room: bool,
}
