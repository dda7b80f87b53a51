//! Reactions, schedules and workers, in the real binary.

mod attached;
mod clocks;
mod config;
mod dry_run;
mod jobs;
mod load;
mod loops;
mod reactions;
mod reload;
#[path = "../rig/mod.rs"]
mod rig;
mod storms;
mod workers;

use serde_json::{Value, json};

const MIB: usize = 1 << 20;

/// A pool named `pool`, which does what each event's data tells it to.
fn pool(settings: &str) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reactor/files/worker.py");
    format!("[[worker]]\nname = 'pool'\ncommand = ['python3', '-S', {script:?}]\n{settings}\n")
}

/// A reaction named `ask` that hands the events `ask/*` to that pool.
fn asking(rule_settings: &str, pool_settings: &str) -> String {
    let rule = "[[reaction]]\nname = 'ask'\non = 'ask/*'\nworker = 'pool'";
    format!("{rule}\n{rule_settings}\n{}", pool(pool_settings))
}

fn rule<'a>(stats: &'a Value, name: &str) -> &'a Value {
    stats["rules"].as_array().unwrap().iter().find(|rule| rule["name"] == name).unwrap()
}

/// One scope is the reactor's own.
fn has_nothing_left(stats: &Value) -> bool {
    used(stats).as_object().unwrap().iter().all(|(pool, used)| *used == u64::from(pool == "scopes"))
}

fn used(stats: &Value) -> Value {
    let pools = stats["pools"].as_object().unwrap().iter();
    pools.map(|(name, gauge)| (name.clone(), json!(gauge["used"]))).collect()
}
