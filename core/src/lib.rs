//! An event router whose memory cannot grow.
//!
//! Programs wait for tagged events, subscribe to them, gather replies from many peers and run
//! timers. All of it lives in arenas that are sized once, and belongs to a [`Scope`] that frees
//! it however the work ends.
//!
//! Most programs use an adapter, `tagbus-tokio` or `tagbus-std`, which gives [`Bus`] a lock, a
//! clock and a driver. This crate is for devices, for new adapters (see [`Host`]), and for
//! loops that drive the [`Router`] state machine themselves.
//!
//! | to | call | and get |
//! | --- | --- | --- |
//! | publish | [`Bus::publish`], [`Scope::send`] | a [`Position`] |
//! | wait for one event | [`Scope::wait`], [`Scope::request`] | a [`Wait`] |
//! | follow a stream | [`Scope::subscribe`] | a [`Subscription`] |
//! | collect from many peers | [`Scope::gather`] | a [`Gather`] |
//! | keep time | [`Scope::timer`], [`Scope::every`] | a [`Timer`], a [`Periodic`] |
//! | stop feedback | [`LoopBreaker::react`] | the event, or a [`Runaway`] |
//! | see who holds what | `Bus::usage`, [`Bus::for_each_occupant`] | a report |
//!
//! # Features
//! None is on by default.
//!
//! - `alloc`: heap storage, `Event`, closures as filters, `HashRoster` and the usage report.
//!   It also widens slot indices from 16 bits to 32, and patterns from 128 bytes to 1,024.
//! - `std`: contains panics in wakers, filters and payload drops.
//! - `regex`: regular expressions as patterns.
//! - `serde`: serialisable reports, positions and causes.
//! - `critical-section`: `StaticBus`, for devices. It needs no allocator and no atomics.
//! - `link`: joins two buses over a byte stream.
//! - `defmt`: errors and reports implement `defmt::Format`.
//! - `postcard`: typed payloads, with `encode` and `decode` on both kinds of event.

#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]
#![warn(missing_debug_implementations, clippy::missing_errors_doc, clippy::missing_panics_doc)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(any(feature = "std", feature = "_audit", test))]
extern crate std;

// Structures that each do one job, and know nothing of the router.
mod budget;
mod index;
mod list;
mod pattern;
mod slots;
mod storage;
mod store;
mod wheel;
mod width;

// The values that calls take and return.
mod contain;
mod deferred;
mod error;
mod event;
mod filter;
mod label;
mod lens;
mod limits;
mod nesting;
mod position;
mod queue;
mod quota;
mod time;

// The state machine, and the futures over it.
mod bus;
#[cfg(feature = "std")]
mod lock;
mod router;

// What is built on the futures, and costs nothing unless it is used.
mod cause;
mod gather;
#[cfg(feature = "link")]
pub mod link;
mod periodic;
#[cfg(feature = "alloc")]
mod report;
mod request;

pub use bus::{Bus, Host, Peeked, Scope, Sending, Subscription, Timer, Wait, Within};
#[cfg(feature = "critical-section")]
pub use bus::{Clock, StaticBus};
pub use cause::{Cause, Caused, LoopBreaker, LoopLimit, Runaway};
pub use error::{Ended, Error, Quantity, RecvError, Refused};
#[cfg(feature = "postcard")]
pub use event::PayloadError;
pub use event::{Delivery, InlineEvent, Tagged};
pub use filter::Filter;
pub use gather::{Gather, GatherOptions, Outcome, Reply, Standing};
pub use label::Label;
pub use limits::{Limits, LimitsError, Pool};
pub use pattern::{AsPattern, Pattern, Patterns};
#[cfg(feature = "regex")]
pub use pattern::{Regex, RegexError};
pub use periodic::{Periodic, Schedule, Tick};
pub use position::{Gap, ParsePositionError, Position};
pub use queue::{Overflow, Priority, Queue, QueueStats};
pub use quota::Quota;
pub use router::{Gauge, Occupant, OccupantKind, ScopeId};
pub use time::{Deadline, Instant};
#[cfg(feature = "alloc")]
pub use {
    bus::Reservation,
    event::{Event, Weigh},
    gather::HashRoster,
    report::{LabelUsage, Usage},
};

// Inside the crate, these have short paths too.
use self::raw::*;

/// For writing an adapter, which implements [`Host`].
pub mod adapter {
    pub use crate::bus::{BusState, Drive, Launch};
}

/// The state machine under a [`Bus`], for programs that bring their own loop.
pub mod raw {
    pub use crate::deferred::Deferred;
    pub use crate::router::{
        Key, OccupantCursor, Received, Router, SubscriptionKey, TimerKey, WaitKey,
    };
    #[cfg(feature = "alloc")]
    pub use crate::storage::Heap;
    pub use crate::storage::{InlineStorage, Storage};
}

/// The kinds of roster that a [`Gather`] can have, and one that needs no heap.
pub mod roster {
    pub use crate::gather::{Enroll, IntoRoster, Member, Roster, SliceRoster};
}

/// For the expansion of [`inline_storage!`], and for this project's adapters.
#[doc(hidden)]
pub mod __private {
    pub use crate::lens::Lens;
    #[cfg(feature = "std")]
    pub use crate::lock::Lock;
    pub use crate::storage::{Arenas, Blank, Constant, Parts};
}
