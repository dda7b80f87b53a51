//! Who may hold writers back, and what the daemon says of it.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::Duration;

use serde_json::json;
use tagbus_salt::Framing;

use crate::readers::flood;
use crate::rig::{Daemon, Writer, event, filler, frame, until};

fn held_s(daemon: &Daemon) -> f64 {
    daemon.usage()["held_s"].as_f64().unwrap()
}

/// One that is replaced every few seconds is never silent for long enough, and nor is one that trickles.
#[test]
fn slow_and_reconnecting_readers_give_way_and_one_that_keeps_up_loses_nothing() {
    let (daemon, is_over) = (Daemon::start("budget = '4MiB'"), AtomicBool::new(false));
    let (mut healthy, mut slow) = (daemon.reader(), daemon.reader());
    scope(|threads| {
        threads.spawn(|| {
            let mut _visitor = daemon.reader();
            for step in (1..).take_while(|_| !is_over.load(Relaxed)) {
                slow.socket.read_exact(&mut [0; 1000]).unwrap();
                sleep(Duration::from_millis(100));
                if step % 20 == 0 {
                    _visitor = daemon.reader();
                }
            }
        });
        threads.spawn(|| flood(&daemon, 100_000, 1000));
        let lost = healthy.read_up_to(100_000, drop);
        is_over.store(true, Relaxed);
        assert_eq!(lost, 0);
    });
    let holder = format!("writers are held back by the reader pid {}", std::process::id());
    daemon.process.await_stderr(&holder);
    daemon.process.await_stderr("it may hold writers back no longer");
    // The limit of one reader by itself is a minute.
    assert!(held_s(&daemon) < 30.0);
}

#[test]
fn a_reader_at_the_useful_rate_or_with_a_longer_hold_outlasts_the_shared_time() {
    scope(|threads| {
        for (settings, pause_ms) in [("", 4), ("[readers]\nhold = '1h'", 200)] {
            threads.spawn(move || {
                let daemon = Daemon::start(&format!("budget = '1MiB'\n{settings}"));
                let (mut reader, is_long_enough) = (daemon.reader(), AtomicBool::new(false));
                let mut writer = daemon.writer();
                scope(|threads| {
                    threads.spawn(|| {
                        let numbers = (0..).take_while(|_| !is_long_enough.load(Relaxed));
                        writer.send_all(numbers.map(|number| filler("x", number, 20_000)));
                        writer.send("end", json!({}));
                    });
                    for (number, tag) in
                        (0..).map(|number| (number, reader.next().tag().to_owned()))
                    {
                        match &*tag {
                            "end" => break,
                            tag => assert_eq!(tag, "x"),
                        }
                        if number % 10 == 0 && held_s(&daemon) > 6.0 {
                            is_long_enough.store(true, Relaxed);
                        } else if !is_long_enough.load(Relaxed) {
                            sleep(Duration::from_millis(pause_ms));
                        }
                    }
                });
            });
        }
    });
}

fn stop_halfway(daemon: &Daemon, writers: usize, len: usize) -> Vec<Writer> {
    let whole = frame(&filler("half", 0, len), Framing::Prefixed);
    let stop = |_| {
        let mut writer = daemon.writer();
        writer.0.write_all(&whole[..len / 2]).unwrap();
        writer
    };
    (0..writers).map(stop).collect()
}

#[test]
fn small_events_pass_a_crowd_of_half_written_frames_and_none_of_those_is_lost() {
    let daemon = Daemon::start("budget = '8MiB'\n[readers]\nsilence = '1h'");
    let mut reader = daemon.reader();
    let crowds = [(100, 200_000), (300, 20_000)]
        .map(|(writers, len)| (stop_halfway(&daemon, writers, len), len));
    daemon.process.await_stderr("inside a large frame");
    assert!(held_s(&daemon) > 0.0);

    let (mut writer, mut rng) = (daemon.writer(), fastrand::Rng::with_seed(1));
    let events =
        Vec::from_iter((0..200).map(|number| filler("small", number, rng.usize(..30_000))));
    let stream = Vec::from_iter(events.iter().flat_map(|it| frame(it, Framing::Bare)));
    scope(|threads| {
        threads.spawn(|| stream.chunks(7777).for_each(|piece| writer.raw(piece)));
        events.iter().for_each(|event| assert!(reader.next() == *event));
    });
    let mut cut_short = stop_halfway(&daemon, 1, 20_000);
    cut_short.remove(0).finish();

    scope(|threads| {
        for (crowd, len) in crowds {
            for mut writer in crowd {
                threads.spawn(move || {
                    writer.raw(&frame(&filler("half", 0, len), Framing::Prefixed)[len / 2..])
                });
            }
        }
        (0..400).for_each(|_| assert_eq!(reader.next().tag(), "half"));
    });
    assert_eq!(daemon.usage()["bad_frames"], 1);
}

#[test]
fn a_large_frame_gets_past_a_stalled_crowd_and_a_lone_writer_may_then_pause() {
    let daemon = Daemon::start("budget = '8MiB'\n[readers]\nsilence = '500ms'");
    let (mut reader, crowd) = (daemon.reader(), stop_halfway(&daemon, 60, 200_000));
    let large = frame(&filler("large", 0, 3_000_000), Framing::Bare);
    daemon.writer().raw(&large);
    assert_eq!(reader.next().tag(), "large");
    drop(crowd);
    until("the crowd has gone", || daemon.usage()["writers"] == 0);

    let mut lone = daemon.writer();
    lone.raw(&large[..2_500_000]);
    sleep(Duration::from_secs(2));
    lone.raw(&large[2_500_000..]);
    lone.send_all([event("after", json!({}))]);
    assert_eq!([(); 2].map(|()| reader.next().tag().to_owned()), ["large", "after"]);
}
