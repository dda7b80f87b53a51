//! What the workers of one pool share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tagbus_salt::Event;
use tagbus_service::lock;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::family::Family;
use super::protocol::Answer;
use super::voice::Voice;
use crate::stats::PoolStats;

pub(super) struct Request {
    pub(super) rule: Arc<str>,
    pub(super) event: Event,
    /// It begins when a worker takes the request, so that waiting behind others ends no worker.
    pub(super) timeout: Duration,
    pub(super) answer: oneshot::Sender<Answer>,
}

/// What outlasts a change of its settings.
pub(super) struct Pool {
    pub(super) requests: tokio::sync::Mutex<mpsc::UnboundedReceiver<Request>>,
    pub(super) removed: CancellationToken,
    /// Workers with new settings start when the old have gone, so their number never doubles.
    pub(super) turn: tokio::sync::Mutex<()>,
    pub(super) state: Mutex<State>,
    pub(super) voice: Arc<Voice>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) stats: PoolStats,
    /// By their keepers.
    pub(super) families: BTreeMap<u32, Family>,
}

impl Pool {
    /// The next that is still wanted. It is cancel safe.
    pub(super) async fn next_request(&self) -> Request {
        let mut requests = self.requests.lock().await;
        loop {
            match requests.recv().await {
                Some(request) if request.answer.is_closed() => {}
                Some(request) => return request,
                None => std::future::pending().await,
            }
        }
    }

    pub(super) fn measure(&self, keeper: u32) -> usize {
        let mut state = lock(&self.state);
        let memory = state.families.entry(keeper).or_default().measure(keeper);
        let all = state.families.values().map(|family| family.memory).sum();
        state.stats.peak_memory_bytes = state.stats.peak_memory_bytes.max(all);
        memory
    }
}
