//! An event router whose memory cannot grow.
//!
//! Programs wait for tagged events, subscribe to them, call each other, gather replies from many
//! peers and run timers. All of it lives in arenas that are sized once, and belongs to a [`Scope`]
//! that frees it however the work ends.
//!
//! Start a [`Bus`], and then:
//!
//! | to | call | and get |
//! | --- | --- | --- |
//! | publish | [`Bus::publish`] | a [`Position`] |
//! | wait for one event | [`Bus::wait`] | a [`Wait`] |
//! | follow a stream | [`Bus::subscribe`] | a [`Subscription`] |
//! | call a service | [`Bus::call`], with an [`Endpoint`] | its reply |
//! | collect from many peers | [`Bus::gather`] | a [`Gather`] |
//!
//! Most programs use an adapter, `tagbus-tokio` or `tagbus-std`, which gives the bus a lock, a
//! clock and a driver. This crate is for devices, for new adapters (see [`Host`]), and for
//! loops that drive the [`Router`](raw::Router) state machine themselves.
//!
//! # When that is not enough
//!
//! | to | see |
//! | --- | --- |
//! | match tags by prefix, glob or topic | [`Pattern`] |
//! | keep each tag's last value | [`Bus::publish_retained`], [`Queue::latest`] |
//! | share events out among workers | [`Worker`] |
//! | wait for room | [`Scope::send`], [`Scope::permit`] |
//! | match replies to requests | [`Requests`], [`Scope::request`] |
//! | bound, drain or end a piece of work | [`Scope`] |
//! | keep time | [`Scope::timer`], [`Scope::every`] |
//! | stop feedback | [`LoopBreaker`] |
//! | see who holds what | `Bus::usage`, [`Bus::for_each_occupant`] |
//!
//! # Features
//! None is on by default.
//!
//! - `alloc`: heap storage, `Event`, closures as filters, `HashRoster`, `PatternBuf`, counters and the usage report.
//!   It also widens slot indices from 16 bits to 32, and patterns from 128 bytes to 1,024.
//! - `std`: contains panics in wakers, filters and payload drops.
//! - `regex`: regular expressions as patterns.
//! - `serde`: serialisable reports, positions and causes.
//! - `critical-section`: `StaticBus`, for devices. It needs no allocator and no atomics.
//! - `embassy`: that, with embassy's clock, a driver, and deadlines from its `Duration` and `Instant`.
//! - `link`: joins two buses over a byte stream.
//! - `defmt`: errors and reports implement `defmt::Format`.
//! - `postcard`: typed payloads, with `encode` and `decode` on both kinds of event.
//! - `bytes`, `serde_json`: `Weigh` for those crates' buffers and values.
//! - `tracing`: events for gaps, refusals and failed calls, with the target `tagbus`.

#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]
#![warn(missing_debug_implementations, clippy::missing_errors_doc, clippy::missing_panics_doc)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(any(feature = "std", feature = "_audit", test))]
extern crate std;

// The layers, from the top down. Each imports only from those below it.
#[cfg(feature = "link")]
pub mod link;

mod extras;

mod bus;

mod router;

mod index;
mod store;
mod wheel;

mod arena;

mod pattern;

mod types;

#[cfg(feature = "embassy")]
pub use bus::Embassy;
pub use bus::{
    Bus, CallError, Caller, Endpoint, Host, Peeked, Requests, Reservation, Response, Scope,
    Sending, Server, Subscription, Timer, Unexpected, Wait, Within, Worker,
};
#[cfg(feature = "critical-section")]
pub use bus::{CallSlots, Clock, StaticBus};
pub use extras::{
    Gather, GatherOptions, LoopBreaker, LoopLimit, Outcome, Periodic, Reply, Runaway, Schedule,
    Standing, Tick,
};
#[cfg(feature = "alloc")]
pub use extras::{HashRoster, LabelUsage, Usage};
#[cfg(feature = "alloc")]
pub use pattern::PatternBuf;
pub use pattern::{AsPattern, Filter, Pattern, PatternError, Patterns};
#[cfg(feature = "regex")]
pub use pattern::{Regex, RegexError};
pub use router::{Gauge, Occupant, OccupantKind, ScopeId};
#[cfg(feature = "postcard")]
pub use types::PayloadError;
pub use types::{
    Cause, Caused, Deadline, Delivery, Ended, Error, Gap, InlineEvent, Instant, Label, Limits,
    LimitsError, Overflow, ParsePositionError, Pool, Position, Priority, Quantity, Queue,
    QueueStats, Quota, RecvError, Refused, Tagged,
};
#[cfg(feature = "alloc")]
pub use types::{Counters, Event, Weigh};

/// For writing an adapter, which implements [`Host`].
pub mod adapter {
    pub use crate::bus::{BusState, Drive, Launch};
}

/// The state machine under a [`Bus`], for programs that bring their own loop.
pub mod raw {
    #[cfg(feature = "alloc")]
    pub use crate::arena::Heap;
    pub use crate::arena::{InlineStorage, Storage};
    pub use crate::router::{
        Deferred, Key, OccupantCursor, Received, Router, SubscriptionKey, TimerKey, WaitKey,
    };
}

/// The kinds of roster that a [`Gather`] can have, and one that needs no heap.
pub mod roster {
    pub use crate::extras::{Enroll, IntoRoster, Member, Roster, SliceRoster};
}

/// For the expansion of [`inline_storage!`], and for this project's adapters.
#[doc(hidden)]
pub mod __private {
    pub use crate::arena::{ArenaLengths, Arenas, Blank, Constant, Parts};
    #[cfg(feature = "std")]
    pub use crate::bus::Lock;
}
