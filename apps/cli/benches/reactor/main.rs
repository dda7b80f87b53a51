//! The daemon's rules beside Salt's reactor.
//!
//! `cargo bench --bench reactor -- [3006.29 | 3008.4]`

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/salt/lab.rs"]
mod lab;
#[path = "../../tests/rig/mod.rs"]
mod rig;

use std::time::{Duration, Instant};

use serde_json::json;
use tagbus_salt::Framing;

use self::lab::Lab;
use self::rig::{Daemon, Reader, Writer, event, frame, until};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/reactor");
const COUNTS: [usize; 4] = [10, 100, 1000, 10_000];
const EVENTS: usize = 100_000;
const ROUNDS: usize = 7;
const TRIES: usize = 41;

const RULES: &str = "
[[reaction]]\nname = 'fire'\non = 'ours/fire'\nfire = 'answer'\ndata.id = '{{ data.id }}'
[[reaction]]\nname = 'job'\non = 'ours/job'\nrun = 'test.ping'\ntarget = '{{ data.id }}'";

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The daemon's CPU time for each event, in µs, from its socket to the end of any run. The events'
/// tags are spread over those of so many `rules`.
fn cost(daemon: &Daemon, rules: usize, kind: &str) -> f64 {
    let data = json!({"id": "web-1", "pad": "x".repeat(150)});
    let events =
        (0..EVENTS).map(|n| event(&format!("app/{}/web-1/{kind}", n * 7919 % rules), data.clone()));
    let frames = Vec::from_iter(events.flat_map(|event| frame(&event, Framing::Bare)));
    let done = || daemon.reactor()["totals"]["done"].as_u64().unwrap() as usize;
    let (done_before, before, mut writer) =
        (done(), daemon.process.group_cpu_time(), daemon.writer());
    writer.raw(&frames);
    writer.finish();
    let runs = if kind == "start" { EVENTS } else { 0 };
    // The rules work through a burst after it has been read. Asking for the stats of many rules
    // takes CPU time, so the daemon is asked only once it has come to rest.
    let mut time = Duration::ZERO;
    until("the rules have caught up", || {
        std::thread::sleep(Duration::from_millis(50));
        let earlier = std::mem::replace(&mut time, daemon.process.group_cpu_time() - before);
        time.abs_diff(earlier) < Duration::from_millis(1)
    });
    assert_eq!(done() - done_before, runs);
    time.as_secs_f64() * 1e6 / EVENTS as f64
}

fn costs(lab: &Lab) {
    let rule = |n| {
        format!(
            "[[reaction]]\nname = 'r{n}'\non = 'app/{n}/*/start'\nfire = 'seen/{{{{ data.id }}}}'\n"
        )
    };
    let daemons = COUNTS.map(|count| Daemon::start(&String::from_iter((0..count).map(rule))));
    std::thread::sleep(Duration::from_secs(1));
    let resident =
        daemons.each_ref().map(|it| it.process.resident_memory() as f64 / f64::from(1 << 20));
    let row = |name: &str, cells: [f64; 4]| {
        println!("| {name} | {} |", cells.map(|it| format!("{it:.2}")).join(" | "))
    };
    println!("| with so many rules | 10 | 100 | 1,000 | 10,000 |\n{}|", "| --- ".repeat(5));
    for (name, kind, spread) in [
        ("µs for an event that matches none", "other", [10; 4]),
        ("µs for one that fires an event, in one of 10 rules", "start", [10; 4]),
        ("the same, spread over all the rules", "start", COUNTS),
    ] {
        // In turns, so that a noisy spell falls on all.
        let rounds =
            [(); ROUNDS].map(|()| [0, 1, 2, 3].map(|at| cost(&daemons[at], spread[at], kind)));
        row(name, [0, 1, 2, 3].map(|at| median(rounds.map(|round| round[at]).into())));
    }
    let script = format!("{HERE}/salt_matching.py");
    let salts = |count: usize| {
        lab.run(&["python", &script, &count.to_string()]).expect(0).stdout.trim().parse().unwrap()
    };
    row("µs for Salt's reactor to find that none matches", COUNTS.map(salts));
    row("MiB resident at the start", resident);
}

/// From writing an event to reading the action's first, in ms. The two reactors take turns.
fn delays(lab: &Lab, publisher: &str) {
    let (mut reader, mut writer) =
        (Reader::connect(&lab.sock_dir()), Writer::connect(&lab.sock_dir()));
    for (action, sign, end) in
        [("fire", "answer", None), ("job", "salt/job/*/new", Some("salt/job/*/ret/*"))]
    {
        let mut delay = |reactor| {
            std::thread::sleep(Duration::from_millis(300));
            let start = Instant::now();
            writer.send(&format!("{reactor}/{action}"), json!({"id": "web-1"}));
            reader.next_of(sign);
            let delay = start.elapsed().as_secs_f64() * 1e3;
            end.into_iter().for_each(|end| _ = reader.next_of(end));
            delay
        };
        let tries = [(); TRIES].map(|()| ["ours", "salts"].map(&mut delay));
        let [ours, salts] = [0, 1].map(|side| median(tries.map(|both| both[side]).into()));
        println!("| {publisher} | {action} | {ours:.2} | {salts:.1} | {:.1}x |", salts / ours);
    }
}

fn main() {
    let release =
        std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or("3008.4".into());
    let reactor =
        ["fire", "job"].map(|it| json!({format!("salts/{it}"): [format!("{HERE}/{it}.sls")]}));
    let mut lab = Lab::new(release.leak(), json!({"reactor": reactor}));
    costs(&lab);

    println!(
        "\n| publisher | action | tagbus, ms | Salt's reactor, ms | ratio |\n{}|",
        "| --- ".repeat(5)
    );
    std::fs::write(lab.path("rules.toml"), RULES).unwrap();
    lab.start_all();
    let attached = lab.start(&["tagbus", "daemon", "--attach", "--config", "rules.toml"]);
    attached.await_stderr("attached");
    delays(&lab, "Salt's own");
    drop(attached);

    let unit = lab.set_up();
    lab.stop_all();
    lab.await_stale_sockets();
    let _daemon = lab.start_daemon(&unit, &["--config", "rules.toml"]);
    lab.start_all();
    delays(&lab, "the daemon");
}
