//! Why a call was refused, and why something ended.

use core::fmt;

use super::pool::Pool;
use super::position::Gap;

/// Why a call was refused. Nothing was registered or published.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
// Word-sized tags here and on `Ended` keep results from being copied in unaligned pieces.
#[repr(usize)]
pub enum Error {
    /// A pool has no room. A retry can work once something in it has been released.
    Full {
        /// The pool that ran out.
        pool: Pool,
        /// Its capacity.
        capacity: usize,
    },
    /// The scope, or one around it, has used up its [`Quota`](crate::Quota).
    OverQuota {
        /// The pool that the quota is for.
        pool: Pool,
        /// The quota.
        quota: usize,
    },
    /// An input is past a fixed limit. A retry cannot work.
    TooLarge {
        /// What was measured.
        what: Quantity,
        /// The measurement.
        size: usize,
        /// The most that is allowed.
        max: usize,
    },
    /// A setting that must be positive is zero.
    Zero {
        /// The setting.
        what: Quantity,
    },
    /// The scope, the bus or the thing itself has ended.
    Ended(Ended),
    /// A subscription that matches the event is full and holds publishers, or the store is full
    /// and the largest backlog is [protected](crate::Priority::Protected), or the room that is left
    /// is for a sender that has waited. [`Scope::send`](crate::Scope::send) waits for its turn.
    Held,
    /// The answer depends on unfinished work. Call [`Router::step`](crate::raw::Router::step) and
    /// try again. A [`Bus`](crate::Bus) does that by itself, except in an interrupt or deep inside
    /// wakers and drops that call the bus.
    Busy,
    /// All 2^64 serial numbers are used. They are never used twice.
    Exhausted,
    /// A sender has waited for 30 seconds, and the subscription that is in its way is one that
    /// the sender itself should be reading. [`Scope::send`](crate::Scope::send) has the rule.
    Deadlock,
    /// A table of [`Requests`](crate::Requests) has no room. A retry can work once one of its
    /// responses has been taken or dropped.
    RequestsFull {
        /// Its capacity.
        capacity: usize,
    },
    /// The allocator refused the memory for a table of [`Requests`](crate::Requests), or for a
    /// [`Server`](crate::Server).
    OutOfMemory,
    /// The [`Endpoint`](crate::Endpoint) has a server already, or the slots for its calls do.
    AlreadyServed,
}

impl Error {
    #[inline]
    pub(crate) fn check_size(what: Quantity, size: usize, max: usize) -> Result<(), Self> {
        if size > max {
            return Err(Self::TooLarge { what, size, max });
        }
        Ok(())
    }
}

impl From<Ended> for Error {
    fn from(reason: Ended) -> Self {
        Self::Ended(reason)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full { pool: Pool::UnanchoredPatterns, capacity } => write!(
                f,
                "the unanchored_patterns pool is full (capacity {capacity}); give patterns literal text of their own, or raise `Limits::unanchored_patterns`"
            ),
            Self::Full { pool, capacity } => write!(
                f,
                "the {pool} pool is full (capacity {capacity}); release some, or raise `Limits::{}`",
                pool.sized_by()
            ),
            Self::OverQuota { pool, quota } => write!(
                f,
                "the scope has used its quota of {quota} {pool}; release some, or raise `Quota::{pool}`"
            ),
            Self::TooLarge { what, size, max } => {
                write!(f, "the {what} is {size}, and can be at most {max}")
            }
            Self::Zero { what } => write!(f, "the {what} is zero, and must be positive"),
            Self::Ended(reason) => reason.fmt(f),
            Self::Held => f.write_str(
                "a full subscription is holding publishers; use `Scope::send` to wait for it",
            ),
            Self::Busy => f.write_str("the router has unfinished work; step it and try again"),
            Self::Exhausted => {
                f.write_str("the router has run out of serial numbers; build a new one")
            }
            Self::RequestsFull { capacity } => write!(
                f,
                "the table has {capacity} requests, which is its capacity; await some, or open it larger"
            ),
            Self::OutOfMemory => f.write_str("cannot reserve memory for the table; open it smaller"),
            Self::AlreadyServed => {
                f.write_str("the endpoint or its slots are being served already; drop that server first")
            }
            Self::Deadlock => f.write_str(
                "the sender is waiting for a full subscription that no other task reads; read it in another task, or give the send a deadline",
            ),
        }
    }
}

impl core::error::Error for Error {}

/// What an [`Error`] found too large, or zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Quantity {
    /// The tag length.
    TagLen,
    /// The payload size.
    PayloadLen,
    /// The event's weight.
    Weight,
    /// The queue's bound.
    QueueBound,
    /// The holding queue's bound.
    HoldingBound,
    /// The depth of nested scopes.
    ScopeDepth,
    /// The number of patterns.
    Patterns,
    /// The pattern length.
    PatternLen,
    /// The number of regexes that a link wants.
    LinkRegexes,
    /// The heartbeat in milliseconds.
    Heartbeat,
    /// The period in ticks.
    Period,
    /// The cap on runs.
    Runs,
    /// The size of the roster.
    Roster,
    /// The capacity for requests.
    Requests,
    /// The capacity for calls.
    Calls,
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TagLen => "tag length",
            Self::PayloadLen => "payload size",
            Self::Weight => "event's weight",
            Self::QueueBound => "queue's bound",
            Self::HoldingBound => "holding queue's bound",
            Self::ScopeDepth => "depth of nested scopes",
            Self::Patterns => "number of patterns",
            Self::PatternLen => "pattern length",
            Self::LinkRegexes => "number of regexes that a link wants",
            Self::Heartbeat => "heartbeat in milliseconds",
            Self::Period => "period in ticks",
            Self::Runs => "cap on runs",
            Self::Roster => "size of the roster",
            Self::Requests => "capacity for requests",
            Self::Calls => "capacity for calls",
        })
    }
}

/// An event that was not published, handed back with the reason.
#[derive(Clone, PartialEq, Eq)]
pub struct Refused<E> {
    /// Why it was refused.
    pub error: Error,
    /// The event, untouched.
    pub event: E,
}

impl<E> Refused<E> {
    pub(crate) fn from_lent(error: Error, lent: Option<E>) -> Self {
        let Some(event) = lent else {
            panic!("the router takes an event only when it accepts it");
        };
        Self { error, event }
    }
}

impl<E> fmt::Debug for Refused<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<E> fmt::Display for Refused<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "event not published: {}", self.error)
    }
}

impl<E> core::error::Error for Refused<E> {}

#[cfg(feature = "defmt")]
impl<E> defmt::Format for Refused<E> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Refused({})", self.error);
    }
}

impl<E> From<Refused<E>> for Error {
    fn from(refused: Refused<E>) -> Self {
        refused.error
    }
}

/// Why a wait, subscription or timer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[cfg_attr(feature = "alloc", repr(usize))]
pub enum Ended {
    /// Its own deadline passed.
    TimedOut,
    /// The deadline of its scope passed.
    ScopeTimedOut,
    /// Its scope was closed or dropped, or the key is stale.
    Closed,
    /// The bus was shut down.
    Shutdown,
    /// The task that runs the bus's deadlines is gone, usually along with its runtime.
    DriverGone,
    /// The queue overflowed under [`Overflow::Close`](crate::Overflow::Close), or a wait's event
    /// did not fit its scope's [quota](crate::Quota::event_bytes).
    Overflowed,
    /// Its filter panicked.
    FilterPanicked,
    /// Nobody was listening for the request, or serving the endpoint.
    Unheard,
    /// The server took the call and dropped it with no reply, or a link has lost the call or its reply.
    Unanswered,
    /// Its scope or the bus is being [drained](crate::Scope::drain).
    Drained,
    /// The [`Endpoint`](crate::Endpoint) of that name is served with other types of request or reply.
    WrongTypes,
    /// The other end of the link has restarted. It may or may not have handled the call.
    PeerRestarted,
    /// The bus at the other end of the link had no room for the call, and has not handled it.
    PeerFull,
    /// The request or the reply does not fit in the link's frames, or cannot be serialised.
    TooLarge,
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TimedOut => "timed out",
            Self::ScopeTimedOut => "the scope's deadline has passed",
            Self::Closed => "the scope was closed or dropped",
            Self::Shutdown => "the bus was shut down",
            Self::DriverGone => "the bus's driver is gone, as when its runtime stops",
            Self::Overflowed => "it fell behind or had no room for an event, and was closed",
            Self::FilterPanicked => "the filter panicked",
            Self::Unheard => "nobody is listening for the request",
            Self::Unanswered => "the server dropped the call, or a link lost it or its reply",
            Self::Drained => "the scope or the bus has been told to drain",
            Self::WrongTypes => "the endpoint is served with other types; declare it once, for the server and its callers",
            Self::PeerRestarted => "the other end of the link has restarted",
            Self::PeerFull => "the other end of the link has no room for the call; raise its `Limits::waits`",
            Self::TooLarge => "the request or the reply does not fit in a frame; raise `FRAME` at both ends of the link",
        })
    }
}

impl core::error::Error for Ended {}

/// What a subscription yields in place of an event.
///
/// It either goes on or does not, so there will be no third case. [`Gap`] and [`Ended`] may grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum RecvError {
    /// Events are missing at this point. The subscription goes on.
    Gap(Gap),
    /// Everything has been read, and no more will come.
    Ended(Ended),
}

impl fmt::Display for RecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gap(gap) => gap.fmt(f),
            Self::Ended(reason) => reason.fmt(f),
        }
    }
}

impl core::error::Error for RecvError {}
