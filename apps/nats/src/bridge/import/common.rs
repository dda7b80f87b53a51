//! What the followers of all sites have in common.

use std::sync::Arc;
use std::time::Duration;

use tagbus_salt::Event;
use tagbus_tokio::Scope;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::bridge::jetstream::{Failure, Time};
use crate::bridge::line::Line;
use crate::bridge::shared::Shared;

/// A site that is running announces itself. This is for one whose word was missed.
pub(super) const LISTING_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Imports<D> {
    pub(super) shared: Arc<Shared>,
    pub(super) daemon: D,
    pub(super) scope: Arc<Scope<Event>>,
    pub(super) started: Instant,
    /// When this site first started. It has no claim to earlier events.
    pub(super) since: Time,
    /// One for each byte of the events whose parts are arriving.
    pub(super) assembly: Arc<Semaphore>,
}

impl<D> Imports<D> {
    /// Runs `work` unless the line goes down or the daemon stops.
    pub(super) async fn guard<T>(
        &self,
        line: &mut Line,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let outcome = self.shared.home.stopping.run_until_cancelled(line.guard(work)).await;
        outcome.unwrap_or(Err(Failure::Interrupted))
    }
}
