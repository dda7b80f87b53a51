//! Workers that leak, hang, crash and flood.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::rig::{Daemon, Gateway, Reader, event, until};
use crate::{MIB, asking};

fn ask(daemon: &Daemon, reader: &mut Reader, data: Value) -> Value {
    daemon.writer().send("ask/a", data);
    reader.next_of("tagbus/reaction/*").1
}

#[track_caller]
fn assert_ends(outcome: &Value, ending: &str, reason: &str) {
    assert!(
        outcome["outcome"] == ending && outcome["reason"].as_str().unwrap().contains(reason),
        "{outcome}"
    );
}

/// A worker that was asked for `children`, and those.
fn family(daemon: &Daemon) -> Vec<i32> {
    let file = daemon.home.path().join("pids");
    until("it has children", || file.exists());
    let pids = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    std::fs::remove_file(file).unwrap();
    pids
}

/// The state and the parent, of a process that is there.
fn status(pid: i32) -> Option<(String, i32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}

fn are_gone(pids: &[i32]) -> bool {
    pids.iter().all(|&pid| status(pid).is_none_or(|(state, _)| state == "Z"))
}

fn leak(processes: usize, requests: u64) {
    const GROWTH: usize = 6_000_000;
    let settings = format!("max_memory = '100MiB'\nprocesses = {processes}");
    let daemon = Daemon::start(&format!("history = 0\n{}", asking("", &settings)));
    let (mut reader, mut served, mut memory) = (daemon.reader(), Vec::new(), Vec::new());
    daemon
        .writer()
        .send_all((0..requests).map(|n| event("ask/a", json!({"n": n, "leak": GROWTH}))));
    while (served.len() as u64) < requests {
        let (_, outcome) = reader.next_of("tagbus/reaction/*");
        assert_eq!(outcome["outcome"], "done", "{outcome}");
        served.push(outcome["answer"]["request"]["data"]["n"].as_u64().unwrap());
        memory.push(daemon.process.anonymous_memory());
    }
    served.sort_unstable();
    assert_eq!(served, Vec::from_iter(0..requests));
    let pool = daemon.reactor()["workers"][0].take();
    let peak = pool["peak_memory_bytes"].as_u64().unwrap() as usize;
    // One reaches its share, but the others may be new at that moment.
    assert!(
        (90 * MIB / processes..100 * MIB + GROWTH + MIB / 4).contains(&peak) && pool["faults"] == 0,
        "{pool}"
    );
    let (early, last) = (memory[memory.len() / 10], memory[memory.len() - 1]);
    assert!(last < early + MIB / 2, "{early} became {last}");
    assert!(daemon.process.stderr().contains("share of max_memory pool=\"pool\""));
    println!("memory: {early} to {last}, pool: {pool}");
}

#[test]
fn one_that_leaks_serves_a_thousand_requests_within_its_limit() {
    leak(1, 1000);
}

#[test]
fn several_that_leak_stay_within_it_together() {
    leak(3, 150);
}

#[test]
fn each_is_replaced_after_its_requests() {
    let daemon = Daemon::start(&asking("", "max_requests = 3"));
    let mut reader = daemon.reader();
    let pids = [(); 7].map(|()| ask(&daemon, &mut reader, json!({}))["answer"]["pid"].take());
    assert_eq!(Vec::from_iter(pids.chunk_by(|a, b| a == b).map(<[_]>::len)), [3, 3, 1]);
}

#[test]
fn one_that_goes_wrong_is_ended_with_its_children_and_the_next_request_is_served() {
    let daemon = Daemon::start(&asking("timeout = '3s'", "max_output = '1MiB'"));
    let mut reader = daemon.reader();
    for (key, value, ending, reason) in [
        ("until", "never", "timeout", "pool \"pool\" did not answer in 3s"),
        ("crash", "out of luck", "failed", "exited with status 1, after saying \"out of luck\""),
        ("flood", "stdout", "failed", "more than max_output"),
        ("flood", "stderr", "failed", "more than max_output"),
        ("print", "debug: ", "failed", "answered \"debug: {"),
        ("print", "{}\n", "failed", "a line that it was not asked for"),
    ] {
        assert_ends(
            &ask(&daemon, &mut reader, json!({key: value, "children": true})),
            ending,
            reason,
        );
        assert!(are_gone(&family(&daemon)), "{key}");
        assert_eq!(ask(&daemon, &mut reader, json!({"print": "\r\n \n"}))["outcome"], "done");
    }
    assert_eq!(daemon.reactor()["workers"][0]["faults"], 6);
}

#[test]
fn one_that_exits_between_requests_loses_none() {
    let daemon = Daemon::start(&asking("", ""));
    let mut reader = daemon.reader();
    daemon.writer().send_all([0, 1, 0, 1].map(|status| event("ask/a", json!({"exit": status}))));
    (0..4).for_each(|_| assert_eq!(reader.next_of("tagbus/*").1["outcome"], "done"));
}

#[test]
fn restarts_back_off() {
    let (start, daemon) =
        (Instant::now(), Daemon::start("[[worker]]\nname = 'broken'\ncommand = 'false'"));
    daemon.process.await_stderr("restart_in=1.6s");
    assert!(start.elapsed() >= Duration::from_millis(100 + 200 + 400 + 800));
}

#[test]
fn waiting_behind_others_is_no_timeout() {
    let daemon = Daemon::start(
        "[[reaction]]\nname = 'a'\non = 'in'\ntimeout = '2s'\nworker = 'slow'\n\
         [[worker]]\nname = 'slow'\ncommand = ['sh', '-c', 'while read -r line; do sleep 0.25; echo 1; done']",
    );
    let mut reader = daemon.reader();
    daemon.writer().send_all((0..12).map(|_| event("in", json!({}))));
    (0..12).for_each(|_| assert_eq!(reader.next_of("tagbus/*").1["answer"], 1));
}

#[test]
fn none_outlives_the_daemon_however_it_ends() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut daemon = Daemon::start(&format!("drain = '1s'\n{}", asking("", "")));
        daemon.writer().send("ask/a", json!({"children": true, "until": "never"}));
        let pids = family(&daemon);
        assert!(!pids.iter().any(|&pid| are_gone(&[pid])));
        daemon.process.signal(signal);
        daemon.process.finish();
        until("they have gone", || are_gone(&pids));
    }
}

#[test]
fn nor_its_keeper() {
    let daemon = Daemon::start(&asking("", ""));
    let mut reader = daemon.reader();
    let worker = ask(&daemon, &mut reader, json!({}))["answer"]["pid"].as_i64().unwrap() as i32;
    daemon.process.signal(Signal::STOP);
    kill_process(Pid::from_raw(status(worker).unwrap().1).unwrap(), Signal::KILL).unwrap();
    until("it has gone", || are_gone(&[worker]));
    daemon.process.signal(Signal::CONT);
    assert_eq!(ask(&daemon, &mut reader, json!({}))["outcome"], "done");
}

#[test]
fn no_shell_reads_its_command_and_a_large_request_arrives_whole() {
    let script = r#"import json, os, sys
for line in sys.stdin: print(json.dumps([sys.argv[1], os.environ["A"], len(json.loads(line)["data"]["pad"])]))"#;
    let daemon = Daemon::start(&format!(
        "[[reaction]]\nname = 'a'\non = 'ask/*'\nworker = 'w'\n[[worker]]\nname = 'w'\ncommand = ['python3', '-c', {script:?}, '$A; *']\nenv.A = 'b'"
    ));
    let outcome = ask(&daemon, &mut daemon.reader(), json!({"pad": "x".repeat(3 * MIB)}));
    assert_eq!(outcome["answer"], json!(["$A; *", "b", 3 * MIB]));
}

#[test]
fn the_example_works_and_its_pool_shows_in_stats_and_metrics() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../reactor/examples/worker.py");
    let daemon = Daemon::start(&format!(
        "[[reaction]]\nname = 'a'\non = 'ret'\nworker = 'alerts'\n[[worker]]\nname = 'alerts'\ncommand = {example:?}"
    ));
    let mut reader = daemon.reader();
    let states =
        json!({"a": {"result": true}, "b": {"result": false, "__id__": "nginx", "comment": "no"}});
    daemon.writer().send("ret", json!({"id": "web-1", "return": states}));
    let (tag, alert) = reader.next_of("alert/*");
    assert_eq!((&*tag, &alert["state"]), ("alert/web-1", &json!("nginx")));
    assert_eq!(reader.next_of("*/done").1["answer"], json!({"checked": 2}));
    daemon.process.await_stderr("pool=\"alerts\" line=\"ret: 1 of 2 states failed\"");

    let text = daemon.run(&["stats"]).expect(0).stdout;
    assert!(text.lines().any(|line| line.ends_with(" alerts") && line.contains(" MiB ")), "{text}");
    let gateway = Gateway::on(&daemon, "");
    let metrics = gateway.admin.get("/metrics").text();
    let memory = metrics
        .lines()
        .find_map(|it| it.strip_prefix("tagbus_worker_memory_bytes{worker=\"alerts\"} "));
    assert!(memory.unwrap().parse::<usize>().unwrap() > 2 * MIB);
    assert!(metrics.contains("tagbus_reactor_outcomes_total{outcome=\"done\"} 1\n"), "{metrics}");
}

#[test]
fn one_that_grows_with_no_requests_is_replaced_too() {
    let script =
        "import time\nkept = []\nwhile True: kept.append(b'x' * 1000000); time.sleep(0.05)";
    let daemon = Daemon::start(&format!(
        "[[worker]]\nname = 'w'\nmax_memory = '20MiB'\ncommand = ['python3', '-c', {script:?}]"
    ));
    daemon.reactor_when(|it| it["workers"][0]["replaced"] == 1);
}

#[test]
fn a_talkative_pool_does_not_take_anothers_place_in_the_log() {
    let pool = |name, script| {
        format!("[[worker]]\nname = '{name}'\ncommand = ['sh', '-c', '{script} >&2; cat']\n")
    };
    let loud = pool("loud", "seq 500");
    let daemon = Daemon::start(&loud);
    daemon.process.await_stderr("leaving out the rest");
    daemon.reload(&(loud + &pool("quiet", "echo trouble")));
    daemon.process.await_stderr("pool=\"quiet\" line=\"trouble\"");
    assert_eq!(daemon.process.stderr().matches("pool=\"loud\" line=").count(), 100);
}
