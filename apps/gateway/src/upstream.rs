//! Brings the master's events onto the gateway's bus, and remembers where some are missing.

use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use tagbus_salt::client::{Feed, Master, Notice, Start};
use tagbus_salt::internal::{JobTag, without_credentials};
use tagbus_salt::{Data, Event};
use tagbus_service::lock;
use tagbus_service::sample::Sampler;
use tagbus_tokio::{Gap, Pool, Position, Tagged};
use tokio::sync::Notify;
use tokio::time::timeout;
use tracing::{info, warn};

use crate::app::App;
use crate::refusal::Refusal;
use crate::{Bus, Scope};

/// An event with this tag stands where the feed has missed some. No frame can carry the tag, so
/// no event can be taken for one.
pub(crate) const GAP_TAG: &str = "\n\ngap";

/// For a daemon that was started at the same moment.
const START_PATIENCE: Duration = Duration::from_millis(500);

/// The daemon sends its history at once, so after this pause there is no more.
const HISTORY_PAUSE: Duration = Duration::from_millis(250);

/// After so much weight, the streams get a turn.
const TURN_WEIGHT: usize = 256 << 10;

pub(crate) struct Upstream {
    state: Mutex<State>,
    pub(crate) sampler: Mutex<Sampler>,
    tried: Notify,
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
    pub(crate) fn new(bus: &Bus) -> Self {
        let state = State {
            is_up: false,
            gaps: 0,
            bad_frames: 0,
            last_gap: bus.position().sequence,
            history_end: None,
            attached_at: None,
        };
        Self { state: state.into(), sampler: Mutex::default(), tried: Notify::new() }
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

    /// Whether every event after `position` has been seen.
    pub(crate) fn is_whole_since(&self, position: Position) -> bool {
        let state = self.state();
        state.is_up && state.last_gap <= position.sequence
    }

    /// Whether a job whose announcement was not seen may have had returns that were not either.
    pub(crate) fn may_have_missed(&self, master: &Master, jid: &str) -> bool {
        let state = self.state();
        let is_recent = JobTag::start_of(jid).is_some_and(|start| Some(start) >= state.attached_at);
        state.gaps > 0 || !is_recent && master.coverage().may_lack_start_of(jid)
    }
}

pub(crate) async fn feed(app: App, scope: Scope) {
    let feeding = async {
        let feed = attach(&app).await;
        Feeder { app: &app, scope: &scope, feed, owed_gap: None, turn: (0, 0) }.run().await
    };
    app.stopping.run_until_cancelled(feeding).await;
}

async fn attach(app: &App) -> Feed {
    let (started, mut has_warned) = (Instant::now(), false);
    let warn_once = |error| {
        if started.elapsed() >= START_PATIENCE && !std::mem::replace(&mut has_warned, true) {
            warn!("answering 503 until the bus is up: {error}");
            app.upstream.tried.notify_one();
        }
    };
    app.master.feed_when_up(Start::History, warn_once).await
}

struct Feeder<'a> {
    app: &'a App,
    scope: &'a Scope,
    feed: Feed,
    /// A gap that the store had no room to mark.
    owed_gap: Option<Gap>,
    /// The events and the weight that this turn may yet publish.
    turn: (usize, usize),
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
            lock(&self.app.upstream.state).is_up = false;
            warn!("{}", Notice::Disconnected);
            while self.feed.next().await != Err(Notice::Reconnected) {}
            info!("{}", Notice::Reconnected);
        }
    }

    fn come_up(&self) {
        let mut state = lock(&self.app.upstream.state);
        state.is_up = true;
        state.attached_at.get_or_insert_with(SystemTime::now);
        state.history_end.get_or_insert(self.app.bus.position());
        self.app.upstream.tried.notify_one();
    }

    /// Returns false if the connection has ended.
    async fn take(&mut self, next: Result<Event, Notice>) -> bool {
        let state = &self.app.upstream.state;
        match next {
            Ok(event) => self.publish(event).await,
            Err(Notice::Disconnected) => return false,
            Err(Notice::HistoryIncomplete) => {}
            Err(notice) => {
                warn!("{notice}");
                lock(state).bad_frames += u64::from(matches!(notice, Notice::BadFrame(_)));
                match notice {
                    Notice::Gap(gap) => self.mark(gap).await,
                    _ if notice.is_loss() => self.mark(Gap::Lost(1)).await,
                    _ => {}
                }
            }
        }
        true
    }

    async fn publish(&mut self, event: Event) {
        lock(&self.app.upstream.sampler).count(&event);
        let event = match without_credentials(&event) {
            Some(data) => {
                Event::new(event.tag(), data.with_origin(event.payload().origin().cloned()))
            }
            None => event,
        };
        self.pace(event.weight()).await;
        if let Some(gap) = self.owed_gap {
            self.mark(gap).await;
        }
        if let Err(refused) = self.scope.send(event).await {
            warn!("passed over an event: {}", refused.error);
            self.mark(Gap::Lost(1)).await;
        }
    }

    async fn mark(&mut self, gap: Gap) {
        {
            let mut state = lock(&self.app.upstream.state);
            (state.gaps, state.last_gap) = (state.gaps + 1, self.app.bus.position().sequence + 1);
        }
        let is_restart = Data::from_serde(&(gap == Gap::Restarted));
        self.owed_gap =
            self.scope.send(Event::new(GAP_TAG, is_restart)).await.is_err().then_some(gap);
    }

    /// Lets the streams write before a burst can fill their queues.
    async fn pace(&mut self, weight: usize) {
        if self.turn.0 == 0 || self.turn.1 == 0 {
            tokio::task::yield_now().await;
            let gauge = |pool| self.app.bus.gauge(pool);
            let entries = gauge(Pool::QueueEntries).capacity / 4;
            let events = (entries / gauge(Pool::Subscriptions).used.max(1)).clamp(1, 128);
            self.turn = (events, TURN_WEIGHT.min(self.app.config.budget / 16));
        }
        self.turn = (self.turn.0 - 1, self.turn.1.saturating_sub(weight));
    }
}

/// Whether `event` marks a gap, and if so whether the bus has restarted there.
pub(crate) fn marked_restart(event: &Event) -> Option<bool> {
    (event.tag() == GAP_TAG).then(|| event.payload().value().ok()?.as_bool())?
}
