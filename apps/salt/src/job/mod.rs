//! Salt's jobs. A `tracker` decides what has become of one. A `board` has one for every job in a stream,
//! and `follow` feeds one from a bus.

mod board;
mod error;
mod facts;
mod follow;
mod names;
mod summary;
mod tag;
mod tracker;

pub use board::{Board, BoardLimits, BoardTotals};
pub use error::JobError;
pub use facts::JobData;
pub use follow::Job;
pub use names::Names;
pub use summary::Summary;
#[cfg(feature = "client")]
pub(crate) use summary::sum_of_batches;
pub use tag::JobTag;
pub use tracker::{Ending, Syndics, Tracker};
