//! What all requests share.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use bytes::Bytes;
use tagbus_salt::client::Master;
use tagbus_salt::internal::{MasterConfig, Outbox, Syndics};
use tagbus_service::lock;
use tagbus_tokio::{Limits, Pool, Position, Queue};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::buffers::Buffers;
use crate::bus::{Bus, Delivery, Reservation};
use crate::config::Config;
use crate::counters::Counters;
use crate::error::Error;
use crate::format::{Format, Renderer};
use crate::jobs::log::JobLog;
use crate::lanes::Lanes;
use crate::refusal::Refusal;
use crate::timeline::Timeline;
use crate::tokens::attempts::Attempts;
use crate::tokens::sessions::{SESSIONS_MAX, Sessions};
use crate::upstream::Upstream;

/// About what an idle connection takes.
const CONNECTION_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub(crate) struct App(Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) config: Config,
    pub(crate) bus: Bus,
    pub(crate) master: Master,

    pub(crate) syndics: Syndics,
    pub(crate) upstream: Upstream,
    timeline: Mutex<Timeline>,
    pub(crate) outbox: Outbox<Reservation>,
    pub(crate) sessions: Sessions,
    /// A browser sends a host's cookies to all its ports, so the name has the port in it.
    pub(crate) page_cookie: String,
    pub(crate) attempts: Attempts,
    pub(crate) buffers: Buffers,
    pub(crate) renderer: Renderer,
    /// Apart, so that a flood of bad tokens cannot hold up jobs.
    pub(crate) job_lanes: Lanes,

    pub(crate) token_lanes: Lanes,
    pub(crate) stats_lanes: Lanes,

    pub(crate) counters: Counters,
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

impl App {
    pub(crate) fn start(config: Config, master: Master, has_master: bool) -> Result<Self, Error> {
        let bus = Bus::try_new(limits(&config))?;
        bus.prefault();
        let syndics = MasterConfig::of_bus(&master).map_or(Syndics::None, |it| it.syndics);
        let jobs = JobLog::new(config.job_timeout, config.job_history_bytes(), syndics);
        Ok(Self(Arc::new(Shared {
            syndics,
            upstream: Upstream::new(&bus, master.clone(), has_master, jobs),
            page_cookie: format!("tagbus_{}", config.listen.port()),
            timeline: Mutex::default(),
            outbox: Outbox::start(master.clone()),
            sessions: Sessions::new(&bus, &config)?,
            attempts: Attempts::new(config.max_login_failures),
            buffers: Buffers::new(&config)?,
            renderer: Renderer::new(bus.scope("rendering")?, &config),
            job_lanes: Lanes(Semaphore::new(64)),

            token_lanes: Lanes(Semaphore::new(4)),
            stats_lanes: Lanes(Semaphore::new(2)),

            counters: Counters::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            config,
            bus,
            master,
        })))
    }

    /// The queue of a client that may be slow. Stalled clients share the newest events, so within
    /// these bounds they leave room for history.
    pub(crate) fn client_queue(&self) -> Queue {
        Queue::new(self.config.budget / EVENT_SHARE * 3 / 4).bytes(self.config.budget / 2)
    }

    /// Where history starts for a token that may read only what came after `since`.
    pub(crate) fn history_floor(
        &self,
        since: Option<SystemTime>,
    ) -> Result<Option<Position>, Refusal> {
        // While the feed is catching up, older events are still to come.
        self.upstream.check()?;
        Ok(since.map(|since| {
            lock(&self.timeline).position_at(since, (SystemTime::now(), self.bus.position()))
        }))
    }

    /// An event as a line of JSON.
    pub(crate) async fn line_of(&self, event: &Delivery) -> Result<Bytes, Refusal> {
        self.renderer.render(event, Format::Json, &self.buffers).await
    }

    /// Roughly, the memory that clients are making it use.
    pub(crate) fn load_bytes(&self) -> usize {
        self.bus.gauge(Pool::EventBytes).used
            + self.buffers.byte_gauge().used
            + self.buffers.connection_gauge().used * CONNECTION_BYTES
    }
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// The store has a slot for each so many bytes of the budget.
const EVENT_SHARE: usize = 1024;

/// A quarter of the budget goes to the slots of events and of queues.
fn limits(config: &Config) -> Limits {
    let (requests, events) = (config.max_connections, config.budget / EVENT_SHARE);
    // A job has a scope of its own inside its request's, and a second subscription for its questions.
    let listeners = 2 * requests + 16;
    let history = config.history_bytes();
    Limits::default()
        .scopes(listeners + SESSIONS_MAX + 1)
        .quotas(SESSIONS_MAX + 1)
        .waits(requests + 16)
        .subscriptions(listeners)
        .timers(2 * listeners)
        .filters(listeners)
        .patterns(4 * requests + 1024)
        .unanchored_patterns(1024)
        .events(events)
        .event_bytes(config.budget / 4 * 3)
        .queue_entries((config.budget / 128).max(2 * listeners))
        .history_events(if history == 0 { 0 } else { events / 4 })
        .history_bytes(history)
        .tag_len(u16::MAX)
}
