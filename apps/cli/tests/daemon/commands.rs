//! `listen`, `wait`, `fire`, `record` and `stats`, against the daemon.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use tagbus_salt::{Data, Event};

use crate::rig::{Daemon, Process, filler, tagbus, until};

const TAGBUS: &str = env!("CARGO_BIN_EXE_tagbus");

fn tags(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["tag"].as_str().unwrap()).collect()
}

#[test]
fn a_pattern_means_the_same_in_the_daemon() {
    let daemon = Daemon::start("");
    let mut listener = daemon.subscribe(&[
        "listen",
        "salt/beacon/*/load/",
        "*/load/",
        "end",
        "--count",
        "2",
        "--json",
    ]);
    for tag in ["salt/beacon/a/load/", "salt/beacon/a/btmp/", "end"] {
        daemon.run(&["fire", tag]).expect(0);
    }
    assert_eq!(tags(&listener.finish().expect(0).json()), ["salt/beacon/a/load/", "end"]);
}

#[test]
fn a_wait_passes_over_what_fails_its_conditions() {
    let daemon = Daemon::start("");
    let conditions =
        ["fun=state.apply", "return.web.1.ok=yes", "arg=7"].map(|it| format!("--where={it}"));
    let mut waiter =
        daemon.subscribe(&["wait", "*", "--json", &conditions[0], &conditions[1], &conditions[2]]);
    let mut writer = daemon.writer();
    for (tag, fun, ok) in
        [("1", "test.ping", true), ("2", "state.apply", false), ("3", "state.apply", true)]
    {
        writer.send(tag, json!({"fun": fun, "return": {"web.1": {"ok": ok}}, "arg": ["x", 7]}));
    }
    assert_eq!(tags(&waiter.finish().expect(0).json()), ["3"]);
}

#[test]
fn a_wait_is_in_place_before_its_command_runs() {
    let daemon = Daemon::start("history = 0");
    for _ in 0..20 {
        let waited =
            daemon.run(&["wait", "x", "--json", "--", TAGBUS, "fire", "x", "--json"]).expect(0);
        assert_eq!(tags(&waited.json()), ["x"]);
    }
    daemon.run(&["wait", "x", "--", "false"]).expect(2).saying("false failed");
    daemon.run(&["wait", "x", "--", "./no-such-program"]).expect(2).saying("cannot run");
}

#[test]
fn a_timeout_comes_in_the_middle_of_a_flood() {
    let daemon = Daemon::start("");
    let mut waiter = daemon.subscribe(&["wait", "*", "--where", "n=1", "--timeout", "2s"]);
    let mut writer = daemon.writer();
    writer.send_all(
        std::iter::repeat_n(filler("x", 0, 100), 50_000_000).take_while(|_| !waiter.has_exited()),
    );
    waiter.finish().expect(1).saying("timed out");
    daemon.run(&["listen", "--history", "--timeout", "500ms", "--count", "999999"]).expect(1);
    daemon.run(&["listen", "--history", "--timeout", "500ms"]).expect(0);
}

#[test]
fn odd_values_are_shown_and_damaged_ones_passed_over() {
    let daemon = Daemon::start("");
    let mut listener = daemon.subscribe(&["listen", "--json", "--count", "3"]);
    let data: [&[u8]; 4] = [
        b"\x81\xa1v\xc4\x04\x30\x82\xff\x00",
        b"\x81\xa1v\xc7\x11\x4e20240229T13:37:05",
        b"\xc1",
        b"\x80",
    ];
    daemon.writer().send_all(data.map(|data| Event::new("x", Data::from_msgpack(data))));
    let events = listener.finish().expect(0).saying("passed over x").json();
    let expected =
        json!([{"v": {"$bytes": "3082ff00"}}, {"v": {"$datetime": "20240229T13:37:05"}}, {}]);
    assert_eq!(Value::from_iter(events.iter().map(|it| it["data"].clone())), expected);
}

#[test]
fn no_command_lets_an_event_act_on_the_terminal() {
    let daemon = Daemon::start("");
    let evil = "\u{1b}[2J\u{9b}\u{202e}\r";
    let mut writer = daemon.writer();
    writer.send(
        &format!("salt/job/7/ret/{evil}"),
        json!({"return": {evil: [evil, format!("{evil}\n")]}, "retcode": 1}),
    );
    writer.send(evil, json!({}));
    writer.finish();
    for args in [
        &["gather", "7", "--timeout", "500ms"][..],
        &["listen", "--history", "--count", "2"],
        &["stats"],
    ] {
        for shown in [daemon.run(args).stdout, daemon.run(&[args, &["--json"]].concat()).stdout] {
            assert!(
                shown.contains("[2J") && !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']),
                "{shown}"
            );
        }
    }
}

#[test]
fn a_listener_rests_while_the_bus_is_away_and_then_tells_of_the_gap() {
    let mut daemon = Daemon::start("");
    let mut listener = daemon.subscribe(&["listen", "--count", "1", "--json"]);
    daemon.process.kill();
    listener.await_stderr("gone away");
    listener.assert_at_rest();
    daemon.kill_and_restart();
    // It comes from history if the listener is not back yet.
    daemon.run(&["fire", "new"]).expect(0);
    assert_eq!(
        tags(&listener.finish().expect(0).saying("gap: events may be missing").json()),
        ["new"]
    );
}

#[test]
fn a_closed_pipe_ends_a_listener_quietly() {
    let daemon = Daemon::start("");
    let mut listener = daemon
        .command(&["listen", "--history"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // There is no second event whose writing could fail.
    daemon.run(&["fire", "x"]).expect(0);
    BufReader::new(listener.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let output = listener.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[test]
fn fire_reads_json_or_words_and_stamps_the_event() {
    let daemon = Daemon::start("");
    let mut reader = daemon.reader();
    for (words, expected) in [
        (&[][..], json!({})),
        (&[r#"{"a": "b=c", "n": [1.5]}"#], json!({"a": "b=c", "n": [1.5]})),
        (
            &["n=3", "ok=yes", "s=a: b", "e=", "l=[x, 2]", "q='3'"],
            json!({"n": 3, "ok": true, "s": "a: b", "e": "", "l": ["x", 2], "q": "3"}),
        ),
    ] {
        daemon.run(&[&["fire", "x"], words].concat()).expect(0);
        let event = reader.next();
        assert!(tagbus_salt::internal::JobData::read(event.payload()).unwrap().stamp().is_some());
        let mut data = serde_json::to_value(event.payload().value().unwrap()).unwrap();
        data.as_object_mut().unwrap().remove("_stamp");
        assert_eq!(data, expected);
    }
    for (args, reason) in [
        (&["x", "[1]"][..], "must be an object"),
        (&["x", "{a: 1}"], "one JSON object"),
        (&["x", "a=1", "b"], "b is not key=value"),
        (&["a\n\nb"], "blank line"),
    ] {
        daemon.run(&[&["fire"], args].concat()).expect(2).saying(reason);
    }
}

#[test]
fn fire_from_a_pipe_sends_as_it_reads_and_outlasts_a_restart() {
    let mut daemon = Daemon::start("");
    let (input, mut pipe) = std::io::pipe().unwrap();
    let mut firing =
        Process::start_with(&mut daemon.command(&["fire", "--from", "-", "--json"]), input);
    writeln!(pipe, r#"{{"tag": "first", "data": {{}}}}"#).unwrap();
    daemon.stats_when(|stats| stats["events"] == 1 && stats["writers"] == 0);
    daemon.process.kill();
    writeln!(pipe, "oops\n{}", json!({"tag": "second", "data": {}})).unwrap();
    firing.await_stderr("gone away");
    daemon.kill_and_restart();
    drop(pipe);
    assert_eq!(firing.finish().expect(2).saying("line 2").last_json(), json!({"fired": 2}));
    assert_eq!(daemon.stats()["tags"][0]["tag"], "second");
}

#[test]
fn a_recording_is_private_whole_and_never_replaced_by_accident() {
    let mut daemon = Daemon::start("");
    let file = daemon.home.path().join("bus.bin");
    let name = file.to_str().unwrap();
    let mut recorder = daemon.subscribe(&["record", name]);
    daemon.kill_and_restart();
    daemon.run(&["fire", "kept"]).expect(0);
    until("it is recorded", || {
        fs::read(&file).is_ok_and(|bytes| bytes.windows(4).any(|it| it == b"kept"))
    });
    recorder.signal(Signal::INT);
    recorder.finish().expect(0);

    daemon.run(&["record", name]).expect(2).saying("--force");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        tags(&daemon.run(&["listen", "--json", "--from", name]).expect(0).json()),
        ["tagbus/lost", "kept"]
    );
}

#[test]
fn stats_show_the_pools_the_clients_and_the_busiest_tags() {
    let daemon = Daemon::start("");
    let _reader = daemon.reader();
    daemon.writer().send_all(
        (0..2000).map(|it| filler(&format!("salt/job/2026{it:016}/ret/m{it}"), it, 1000)),
    );
    let stats = daemon.stats_when(|stats| stats["events"] == 2000);
    assert_eq!(
        stats["pools"]["waits"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["capacity", "peak", "used"]
    );
    assert_eq!(
        (&stats["tags"][0]["tag"], &stats["tags"][0]["events"]),
        (&json!("salt/job/*/ret/*"), &json!(2000))
    );
    assert!(stats["clients"][0]["backlog_bytes"].as_u64().unwrap() > 1_000_000);
    assert!(daemon.run(&["stats"]).stdout.contains(&format!("{}  reader", std::process::id())));
}

#[test]
fn with_no_bus_each_command_says_where_it_looked() {
    let home = tempfile::tempdir().unwrap();
    for args in [
        &["listen"][..],
        &["wait", "x"],
        &["fire", "x"],
        &["gather", "7"],
        &["run", "*", "x.y"],
        &["stats"],
        &["record", "f"],
    ] {
        let mut command = tagbus(home.path(), args);
        let failed =
            Process::start(command.args(["--sock-dir", "nowhere"]).current_dir(&home)).finish();
        failed.expect(2).saying("cannot connect to nowhere/master_event_pub.ipc");
    }
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
}
