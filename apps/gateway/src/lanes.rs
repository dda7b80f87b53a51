//! Limits the requests of one kind that the master has at once.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::refusal::Refusal;

pub(crate) struct Lanes(pub(crate) Semaphore);

impl Lanes {
    /// As long as Salt's own client waits for the master.
    const WAIT_MAX: Duration = Duration::from_secs(30);

    pub(crate) async fn enter(&self) -> Result<SemaphorePermit<'_>, Refusal> {
        let entered = tokio::time::timeout(Self::WAIT_MAX, self.0.acquire()).await;
        entered.ok().and_then(Result::ok).ok_or_else(|| {
            Refusal::unavailable(
                "the master has been busy with earlier requests for 30s; try later",
            )
        })
    }
}
