//! A listener: a wait, a subscription, a timer, a sender's ticket, a reservation, or a waiter.

use core::task::Waker;

use crate::arena::{Blank, Id, MaybeId, Neighbours, Serial};
use crate::router::key::KeyKind;
use crate::router::outcome::State;
use crate::types::sizes::Count;
use crate::types::{Ended, Instant};

/// On a host it fills one cache line. Its deadline is in the wheel, armed while it is open.
#[cfg_attr(all(feature = "alloc", target_pointer_width = "64"), repr(align(64)))]
pub(crate) struct Listener {
    pub(crate) serial: Serial,
    pub(crate) since: Instant,
    pub(crate) waker: Option<Waker>,
    pub(crate) in_scope: Neighbours,
    pub(crate) scope: Id,
    pub(crate) role: Role,
    pub(crate) state: State,
    pub(crate) cap: Cap,
}

/// Whether its scope's deadline stands in the wheel for a listener's own.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Cap {
    None = 0,
    /// The listener has no deadline of its own.
    OverNever,
    /// It has a later one, which is kept aside.
    OverOwn,
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Role {
    /// Each firing of a ticker starts new work, so a drain ends it.
    Timer {
        is_ticker: bool,
    } = 0,
    /// A sender's place in the line for `queue`, or for the store. The sender sleeps while this
    /// is open, and keeps its place while it is awake.
    Ticket {
        precedence: Precedence,
        prev: Id,
        next: Id,
        queue: MaybeId,
    },
    /// It pins `slot` in the store, and may have been promised a place in a holding queue.
    Reservation {
        slot: Id,
        promised_by: MaybeId,
    },
    Wait {
        interest: Interest,
        event: MaybeId,
    },
    Subscription {
        interest: Interest,
        queue: Id,
    },
    /// It waits for something that is not an event, and takes a wait's slot. Unless it is in a line,
    /// it is a ring by itself.
    Waiter {
        purpose: Purpose,
        prev: Id,
        next: Id,
        note: Count,
    },
}

/// What a waiter is, and so what its note is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Server,
    /// A call in the line for a slot. Any other call has its slot, as a [`MaybeId`], in its note.
    CallWaiting,
    /// It has been given a slot, and has yet to put its request there.
    CallAdmitted,
    /// It is in the line of requests that the server has yet to take.
    CallQueued,
    /// The server has taken it, or never will.
    CallApart,
    /// A member of a group, in the line of the idle. The note of any member is its queue.
    WorkerIdle,
    WorkerBusy,
    /// It waits for a change in who listens for a tag, whose hash is its note.
    Watcher,
}

impl Purpose {
    #[inline]
    pub(crate) fn is_call(self) -> bool {
        matches!(self, Self::CallWaiting | Self::CallAdmitted | Self::CallQueued | Self::CallApart)
    }
}

/// What a listener wants: its patterns in the index, and its filter.
#[derive(Clone, Copy)]
pub(crate) struct Interest {
    /// The first of a chain, linked by `sibling`.
    pub(crate) patterns: MaybeId,
    pub(crate) filter: MaybeId,
}

impl Interest {
    pub(crate) const NONE: Self = Self { patterns: MaybeId::NONE, filter: MaybeId::NONE };
}

/// Senders that have room in the store go first, since those behind may be waiting for that room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precedence {
    Provided,
    PartlyProvided,
    Unprovided,
}

impl Role {
    pub(crate) const TIMER: Self = Self::Timer { is_ticker: false };
    /// A request by key. A call that is in no line ends and is freed in the same way.
    pub(crate) const BARE_WAIT: Self =
        Self::Wait { interest: Interest::NONE, event: MaybeId::NONE };

    #[inline]
    pub(crate) fn kind(&self) -> KeyKind {
        match self {
            Self::Timer { .. } => KeyKind::Timer,
            Self::Ticket { .. } => KeyKind::Ticket,
            Self::Reservation { .. } => KeyKind::Reservation,
            Self::Wait { .. } | Self::Waiter { .. } => KeyKind::Wait,
            Self::Subscription { .. } => KeyKind::Subscription,
        }
    }

    #[inline]
    pub(crate) fn queue(&self) -> Option<Id> {
        match self {
            Self::Subscription { queue, .. } => Some(*queue),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn interest(&self) -> Interest {
        match self {
            Self::Wait { interest, .. } | Self::Subscription { interest, .. } => *interest,
            _ => Interest::NONE,
        }
    }
}

impl Blank for Listener {
    const BLANK: Self = Self {
        serial: Serial::VACANT,
        since: Instant::ZERO,
        waker: None,
        in_scope: Neighbours::NONE,
        scope: Id::BLANK,
        role: Role::TIMER,
        // Any state but `OPEN` will do, and this one is zero.
        state: State::ended(Ended::TimedOut),
        cap: Cap::None,
    };
}
