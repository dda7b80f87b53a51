//! Three daemons on three servers, while things fail.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;

use crate::rig::nats::Server;
use crate::rig::{Daemon, Flow, Relay, filler, number_of, until};
use crate::site;

const SITES: [&str; 3] = ["a", "b", "c"];
const EVENTS: u64 = 100_000;

/// Writers stay this far ahead of the faults, so that each fault meets messages on their way.
const STAGES: [u64; 3] = [40_000, 80_000, EVENTS];

fn write(daemon: &Daemon, name: &str, stage: &AtomicU64) {
    let mut writer = daemon.writer();
    for first in (0..EVENTS).step_by(1000) {
        until("the next fault has come", || first < STAGES[stage.load(SeqCst) as usize]);
        writer.send_all(
            (first..first + 1000).map(|it| filler(&format!("app/{name}/{}", it % 50), it, 100)),
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Its own events too must come once, and not again by way of NATS.
fn read(mut reader: crate::Reader) {
    let mut next = [0; 3];
    while next != [EVENTS; 3] {
        let event = reader.next();
        let origin = event.tag().strip_prefix("app/").and_then(|rest| rest.split('/').next());
        let origin = SITES.iter().position(|&name| Some(name) == origin);
        let next = &mut next[origin.unwrap_or_else(|| panic!("{event:?}"))];
        assert_eq!(number_of(&event, "n"), *next, "{}", event.tag());
        *next += 1;
    }
}

#[test]
fn every_event_arrives_once_and_in_order_while_a_server_dies_and_a_site_is_cut_off() {
    let mut servers = Server::cluster();
    let relays = servers.each_ref().map(|server| Relay::to(server.port));
    let (direct, relayed) =
        (servers.each_ref().map(Server::url), relays.each_ref().map(Relay::url));
    let daemons = SITES.map(|name| {
        let (urls, import) = if name == "c" { (&relayed, "*") } else { (&direct, "app/*") };
        site(&urls.join(","), name, &format!("export = 'app/*'\nimport = '{import}'"))
    });
    let await_exports = |site: usize, count: u64| {
        daemons[site].nats_when(|stats| stats["exported"].as_u64() >= Some(count));
    };
    for daemon in &daemons {
        daemon.nats_when(|it| {
            it["sites"].as_object().unwrap().len() == 2 && it["problems"] == json!({})
        });
    }
    let mut stream = json!(null);
    until("the stream has a leader", || {
        stream = servers[0].stream_of("a");
        stream["cluster"]["leader"].is_string()
    });
    assert_eq!(stream["config"]["num_replicas"], 3);
    let leader: usize = stream["cluster"]["leader"].as_str().unwrap()[1..].parse().unwrap();

    let stage = &AtomicU64::new(0);
    std::thread::scope(|threads| {
        for (daemon, name) in daemons.iter().zip(SITES) {
            let reader = daemon.reader();
            threads.spawn(move || read(reader));
            threads.spawn(move || write(daemon, name, stage));
        }
        await_exports(0, 10_000);
        servers[leader].process.kill();
        stage.store(1, SeqCst);

        await_exports(2, 50_000);
        relays.iter().for_each(|relay| relay.set(Flow::Cut));
        stage.store(2, SeqCst);
        await_exports(0, 90_000);
        daemons[2].nats_when(|stats| stats["connected"] == false);
        relays.iter().for_each(|relay| relay.set(Flow::Open));
    });

    for (daemon, name) in daemons.iter().zip(SITES) {
        let stats = daemon.nats_when(|stats| stats["exported"] == EVENTS);
        for other in stats["sites"].as_object().unwrap().values() {
            assert_eq!([&other["imported"], &other["gaps"]], [EVENTS, 0], "{stats}");
        }
        // So a plain consumer sees no duplicate either.
        assert_eq!(servers[(leader + 1) % 3].stream_of(name)["state"]["last_seq"], EVENTS);
    }
}
