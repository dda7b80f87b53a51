//! The engine for routers of any size.
//!
//! Every call does a bounded amount of work, and what it leaves over is done by later steps. However
//! that work is sliced, events and deadlines take effect in the order of their times.
//!
//! `state` defines the engine, from the records in `records`. Each other file adds one group of
//! methods to it. To follow an event, read `publish`, `fanout`, and then `wait` or `subscription`.

mod accounting;
#[cfg(feature = "_audit")]
mod audit;
mod calling;
mod direct;
mod fanout;
mod filters;
mod gap;
mod group;
mod hearing;
mod interest;
mod last_values;
mod lazy_clock;
mod lifecycle;
#[cfg(feature = "link")]
mod linking;
mod parking;
mod patterns;
mod peek;
mod pressure;
mod publish;
mod records;
mod replay;
mod scopes;
mod serving;
mod sharing;
mod state;
mod step;
mod subscription;
mod sweep;
#[cfg(all(test, feature = "alloc"))]
mod tests;
mod timer;
mod usage;
mod wait;
mod waiter;
mod watchers;

pub(crate) use self::calling::Aftermath;
pub(crate) use self::group::Handover;
#[cfg(feature = "link")]
pub(crate) use self::linking::RetainedEvent;
pub(crate) use self::parking::{Parking, Read};
pub(crate) use self::records::endpoint::Signature;
pub(crate) use self::serving::Incoming;
pub(crate) use self::state::Stepped;
