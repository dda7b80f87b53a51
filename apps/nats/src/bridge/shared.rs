//! What the bridge's tasks have in common.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tagbus_core::ScopeId;
use tagbus_salt::Event;
use tagbus_salt::internal::{check_publishable, native};
use tagbus_service::lock;
use tagbus_service::units::show_size;
use tagbus_tokio::{Bus, Scope};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{info, warn};

use super::jetstream::Failure;
use crate::config::Config;
use crate::stats::Stats;
use crate::wire::Mark;

/// The pause after a failure.
pub(super) const RETRY: Duration = Duration::from_millis(250);

/// What may be on its way at once in each direction, if the budget is not small.
pub(super) const WINDOW_LEN_MAX: usize = 4 << 20;
pub(super) const WINDOW_MESSAGES_MAX: usize = 4096;

pub(super) const OBJECTION_LIFE: Duration = Duration::from_secs(5);

pub(super) const EVENT_LEN_DEFAULT: usize = 16 << 20;

/// What the bridge asks of the daemon that it is in.
pub trait Daemon: Clone + Send + Sync + 'static {
    /// Publishes an event from another site, and waits while there is no room for it.
    fn publish(
        &self,
        scope: &Scope<Event>,
        event: Event,
    ) -> impl Future<Output = Result<(), String>> + Send;

    /// The reactions that led to an event that does not say so itself.
    fn cause_of(&self, event: &Event) -> Option<String>;
}

/// Where the bridge runs.
pub struct Home {
    /// It takes one scope, with one subscription.
    pub bus: Bus<Event>,
    /// That of the bus, which the bridge's own limits follow.
    pub budget: usize,
    /// The largest event that the bus takes.
    pub max_frame: usize,
    /// For a few small files, which tell the next start where this one got to.
    pub dir: PathBuf,
    /// Ends the imports. The exports end when the bus does, and NATS has them all.
    pub stopping: CancellationToken,
    /// Takes the tasks that publish on the bus.
    pub inbound: TaskTracker,
    /// Takes the task that reads it.
    pub outbound: TaskTracker,
}

pub(super) struct Shared {
    pub(super) config: Config,
    pub(super) home: Home,
    pub(super) scope: ScopeId,
    pub(super) stats: Mutex<Stats>,
    /// When each other site last gave its status.
    pub(super) heard_at: Mutex<HashMap<String, Instant>>,
    /// The server's last complaint. It explains a silence that follows it.
    pub(super) objection: Mutex<Option<(String, Instant)>>,
}

/// What an exporting site says every few seconds, outside its stream.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Status {
    #[serde(flatten)]
    pub(super) mark: Mark,
    /// The last slot of its stream.
    pub(super) slot: u64,
}

impl Shared {
    pub(super) fn stats(&self) -> MutexGuard<'_, Stats> {
        lock(&self.stats)
    }

    pub(super) fn window_len(&self) -> usize {
        WINDOW_LEN_MAX.min(self.home.budget / 32)
    }

    pub(super) fn event_len_max(&self) -> usize {
        self.config.max_event.unwrap_or(EVENT_LEN_DEFAULT).min(self.home.max_frame)
    }

    /// Logs what keeps `work` from being done, unless it is what did so before.
    pub(super) fn note_problem(&self, work: &str, problem: impl ToString) {
        let problem = problem.to_string();
        if self.stats().problems.insert(work.into(), problem.clone()).as_ref() != Some(&problem) {
            warn!(problem, "NATS: cannot {work}; it will be tried again");
        }
    }

    pub(super) async fn pause_after(&self, work: &str, failure: Failure) {
        let objection =
            lock(&self.objection).clone().filter(|(_, at)| at.elapsed() < OBJECTION_LIFE);
        match (failure, objection) {
            (Failure::Interrupted, _) => {}
            (Failure::Silence, Some((objection, _))) => self.note_problem(work, objection),
            (failure, _) => self.note_problem(work, failure),
        }
        tokio::time::sleep(RETRY).await;
    }

    pub(super) fn note_success(&self, work: &str) {
        if self.stats().problems.remove(work).is_some() {
            info!("NATS: can {work} again");
        }
    }
}

/// Whether a tag means something only on its own bus.
pub(super) fn stays_home(tag: &str) -> bool {
    check_publishable(tag).is_err() || tag.starts_with(native::LINK_JOB_PREFIX)
}

pub(super) fn too_large(len: usize, len_max: usize) -> String {
    let [len, max] = [len, len_max].map(|it| show_size(it as u64));
    format!("it has {len}, and the limit is {max}; raise `max_event`, and the budget to twice that")
}

/// The start of a text from outside, for a log line.
pub(super) fn excerpt(text: &str) -> &str {
    tagbus_service::excerpt(text, 200)
}
