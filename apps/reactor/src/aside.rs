//! Keeps long work off the bus's thread.

use tokio::sync::Semaphore;

/// Work that reads no more bytes than this takes a few milliseconds at most.
pub(crate) const LIGHT_LEN_MAX: usize = 64 << 10;

/// What such work makes is in no budget until it is done, so only this many go on at once.
static LANES: Semaphore = Semaphore::const_new(2);

/// Does `work` here if it `is_light`, and else on another thread.
pub(crate) async fn aside<T: Send + 'static>(
    is_light: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if is_light {
        return work();
    }
    let lane = LANES.acquire().await;
    let done = tokio::task::spawn_blocking(move || (work(), lane)).await;
    done.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic())).0
}
