//! How late an unrelated event is beside each bad neighbour, at its usual size and at ten times that.
//!
//! `cargo bench --bench neighbours -- [readers | a word of a case's name]`

mod probe;
mod readers;
#[path = "../../tests/rig/mod.rs"]
mod rig;
#[allow(dead_code, reason = "another benchmark uses the rest")]
#[path = "../../../../benches/publishers/server.rs"]
mod server;

use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tagbus_salt::Framing;

use self::rig::{Daemon, Gateway, Process, event, filler, frame, until};

/// What a case does beside the probe, once it has made what it needs. It returns a remark.
type Work<'a> = Box<dyn FnOnce() -> String + 'a>;

enum Neighbour {
    /// With the daemon's config.
    OfDaemon(&'static str, for<'a> fn(&'a Daemon, usize) -> Work<'a>),
    OfGateway(for<'a> fn(&'a Daemon, &'a Gateway, usize) -> Work<'a>),
}

use Neighbour::{OfDaemon, OfGateway};

const RULE: &str = "[[reaction]]\nname = 'rule'\non = 'in'\n";
const THREADED_WORKER: &str = r#"worker = 'pool'
queue = 100000
[[worker]]
name = 'pool'
command = ['python3', '-c', """
import json, sys, threading, time
for line in sys.stdin:
    while threading.active_count() < json.loads(line)['data']['n']:
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    print(1)
"""]"#;

const CASES: [(&str, usize, Neighbour); 12] = [
    ("stopped readers, and 3 MB", 500, OfDaemon("", stopped_readers)),
    ("writers halfway through 100 KB", 600, OfDaemon("", half_frames)),
    ("events into a rule that fires itself twice", 500, OfDaemon("fire = ['in', 'in']", looping)),
    ("returns into ten rules that fire", 10_000, OfDaemon("fire = 'out'", burst)),
    (
        "keys in two maps that are compared 20 times",
        3000,
        OfDaemon("when = 'data.old != data.new'\nfire = 'out'", maps),
    ),
    (
        "expressions that ask for a terabyte",
        10,
        OfDaemon("fire = '{{ data.s | indent(data.n) }}'", greedy),
    ),
    (
        "expressions that would take minutes",
        1,
        OfDaemon("when = \"data.a | select('in', data.b) | list\"\nfire = 'out'", endless),
    ),
    ("threads in a worker with 5,000 requests", 20, OfDaemon(THREADED_WORKER, threads)),
    ("MB in an event that a rule copies", 6, OfDaemon("fire = 'out'\ndata = '{{ data }}'", huge)),
    ("gateway: waits on an event of 10 MB", 100, OfGateway(waits)),
    ("gateway: MB of control characters on a stream", 6, OfGateway(control_characters)),
    ("gateway: uploads of 30 MB, half of them unfinished", 2, OfGateway(uploads)),
];

fn main() {
    tagbus_service::process::raise_file_limit();
    let word = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    if word != "readers" {
        println!("| neighbour | median, ms | p99 | worst | held, s | CPU, s | peak, MiB | |");
        println!("{}|", "| --- ".repeat(8));
        for (name, usual, neighbour) in CASES.iter().filter(|case| case.0.contains(&word)) {
            [*usual, 10 * usual].into_iter().for_each(|size| measure(name, size, neighbour));
        }
        println!();
    }
    if ["", "readers"].contains(&&*word) {
        readers::run();
    }
}

/// On the daemon, the probe's reader gets every event, as Salt's readers do. On the gateway it has only its own.
fn measure(name: &str, size: usize, neighbour: &Neighbour) {
    let daemon = Daemon::start(&match neighbour {
        OfDaemon(rule, _) if !rule.is_empty() => format!("{RULE}{rule}\n"),
        _ => String::new(),
    });
    let message = |text: &str| frame(&event("probe", json!({"text": text})), Framing::Bare);
    let report = |process: &Process, work: Work<'_>, reader: Box<dyn std::io::Read + Send>| {
        let before = process.group_cpu_time();
        // Each of its events goes to every reader, and would be most of the cost among thousands.
        let period = probe::PERIOD * if name.contains("readers") { 20 } else { 1 };
        let (remark, delays) = probe::beside(period, daemon.writer().0, message, reader, work);
        let (cpu, held) = (
            (process.group_cpu_time() - before).as_secs_f64(),
            daemon.usage()["held_s"].as_f64().unwrap(),
        );
        println!(
            "| {size} {name} | {delays} | {held:.1} | {cpu:.2} | {} | {remark} |",
            process.peak_memory() >> 20
        );
    };
    match neighbour {
        OfDaemon(_, prepare) => {
            let work = prepare(&daemon, size);
            report(&daemon.process, work, Box::new(daemon.reader().socket));
        }
        OfGateway(prepare) => {
            let gateway = Gateway::on(&daemon, "");
            let work = prepare(&daemon, &gateway, size);
            report(
                &gateway.process,
                work,
                Box::new(gateway.admin.events("/events?tag=probe").body),
            );
        }
    }
}

/// Sends the event so many times, and waits until the rules have had so many runs.
fn into_rules(daemon: &Daemon, data: Value, times: usize, runs: usize) -> Work<'_> {
    let frames = frame(&event("in", data), Framing::Bare).repeat(times);
    Box::new(move || {
        daemon.writer().raw(&frames);
        let counts = |stats: &Value| {
            ["done", "failed", "dropped"].map(|key| stats["totals"][key].as_u64().unwrap())
        };
        let [done, failed, dropped] =
            counts(&daemon.reactor_when(|it| counts(it).iter().sum::<u64>() >= runs as u64));
        format!("{done} done, {failed} failed, {dropped} dropped")
    })
}

fn stopped_readers(daemon: &Daemon, count: usize) -> Work<'_> {
    let readers = Vec::from_iter((0..count).map(|_| daemon.reader()));
    until("they are all there", || daemon.usage()["readers"] == count);
    Box::new(move || {
        let _readers = readers;
        daemon.writer().send_all((0..300).map(|number| filler("x", number, 10_000)));
        sleep(Duration::from_secs(7));
        String::new()
    })
}

fn half_frames(daemon: &Daemon, count: usize) -> Work<'_> {
    let whole = frame(&filler("x", 0, 100_000), Framing::Bare);
    Box::new(move || {
        let mut writers = Vec::from_iter((0..count).map(|_| daemon.writer()));
        writers.iter_mut().for_each(|writer| writer.raw(&whole[..50_000]));
        sleep(Duration::from_secs(8));
        format!("{} closed", daemon.usage()["bad_frames"])
    })
}

fn looping(daemon: &Daemon, count: usize) -> Work<'_> {
    let work = into_rules(daemon, json!({}), count, count);
    Box::new(move || {
        work();
        sleep(Duration::from_secs(5));
        let stats = daemon.reactor();
        format!("{} runs, {} loops stopped", stats["totals"]["done"], stats["loops"])
    })
}

fn burst(daemon: &Daemon, count: usize) -> Work<'_> {
    daemon.reload(&String::from_iter(
        (0..10).map(|n| RULE.replace("rule", &n.to_string()) + "fire = 'out'\n"),
    ));
    into_rules(daemon, json!({"id": "web-1", "return": "x".repeat(200)}), count, 10 * count)
}

fn maps(daemon: &Daemon, keys: usize) -> Work<'_> {
    let map = |last| {
        Value::from_iter((0..keys).map(|n| (format!("key{n:06}"), json!(n + 1 == keys && last))))
    };
    into_rules(daemon, json!({"old": map(false), "new": map(true)}), 20, 20)
}

fn greedy(daemon: &Daemon, count: usize) -> Work<'_> {
    into_rules(daemon, json!({"s": "a\nb", "n": 1u64 << 40}), count, count)
}

fn endless(daemon: &Daemon, count: usize) -> Work<'_> {
    into_rules(daemon, json!({"a": vec![0; 200_000], "b": vec![1; 200_000]}), count, count)
}

fn threads(daemon: &Daemon, count: usize) -> Work<'_> {
    into_rules(daemon, json!({"n": count}), 1, 1)();
    into_rules(daemon, json!({"n": 0}), 5000, 5001)
}

fn huge(daemon: &Daemon, megabytes: usize) -> Work<'_> {
    into_rules(daemon, json!({"lines": vec!["x".repeat(99); megabytes * 9900]}), 1, 1)
}

fn waits<'a>(daemon: &'a Daemon, gateway: &'a Gateway, count: usize) -> Work<'a> {
    let waits =
        Vec::from_iter((0..count).map(|_| gateway.admin.start("GET", "/wait?tag=large", b"")));
    let large = frame(&filler("large", 0, 10_000_000), Framing::Bare);
    gateway.await_used("waits", count);
    Box::new(move || {
        daemon.writer().raw(&large);
        let served = waits.into_iter().map(|wait| wait.reply()).filter(|reply| reply.status == 200);
        format!("{} served", Vec::from_iter(served.map(|reply| reply.finish())).len())
    })
}

fn control_characters<'a>(daemon: &'a Daemon, gateway: &'a Gateway, megabytes: usize) -> Work<'a> {
    let large = frame(
        &event("large", json!({"pad": "\u{1}".repeat(megabytes * 1_000_000)})),
        Framing::Bare,
    );
    let mut stream = gateway.admin.events("/events?tag=large");
    Box::new(move || {
        daemon.writer().raw(&large);
        format!("{} MB of JSON", stream.event().field("data").unwrap().len() / 1_000_000)
    })
}

fn uploads<'a>(_: &'a Daemon, gateway: &'a Gateway, count: usize) -> Work<'a> {
    let body = json!(vec!["x".repeat(97); 300_000]).to_string();
    let request = gateway.admin.with("Content-Type", "application/json").request(
        "POST",
        "/hook",
        body.as_bytes(),
    );
    Box::new(move || {
        let start = Instant::now();
        let taken = (0..count / 2)
            .filter(|_| gateway.admin.connect().send(&request).reply().status == 200)
            .count();
        let mut unfinished = Vec::from_iter((0..count / 2).map(|_| gateway.admin.connect()));
        // Those past the room for bodies are refused halfway.
        unfinished
            .iter_mut()
            .for_each(|it| _ = it.0.get_mut().write_all(&request[..request.len() - 1]));
        format!("{taken} taken in {:.1?}", start.elapsed())
    })
}
