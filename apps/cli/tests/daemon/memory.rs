//! The budget holds, whatever the clients do.

use std::io::Read;
use std::thread::scope;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tagbus_salt::Framing;

use crate::MIB;
use crate::rig::{Daemon, filler, frame};

/// Returns the daemon, and a check that it has stayed within idle + budget + 10%.
fn start(budget_mib: usize, settings: &str) -> (Daemon, impl Fn(&Daemon)) {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let daemon = Daemon::start(&format!("budget = '{budget_mib}MiB'\n{settings}"));
    daemon.stats();
    let idle = daemon.process.peak_anonymous_memory();
    let check = move |daemon: &Daemon| {
        let growth = daemon.process.peak_anonymous_memory().saturating_sub(idle);
        assert!(growth < budget_mib * MIB * 11 / 10, "it grew by {} MiB", growth / MIB);
    };
    (daemon, check)
}

#[test]
fn the_flooded_publisher_stays_level() {
    let (daemon, check) = start(32, "[readers]\nsilence = '2s'");
    let (mut reader, mut stalled) = (daemon.reader(), daemon.reader());
    scope(|threads| {
        threads.spawn(|| {
            let mut writer = daemon.writer();
            for round in 0..1000 {
                let _visitor = daemon.reader();
                writer.send_all(
                    (round * 1000..(round + 1) * 1000).map(|it| filler("salt/auth", it, 150)),
                );
            }
        });
        assert_eq!(reader.read_up_to(1_000_000, drop), 0);
    });
    assert!(stalled.read_up_to(1_000_000, drop) > 900_000);
    check(&daemon);
    drop((reader, stalled));
    daemon.await_idle();
}

/// If events shared the buffers that they were read into, each would keep a whole one alive.
#[test]
fn a_stalled_reader_that_matches_one_event_in_300_keeps_only_those() {
    let (daemon, check) = start(16, "[readers]\nsilence = '200ms'");
    let stalled = daemon.subscribe(&["listen", "rare"]);
    stalled.signal(rustix::process::Signal::STOP);
    let mut writer = daemon.writer();
    let round = [
        frame(&filler("common", 0, 200), Framing::Bare).repeat(299),
        frame(&filler("rare", 0, 2000), Framing::Bare),
    ];
    (0..10_000).for_each(|_| writer.raw(&round.concat()));
    writer.finish();
    assert!(daemon.stats()["lost_events"].as_u64().unwrap() > 0);
    check(&daemon);
}

#[test]
fn a_thousand_readers_stalled_in_different_large_events_fit_the_budget() {
    let (daemon, check) = start(128, "[readers]\nsilence = '50ms'");
    let (mut writer, large) =
        (daemon.writer(), frame(&filler("large", 0, 3_000_000), Framing::Bare));
    let stall = |_| {
        let mut reader = daemon.reader();
        writer.raw(&large);
        reader.socket.read_exact(&mut [0; 100]).unwrap();
        reader
    };
    let readers: Vec<_> = (0..1000).map(stall).collect();
    check(&daemon);
    daemon.process.await_stderr("closing a reader that has stalled inside an event");
    drop((readers, writer));
    daemon.await_idle();
}

#[test]
fn many_readers_of_one_large_event_count_it_once() {
    let (daemon, check) = start(16, "[readers]\nsilence = '50ms'");
    let mut readers: Vec<_> = (0..100).map(|_| daemon.reader()).collect();
    let mut writer = daemon.writer();
    writer.send_all([filler("large", 0, 3_000_000)]);
    writer.send_all((1..3000).map(|number| filler("x", number, 10_000)));
    writer.finish();
    readers.iter_mut().for_each(|reader| assert_eq!(reader.next().tag(), "large"));
    check(&daemon);
}

#[test]
fn writers_of_more_than_the_budget_at_once_all_get_through() {
    let (daemon, check) = start(16, "");
    let mut reader = daemon.reader();
    scope(|threads| {
        for writer in 0..40 {
            let lens = [100, 3_000_000, 70_000, 7_000_000 * (writer % 2)];
            let mut writer = daemon.writer();
            threads.spawn(move || writer.send_all(lens.map(|len| filler("x", 0, len))));
        }
        (0..160).for_each(|_| assert_eq!(reader.next().tag(), "x"));
    });
    check(&daemon);
    assert_eq!(daemon.stats()["bad_frames"], 0);
}

#[test]
fn a_length_that_is_only_claimed_delays_nobody() {
    let (daemon, _) = start(128, "[readers]\nsilence = '1h'");
    let claim = frame(&filler("x", 0, 60_000_000), Framing::Prefixed);
    let mut claimants: Vec<_> = (0..200).map(|_| daemon.writer()).collect();
    claimants.iter_mut().for_each(|writer| writer.raw(&claim[..1000]));
    let mut reader = daemon.reader();
    daemon.writer().raw(&claim);
    assert_eq!(reader.next().tag(), "x");
}

#[test]
fn a_writer_that_stalls_in_a_large_frame_is_closed_when_another_needs_the_room() {
    let (daemon, _) = start(16, "[readers]\nsilence = '500ms'");
    let large = frame(&filler("x", 0, 7_000_000), Framing::Bare);
    let (mut stalled, mut reader) = (daemon.writer(), daemon.reader());
    stalled.raw(&large[..6_000_000]);
    daemon.writer().raw(&large);
    assert_eq!(reader.next().tag(), "x");
    stalled.await_close();
    daemon.process.await_stderr("stalled inside a frame");
}

#[test]
fn five_thousand_subscribers_each_get_every_event() {
    let (daemon, check) = start(128, "");
    let mut readers: Vec<_> = (0..5000).map(|_| daemon.reader()).collect();
    daemon.stats_when(|stats| stats["readers"] == json!(5000));
    daemon.writer().send_all((0..300).map(|number| filler("x", number, 100)));
    readers.iter_mut().for_each(|reader| assert_eq!(reader.read_up_to(300, drop), 0));
    check(&daemon);
    drop(readers);
    daemon.await_idle();
}

#[test]
fn holes_that_small_events_leave_do_not_stay_beside_large_ones() {
    let (daemon, check) = start(64, "[readers]\nhold = 0");
    let stalled = daemon.reader();
    let mut writer = daemon.writer();
    for len in [900, 30_000_000, 20_000, 5_000_000, 900, 300_000] {
        let frame = frame(&filler("x", 0, len), Framing::Bare);
        (0..100_000_000 / len).for_each(|_| writer.raw(&frame));
    }
    writer.finish();
    check(&daemon);

    drop(stalled);
    daemon.stats_when(|stats| stats["resident_bytes"].as_u64() < Some(30 << 20));
}
