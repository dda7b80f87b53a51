//! The daemon's tasks, and the signals by which they stop.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Default)]
pub(crate) struct Tasks {
    pub(crate) stopping: CancellationToken,
    /// The time for stopping is running out, so no reader may hold writers any longer.
    pub(crate) hurrying: CancellationToken,
    /// Those that may yet publish, and those that only deliver.
    pub(crate) inbound: TaskTracker,
    pub(crate) outbound: TaskTracker,
}
