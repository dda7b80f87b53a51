//! Keeps each event once, for as long as anything refers to it.
//!
//! An event is referred to by the fan-out queue, by history, by its tag if it is retained, by
//! waits and by queue entries.
//! When the last reference goes, a reader takes the value by move; otherwise the event
//! becomes *dead*, and keeps its slot and weight until a step hands it over to be dropped.

#[cfg(feature = "_audit")]
mod audit;
mod backlog;
mod events;
mod history;
mod in_step;
mod latest;
mod logs;
mod missed;
mod notes;
mod peek;
mod queues;
mod ranking;
mod retained;
mod staged;

pub(crate) use self::backlog::{Backlog, Replay};
pub(crate) use self::events::{Retention, Room, Store};
pub(crate) use self::history::{History, Recorded};
pub(crate) use self::logs::Member;
pub(crate) use self::missed::Missed;
pub(crate) use self::peek::Peek;
pub(crate) use self::queues::{Largest, Offer, Queues};
pub(crate) use self::ranking::Measure;
pub(crate) use self::retained::Retained;
pub(crate) use self::staged::Staged;
