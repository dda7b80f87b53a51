//! `gather`, and the daemon's `done` events.

use rustix::process::Signal;
use serde_json::{Value, json};
use tagbus_salt::client::{Order, Target};

use crate::rig::{Daemon, Process, Writer, filler};

fn announce(writer: &mut Writer, jid: &str, minions: &[&str]) {
    let data = json!({"fun": "test.ping", "minions": minions, "_stamp": "2026-01-01T00:00:00"});
    writer.send(&format!("salt/job/{jid}/new"), data);
}

fn answer(writer: &mut Writer, jid: &str, minion: &str, retcode: u8) {
    let data = json!({"fun": "test.ping", "return": true, "retcode": retcode, "_stamp": "2026-01-01T00:00:02"});
    writer.send(&format!("salt/job/{jid}/ret/{minion}"), data);
}

fn lists(job: &Value) -> Value {
    json!([job["returned"], job["failed"], job["missing"], job["unknown"]])
}

#[test]
fn returns_from_before_the_asking_come_from_history() {
    let daemon = Daemon::start("");
    let mut recorder = daemon.subscribe(&["record", "-", "--json", "--count", "3"]);
    let mut writer = daemon.writer();
    announce(&mut writer, "7", &["a", "b"]);
    answer(&mut writer, "7", "a", 0);
    let mut gather = daemon.subscribe(&["gather", "7", "--json"]);
    answer(&mut writer, "7", "b", 0);
    let gathered = gather.finish().expect(0);
    assert_eq!(gathered.json().len(), 3);

    let recording = daemon.home.path().join("recording");
    std::fs::write(&recording, recorder.finish().stdout).unwrap();
    let replayed = daemon.run(&["replay", "--json", recording.to_str().unwrap()]);
    assert_eq!(gathered.stdout.lines().last(), replayed.stdout.lines().last());
    assert_eq!(gathered.last_json()["duration_s"], 2.0);
}

#[test]
fn a_return_that_history_has_lost_is_not_passed_off_as_silence() {
    let daemon = Daemon::start("history = '10KiB'");
    let mut writer = daemon.writer();
    announce(&mut writer, "7", &["a", "b"]);
    answer(&mut writer, "7", "a", 0);
    writer.send_all((0..100).map(|number| filler("x", number, 1000)));
    answer(&mut writer, "7", "b", 0);
    announce(&mut writer, "8", &["a"]);
    writer.finish();

    let gather = |args: &[&str]| {
        daemon.run(&[&["gather", "--json", "--timeout", "1s"], args].concat()).expect(1)
    };
    let named = gather(&["7", "--minions", "a, b"]).saying("history does not reach back");
    assert_eq!(lists(&named.last_json()), json!([["b"], [], [], ["a"]]));
    gather(&["7"]).saying("history does not reach back");
    assert_eq!(lists(&gather(&["8"]).last_json()), json!([[], [], ["a"], []]));
}

#[test]
fn the_silent_are_named_once_at_the_deadline() {
    let daemon = Daemon::start("");
    let mut writer = daemon.writer();
    for (jid, minion, retcode) in
        [("7", "a", 0), ("8", "b", 0), ("7", "a", 1), ("7", "c", 1), ("8", "a", 0)]
    {
        answer(&mut writer, jid, minion, retcode);
    }
    writer.finish();
    let gathered = daemon.run(&["gather", "7", "--minions", "a,b,c", "--timeout", "1s"]).expect(1);
    assert_eq!(
        gathered.stdout,
        "a:\n    true\nc:\n    true\njob 7: 2 of 3 returned\nfailed: c\nmissing: b\n"
    );
    // It does not wait for a deadline that the tests' patience would not see.
    daemon.run(&["gather", "8", "--minions", "a,b", "--timeout", "1h"]).expect(0);
    daemon.run(&["gather", "9", "--timeout", "100ms"]).expect(1).saying("give --minions");
}

#[test]
fn returns_count_while_the_output_is_stuck() {
    let daemon = Daemon::start("");
    let mut command =
        daemon.command(&["gather", "7", "--json", "--minions", "a,b,c", "--timeout", "2s"]);
    let gather = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    daemon.stats_when(|stats| stats["readers"] == 1);
    daemon
        .writer()
        .send_all(["a", "b", "c"].map(|it| filler(&format!("salt/job/7/ret/{it}"), 0, 1 << 20)));
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(gather.wait_with_output().unwrap().status.code(), Some(0));
}

#[test]
fn the_interrupted_job_ends_at_once_and_leaves_nothing_behind() {
    let daemon = Daemon::start("budget = '16MiB'");
    let minions: Vec<_> = (0..1000).map(|number| format!("m{number}")).collect();
    let mut writer = daemon.writer();
    announce(&mut writer, "7", &minions.iter().map(String::as_str).collect::<Vec<_>>());
    let mut gather = daemon.subscribe(&["gather", "7", "--timeout", "1h"]);
    minions[..900].iter().for_each(|minion| answer(&mut writer, "7", minion, 0));
    gather.await_stdout("m899:");

    // A rule that answers each ping with two.
    let rule = r#""$0" listen --json 'ping/*' | sed -u 's,ping/[a-z]*,ping/again,; p' | "$0" fire --from -"#;
    let mut command = std::process::Command::new("sh");
    command.args(["-c", rule, env!("CARGO_BIN_EXE_tagbus")]).env("TAGBUS_SOCK_DIR", daemon.dir());
    let rule = Process::start(&mut command);
    daemon.stats_when(|stats| stats["readers"] == 2);
    writer.send("ping/start", json!({}));
    daemon.stats_when(|stats| stats["events"].as_u64() > Some(10_000));

    gather.signal(Signal::INT);
    gather.finish().expect(130).saying("job 7 goes on");
    drop((rule, writer));
    daemon.await_idle();
    daemon.process.assert_at_rest();
    assert!(daemon.process.peak_memory() < 40 * crate::MIB);
}

#[test]
fn a_restart_makes_the_silent_unknown() {
    let mut daemon = Daemon::start("");
    let mut gather =
        daemon.subscribe(&["gather", "7", "--json", "--minions", "a,b", "--timeout", "4s"]);
    daemon.kill_and_restart();
    answer(&mut daemon.writer(), "7", "a", 0);
    assert_eq!(
        lists(&gather.finish().expect(1).saying("gap").last_json()),
        json!([["a"], [], [], ["b"]])
    );
}

#[test]
fn a_job_from_before_the_daemon_started_has_nobody_missing() {
    let fresh_jid = || Order::new(Target::glob("*"), "test.ping", &[]).unwrap().jid().to_owned();
    let (before, daemon) = (fresh_jid(), Daemon::start(""));
    std::thread::sleep(std::time::Duration::from_millis(500));
    for (jid, silent) in [(before, "unknown"), (fresh_jid(), "missing")] {
        let gathered =
            daemon.run(&["gather", &jid, "--minions", "a", "--timeout", "200ms", "--json"]);
        assert_eq!(gathered.expect(1).last_json()[silent], json!(["a"]));
    }
}

#[test]
fn each_job_gets_one_done_event() {
    let daemon =
        Daemon::start("job_done = true\njob_timeout = '2s'\nhistory = 0\nmax_job_minions = 100");
    let mut listener =
        daemon.subscribe(&["listen", "tagbus/job/*", "last", "--json", "--count", "4"]);
    let mut writer = daemon.writer();
    for jid in ["9", "7", "7", "8"] {
        announce(&mut writer, jid, &["a", "b"]);
    }
    for (jid, minion, retcode) in [("7", "a", 1), ("8", "a", 0), ("8", "b", 0), ("8", "b", 1)] {
        answer(&mut writer, jid, minion, retcode);
    }
    listener.await_stdout("tagbus/job/7/done");
    answer(&mut writer, "7", "b", 0);
    writer.finish();
    daemon.run(&["fire", "last"]).expect(0);

    let events = listener.finish().json();
    assert_eq!(
        Value::from_iter(events.iter().map(|it| it["tag"].clone())),
        json!(["tagbus/job/9/done", "tagbus/job/8/done", "tagbus/job/7/done", "last"])
    );
    assert_eq!(lists(&events[0]["data"]), json!([[], [], [], ["a", "b"]]), "there is room for two");
    assert_eq!(lists(&events[1]["data"]), json!([["a", "b"], [], [], []]));
    assert_eq!(lists(&events[2]["data"]), json!([["a"], ["a"], ["b"], []]));
    daemon.process.await_stderr("raise max_job_minions");
    daemon.stats_when(|stats| stats["pools"]["event_bytes"]["used"] == 0);
}

#[test]
fn a_short_gather_of_a_job_that_ended_long_ago_succeeds() {
    let daemon = Daemon::start("");
    let mut writer = daemon.writer();
    writer.send(
        "salt/job/7/new",
        json!({"minions": ["a"], "tgt_type": "list", "_stamp": "2026-01-01T00:00:00"}),
    );
    answer(&mut writer, "7", "a", 0);
    writer.finish();
    crate::rig::until("it has had time to read history", || {
        daemon.run(&["gather", "7", "--timeout", "400ms"]).code == 0
    });
}
