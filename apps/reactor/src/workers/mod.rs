//! Pools of child processes, which take one JSON request per line and answer with one.
//!
//! Each place in a pool is a `slot`, whose task starts one `process` after another. Between the
//! daemon and each worker stands a `keeper`, which ends the worker's whole `family`.

mod family;
mod keeper;
mod pool;
mod process;
mod protocol;
mod slot;
mod voice;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tagbus_salt::Event;
use tagbus_service::lock;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::keeper::become_keeper_if_asked;
use self::pool::{Pool, Request};
use self::protocol::Answer;
use self::slot::Slot;
use crate::config::{Rule, Worker};
use crate::engine::Outcome;
use crate::sls::entry;
use crate::stats::PoolStats;

/// All SLS files share the renderer, and their own timeout is long enough for a runner.
const RENDERING_TIME_MAX: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Pools {
    by_name: Mutex<BTreeMap<Arc<str>, Entry>>,
    slots: TaskTracker,
}

/// Dropping it ends the pool's workers at once.
struct Entry {
    spec: Arc<Worker>,
    pool: Arc<Pool>,
    /// The rules' concurrency bounds it.
    requests: mpsc::UnboundedSender<Request>,
    /// Has the workers of this `spec` go between requests.
    retire: CancellationToken,
}

impl Pools {
    pub(crate) fn load(&self, specs: &[Worker]) {
        let mut by_name = lock(&self.by_name);
        let mut old = std::mem::take(&mut *by_name);
        for spec in specs {
            let entry = match old.remove(&spec.name) {
                Some(entry) if *entry.spec == *spec => entry,
                Some(mut entry) => {
                    entry.retire.cancel();
                    (entry.spec, entry.retire) =
                        (Arc::new(spec.clone()), entry.pool.removed.child_token());
                    self.start(entry)
                }
                None => self.start(Entry::new(spec)),
            };
            by_name.insert(spec.name.clone(), entry);
        }
    }

    fn start(&self, entry: Entry) -> Entry {
        let slots = Vec::from_iter((0..entry.spec.processes).map(|_| {
            Slot::new(entry.spec.clone(), entry.pool.clone(), entry.retire.clone()).run()
        }));
        let pool = entry.pool.clone();
        self.slots.spawn(async move {
            let _until_the_last_has_gone = pool.turn.lock().await;
            FuturesUnordered::from_iter(slots).count().await
        });
        entry
    }

    pub(crate) async fn ask(&self, pool: &str, rule: &Rule, event: Event) -> Answer {
        let (answer, answered) = oneshot::channel();
        let timeout =
            if pool == entry::POOL { rule.timeout.min(RENDERING_TIME_MAX) } else { rule.timeout };
        let request = Request { rule: rule.name.clone(), event, timeout, answer };
        _ = lock(&self.by_name).get(pool).map(|entry| entry.requests.send(request));
        answered.await.unwrap_or_else(|_| (Outcome::cancelled(), Vec::new()))
    }

    pub(crate) fn stats(&self) -> Vec<PoolStats> {
        let describe = |entry: &Entry| {
            let keepers = Vec::from_iter(lock(&entry.pool.state).families.keys().copied());
            keepers.iter().for_each(|&keeper| _ = entry.pool.measure(keeper));
            let state = lock(&entry.pool.state);
            PoolStats {
                name: entry.spec.name.to_string(),
                processes: keepers.len(),
                memory_bytes: state.families.values().map(|family| family.memory).sum(),
                max_memory_bytes: entry.spec.max_memory,
                ..state.stats.clone()
            }
        };
        lock(&self.by_name).values().map(describe).collect()
    }

    pub(crate) async fn stop(&self) {
        self.load(&[]);
        self.slots.close();
        self.slots.wait().await;
    }
}

impl Entry {
    fn new(spec: &Worker) -> Self {
        let ((requests, receiver), removed) = (mpsc::unbounded_channel(), CancellationToken::new());
        let retire = removed.child_token();
        let pool = Arc::new(Pool {
            requests: receiver.into(),
            removed,
            turn: ().into(),
            state: Mutex::default(),
            voice: Arc::default(),
        });
        Self { spec: Arc::new(spec.clone()), pool, requests, retire }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.pool.removed.cancel();
    }
}
