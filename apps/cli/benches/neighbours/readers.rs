//! Bad readers in a flood, on the daemon, Salt's publisher and nats-server.

use std::fs::File;
use std::io::{Read, Write};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::server::{Kind, Server};
use crate::{probe, rig};

const TIME: Duration = Duration::from_secs(12);
const STEP: Duration = Duration::from_millis(10);

/// In each step, which makes 40 MB a second.
const EVENTS: usize = 40;
const EVENT_LEN: usize = 10_000;

type Habit = fn(&Server, &mut File, u32);

const HABITS: [(&str, Habit); 3] = [
    ("has stopped", |_, _, _| ()),
    ("reads 10 KB/s", |_, socket, _| _ = socket.read(&mut [0; 100])),
    ("never reads, and reconnects every 4 s", |server, socket, step| {
        if step % 400 == 0 {
            *socket = server.subscriber();
        }
    }),
];

pub fn run() {
    println!(
        "| a reader that | how many | publisher | median, ms | p99 | worst | held, s | peak, MiB |"
    );
    println!("{}|", "| --- ".repeat(8));
    for (name, habit) in HABITS {
        for (count, kind) in [1, 10]
            .into_iter()
            .flat_map(|it| [Kind::Tagbus, Kind::Salt, Kind::Nats].map(|kind| (it, kind)))
        {
            let server = Server::start(kind);
            let message = |text: &str| server.message_with(text).0;
            let ((), delays) =
                probe::beside(probe::PERIOD, server.writer(), message, server.subscriber(), || {
                    flood(&server, count, habit)
                });
            let held = (kind == Kind::Tagbus)
                .then(|| format!("{:.1}", rig::usage_in(server.dir())["held_s"].as_f64().unwrap()));
            let (held, peak) = (held.unwrap_or_default(), server.memory_mib("VmHWM"));
            println!("| {name} | {count} | {kind:?} | {delays} | {held} | {peak:.0} |");
        }
    }
}

fn flood(server: &Server, readers: usize, habit: Habit) {
    let (mut sockets, start) =
        (Vec::from_iter((0..readers).map(|_| server.subscriber())), Instant::now());
    let steps = || (1..).inspect(|_| sleep(STEP)).take_while(|_| start.elapsed() < TIME);
    scope(|threads| {
        let (mut writer, burst) = (server.writer(), server.message(EVENT_LEN).0.repeat(EVENTS));
        threads.spawn(move || steps().for_each(|_| writer.write_all(&burst).unwrap()));
        steps().for_each(|step| sockets.iter_mut().for_each(|socket| habit(server, socket, step)));
    });
}
