//! Readers that are slow, or have stopped.

use std::io::Read;
use std::thread::{scope, sleep};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use tagbus_salt::Framing;

use crate::MIB;
use crate::rig::{Daemon, filler, frame, number_of};

pub fn flood(daemon: &Daemon, count: u64, len: usize) {
    let mut writer = daemon.writer();
    writer.send_all((0..count).map(|number| filler("x", number, len)));
    writer.finish();
}

#[test]
fn a_stalled_reader_holds_writers_once_and_is_told_what_it_lost() {
    let daemon = Daemon::start("budget = '32MiB'\n[readers]\nsilence = '2s'");
    let idle = daemon.process.peak_anonymous_memory();
    let (mut reader, mut stalled) = (daemon.reader(), daemon.reader());
    scope(|threads| {
        threads.spawn(|| flood(&daemon, 200_000, 1024));
        assert_eq!(reader.read_up_to(200_000, drop), 0);
    });
    assert!(daemon.process.peak_anonymous_memory() < idle + 35 * MIB);
    daemon.process.await_stderr("it has stopped reading");
    assert!(
        daemon.process.stderr().contains(&format!("reader=pid {} \"daemon-", std::process::id()))
    );

    // With the live reader gone, whatever delay there is would be the stalled one's.
    drop(reader);
    let before = daemon.stats_when(|stats| stats["readers"] == 1);
    assert_eq!(before["clients"][0]["role"], "silent reader");
    let mut writer = daemon.writer();
    writer.send_all((200_000..300_000).map(|number| filler("x", number, 1024)));
    writer.finish();
    let after = daemon.stats();
    assert!(after["held_s"].as_f64().unwrap() - before["held_s"].as_f64().unwrap() < 1.0);

    let lost = stalled.read_up_to(300_000, drop);
    assert!(lost > 250_000);
    assert_eq!(after["lost_events"], lost);
}

#[test]
fn nothing_is_queued_for_one_who_only_publishes() {
    let daemon = Daemon::start("history = 0");
    let _bystander = daemon.writer();
    flood(&daemon, 100_000, 100);
    let stats = daemon.stats();
    assert_eq!((&stats["events"], &stats["writers"]), (&json!(100_000), &json!(1)));
    assert_eq!(stats["pools"]["queue_entries"]["peak"], 0);
}

#[test]
fn a_slow_reader_holds_writers_back_and_loses_nothing() {
    // Small events run out of slots and entries, and large ones of bytes.
    for (count, len, readers) in [(20_000, 10, 1), (20_000, 10, 12), (300, 50_000, 2)] {
        let daemon = Daemon::start("budget = '1MiB'\nmax_clients = 20");
        let readers: Vec<_> = (0..readers).map(|_| daemon.reader()).collect();
        let dawdle =
            |number| sleep(Duration::from_millis(if number % (count / 10) == 0 { 50 } else { 0 }));
        scope(|threads| {
            for mut reader in readers {
                threads.spawn(move || assert_eq!(reader.read_up_to(count, dawdle), 0));
            }
            flood(&daemon, count, len);
        });
        assert!(daemon.stats()["held_s"].as_f64().unwrap() > 0.0);
    }
}

/// It takes this reader several times the silence to free any room in its socket.
#[test]
fn a_trickle_of_reading_is_not_silence() {
    let daemon = Daemon::start("budget = '1MiB'\n[readers]\nsilence = '1500ms'\nhold = '1h'");
    let mut reader = daemon.reader();
    scope(|threads| {
        threads.spawn(|| flood(&daemon, 3000, 1000));
        for number in 0..4 {
            for _ in frame(&filler("x", number, 1000), Framing::Bare) {
                reader.socket.read_exact(&mut [0]).unwrap();
                sleep(Duration::from_millis(1));
            }
        }
        (4..3000).for_each(|number| assert_eq!(reader.next(), filler("x", number, 1000)));
    });
}

#[test]
fn a_reader_that_never_catches_up_holds_writers_only_for_its_limit() {
    let daemon = Daemon::start("budget = '1MiB'\n[readers]\nhold = '300ms'\nsilence = '1h'");
    let mut reader = daemon.reader();
    scope(|threads| {
        let writing = threads.spawn(|| flood(&daemon, 100_000, 1000));
        let dawdle = |_| sleep(Duration::from_millis(if writing.is_finished() { 0 } else { 2 }));
        assert!(reader.read_up_to(100_000, dawdle) > 0);
    });
    daemon.process.await_stderr("it may hold writers back no longer");
}

#[test]
fn a_client_gets_the_policy_of_the_first_rule_that_is_for_it() {
    let rules = |command| {
        format!(
            "[[client]]\nuser = 54321\noverflow = 'close'\n\
             [[client]]\ncommand = '{command}'\nbacklog = '100KiB'\nhold = 0"
        )
    };
    for (command, loses) in [("*/daemon-*", true), ("*salt-api*", false)] {
        let daemon = Daemon::start(&rules(command));
        let mut reader = daemon.reader();
        flood(&daemon, 5000, 1000);
        assert_eq!(reader.read_up_to(5000, drop) > 0, loses);
    }
}

#[test]
fn a_reader_can_be_closed_rather_than_shown_a_gap() {
    let daemon = Daemon::start("budget = '1MiB'\n[readers]\nhold = 0\noverflow = 'close'");
    let mut reader = daemon.reader();
    flood(&daemon, 5000, 1000);
    let numbers: Vec<_> =
        std::iter::from_fn(|| reader.try_next()).map(|it| number_of(&it, "n")).collect();
    assert!(numbers.len() < 5000 && numbers.iter().copied().eq(0..numbers.len() as u64));
    daemon.await_idle();
}

#[test]
fn a_reader_gets_what_is_sent_as_soon_as_it_has_connected() {
    let daemon = Daemon::start("");
    let mut writer = daemon.writer();
    for number in 0..2000 {
        writer.send("before", json!({}));
        let mut reader = daemon.reader();
        writer.send_all([filler("after", number, 0)]);
        let after = std::iter::repeat_with(|| reader.next()).find(|event| event.tag() == "after");
        assert_eq!(number_of(&after.unwrap(), "n"), number);
    }
}

/// Without the stalled ones, all of it would fit the store.
#[test]
fn stalled_readers_leave_a_slow_one_the_room_that_it_needs() {
    for (stalled, stuck_len, count, len) in
        [(20, 300_000, 12_000, 200), (4, 3_000_000, 800, 10_000)]
    {
        let daemon = Daemon::start(
            "budget = '16MiB'\nmax_clients = 50\nmax_frame = '4MiB'\n\
             [[client]]\ncommand = '*listen*'\nsilence = '1h'\nhold = '1h'\n[readers]\nsilence = '100ms'",
        );
        let stall = |_| {
            let mut reader = daemon.reader();
            daemon.writer().send_all([filler("large", 0, stuck_len)]);
            reader.socket.read_exact(&mut [0]).unwrap();
            reader
        };
        let _stalled: Vec<_> = (0..stalled).map(stall).collect();
        let slow = daemon.subscribe(&["listen", "--count", &count.to_string()]);
        slow.signal(Signal::STOP);
        flood(&daemon, count, len);
        slow.signal(Signal::CONT);
        assert_eq!({ slow }.finish().expect(0).stderr, "");
    }
}

#[test]
fn a_reader_that_keeps_up_loses_nothing_to_a_small_backlog() {
    let daemon = Daemon::start("[readers]\nbacklog = 1000");
    let mut reader = daemon.reader();
    flood(&daemon, 50, 1000);
    assert_eq!(reader.read_up_to(50, drop), 0);
}

#[test]
fn no_writer_can_forge_a_loss() {
    let daemon = Daemon::start("");
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    daemon.run(&["fire", "tagbus/lost", "count=5"]).expect(2).saying("choose another tag");
    writer.send("tagbus/lost", serde_json::json!({"count": 5}));
    writer.send("after", serde_json::json!({}));
    assert_eq!(reader.next().tag(), "after");
}
