//! The daemon beside Salt's own publisher and nats-server, under the same load.
//!
//! `cargo bench --bench publishers -- [cpu | single | memory]`

mod load;
mod server;

use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};

use self::load::Load;
use self::server::{Kind, Server};

const KINDS: [Kind; 3] = [Kind::Tagbus, Kind::Nats, Kind::Salt];
const BURST_BYTES: usize = 1 << 20;
const ROUNDS: usize = 5;
const ROUND_TIME: Duration = Duration::from_millis(700);

#[derive(Parser)]
struct Args {
    #[arg(default_value = "cpu")]
    case: Case,

    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// CPU time for each event, in bursts of 1 MiB
    Cpu,
    /// The same with one event at a time, so that nothing can be batched
    Single,
    /// Memory under 2 GB of traffic with a stalled reader, as JSON Lines for memory_chart.py
    Memory,
}

fn main() {
    let case = Args::parse().case;
    server::build_tagbus();
    match case {
        Case::Cpu => cpu(|event_len| BURST_BYTES / event_len),
        Case::Single => cpu(|_| 1),
        Case::Memory => [Kind::Tagbus, Kind::Salt].into_iter().for_each(memory),
    }
}

fn cpu(burst_events: fn(usize) -> usize) {
    println!(
        "| event | subscribers | tagbus, µs | nats-server, µs | Salt, µs | nats-server / tagbus | Salt / tagbus |"
    );
    println!("{}|", "| --- ".repeat(7));
    for (name, event_len) in [("200 B", 200), ("10 KiB", 10 << 10)] {
        for subscribers in [1, 10, 100] {
            let events = burst_events(event_len);
            let mut rigs = KINDS.map(|kind| {
                let server = Server::start(kind);
                let mut load = Load::new(&server, subscribers, event_len, events);
                load.send_burst();
                (server, load, Vec::new())
            });
            // In turns, so that a noisy spell falls on all of them.
            for _ in 0..ROUNDS {
                for (server, load, costs) in &mut rigs {
                    let (start, before, mut sent) = (Instant::now(), server.cpu_time(), 0);
                    while start.elapsed() < ROUND_TIME {
                        load.send_burst();
                        sent += events;
                    }
                    costs.push((server.cpu_time() - before).as_secs_f64() * 1e6 / sent as f64);
                }
            }
            let [ours, nats, salt] = rigs.map(|(_, _, mut costs)| {
                costs.sort_by(f64::total_cmp);
                costs[ROUNDS / 2]
            });
            let (over_nats, over_salt) = (nats / ours, salt / ours);
            println!(
                "| {name} | {subscribers} | {ours:.2} | {nats:.2} | {salt:.1} | {over_nats:.1}x | {over_salt:.1}x |"
            );
        }
    }
}

fn memory(kind: Kind) {
    const EVENT_LEN: usize = 10 << 10;
    const BURST_EVENTS: usize = 100;
    const TRAFFIC: usize = 2_000_000_000;

    let server = Server::start(kind);
    let _stalled = server.subscriber();
    let mut load = Load::new(&server, 1, EVENT_LEN, BURST_EVENTS);
    let (idle, start) = (server.memory_mib("VmRSS"), Instant::now());
    let bursts = TRAFFIC.div_ceil(EVENT_LEN * BURST_EVENTS);
    for burst in 0..=bursts {
        if burst % 10 == 0 || burst == bursts {
            let (seconds, mib) = (start.elapsed().as_secs_f64(), server.memory_mib("VmRSS"));
            println!("{}", serde_json::json!({"publisher": kind, "seconds": seconds, "mib": mib}));
        }
        if burst < bursts {
            load.send_burst();
        }
    }
    let (peak, time) = (server.memory_mib("VmHWM"), start.elapsed());
    eprintln!("{kind:?}: {idle:.1} MiB idle, {peak:.1} MiB at the peak, {time:.1?} in all");
}
