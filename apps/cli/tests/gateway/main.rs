//! The gateway, as its clients meet it: the real binary, on a real daemon.

mod access;
mod clients;
mod events;
mod job_log;
mod jobs;
mod leak;
mod lifecycle;
mod limits;
mod load;
mod logins;
mod publishing;
#[path = "../rig/mod.rs"]
mod rig;
mod status;
mod waits;

use serde_json::{Value, json};

use self::rig::{Daemon, Gateway, SimulatedMaster};

const APP_TOKEN: &str =
    "[[token]]\nname = 'app'\nsecret = 'app-secret'\nread = ['app/*']\npublish = ['app/in/*']\n";

fn start(config: &str) -> (Daemon, Gateway) {
    let daemon = Daemon::start("");
    let gateway = Gateway::on(&daemon, config);
    (daemon, gateway)
}

fn start_with_master(master: Value, config: &str) -> (Daemon, SimulatedMaster, Gateway) {
    let daemon = Daemon::start("");
    let master = SimulatedMaster::start(&daemon, master);
    let gateway = Gateway::on(&daemon, &format!("salt_config = 'salt'\n{config}"));
    (daemon, master, gateway)
}

fn ping(target: &str) -> Value {
    json!({"client": "local", "tgt": target, "fun": "test.ping"})
}
