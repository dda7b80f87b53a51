//! The report that `tagbus stats` prints.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tagbus_salt::internal::TagCount;
use tagbus_service::lock;
use tagbus_service::salt_processes::watch::ProcessStats;
use tagbus_tokio::{Gauge, QueueStats};

use crate::clients::{Client, Clients, Role, Standing};
use crate::fleet::Bridge;
use crate::holds::clock::Cause;
use crate::rules::Rules;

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
    /// Salt's own processes.
    pub processes: Vec<ProcessStats>,
}

/// The usage of a daemon that is attached to another publisher.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AttachedStats {
    /// Its reactions, schedules and workers.
    #[serde(flatten)]
    pub reactor: tagbus_reactor::Stats,
    /// Salt's own processes.
    #[serde(default)]
    pub processes: Vec<ProcessStats>,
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
    /// How long it has had a backlog, to the second.
    pub behind_s: f64,
    /// Events that it has been sent.
    pub received: u64,
    /// Events that it has lost.
    pub lost: u64,
    /// Events that it has published.
    pub published: u64,
    /// Frames of its own that were refused.
    pub bad_frames: u64,
}

/// What a report is made from.
pub(crate) struct Reporter {
    pub(crate) started: Instant,
    pub(crate) budget: usize,
    pub(crate) clients: Arc<Clients>,
    pub(crate) rules: Arc<Rules>,
    /// Whether each edge minion's link is up.
    pub(crate) links: BTreeMap<String, Arc<AtomicBool>>,
    pub(crate) bridge: Option<Bridge>,
}

impl Reporter {
    pub(crate) fn stats(&self) -> Stats {
        let (clients, inlet, all) = (&self.clients, &self.rules.inlet, self.clients.all());
        let count = |role| all.iter().filter(|(client, _)| client.status().role == role).count();
        let mut shown =
            Vec::from_iter(all.iter().filter_map(|(client, queue)| describe(client, queue)));
        let lost: u64 = shown.iter().map(|client| client.lost).sum();
        shown.sort_by_key(|client| Reverse((client.backlog_bytes, client.lost, client.published)));
        shown.truncate(CLIENTS_SHOWN);
        let traffic = lock(&inlet.traffic);
        Stats {
            pid: std::process::id(),
            uptime_s: self.started.elapsed().as_secs_f64(),
            budget_bytes: self.budget as u64,
            resident_bytes: inlet.heap.resident().map(|bytes| bytes as u64),
            pools: clients.bus.gauges().map(|(pool, gauge)| (pool.name().into(), gauge)).collect(),
            events: traffic.events(),
            bytes: traffic.bytes(),
            bad_frames: clients.bad_frames.load(Relaxed),
            lost_events: clients.lost.load(Relaxed) + lost,
            turned_away: clients.turned_away.load(Relaxed),
            held_s: inlet.intake.clock.total(Cause::Any).as_secs_f64(),
            readers: count(Role::Reader),
            writers: count(Role::Writer),
            clients: shown,
            links: self.links.iter().map(|(id, is_up)| (id.clone(), is_up.load(Relaxed))).collect(),
            tags: traffic.busiest(TAGS_SHOWN),
            reactor: self.rules.reactor.stats(),
            nats: self.bridge.as_ref().map(Bridge::stats),
            processes: inlet.processes.stats(),
        }
    }
}

fn describe(client: &Client, queue: &QueueStats) -> Option<ClientStats> {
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
        backlog_bytes: queue.queued_bytes,
        behind_s: status
            .behind_since
            .filter(|_| queue.queued > 0)
            .map_or(0.0, |it| it.elapsed().as_secs_f64()),
        received: queue.received,
        lost: queue.lost,
        published: status.published,
        bad_frames: status.bad_frames,
    })
}
