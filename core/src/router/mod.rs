//! The state machine: scopes, listeners, deadlines and the store, with no lock and no clock.
//!
//! Every call does a bounded amount of work, and what it leaves over is done by
//! [`Router::step`]. However that work is sliced, events and deadlines take effect in the order
//! of their times.
//!
//! `state` defines the router, from the records in `records`. Each other file adds one group of
//! methods to it. To follow an event, read `publish`, `fanout`, and then `wait` or `subscription`.

mod accounting;
#[cfg(feature = "_audit")]
mod audit;
mod calling;
mod deferred;
mod direct;
mod fanout;
mod filters;
mod gap;
mod group;
mod hearing;
mod interest;
mod key;
mod last_values;
mod lazy_clock;
mod lifecycle;
#[cfg(feature = "link")]
mod linking;
#[cfg(feature = "_audit")]
mod model_calls;
mod parking;
mod patterns;
mod peek;
mod pressure;
mod publish;
mod records;
mod reentry;
mod replay;
mod scopes;
mod serving;
mod sharing;
mod state;
mod step;
mod subscription;
mod sweep;
mod timer;
mod unwind;
mod usage;
mod wait;
mod waiter;
mod watchers;

pub(crate) use self::calling::Aftermath;
pub use self::deferred::Deferred;
pub(crate) use self::deferred::wake;
pub(crate) use self::group::Handover;
pub(crate) use self::key::{CallKey, KeyKind, RawKey, ReservationKey};
pub use self::key::{Key, ScopeId, SubscriptionKey, TimerKey, WaitKey};
#[cfg(feature = "link")]
pub(crate) use self::linking::{EARLY_SERIAL_BITS, RetainedEvent};
pub(crate) use self::parking::{Parking, Read};
pub(crate) use self::pressure::{Ask, Patience, Sender};
pub(crate) use self::records::endpoint::Signature;
pub(crate) use self::records::mailbox;
pub use self::records::received::Received;
pub(crate) use self::reentry::Reentry;
pub(crate) use self::serving::Incoming;
pub use self::state::Router;
pub(crate) use self::step::{Aim, Goal};
pub(crate) use self::unwind::catch_panic;
pub use self::usage::{Gauge, Occupant, OccupantCursor, OccupantKind};
