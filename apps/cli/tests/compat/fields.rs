//! The JSON that each command prints, the daemon's own events, and the gateway's names.

use std::fs;

use serde_json::{Value, json};
use tagbus_compat::{fields, fixture, hold};

use crate::rig::{Daemon, Gateway, Process, SimulatedMaster, free_port};

const RULES: &str = r#"
job_done = true
[reactor]
max_depth = 2
storm_rate = '1/m'
storm_time = '1s'
[[limit]]
on = 'limited'
rate = '1/h'
[[reaction]]
name = 'ask'
on = 'ask'
worker = 'cat'
[[reaction]]
name = 'loop'
on = 'loop'
fire = 'loop'
[[reaction]]
name = 'fail'
on = 'fail'
fire = '{{ data.absent }}'
[[worker]]
name = 'cat'
command = 'cat'
"#;

fn fields_of(what: &str, values: impl IntoIterator<Item = Value>) -> Vec<String> {
    let (keyed, opaque) = (["links"], ["data", "answer", "details"]);
    values
        .into_iter()
        .flat_map(|value| fields(&format!("{what} "), &value, &keyed, &opaque))
        .collect()
}

/// A daemon in which each of its parts has had something to do. Returns the fields of its events.
fn busy_daemon() -> (Daemon, Vec<String>) {
    let link = format!("[[link]]\nid = 'pump'\naddress = 'tcp:127.0.0.1:{}'", free_port());
    let daemon = Daemon::start(&format!("{RULES}{link}"));
    let reports = [
        ("ask", "tagbus/reaction/ask/done"),
        ("fail", "tagbus/reaction/fail/failed"),
        ("loop", "tagbus/loop"),
        ("limited", "tagbus/limit"),
        ("salt/job/1/new", "tagbus/job/1/done"),
    ];
    let (mut storms, mut lines) =
        (daemon.subscribe(&["wait", "tagbus/storm", "--json"]), Vec::new());
    for (cause, report) in reports {
        let mut reader = daemon.reader();
        (0..2).for_each(|_| daemon.writer().send(cause, json!({"fun": "a.b", "minions": ["a"]})));
        if cause.starts_with("salt/") {
            daemon.writer().send("salt/job/1/ret/a", json!({}));
        }
        lines.extend(fields_of(report, [reader.next_of(report).1]));
    }
    crate::rig::until("there is a storm", || {
        daemon.writer().send("noise", json!({}));
        storms.has_exited()
    });
    lines.extend(fields_of("tagbus/storm", [storms.finish().last_json()["data"].take()]));
    (daemon, lines)
}

#[test]
fn each_command_prints_the_fields_that_are_listed() {
    let (daemon, mut lines) = busy_daemon();
    let (home, _reader) = (daemon.home.path(), daemon.reader());
    let master = SimulatedMaster::start(&daemon, json!({}));
    master.state.lock().unwrap().takes_key = true;
    // With only Salt's sockets in it, a directory is taken for a stock master's.
    fs::create_dir(home.join("stock")).unwrap();
    let socket = "master_event_pub.ipc";
    std::os::unix::fs::symlink(daemon.dir().join(socket), home.join("stock").join(socket)).unwrap();
    fs::copy(fixture("0.1/recording.bin"), home.join("recording.bin")).unwrap();
    fs::copy(fixture("0.1/daemon-attached.toml"), home.join("rules.toml")).unwrap();
    daemon.write("ping.jsonl", r#"{"tag": "ping/a", "data": {"id": "a"}}"#);

    for (what, command) in [
        ("listen", "listen --history --count 1"),
        ("wait", "wait noise -- tagbus fire noise"),
        ("fire", "fire noise"),
        ("run", "run -c salt web-1 test.ping"),
        ("gather", "gather 7 --minions web-9 --timeout 0.1"),
        ("replay", "replay recording.bin"),
        ("replay --config", "replay ping.jsonl --config rules.toml"),
        ("stats", "stats"),
        ("stats beside Salt", "stats --sock-dir stock --sample 0.1"),
        ("daemon --check", "daemon --check"),
        ("gateway --check", "gateway --check"),
        ("setup", "setup -c salt --salt-version 3008.4"),
    ] {
        let mut args: Vec<_> = command.split(' ').collect();
        args.insert(1, "--json");
        args.iter_mut()
            .filter(|it| **it == "tagbus")
            .for_each(|it| *it = env!("CARGO_BIN_EXE_tagbus"));
        let finished = Process::start(daemon.command(&args).current_dir(home)).finish();
        assert!(finished.code < 2 && !finished.stdout.is_empty(), "{command}: {finished:?}");
        lines.extend(fields_of(what, finished.json()));
    }
    // Every bus has the same pools, and the library's listing has their names.
    let is_kept = |line: &String| !line.contains(".pools.") || line.contains(".pools.event_bytes");
    // A sample has tags only if an event happens to come.
    lines.retain(|line| is_kept(line) && !line.starts_with("stats beside Salt .tags[]"));
    hold("fields.txt", lines);
}

#[test]
fn the_gateway_has_the_routes_fields_and_metrics_that_are_listed() {
    let (daemon, _) = busy_daemon();
    let gateway = Gateway::on(&daemon, "");
    let _stream = gateway.admin.events("/events");
    let mut lines = fields_of("/healthz", [gateway.admin.get("/healthz").json()]);
    lines.extend(fields_of("/gather", [gateway.admin.get("/gather?jid=7&timeout=0.1").json()]));
    lines.extend(fields_of("/stats gateway", [gateway.stats()]));
    lines.extend(fields_of(
        "an error",
        [gateway.stranger.get("/stats").expect(401).text().parse().unwrap()],
    ));

    let description = gateway.admin.get("/openapi.json").json();
    for (path, methods) in description["paths"].as_object().unwrap() {
        let methods =
            methods.as_object().unwrap().keys().filter(|it| ["get", "post"].contains(&it.as_str()));
        lines.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    let metrics = gateway.admin.get("/metrics").expect(200).text();
    lines.extend(metrics.lines().filter(|line| !line.starts_with('#')).map(|line| {
        let (name, labels) = line.split_once(['{', ' ']).unwrap();
        let labels = labels.split(',').filter_map(|label| Some(label.split_once("=\"")?.0));
        format!("metric {name}{{{}}}", Vec::from_iter(labels).join(","))
    }));
    hold("http.txt", lines);
}
