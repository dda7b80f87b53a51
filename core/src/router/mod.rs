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
mod deferred;
mod direct;
mod fanout;
mod filters;
mod gap;
mod hearing;
mod interest;
mod key;
mod lazy_clock;
mod lifecycle;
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
mod sharing;
mod state;
mod step;
mod subscription;
mod timer;
mod unwind;
mod usage;
mod wait;

pub use self::deferred::Deferred;
pub use self::key::{Key, ScopeId, SubscriptionKey, TimerKey, WaitKey};
pub(crate) use self::key::{KeyKind, RawKey, ReservationKey};
pub(crate) use self::parking::{Parking, Read};
pub(crate) use self::pressure::{Ask, Patience, Sender};
pub(crate) use self::reentry::Reentry;
pub use self::replay::Received;
pub use self::state::Router;
pub(crate) use self::step::{Aim, Goal};
pub(crate) use self::unwind::catch_panic;
pub use self::usage::{Gauge, Occupant, OccupantCursor, OccupantKind};
