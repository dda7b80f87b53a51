//! Brings the master's events onto the gateway's bus, and remembers where some are missing.

use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use tagbus_salt::Event;
use tagbus_salt::client::{Feed, Master, Notice, Start};
use tagbus_salt::internal::{Coverage, JobTag, Origin, greet_daemon, without_credentials};
use tagbus_service::lock;
use tagbus_service::salt_processes::census::is_publisher_stopped;
use tagbus_service::sample::Sampler;
use tagbus_tokio::{Gap, Position, Tagged};
use tokio::sync::Notify;
use tokio::task::block_in_place;
use tokio::time::timeout;
use tracing::{info, warn};

use crate::buffers::LIGHT_LEN_MAX;
use crate::bus::{Bus, Scope};
use crate::jobs::log::JobLog;
use crate::refusal::Refusal;

/// For a daemon that was started at the same moment.
const START_PATIENCE: Duration = Duration::from_millis(500);

/// The daemon sends its history at once, so after this pause there is no more.
const HISTORY_PAUSE: Duration = Duration::from_millis(250);

/// Anyone may ask, so an answer is kept for this long.
const FRESH_TIME: Duration = Duration::from_millis(200);

const BUS_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Upstream {
    /// If there is one behind the bus, to check passwords and run jobs.
    pub(crate) master: Option<Master>,
    publisher: Master,
    master_probe: Probe,
    bus_probe: Probe,
    pub(crate) jobs: Mutex<JobLog>,
    state: Mutex<State>,
    pub(crate) sampler: Mutex<Sampler>,
    tried: Notify,
}

/// When a question was last answered, and how.
#[derive(Default)]
struct Probe(tokio::sync::Mutex<Option<(Instant, bool)>>);

impl Probe {
    async fn ask(&self, question: impl Future<Output = bool>) -> bool {
        let mut last = self.0.lock().await;
        if last.is_none_or(|(at, _)| at.elapsed() >= FRESH_TIME) {
            let answer = question.await;
            *last = Some((Instant::now(), answer));
        }
        last.is_some_and(|(_, answer)| answer)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct State {
    pub(crate) is_up: bool,
    pub(crate) gaps: u64,
    pub(crate) bad_frames: u64,
    last_gap: u64,
    /// Up to here, the events are those that the daemon had before the gateway started.
    pub(crate) history_end: Option<Position>,
    attached_at: Option<SystemTime>,
}

impl Upstream {
    pub(crate) fn new(bus: &Bus, publisher: Master, has_master: bool, jobs: JobLog) -> Self {
        let state = State {
            is_up: false,
            gaps: 0,
            bad_frames: 0,
            last_gap: bus.position().sequence,
            history_end: None,
            attached_at: None,
        };
        Self {
            master: has_master.then(|| publisher.clone()),
            publisher,
            master_probe: Probe::default(),
            bus_probe: Probe::default(),
            jobs: jobs.into(),
            state: state.into(),
            sampler: Mutex::default(),
            tried: Notify::new(),
        }
    }

    /// Completes when it has attached, or has found that it cannot yet.
    pub(crate) async fn first_try(&self) {
        self.tried.notified().await;
    }

    pub(crate) fn state(&self) -> State {
        *lock(&self.state)
    }

    pub(crate) fn check(&self) -> Result<(), Refusal> {
        let reason = "the event bus is down; start salt-master or `tagbus daemon`";
        self.state().is_up.then_some(()).ok_or_else(|| Refusal::unavailable(reason))
    }

    /// `None` if there is no master.
    pub(crate) async fn is_master_up(&self) -> Option<bool> {
        let master = self.master.as_ref()?;
        Some(self.master_probe.ask(async { master.probe().await.is_ok() }).await)
    }

    /// A publisher that is stopped or hangs keeps its connections, and looks like a quiet one.
    pub(crate) async fn is_bus_up(&self) -> bool {
        let answers = async {
            let is_stopped = is_publisher_stopped(self.publisher.sock_dir());
            !is_stopped && timeout(BUS_PATIENCE, greet_daemon(&self.publisher)).await.is_ok()
        };
        self.state().is_up && self.bus_probe.ask(answers).await
    }

    /// Called each second. While the bus is down, no job's time runs out.
    pub(crate) fn tick(&self) {
        if self.state().is_up {
            lock(&self.jobs).advance(SystemTime::now());
        }
    }

    /// For a request whose answer would then never come. A bus that is back within a second does
    /// not count.
    pub(crate) async fn until_master_is_gone(&self) {
        let mut seconds_down = 0;
        while seconds_down < 2 {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let is_up = self.state().is_up && Box::pin(self.is_master_up()).await != Some(false);
            seconds_down = if is_up { 0 } else { seconds_down + 1 };
        }
    }

    /// Whether every event after `position` has been seen.
    pub(crate) fn is_whole_since(&self, position: Position) -> bool {
        let state = self.state();
        state.is_up && state.last_gap <= position.sequence
    }

    /// Whether a job may have begun before the events that the gateway has had.
    pub(crate) fn may_lack_start_of(&self, master: &Master, jid: &str) -> bool {
        let is_recent =
            JobTag::start_of(jid).is_some_and(|start| Some(start) >= self.state().attached_at);
        !is_recent && Coverage::of(master).may_lack_start_of(jid)
    }
}

/// It never ends.
pub(crate) async fn feed(upstream: &Upstream, master: &Master, scope: &Scope) {
    let (started, mut has_warned) = (Instant::now(), false);
    let warn_once = |error| {
        if started.elapsed() >= START_PATIENCE && !std::mem::replace(&mut has_warned, true) {
            warn!("answering 503 until the bus is up: {error}");
            upstream.tried.notify_one();
        }
    };
    let feed = master.feed_when_up(Start::History, warn_once).await;
    Feeder { upstream, scope, feed }.run().await
}

struct Feeder<'a> {
    upstream: &'a Upstream,
    scope: &'a Scope,
    feed: Feed,
}

impl Feeder<'_> {
    async fn run(mut self) {
        loop {
            // Until it has caught up, a new wait could end on an old event.
            let mut is_connected = true;
            while is_connected && self.feed.is_behind() {
                let Ok(next) = timeout(HISTORY_PAUSE, self.feed.next()).await else { break };
                is_connected = self.take(next).await;
            }
            if is_connected {
                self.come_up();
            }
            while is_connected {
                let next = self.feed.next().await;
                is_connected = self.take(next).await;
            }
            lock(&self.upstream.state).is_up = false;
            lock(&self.upstream.jobs).miss();
            warn!("{}", Notice::Disconnected);
            while self.feed.next().await != Err(Notice::Reconnected) {}
            info!("{}", Notice::Reconnected);
        }
    }

    fn come_up(&self) {
        let mut state = lock(&self.upstream.state);
        state.is_up = true;
        state.attached_at.get_or_insert_with(SystemTime::now);
        state.history_end.get_or_insert(self.scope.bus().position());
        self.upstream.tried.notify_one();
    }

    /// Returns false if the connection has ended.
    async fn take(&mut self, next: Result<Event, Notice>) -> bool {
        let state = &self.upstream.state;
        match next {
            Ok(event) => self.publish(event).await,
            Err(Notice::Disconnected) => return false,
            Err(Notice::HistoryIncomplete) => {}
            Err(notice) => {
                warn!("{notice}");
                lock(state).bad_frames += u64::from(matches!(notice, Notice::BadFrame(_)));
                match notice {
                    Notice::Gap(Gap::Restarted) => self.mark(Gap::Restarted),
                    _ if notice.is_loss() => self.mark(Gap::Uncounted),
                    _ => {}
                }
            }
        }
        true
    }

    async fn publish(&mut self, event: Event) {
        lock(&self.upstream.sampler).count(&event);
        let event = match without_credentials(&event) {
            Some(data) => Origin::event(Origin::of(event.payload()).cloned(), event.tag(), data),
            None => event,
        };
        let see =
            || lock(&self.upstream.jobs).see(&event, self.scope.bus().position().sequence + 1);
        if event.weight() <= LIGHT_LEN_MAX {
            see()
        } else {
            block_in_place(see)
        }
        if let Err(refused) = self.scope.send(event).await {
            warn!("passed over an event: {}", refused.error);
            self.mark(Gap::Uncounted);
        }
    }

    /// No gap is counted, since it is not known how many of the events a client would have wanted.
    fn mark(&self, gap: Gap) {
        {
            let mut state = lock(&self.upstream.state);
            (state.gaps, state.last_gap) =
                (state.gaps + 1, self.scope.bus().position().sequence + 1);
        }
        lock(&self.upstream.jobs).miss();
        // It fails only once the bus has shut down.
        _ = self.scope.bus().publish_gap(gap);
    }
}
