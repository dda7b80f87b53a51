//! `GET /metrics`, for Prometheus. Each label has a fixed few values, or a stated limit on them.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde_json::Value;
use tagbus_service::lock;
use tagbus_service::salt_processes::watch::ProcessStats;

use super::stats::{GatewayStats, daemon_stats, rules_and_processes};
use crate::app::App;
use crate::auth::Caller;
use crate::counters::Counters;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn metrics(State(app): State<App>, _: Caller) -> Response {
    let stats = GatewayStats::of(&app).await;
    let daemon = daemon_stats(&app, &stats).await;
    let mut registry = Registry::with_prefix("tagbus");
    add_gateway(registry.sub_registry_with_prefix("gateway"), &stats, &app.counters);
    lock(&app.upstream.jobs).counts.register(registry.sub_registry_with_prefix("salt"));
    if let Some(daemon) = &daemon {
        add_daemon(registry.sub_registry_with_prefix("daemon"), daemon);
        if daemon["nats"].is_object() {
            add_nats(registry.sub_registry_with_prefix("nats"), &daemon["nats"]);
        }
    }
    let publishers =
        daemon.and_then(|daemon| serde_json::from_value(daemon).ok()).unwrap_or_default();
    let (reactor, processes) = rules_and_processes(&app, &publishers).await;
    add_processes(registry.sub_registry_with_prefix("salt_process"), &processes);
    if reactor.is_object() {
        add_reactor(registry.sub_registry_with_prefix("reactor"), &reactor);
        add_workers(registry.sub_registry_with_prefix("worker"), &reactor["workers"]);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .expect("a string takes any text");
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response()
}

fn add_gateway(registry: &mut Registry, stats: &GatewayStats, counters: &Counters) {
    registry.register("requests", "Requests, by route and status", counters.requests.clone());
    registry.register(
        "lost_events",
        "Events that streams were told they had lost",
        counters.lost_events.clone(),
    );
    registry.register("turned_away", "Connections past the limit", counters.turned_away.clone());
    for (name, help, count) in [
        ("events", "Events that have come from the bus", stats.events),
        ("gaps", "Places where events from the bus are missing", stats.gaps),
        ("bad_frames", "Frames from the bus that were passed over", stats.bad_frames),
    ] {
        registry.register(name, help, ConstCounter::new(count));
    }
    for (name, help, level) in [
        ("bus_up", "Whether the event bus is attached", Some(f64::from(stats.bus_up))),
        ("master_up", "Whether the master's request port answers", stats.master_up.map(f64::from)),
        ("resident_bytes", "Resident memory", stats.resident_bytes.map(|bytes| bytes as f64)),
        ("uptime_seconds", "Time since the start", Some(stats.uptime_s)),
    ] {
        level.into_iter().for_each(|level| registry.register(name, help, ConstGauge::new(level)));
    }
    add_pools(
        registry,
        stats.pools.iter().map(|(name, gauge)| (name.to_string(), *gauge)).collect(),
    );
}

fn add_daemon(registry: &mut Registry, stats: &Value) {
    let number = |key: &str| stats[key].as_f64().unwrap_or_default();
    for (name, key, help) in [
        ("events", "events", "Events that have come"),
        ("event_bytes", "bytes", "The size of their tags and data"),
        ("bad_frames", "bad_frames", "Frames that were refused"),
        ("lost_events", "lost_events", "Events that readers have lost"),
        ("turned_away", "turned_away", "Connections that were refused"),
        ("held_seconds", "held_s", "Time for which writers were held back"),
    ] {
        registry.register(name, help, ConstCounter::new(number(key)));
    }
    for (name, key, help) in [
        ("readers", "readers", "Readers that are connected"),
        ("writers", "writers", "Writers that are connected"),
        ("budget_bytes", "budget_bytes", "The byte budget"),
        ("resident_bytes", "resident_bytes", "Resident memory"),
        ("uptime_seconds", "uptime_s", "Time since the start"),
    ] {
        if let Some(level) = stats[key].as_f64() {
            registry.register(name, help, ConstGauge::new(level));
        }
    }
    add_pools(registry, serde_json::from_value(stats["pools"].clone()).unwrap_or_default());
}

fn add_nats(registry: &mut Registry, stats: &Value) {
    let sites = || stats["sites"].as_object().into_iter().flatten().map(|(_, site)| site);
    let number = |key: &str| {
        stats[key].as_f64().unwrap_or_else(|| {
            sites().flat_map(|it| it[key].as_f64()).fold(0.0, |sum, it| sum + it)
        })
    };
    for (key, help) in [
        ("exported", "Events that this site's stream has taken"),
        ("dropped", "Events that the backlog had no room for"),
        ("refused", "Events that NATS cannot carry"),
        ("imported", "Events that have come from other sites"),
        ("lost", "Events of other sites that were reported as lost"),
        ("gaps", "Places where events of other sites are missing"),
    ] {
        registry.register(key, help, ConstCounter::new(number(key)));
    }
    let problems = stats["problems"].as_object().map_or(0, |problems| problems.len());
    for (name, help, level) in [
        (
            "connected",
            "Whether it has a connection to a server",
            f64::from(stats["connected"] == true),
        ),
        ("problems", "Things that it is trying again", problems as f64),
        ("backlog_events", "Events that wait to be exported", number("backlog_events")),
        ("backlog_bytes", "Their weight", number("backlog_bytes")),
        ("behind", "Messages that wait to be imported", number("behind")),
    ] {
        registry.register(name, help, ConstGauge::new(level));
    }
}

fn add_reactor(registry: &mut Registry, stats: &Value) {
    let number = |value: &Value| value.as_f64().unwrap_or_default();
    for (key, help) in [
        ("loops", "Chains of reactions that were stopped"),
        ("storms", "Storms that were reported"),
        ("limited", "Events that a limit has dropped"),
        ("reloads", "Reloads that took effect"),
        ("bad_reloads", "Reloads that were refused"),
    ] {
        registry.register(key, help, ConstCounter::new(number(&stats[key])));
    }
    for (key, help) in [
        ("queued", "Events that wait for a rule"),
        ("running", "Runs in flight"),
        ("held_bytes", "The weight of the events of both"),
    ] {
        registry.register(key, help, ConstGauge::new(number(&stats["totals"][key])));
    }
    let outcomes = Family::<[(&str, &str); 1], Counter>::default();
    for key in
        ["done", "failed", "timeout", "cancelled", "dropped", "skipped", "debounced", "stopped"]
    {
        outcomes.get_or_create(&[("outcome", key)]).inc_by(number(&stats["totals"][key]) as u64);
    }
    registry.register("outcomes", "What has come of the events and runs of all rules", outcomes);
    add_pools(registry, serde_json::from_value(stats["pools"].clone()).unwrap_or_default());
}

/// A pool's name has no character that a label would have to escape.
fn add_workers(registry: &mut Registry, pools: &Value) {
    let each = |key| {
        let pools = pools.as_array().into_iter().flatten();
        pools.filter_map(move |pool| {
            Some(([("worker", pool["name"].as_str()?.to_owned())], pool.get(key)?.as_i64()?))
        })
    };
    for (key, help) in [
        ("memory_bytes", "What each pool's workers and their children have in memory"),
        ("peak_memory_bytes", "The most that has been measured"),
        ("max_memory_bytes", "Each pool's limit"),
        ("processes", "Workers that are running"),
        ("busy", "Workers that have a request"),
    ] {
        let family = Family::<_, Gauge>::default();
        each(key).for_each(|(label, level)| _ = family.get_or_create(&label).set(level));
        registry.register(key, help, family);
    }
    for (key, help) in [
        ("requests", "Requests that were answered"),
        ("replaced", "Workers that were replaced between requests"),
        ("faults", "Workers that hung, crashed or flooded"),
    ] {
        let family = Family::<_, Counter>::default();
        each(key).for_each(|(label, count)| _ = family.get_or_create(&label).inc_by(count as u64));
        registry.register(key, help, family);
    }
}

/// A role has only letters, and there are at most 512 processes.
fn add_processes(registry: &mut Registry, processes: &[ProcessStats]) {
    let mut add = |name, help, level: fn(&ProcessStats) -> Option<i64>| {
        let family = Family::<_, Gauge>::default();
        for (process, level) in processes.iter().filter_map(|it| Some((it, level(it)?))) {
            family
                .get_or_create(&[("name", process.name.clone()), ("pid", process.pid.to_string())])
                .set(level);
        }
        registry.register(name, help, family);
    };
    add("resident_bytes", "What each of Salt's processes has in memory", |it| {
        it.resident_bytes.try_into().ok()
    });
    add("swapped_bytes", "What it has swapped out", |it| it.swapped_bytes.try_into().ok());
    add("growth_bytes", "Its growth while a daemon has watched it", |it| {
        (it.watched_s > 0.0).then_some(it.growth_bytes)
    });
    add("growing", "Whether it is growing steadily", |it| {
        (it.watched_s > 0.0).then_some(it.growing_s.is_some().into())
    });
    add("max_memory_bytes", "Its limit", |it| it.max_memory_bytes?.try_into().ok());
}

fn add_pools(registry: &mut Registry, pools: BTreeMap<String, tagbus_tokio::Gauge>) {
    let families: [Family<[(&str, String); 1], Gauge>; 3] = Default::default();
    for (pool, gauge) in pools {
        for (family, amount) in families.iter().zip([gauge.used, gauge.peak, gauge.capacity]) {
            family
                .get_or_create(&[("pool", pool.clone())])
                .set(amount.try_into().unwrap_or(i64::MAX));
        }
    }
    let [used, peak, capacity] = families;
    registry.register("pool_used", "What each pool holds", used);
    registry.register("pool_peak", "The most that each pool has held", peak);
    registry.register("pool_capacity", "The most that each pool can hold", capacity);
}
