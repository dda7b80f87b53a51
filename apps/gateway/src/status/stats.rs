//! `GET /stats`: what `tagbus stats --json` prints, with the gateway's own use beside it.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tagbus_salt::internal::{self, Coverage, attached_stats};
use tagbus_service::lock;
use tagbus_service::salt_processes::census::Census;
use tagbus_service::salt_processes::evidence::Tally;
use tagbus_service::salt_processes::watch::{ProcessStats, Watch};
use tagbus_tokio::{Gauge, LabelUsage};
use tokio::task::spawn_blocking;

use crate::app::App;
use crate::auth::Caller;
use crate::format::Format;
use crate::refusal::Refusal;

const HOLDERS_SHOWN: usize = 100;

/// Its fields are the JSON format, and its counts run from the start.
#[derive(Serialize)]
pub(super) struct GatewayStats {
    pid: u32,
    pub(super) uptime_s: f64,
    pub(super) resident_bytes: Option<usize>,
    pub(super) bus_up: bool,
    pub(super) master_up: Option<bool>,
    pub(super) events: u64,
    pub(super) gaps: u64,
    pub(super) bad_frames: u64,
    lost_events: u64,
    turned_away: u64,
    pub(super) pools: BTreeMap<&'static str, Gauge>,
    holders: Vec<Holder>,
}

/// What one token's requests to one route hold.
#[derive(Serialize)]
struct Holder {
    label: String,
    requests: usize,
    oldest_wait_s: Option<f64>,
    backlog_events: usize,
    backlog_bytes: usize,
    lost: u64,
}

pub(crate) async fn stats(
    State(app): State<App>,
    caller: Caller,
    format: Format,
) -> Result<Response, Refusal> {
    let mut gateway = GatewayStats::of(&app).await;
    let mut report = match daemon_stats(&app, &gateway).await {
        Some(stats) => with_publisher("tagbus".into(), stats),
        None if gateway.bus_up => {
            let pools = app.bus.gauges().collect();
            with_publisher("salt".into(), json!(lock(&app.upstream.sampler).sample(pools)))
        }
        None => with_publisher(Value::Null, Value::Null),
    };
    let (reactor, processes) = rules_and_processes(&app, &report).await;
    report.extend([("reactor".into(), reactor), ("processes".into(), json!(processes))]);
    let holders = app.bus.usage().labels.into_iter().filter(|it| it.waits + it.subscriptions > 0);
    // Tags, commands and others' names are for those who may read everything.
    let sees_all = caller.grant.reads_all();
    let is_own =
        |usage: &LabelUsage| usage.label.rsplit_once(": ").is_some_and(|it| it.0 == caller.name);
    gateway.holders =
        holders.filter(|it| sees_all || is_own(it)).take(HOLDERS_SHOWN).map(Holder::of).collect();
    for (key, value) in report.iter_mut().filter(|_| !sees_all) {
        match key.as_str() {
            "tags" | "clients" | "processes" => *value = json!([]),
            "links" => *value = json!({}),
            "nats" => *value = Value::Null,
            "reactor" if value.is_object() => {
                (value["rules"], value["workers"]) = (json!([]), json!([]));
                value["reload_error"] = Value::Null;
            }
            _ => {}
        }
    }
    report.insert("gateway".into(), json!(gateway));
    format.reply(&app.buffers, &report)
}

fn with_publisher(publisher: Value, stats: Value) -> Map<String, Value> {
    let mut report = if let Value::Object(fields) = stats { fields } else { Map::new() };
    report.remove("version");
    report.insert("publisher".into(), publisher);
    report
}

/// As it comes, so that a newer daemon's fields pass through.
pub(super) async fn daemon_stats(app: &App, own: &GatewayStats) -> Option<Value> {
    (own.bus_up && Coverage::of(&app.master).is_daemon()).then_some(())?;
    let _lane = app.stats_lanes.enter().await.ok()?;
    internal::daemon_stats(&app.master).await.ok()?
}

/// Those of a daemon which is attached to the bus, or else the publisher's own. With neither, Salt's
/// processes are measured here, and their growth is not known.
pub(super) async fn rules_and_processes(
    app: &App,
    publishers: &Map<String, Value>,
) -> (Value, Vec<ProcessStats>) {
    let lane = app.stats_lanes.enter().await;
    let attached: Option<Map<_, _>> =
        if lane.is_ok() { attached_stats(&app.master).await } else { None };
    let (processes, reactor) = match attached {
        Some(mut reactor) => (reactor.remove("processes"), Value::from(reactor)),
        None => (
            publishers.get("processes").cloned(),
            publishers.get("reactor").cloned().unwrap_or_default(),
        ),
    };
    if let Some(processes) = processes.and_then(|it| serde_json::from_value(it).ok()) {
        return (reactor, processes);
    }
    // Not in place: that moves the worker to another thread, whose heap then grows as the first did.
    let mut census = Census::new(app.master.sock_dir());
    let members = spawn_blocking(move || census.take()).await.unwrap_or_default();
    let mut watch = Watch::default();
    watch.update(Duration::ZERO, &members, &Tally::default());
    (reactor, watch.stats())
}

impl GatewayStats {
    pub(super) async fn of(app: &App) -> Self {
        let (bus_up, master_up) =
            tokio::join!(app.upstream.is_bus_up(), app.upstream.is_master_up());
        let (upstream, counters) = (app.upstream.state(), &app.counters);
        let others = [
            ("connections", app.buffers.connection_gauge()),
            ("buffer_bytes", app.buffers.byte_gauge()),
            ("tokens", app.sessions.gauge()),
        ];
        Self {
            pid: std::process::id(),
            uptime_s: counters.started.elapsed().as_secs_f64(),
            resident_bytes: counters.memory.resident(),
            bus_up,
            master_up,
            events: lock(&app.upstream.sampler).events(),
            gaps: upstream.gaps,
            bad_frames: upstream.bad_frames,
            lost_events: counters.lost_events.get(),
            turned_away: counters.turned_away.get(),
            pools: (app.bus.gauges())
                .map(|(pool, gauge)| (pool.name(), gauge))
                .chain(others)
                .collect(),
            holders: Vec::new(),
        }
    }
}

impl Holder {
    fn of(usage: LabelUsage) -> Self {
        Self {
            label: usage.label,
            requests: usage.scopes,
            oldest_wait_s: usage.oldest_wait.map(|age| age.as_secs_f64()),
            backlog_events: usage.unread_events,
            backlog_bytes: usage.unread_bytes,
            lost: usage.lost_events,
        }
    }
}
