//! What open waits and streams cost, in memory and in time for each event.

use std::any::Any;

use serde_json::json;

use crate::lab::Lab;
use crate::rig::http::Pending;
use crate::rig::{Writer, filler, until};
use crate::{ROUNDS, Server, median};

const OPEN: usize = 10_000;

/// rest_tornado takes tens of milliseconds to open each.
const OPEN_IN_SALT: usize = 200;

const BURST: u64 = 10_000;

fn wait(server: &Server, number: usize) -> Pending {
    server.user.start("GET", &format!("/wait?tag=salt/job/{number:020}/ret/*&timeout=1h"), b"")
}

fn await_used(gateway: &Server, pool: &str, used: usize) {
    until("all are open", || {
        gateway.user.get("/stats").json()["gateway"]["pools"][pool]["used"] == used
    });
}

/// Each stream has been sent an event by the time that it is measured.
pub fn memory(lab: &Lab, salt: Server) {
    let measure = |name: &str,
                   server: Server,
                   count: usize,
                   open: &dyn Fn(&Server, usize) -> Box<dyn Any>| {
        let before = server.process.group_memory();
        let _open: Vec<_> = (0..count).map(|number| open(&server, number)).collect();
        server.await_rest();
        Writer::connect(&lab.sock_dir()).send_all([filler("hello", 0, 150)]);
        server.await_rest();
        let each = (server.process.group_memory() - before) as f64 / count as f64 / 1024.0;
        println!("| {count} {name} | {:.1} | {each:.1} |", before as f64 / f64::from(1 << 20));
    };
    let stream = |server: &Server, _| Box::new(server.user.get("/events").expect(200)) as _;
    println!(
        "\n| open at once | resident before, MiB | added by each, KiB |\n{}|",
        "| --- ".repeat(3)
    );
    measure("streams of rest_tornado", salt, OPEN_IN_SALT, &stream);
    measure("streams", Server::gateway(lab), OPEN, &stream);
    measure("WebSockets", Server::gateway(lab), OPEN, &|server, _| {
        Box::new(server.user.websocket(&server.token))
    });
    measure("waits", Server::gateway(lab), OPEN, &|server, number| Box::new(wait(server, number)));
}

/// The events begin like those that are waited for, and end no wait. A return also opens a record
/// of its job.
pub fn cost_per_event(lab: &Lab) {
    println!(
        "\n| pending waits | gateway, µs | for a new job's return | rest_tornado's listener, µs |\n{}|",
        "| --- ".repeat(4)
    );
    let (gateway, mut waits, mut bus) =
        (Server::gateway(lab), Vec::new(), Writer::connect(&lab.sock_dir()));
    for pending in [10, 100, 1000, OPEN] {
        waits.extend((waits.len()..pending).map(|number| wait(&gateway, number)));
        await_used(&gateway, "waits", pending);
        let mut marks = gateway.user.events("/events?tag=mark");
        let [other, returns] = ["other", "ret"].map(|kind| {
            let mut burst = || {
                let tag = |n| format!("salt/job/9{n:019}/{kind}/web-1");
                bus.send_all((0..BURST).map(|n| filler(&tag(n), n, 150)));
                bus.send("mark", json!({}));
                assert_eq!(marks.event().tag(), "mark");
                BURST as usize
            };
            median((0..ROUNDS).map(|_| gateway.cost(&mut burst)).collect())
        });
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/gateway/salt_listener.py");
        let salts = lab.run(&["python", script, &pending.to_string()]).expect(0).stdout;
        println!("| {pending} | {other:.2} | {returns:.2} | {} |", salts.trim());
    }
}
