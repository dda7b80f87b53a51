//! Both framings, any payload, and what a bad frame costs.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;
use tagbus_salt::{Data, Event, Framing};

use crate::MIB;
use crate::rig::{Daemon, event, filler, frame, free_port};

#[test]
fn recorded_traffic_comes_out_byte_for_byte_in_the_releases_framing() {
    for release in ["3006.25", "3006.29", "3007.16", "3008.4"] {
        let capture = format!("{}/../salt/captures/{release}.pub.bin", env!("CARGO_MANIFEST_DIR"));
        let sent = std::fs::read(capture).unwrap();
        let daemon = Daemon::start(&format!("salt_version = '{release}'"));
        let (mut reader, mut received) = (daemon.reader(), vec![0; sent.len()]);
        daemon.writer().raw(&sent);
        reader.socket.read_exact(&mut received).unwrap();
        assert!(received == sent, "{release}");
    }
}

#[test]
fn frames_of_any_size_and_either_framing_may_be_split_anywhere() {
    let daemon = Daemon::start("budget = '4MiB'");
    let (mut reader, mut writer, mut rng) =
        (daemon.reader(), daemon.writer(), fastrand::Rng::with_seed(1));
    let events: Vec<_> = (0..1500)
        .map(|number| {
            let len_max = 1 << rng.usize(..20);
            // Not msgpack, since nothing is to look at it.
            Event::new(format!("t{number}"), Data::from_msgpack(vec![0xc1; rng.usize(..len_max)]))
        })
        .collect();
    let framings = [Framing::Bare, Framing::Prefixed];
    let stream =
        events.iter().map(|it| frame(it, framings[rng.usize(..2)])).collect::<Vec<_>>().concat();
    std::thread::spawn(move || {
        let mut rest = &stream[..];
        while !rest.is_empty() {
            let len_max = 1 << rng.usize(..18);
            writer.raw(rest.split_off(..rng.usize(1..=len_max).min(rest.len())).unwrap());
        }
    });
    events.iter().for_each(|event| assert!(reader.next() == *event, "{}", event.tag()));
}

#[test]
fn a_bad_frame_that_has_a_length_costs_only_itself() {
    let daemon = Daemon::start("");
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    let bad: [&[u8]; 6] = [
        b"\x82\xa4head\x80\xa4body\xc4\x06no tag",
        b"\x82\xa4head\x80\xa4body\xc4\x04\xff\n\n\x80",
        b"\x82\xa4head\x80\xa4body\x07",
        b"\x81\xa4head\x80",
        b"\0\0\0\x05hello",
        b"\0\0\0\0",
    ];
    for bad in bad {
        writer.raw(bad);
        // Its keys are in the other order, and its body is a str.
        writer.raw(b"\x82\xa4body\xa7good\n\n\x80\xa4head\x80");
        assert_eq!(reader.next(), event("good", json!({})));
    }
    assert_eq!(daemon.stats()["bad_frames"], 6);
}

#[test]
fn bytes_that_are_no_frame_cost_only_their_connection() {
    let daemon = Daemon::start("");
    let (mut reader, mut bystander) = (daemon.reader(), daemon.writer());
    for junk in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"\xc1\xc1\xc1\xc1\xc1", b"\x82\xc1"] {
        let mut writer = daemon.writer();
        writer.raw(&[junk, &frame(&event("hidden", json!({})), Framing::Bare)].concat());
        writer.await_close();
    }
    let mut cut_short = daemon.writer();
    cut_short.raw(&frame(&filler("cut", 0, 500), Framing::Bare)[..400]);
    cut_short.finish();
    bystander.send("good", json!({}));
    assert_eq!(reader.next().tag(), "good");
    assert_eq!(daemon.stats()["bad_frames"], 4);
}

#[test]
fn a_frame_inside_an_events_data_stays_data() {
    let daemon = Daemon::start("");
    let mut reader = daemon.reader();
    let data = [&[0x80][..], &frame(&event("forged", json!({})), Framing::Bare)].concat();
    let carrier = Event::new("carrier", Data::from_msgpack(data));
    daemon.writer().send_all([event("cluster/peer/master", json!({})), carrier.clone()]);
    assert_eq!(reader.next(), carrier);
}

#[test]
fn the_frame_limit_holds_on_every_socket_and_nothing_smaller_does() {
    let events =
        [filler("fits", 0, 3 * MIB), filler("too large", 1, 4 * MIB), filler("after", 2, 0)];
    for (is_tcp, framing) in
        [false, true].into_iter().flat_map(|it| [(it, Framing::Bare), (it, Framing::Prefixed)])
    {
        let (mode, ports) = (if is_tcp { "tcp" } else { "ipc" }, [free_port(), free_port()]);
        let daemon = Daemon::start(&format!(
            "max_frame = '4MiB'\nipc_mode = '{mode}'\ntcp_master_pub_port = {}\ntcp_master_pull_port = {}",
            ports[0], ports[1]
        ));
        let port = |at: usize| Box::new(TcpStream::connect(("127.0.0.1", ports[at])).unwrap());
        let (mut reader, mut writer): (Box<dyn Read>, Box<dyn Write>) = match is_tcp {
            true => (port(0), port(1)),
            false => (Box::new(daemon.reader().socket), Box::new(daemon.writer().0)),
        };
        let mut listener = daemon.subscribe(&["listen", "--count", "2", "--json"]);
        events.iter().for_each(|event| writer.write_all(&frame(event, framing)).unwrap());

        let expected = [0, 2].map(|at| frame(&events[at], Framing::Bare)).concat();
        let mut received = vec![0; expected.len()];
        reader.read_exact(&mut received).unwrap();
        assert!(received == expected);
        assert_eq!(listener.finish().json()[0]["data"]["pad"].as_str().unwrap().len(), 3 * MIB);
        daemon.process.await_stderr("over the limit of 4194304; raise max_frame");
    }

    let daemon = Daemon::start("max_frame = 100");
    daemon
        .run(&["fire", "x", &format!("pad={}", "x".repeat(100))])
        .expect(2)
        .saying("over the limit of 100");
}

#[test]
fn a_flood_of_bad_frames_does_not_flood_the_log() {
    let daemon = Daemon::start("");
    let mut writer = daemon.writer();
    writer.raw(&[0; 40_000]);
    writer.finish();
    assert_eq!(daemon.stats()["bad_frames"], 10_000);
    daemon.process.await_stderr("left repeated lines out of the log lines=9980");
    assert_eq!(daemon.process.stderr().matches("bad frame").count(), 20);
}
