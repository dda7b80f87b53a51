//! The bridge: one task that exports, one for each site that is imported from, and their `line`
//! to a server.

mod claim;
mod export;
mod import;
mod jetstream;
mod line;
mod login;
mod names;
mod note;
mod stream;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tagbus_core::{Error, OccupantKind, QueueStats, ScopeId};
use tagbus_salt::Event;
use tagbus_salt::internal::{check_publishable, native};
use tagbus_service::lock;
use tagbus_service::units::show_size;
use tagbus_tokio::{Bus, Scope};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{info, warn};

use self::jetstream::Failure;
use self::line::Line;
use self::login::Login;
use crate::wire::Mark;
use crate::{Config, Stats};

/// The pause after a failure.
const RETRY: Duration = Duration::from_millis(250);

/// What may be on its way at once in each direction, if the budget is not small.
const WINDOW_LEN_MAX: usize = 4 << 20;
const WINDOW_MESSAGES_MAX: usize = 4096;

const OBJECTION_LIFE: Duration = Duration::from_secs(5);

const EVENT_LEN_DEFAULT: usize = 16 << 20;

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

/// A running bridge.
pub struct Bridge(Arc<Shared>);

struct Shared {
    config: Config,
    home: Home,
    scope: ScopeId,
    stats: Mutex<Stats>,
    /// When each other site last gave its status.
    heard_at: Mutex<HashMap<String, Instant>>,
    /// The server's last complaint. It explains a silence that follows it.
    objection: Mutex<Option<(String, Instant)>>,
}

/// What an exporting site says every few seconds, outside its stream.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Status {
    #[serde(flatten)]
    mark: Mark,
    /// The last slot of its stream.
    slot: u64,
}

impl Bridge {
    /// Checks that the settings are whole, and that their files can be read.
    ///
    /// # Errors
    /// What is wrong, and what to do about it.
    pub fn check(config: &Config, budget: usize, max_frame: usize) -> Result<(), String> {
        Login::of(config)?.options()?;
        if config.site.is_empty() {
            Err("NATS needs a name for this site; give --site, or `site` under [nats]".into())
        } else if config.export.is_empty() && config.import.is_empty() {
            Err("nothing would go through NATS; give --export or --import, as in 'salt/job/*'"
                .into())
        } else if config.backlog.is_some_and(|backlog| backlog > budget) {
            Err("the backlog for NATS is part of the budget; raise that, or lower `backlog`".into())
        } else if config.max_event.is_some_and(|len| len > max_frame) {
            Err(format!(
                "max_event is over max_frame, which is {}; raise that and the budget",
                show_size(max_frame as u64)
            ))
        } else {
            Ok(())
        }
    }

    /// Subscribes to what is exported, and connects in the background.
    ///
    /// # Errors
    /// As for [`check`](Self::check), or if the bus has no room.
    pub fn start(config: &Config, home: Home, daemon: impl Daemon) -> Result<Self, String> {
        Self::check(config, home.budget, home.max_frame)?;
        let no_room = |error: Error| format!("cannot start the bridge to NATS: {error}");
        let scope = Arc::new(home.bus.scope("nats").map_err(no_room)?);
        let stats = Mutex::new(Stats { site: config.site.clone(), ..Stats::default() });
        let (heard_at, objection) = Default::default();
        let shared = Arc::new(Shared {
            config: config.clone(),
            home,
            scope: scope.id(),
            stats,
            heard_at,
            objection,
        });
        let line = Line::dial(shared.clone(), Login::of(config)?);
        tokio::spawn(
            shared
                .home
                .stopping
                .clone()
                .run_until_cancelled_owned(claim::keep(shared.clone(), line.clone())),
        );
        if !config.export.is_empty() {
            export::start(&shared, &scope, line.clone(), daemon.clone()).map_err(no_room)?;
        }
        if !config.import.is_empty() {
            import::start(&shared, &scope, line, daemon);
        }
        Ok(Self(shared))
    }

    /// Its usage.
    pub fn stats(&self) -> Stats {
        let (mut stats, mut queue) = (self.0.stats().clone(), QueueStats::default());
        self.0.home.bus.for_each_occupant(|occupant| match occupant.kind {
            OccupantKind::Subscription(found) if occupant.scope == self.0.scope => queue = found,
            _ => {}
        });
        stats.backlog_events += queue.queued;
        stats.backlog_bytes += queue.queued_bytes;
        stats.dropped += queue.lost;
        let heard_at = lock(&self.0.heard_at);
        for (name, site) in &mut stats.sites {
            site.silent_s = heard_at.get(name).map(|at| at.elapsed().as_secs_f64());
        }
        stats
    }
}

impl Shared {
    fn stats(&self) -> MutexGuard<'_, Stats> {
        lock(&self.stats)
    }

    fn window_len(&self) -> usize {
        WINDOW_LEN_MAX.min(self.home.budget / 32)
    }

    fn event_len_max(&self) -> usize {
        self.config.max_event.unwrap_or(EVENT_LEN_DEFAULT).min(self.home.max_frame)
    }

    /// Logs what keeps `work` from being done, unless it is what did so before.
    fn note_problem(&self, work: &str, problem: impl ToString) {
        let problem = problem.to_string();
        if self.stats().problems.insert(work.into(), problem.clone()).as_ref() != Some(&problem) {
            warn!(problem, "NATS: cannot {work}; it will be tried again");
        }
    }

    async fn pause_after(&self, work: &str, failure: Failure) {
        let objection =
            lock(&self.objection).clone().filter(|(_, at)| at.elapsed() < OBJECTION_LIFE);
        match (failure, objection) {
            (Failure::Interrupted, _) => {}
            (Failure::Silence, Some((objection, _))) => self.note_problem(work, objection),
            (failure, _) => self.note_problem(work, failure),
        }
        tokio::time::sleep(RETRY).await;
    }

    fn note_success(&self, work: &str) {
        if self.stats().problems.remove(work).is_some() {
            info!("NATS: can {work} again");
        }
    }
}

/// Whether a tag means something only on its own bus.
fn stays_home(tag: &str) -> bool {
    check_publishable(tag).is_err() || tag.starts_with(native::LINK_JOB_PREFIX)
}

fn too_large(len: usize, len_max: usize) -> String {
    let [len, max] = [len, len_max].map(|it| show_size(it as u64));
    format!("it has {len}, and the limit is {max}; raise `max_event`, and the budget to twice that")
}

/// The start of a text from outside, for a log line.
fn excerpt(text: &str) -> &str {
    tagbus_service::excerpt(text, 200)
}
