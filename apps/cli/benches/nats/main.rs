//! Two daemons joined through NATS, beside a bare JetStream client on the same servers.
//!
//! `cargo bench --bench nats`

mod bare;
#[path = "../../tests/rig/mod.rs"]
mod rig;

use std::time::{Duration, Instant};

use serde_json::json;
use tagbus_salt::{Event, Framing};

use self::bare::Bare;
use self::rig::nats::Server;
use self::rig::{Daemon, Reader, Writer, filler, frame};

/// The size of an event's data, and how many make a burst.
const LOADS: [(usize, usize); 3] = [(200, 50_000), (2000, 20_000), (65_000, 700)];
const ROUNDS: usize = 12;
const TRIES: usize = 100;

/// As in a job's returns, each has a tag of its own.
fn returns(len: usize, count: usize) -> Vec<Event> {
    let tag = |number| format!("salt/job/20260229133705123456/ret/web-{number}.example.com");
    (0..count).map(|number| filler(&tag(number), number as u64, len)).collect()
}

fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share) as usize]
}

struct Bridged {
    daemons: [Daemon; 2],
    writer: Writer,
    reader: Reader,
}

impl Bridged {
    fn start([from, to]: [&str; 2], site: &str) -> Self {
        let daemons = [(from, site, "export"), (to, &format!("{site}-far"), "import")].map(
            |(url, site, key)| {
                Daemon::start(&format!(
                    "[nats]\nurl = '{url}'\nsite = '{site}'\n{key} = 'salt/job/*'"
                ))
            },
        );
        Self { writer: daemons[0].writer(), reader: daemons[1].reader(), daemons }
    }

    /// Seconds from the first write at one site to the last read at the other.
    fn carry(&mut self, events: &[Event]) -> f64 {
        let frames = Vec::from_iter(events.iter().flat_map(|event| frame(event, Framing::Bare)));
        let start = Instant::now();
        // The daemon takes a whole burst at once, so nothing waits to be read meanwhile.
        self.writer.raw(&frames);
        events.iter().for_each(|event| assert_eq!(self.reader.next().tag(), event.tag()));
        start.elapsed().as_secs_f64()
    }
}

/// One round has fresh streams, and each side carries an event before it is timed.
struct Round {
    ours: Bridged,
    bare: [Bare; 2],
}

impl Round {
    fn start(servers: &[Server]) -> Self {
        let names = servers[0].call("STREAM.NAMES", json!({}))["streams"].take();
        for name in names.as_array().into_iter().flatten() {
            servers[0].call(&format!("STREAM.DELETE.{}", name.as_str().unwrap()), json!({}));
        }
        let (urls, id) = ([servers[0].url(), servers[servers.len() - 1].url()], fastrand::u16(..));
        let urls = urls.each_ref().map(String::as_str);
        let mut ours = Bridged::start(urls, &format!("ours{id}"));
        let mut bare = [true, false].map(|has_headers| {
            Bare::start(
                urls,
                &format!("bare{}{id}", u8::from(has_headers)),
                servers.len(),
                has_headers,
            )
        });
        let first = returns(10, 1);
        ours.carry(&first);
        bare.iter_mut().for_each(|bare| _ = bare.carry(&first));
        Self { ours, bare }
    }

    fn carry(&mut self, side: usize, events: &[Event]) -> f64 {
        match side {
            0 => self.ours.carry(events),
            _ => self.bare[side - 1].carry(events),
        }
    }
}

fn throughput(servers: &[Server], (len, count): (usize, usize)) {
    let events = returns(len, count);
    let rounds = Vec::from_iter((0..ROUNDS).map(|number| {
        let (mut round, mut figures) = (Round::start(servers), [0.0; 6]);
        let times = |round: &Round| {
            let [near, far] = round.ours.daemons.each_ref().map(|it| it.process.group_cpu_time());
            [near, far, servers.iter().map(|it| it.process.group_cpu_time()).sum()]
        };
        for side in (0..3).map(|turn| (turn + number) % 3) {
            let before = times(&round);
            figures[side] = count as f64 / round.carry(side, &events);
            let after = times(&round);
            for place in (0..3).filter(|_| side == 0) {
                let time = after[place].saturating_sub(before[place]);
                figures[3 + place] = time.as_secs_f64() * 1e6 / count as f64;
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        figures
    }));
    let [ours, same, plain, near, far, theirs] =
        [0, 1, 2, 3, 4, 5].map(|place| quantile(rounds.iter().map(|it| it[place]), 0.5));
    println!(
        "| {} | {len} | {ours:.0} | {same:.0} | {:.0}% | {plain:.0} | {:.0}% | {near:.1} | {far:.1} | {theirs:.1} |",
        servers.len(),
        100.0 * ours / same,
        100.0 * ours / plain,
    );
}

fn latency(servers: &[Server]) {
    let (event, mut delays) = (returns(200, 1), [(); 2].map(|()| Vec::new()));
    for _ in 0..ROUNDS {
        let mut round = Round::start(servers);
        for side in (0..2 * TRIES).map(|turn| turn % 2) {
            std::thread::sleep(Duration::from_millis(2));
            delays[side].push(round.carry(side, &event) * 1e6);
        }
    }
    let [ours, bare] =
        delays.map(|it| [0.5, 0.99].map(|share| quantile(it.iter().copied(), share)));
    let (count, added) = (servers.len(), ours[0] - bare[0]);
    println!(
        "| {count} | {:.0} | {:.0} | {:.0} | {:.0} | {added:.0} |",
        ours[0], ours[1], bare[0], bare[1]
    );
}

/// What a server needs for the messages that it keeps, with its caches and its garbage.
fn footprint() {
    const COUNT: usize = 100_000;
    let server = Server::start("");
    let mut ours = Bridged::start([&server.url(); 2], "east");
    ours.carry(&returns(200, 1));
    let idle =
        ours.daemons.each_ref().map(|it| it.process.resident_memory() as f64 / f64::from(1 << 20));
    let before = server.process.resident_memory();
    let events = returns(200, 5 * COUNT);
    events.chunks(COUNT / 2).for_each(|burst| _ = ours.carry(burst));
    let memory = (server.process.resident_memory() - before) / events.len();
    let data: usize = events.iter().map(|it| it.payload().as_msgpack().len()).sum();
    let stored = server.stream_of("east")["state"]["bytes"].as_u64().unwrap() as usize;
    println!("\nidle daemons, exporting and importing: {idle:.1?} MiB");
    let overhead = (stored - data) / events.len();
    println!(
        "for each event kept: {overhead} bytes of stream beyond its data, {memory} of a server's memory"
    );
}

fn main() {
    let (one, three) = ([Server::start("")], Server::cluster());
    println!("nats-server {}\n", one[0].client().info["version"]);
    let titles = "events/s | bare, same headers | ratio | bare, no headers | ratio | µs to export | µs to import | µs in the servers";
    println!("| servers | bytes | {titles} |\n{}|", "| --- ".repeat(10));
    for servers in [&one[..], &three] {
        LOADS.into_iter().for_each(|load| throughput(servers, load));
    }
    println!(
        "\n| servers | median µs | 99th percentile | bare, median | 99th percentile | added |\n{}|",
        "| --- ".repeat(6)
    );
    [&one[..], &three].into_iter().for_each(latency);
    footprint();
}
