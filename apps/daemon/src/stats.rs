//! What the daemon counts, and the report that `tagbus stats` prints.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tagbus_salt::Event;
use tagbus_salt::internal::{TagCount, Traffic};
use tagbus_service::lock;
use tagbus_tokio::{Gauge, OccupantKind, QueueStats};

use crate::clients::{Client, Role, Standing};
use crate::fleet::Bridge;
use crate::hub::Hub;

const CLIENTS_SHOWN: usize = 100;
const TAGS_SHOWN: usize = 20;

/// The daemon's usage. Its fields are the JSON format, and its counts run from the start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Stats {
    /// The daemon's process.
    pub pid: u32,
    /// How long it has run.
    pub uptime_s: f64,
    /// Its byte budget.
    pub budget_bytes: u64,
    /// Its resident memory, where the system tells.
    pub resident_bytes: Option<u64>,
    /// The bus's pools, by name.
    pub pools: BTreeMap<String, Gauge>,
    /// Events that have come.
    pub events: u64,
    /// The size of their tags and data.
    pub bytes: u64,
    /// Frames that were refused.
    pub bad_frames: u64,
    /// Events that readers have lost, once for each reader.
    pub lost_events: u64,
    /// Connections that were refused, or could not be accepted at once.
    pub turned_away: u64,
    /// How long writers have been held back.
    pub held_s: f64,
    /// Readers that are connected.
    pub readers: usize,
    /// Writers that are connected.
    pub writers: usize,
    /// Up to 100 of them, the largest backlog first.
    pub clients: Vec<ClientStats>,
    /// Whether each edge minion's link is up.
    pub links: BTreeMap<String, bool>,
    /// The busiest kinds of tag.
    pub tags: Vec<TagCount>,
    /// Its reactions, schedules and workers, if it has any.
    pub reactor: Option<tagbus_reactor::Stats>,
    /// Its bridge to other sites, if it has one.
    pub nats: Option<tagbus_nats::Stats>,
}

/// One connection.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ClientStats {
    /// Its process, where the system tells.
    pub pid: Option<i32>,
    /// The start of its command.
    pub command: String,
    /// `writer`, `reader`, `silent reader` or `slow reader`.
    pub role: String,
    /// Events that are queued for it.
    pub backlog_events: usize,
    /// Their weight, with that of the event which it is in the middle of.
    pub backlog_bytes: usize,
    /// Events that it has been sent.
    pub received: u64,
    /// Events that it has lost.
    pub lost: u64,
    /// Events that it has published.
    pub published: u64,
    /// Frames of its own that were refused.
    pub bad_frames: u64,
}

pub(crate) struct Counters {
    started: Instant,
    traffic: Mutex<Traffic>,
    links: Mutex<BTreeMap<String, bool>>,
    bad_frames: AtomicU64,
    /// By readers that have gone.
    lost: AtomicU64,
    turned_away: AtomicU64,
}

impl Counters {
    pub(crate) fn new() -> Self {
        let (traffic, links, bad_frames, lost, turned_away) = Default::default();
        Self { started: Instant::now(), traffic, links, bad_frames, lost, turned_away }
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn note_event(&self, event: &Event) {
        lock(&self.traffic).count(event);
    }

    pub(crate) fn note_bad_frame(&self) {
        self.bad_frames.fetch_add(1, Relaxed);
    }

    pub(crate) fn note_lost(&self, events: u64) {
        self.lost.fetch_add(events, Relaxed);
    }

    pub(crate) fn note_turned_away(&self) {
        self.turned_away.fetch_add(1, Relaxed);
    }

    pub(crate) fn note_link(&self, id: &str, is_up: bool) {
        lock(&self.links).insert(id.into(), is_up);
    }

    pub(crate) fn is_link_up(&self, id: &str) -> bool {
        lock(&self.links).get(id) == Some(&true)
    }
}

impl Hub {
    pub(crate) fn stats(&self) -> Stats {
        let mut queues = HashMap::new();
        self.bus.for_each_occupant(|occupant| {
            if let OccupantKind::Subscription(queue) = occupant.kind {
                queues.insert(occupant.scope, queue);
            }
        });
        let clients = self.clients.all();
        let count = |role| clients.values().filter(|client| client.status().role == role).count();
        let mut shown: Vec<_> = (clients.iter())
            .filter_map(|(scope, client)| {
                describe(client, queues.get(scope).copied().unwrap_or_default())
            })
            .collect();
        let lost: u64 = shown.iter().map(|client| client.lost).sum();
        shown.sort_by_key(|client| Reverse((client.backlog_bytes, client.lost, client.published)));
        shown.truncate(CLIENTS_SHOWN);

        let (counters, traffic) = (&self.counters, lock(&self.counters.traffic));
        Stats {
            pid: std::process::id(),
            uptime_s: counters.uptime().as_secs_f64(),
            budget_bytes: self.config.budget as u64,
            resident_bytes: self.heap.resident().map(|bytes| bytes as u64),
            pools: self.bus.gauges().map(|(pool, gauge)| (pool.name().into(), gauge)).collect(),
            events: traffic.events(),
            bytes: traffic.bytes(),
            bad_frames: counters.bad_frames.load(Relaxed),
            lost_events: counters.lost.load(Relaxed) + lost,
            turned_away: counters.turned_away.load(Relaxed),
            held_s: self.held.total().as_secs_f64(),
            readers: count(Role::Reader),
            writers: count(Role::Writer),
            clients: shown,
            links: lock(&counters.links).clone(),
            tags: traffic.busiest(TAGS_SHOWN),
            reactor: self.reactor.stats(),
            nats: self.bridge.get().map(Bridge::stats),
        }
    }
}

fn describe(client: &Client, queue: QueueStats) -> Option<ClientStats> {
    let status = *client.status();
    let role = match (status.role, status.standing) {
        (Role::Native, _) => return None,
        (Role::Writer, _) => "writer",
        (Role::Reader, Standing::Live) => "reader",
        (Role::Reader, Standing::Silent) => "silent reader",
        (Role::Reader, Standing::TooSlow) => "slow reader",
    };
    Some(ClientStats {
        pid: client.peer.pid,
        command: client.peer.name(),
        role: role.into(),
        backlog_events: queue.queued,
        backlog_bytes: queue.queued_bytes + status.stuck_in.map_or(0, |(_, weight)| weight),
        received: queue.received,
        lost: queue.lost,
        published: status.published,
        bad_frames: status.bad_frames,
    })
}
