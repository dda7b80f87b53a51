//! Schedules, on clocks that behave and clocks that do not.

use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::Signal;
use serde_json::json;

use crate::rig::{Daemon, until};
use crate::{MIB, pool, rule};

/// The worker finds out for itself whether two runs of a schedule overlap.
#[test]
fn a_hundred_thousand_runs_of_ten_schedules_take_no_memory_and_never_overlap() {
    let schedule = |n| {
        format!(
            "[[schedule]]\nname = 's{n}'\nevery = '10ms'\nsplay = '5ms'\nmaxrunning = 1\nworker = 'pool'\ndata.alone = true\n"
        )
    };
    let daemon = Daemon::start(&format!(
        "history = 0\n{}{}",
        String::from_iter((0..10).map(schedule)),
        pool("processes = 4")
    ));
    let mut memory = Vec::new();
    for runs in (1..=20).map(|step| step * 5000) {
        until("they have run", || {
            std::thread::sleep(Duration::from_millis(200));
            daemon.reactor()["totals"]["done"].as_u64().unwrap() >= runs
        });
        memory.push(daemon.process.anonymous_memory());
    }
    let stats = daemon.reactor();
    assert_eq!(["peak_running", "failed", "timeout"].map(|key| &stats["totals"][key]), [1, 0, 0]);
    assert!(stats["totals"]["skipped"].as_u64().unwrap() > 0);
    assert!(memory[19] < memory[1] + MIB / 2, "{memory:?}");
    println!("memory: {memory:?}, totals: {}", stats["totals"]);
    daemon.reload("");
    daemon.reactor_when(crate::has_nothing_left);
}

#[test]
fn a_run_that_outlasts_its_interval_has_the_next_ones_skipped_and_counted() {
    let schedule = "[[schedule]]\nname = 's'\nseconds = 0.05\nmaxrunning = 2\nworker = 'pool'\ndata.until = 'go'\n";
    let daemon = Daemon::start(&(schedule.to_owned() + &pool("processes = 3")));
    let mut reader = daemon.reader();
    while reader.next_of("tagbus/schedule/s/skipped").1["count"].as_u64().unwrap() < 2 {}
    let stats = daemon.reactor_when(|it| it["workers"][0]["busy"] == 2);
    assert_eq!(["running", "peak_running", "done"].map(|key| &rule(&stats, "s")[key]), [2, 2, 0]);
    daemon.write("go", "");
    assert_eq!(reader.next_of("*/done").1["answer"]["request"]["tag"], "tagbus/schedule/s");
}

#[test]
fn after_a_suspend_there_is_one_run_and_the_rest_are_counted() {
    let daemon = Daemon::start(
        "[[schedule]]\nname = 's'\nevery = '100ms'\nconcurrency = 100\nfire = 'tick'",
    );
    let (before, start) = (daemon.reactor()["totals"]["done"].as_u64().unwrap(), Instant::now());
    daemon.process.signal(Signal::STOP);
    let stopped = Instant::now();
    std::thread::sleep(Duration::from_secs(3));
    let stopped = stopped.elapsed();
    daemon.process.signal(Signal::CONT);
    let stats = daemon.reactor_when(|it| it["totals"]["skipped"].as_u64().unwrap() >= 25);
    let awake_ticks = (start.elapsed() - stopped).as_millis() as u64 / 100;
    assert!(stats["totals"]["done"].as_u64().unwrap() - before <= awake_ticks + 3, "{stats}");
}

#[test]
fn the_longest_times_neither_fire_nor_panic() {
    let long = "'500000000000y'";
    let daemon = Daemon::start(&format!(
        "[[schedule]]\nname = 'a'\nevery = {long}\nsplay = {{ start = {long}, end = {long} }}\nfire = 'x'\n\
         [[schedule]]\nname = 'b'\nevery = {long}\ntimeout = {long}\nrun_on_start = true\nworker = 'pool'\n\
         [[reaction]]\nname = 'c'\non = 'in'\ndebounce = {long}\nfire = 'x'\n\
         [[reaction]]\nname = 'd'\non = 'in'\nrate = '1/500000000000y'\nfire = 'y'\n{}",
        pool("")
    ));
    (0..2).for_each(|_| daemon.writer().send("in", json!({})));
    daemon.reactor_when(|it| {
        it["totals"]["done"] == 2 && it["totals"]["queued"] == 2 && it["totals"]["debounced"] == 1
    });
    daemon.process.assert_at_rest();
    daemon.reload("");
    daemon.reactor_when(|it| it["pools"]["timers"]["used"] == 0 && it["totals"]["done"] == 2);
}

/// A daemon whose wall clock the test can set.
fn with_own_clock(config: &str) -> Daemon {
    Daemon::start_with(config, |command| {
        let shim = command.get_current_dir().unwrap().join("shift_clock.so");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reactor/files/shift_clock.c");
        assert!(
            Command::new("cc")
                .args(["-shared", "-fPIC", source, "-o"])
                .arg(&shim)
                .status()
                .unwrap()
                .success()
        );
        command.env("LD_PRELOAD", shim);
    })
}

fn set_clock(daemon: &Daemon, unix_time: i64) {
    daemon.write(
        "shift",
        &(unix_time - SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64).to_string(),
    );
}

#[test]
fn steps_of_the_wall_clock_move_no_interval_and_no_debounce() {
    let start = Instant::now();
    let daemon = with_own_clock(
        "[[schedule]]\nname = 's'\nseconds = 1\nfire = 'tick'\n[[reaction]]\nname = 'w'\non = 'in'\ndebounce = '3s'\nfire = 'out'",
    );
    let (mut reader, mut stamps) = (daemon.reader(), Vec::new());
    daemon.writer().send("in", json!({}));
    for (ticks, shift) in [(1, "-3600"), (2, "86400"), (3, "0")] {
        stamps.push(reader.next_of("tick").1["_stamp"].as_str().unwrap().to_owned());
        assert!(start.elapsed() >= Duration::from_secs(ticks));
        assert!(
            daemon.reactor()["totals"]["done"].as_u64().unwrap()
                <= start.elapsed().as_secs() + start.elapsed().as_secs() / 3
        );
        daemon.write("shift", shift);
    }
    daemon.reactor_when(|it| rule(it, "w")["done"] == 1);
    assert!(stamps[1] < stamps[0] && stamps[0] < stamps[2], "the clock did move: {stamps:?}");
    assert!(rule(&daemon.reactor(), "s")["skipped"].as_u64().unwrap() < 60);
}

#[test]
fn cron_runs_once_on_each_night_that_the_clocks_change() {
    // 00:00 UTC on 29 March and 25 October 2020. Berlin's clocks change an hour later.
    let (spring, autumn) = (1_585_440_000, 1_603_584_000);
    let daemon = with_own_clock("");
    set_clock(&daemon, spring);
    daemon.reload(
        "[[schedule]]\nname = 'c'\ncron = '30 2 * * *'\ntimezone = 'Europe/Berlin'\nfire = 'night'",
    );
    let mut reader = daemon.reader();
    let mut next_run = |from| {
        set_clock(&daemon, from);
        reader.next_of("night").1["_stamp"].as_str().unwrap()[..16].to_owned()
    };
    assert_eq!(next_run(spring + 3598), "2020-03-29T01:00", "there is no 02:30");
    assert_eq!(next_run(autumn), "2020-10-25T00:00", "one run for the summer");
    assert_eq!(next_run(autumn + 1798), "2020-10-25T00:30", "the first 02:30");
    set_clock(&daemon, autumn + 5399);
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(next_run(autumn + 25 * 3600 + 1798), "2020-10-26T01:30", "and not the second");
    assert_eq!(daemon.reactor()["totals"]["skipped"], 208);
}
