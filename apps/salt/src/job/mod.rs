//! Salt's jobs: what events say about them, and following one to its end.

mod facts;
mod follow;
mod names;
mod summary;
mod watch;

pub use facts::{JobData, JobTag};
pub use follow::{Job, JobError};
pub use names::Names;
pub use summary::Summary;
pub use watch::Watch;
