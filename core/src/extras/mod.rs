//! What is built on the bus's public calls, as a user could build it, and costs nothing unless it
//! is used.

mod gather;
mod loop_breaker;
mod periodic;
#[cfg(feature = "alloc")]
mod report;

#[cfg(feature = "alloc")]
pub use self::gather::HashRoster;
pub use self::gather::{
    Enroll, Gather, GatherOptions, IntoRoster, Member, Outcome, Reply, Roster, SliceRoster,
    Standing,
};
pub use self::loop_breaker::{LoopBreaker, LoopLimit, Runaway};
pub use self::periodic::{Periodic, Schedule, Tick};
#[cfg(feature = "alloc")]
pub use self::report::{LabelUsage, Usage};
