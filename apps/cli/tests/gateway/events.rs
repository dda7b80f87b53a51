//! `/events` and `/all_events`.

use std::io::Write;

use serde_json::json;
use tagbus_salt::json::parse_event;
use tagbus_salt::{Data, Event};

use crate::rig::http::Reply;
use crate::rig::{Daemon, Gateway, TOKEN, filler};
use crate::start;

fn fire(daemon: &Daemon, numbers: std::ops::Range<u64>, len: usize) {
    let mut writer = daemon.writer();
    writer.send_all(numbers.map(|number| filler("n", number, len)));
    writer.finish();
}

#[track_caller]
fn read(stream: &mut Reply, numbers: std::ops::Range<u64>) -> String {
    let blocks = numbers.map(|number| (number, stream.event()));
    let last = blocks
        .inspect(|(number, block)| assert_eq!(block.json()["data"]["n"], *number, "{block:?}"))
        .last();
    last.unwrap().1.field("id").unwrap().into()
}

#[test]
fn patterns_filter_in_the_server_and_an_event_comes_once() {
    let (daemon, gateway) = start("");
    let mut stream = gateway
        .stranger
        .events(&format!("/events?tag=salt/beacon/*/load/&tag=job/*&tag=job/1&token={TOKEN}"));
    assert_eq!(stream.header("content-type"), Some("text/event-stream"));
    let mut writer = daemon.writer();
    for tag in ["salt/beacon/a/btmp/", "salt/beacon/a/load/", "job/1", "jobs", "job/2"] {
        writer.send(tag, json!({"a": 1}));
    }
    let first = stream.event();
    assert_eq!(
        first.lines[..2],
        ["tag: salt/beacon/a/load/", r#"data: {"data":{"a":1},"tag":"salt/beacon/a/load/"}"#]
    );
    assert_eq!([stream.event().tag(), stream.event().tag()], ["job/1", "job/2"]);
}

#[test]
fn a_burst_arrives_whole_and_in_order() {
    let (daemon, gateway) = start("");
    let (mut stream, mut socket) =
        (gateway.admin.events("/events"), gateway.stranger.websocket(TOKEN));
    fire(&daemon, 0..10_000, 1000);
    read(&mut stream, 0..10_000);
    (0..10_000).for_each(|number| assert_eq!(socket.message().unwrap()["data"]["n"], number));
}

#[test]
fn no_tag_or_payload_ends_or_forges_a_stream() {
    let (daemon, gateway) = start("");
    let (mut stream, mut socket) =
        (gateway.admin.events("/events"), gateway.stranger.websocket(TOKEN));
    let tag = "a\ndata: {\"tag\":\"forged\"}\r\rid: 1-1\u{2028}é";
    let odd = json!({"b": {"$bytes": "3082ff00"}, "t": {"$datetime": "20240229T13:37:05.123456"}, "s": "\n\n\u{85}😀"});
    let line =
        |tag, data| parse_event(json!({"tag": tag, "data": data}).to_string().as_bytes()).unwrap();
    daemon.writer().send_all([
        line(tag, odd.clone()),
        line("keys", json!({"$map": [[1, "a"], [null, {"$float": "nan"}]]})),
        Event::new("broken", Data::from_msgpack([0x81, 0xc1])),
        line("tagbus/lost", json!({"count": 5})),
        filler("large", 0, 3 << 20),
        filler("plain", 1, 0),
    ]);
    let expected = [
        json!({"tag": tag, "data": odd}),
        json!({"tag": "keys", "data": {"1": "a", "null": {"$float": "nan"}}}),
        json!({"tag": "broken", "data": {}, "error": "the event's data is not msgpack"}),
        json!({"tag": "large", "data": {"n": 0, "pad": "x".repeat(3 << 20)}}),
        json!({"tag": "plain", "data": {"n": 1, "pad": ""}}),
    ];
    for event in expected {
        let block = stream.event();
        assert!(block.json() == event && socket.message() == Some(event));
        assert!(block.lines.len() == 3 && block.lines[1].is_ascii());
        assert!(!block.lines[0].contains(['\r', '\u{2028}']));
    }
    drop((stream, socket));
    gateway.await_idle();
}

#[test]
fn heartbeats_come_on_a_quiet_stream_and_have_no_id() {
    let (_daemon, gateway) = start("heartbeat = '20ms'");
    let (mut stream, mut socket) =
        (gateway.admin.events("/events"), gateway.stranger.websocket(TOKEN));
    for _ in 0..3 {
        assert_eq!(stream.block().unwrap().lines, [": heartbeat"]);
        assert!(socket.0.read().unwrap().is_ping());
    }
}

#[test]
fn the_last_id_resumes_or_tells_of_the_gap() {
    let (daemon, gateway) = start("history = '64KiB'");
    let mut stream = gateway.admin.get("/events");
    let opening = stream.block().unwrap().field("id").unwrap().to_owned();
    fire(&daemon, 1..4, 0);
    let id = read(&mut stream, 1..4);
    drop(stream);
    fire(&daemon, 4..7, 0);
    gateway.await_events(6);

    let mut stream =
        gateway.admin.with("Last-Event-ID", &id).events(&format!("/events?after={opening}"));
    fire(&daemon, 7..8, 0);
    read(&mut stream, 4..8);
    read(&mut gateway.admin.events(&format!("/events?after={opening}")), 1..8);

    fire(&daemon, 8..108, 2000);
    read(&mut stream, 8..108);
    let mut late = gateway.admin.with("Last-Event-ID", &id).events("/events");
    let gap = late.event();
    let (gap, stamp) = (gap.json(), gap.json()["data"]["_stamp"].take());
    assert_eq!(
        gap,
        json!({"tag": "tagbus/lost", "gap": "evicted", "data": {"count": null, "reason": "evicted", "_stamp": stamp}})
    );
    let oldest = late.event().json()["data"]["n"].as_u64().unwrap();
    read(&mut late, oldest + 1..108);
    gateway.admin.with("Last-Event-ID", "seven").get("/events").refused(400, "id");
}

#[test]
fn a_restart_of_either_side_is_a_gap_and_repeats_nothing() {
    let (mut daemon, gateway) = start("");
    let mut stream = gateway.admin.events("/events?tag=n");
    fire(&daemon, 0..2, 0);
    let id = read(&mut stream, 0..2);
    daemon.kill_and_restart();
    fire(&daemon, 2..3, 0);
    // It is in history too, for a client that was away.
    let resumed = || gateway.admin.with("Last-Event-ID", &id).events("/events");
    assert_eq!(stream.event().json()["gap"], "restarted");
    read(&mut stream, 2..3);
    gateway.await_health(200);
    assert_eq!(resumed().event().json()["gap"], "restarted");

    drop(gateway);
    let gateway = Gateway::on(&daemon, "");
    fire(&daemon, 3..4, 0);
    let mut stream = gateway.admin.with("Last-Event-ID", &id).events("/events");
    assert_eq!(stream.event().json()["gap"], "restarted");
    read(&mut stream, 3..4);
}

#[test]
fn a_stalled_client_loses_only_its_own_events_and_is_told_how_many() {
    const EVENTS: u64 = 4000;
    let (daemon, gateway) = start("budget = '4MiB'");
    let (mut stalled, mut reading) =
        (gateway.admin.events("/events"), gateway.admin.events("/events"));
    let before = gateway.process.anonymous_memory();
    for start in (0..EVENTS).step_by(40) {
        fire(&daemon, start..start + 40, 10_000);
        read(&mut reading, start..start + 40);
    }
    assert!(gateway.process.peak_anonymous_memory() < before + (8 << 20));
    let holder = &gateway.stats()["holders"][0];
    assert!(
        holder["label"] == "TAGBUS_TOKEN: GET /events" && holder["lost"].as_u64() > Some(0),
        "{holder}"
    );

    let (mut next, mut lost) = (0, 0);
    while next < EVENTS {
        let event = stalled.event().json();
        let count = event["data"]["count"].as_u64();
        assert!(event["gap"] == "lost" || event["data"]["n"] == next);
        (next, lost) = (next + count.unwrap_or(1), lost + count.unwrap_or(0));
    }
    assert!(next == EVENTS && lost > 0 && gateway.stats()["lost_events"] == lost);
}

#[test]
fn stalled_clients_share_a_large_event_and_are_closed_in_time() {
    let (daemon, gateway) = start("send_timeout = '2s'\nbuffers = '12MiB'");
    let stalled: Vec<_> = (0..20).map(|_| gateway.admin.events("/events?tag=n")).collect();
    let mut reading = gateway.admin.events("/events");
    fire(&daemon, 0..1, 8 << 20);
    read(&mut reading, 0..1);
    daemon.writer().send_all([filler("other", 1, 13 << 20)]);
    let gap = reading.event().json();
    assert_eq!(
        json!([gap["tag"], gap["gap"], gap["data"]["reason"], gap["data"]["count"]]),
        json!(["tagbus/lost", "lost", "lost", 1])
    );
    drop(reading);
    gateway.await_idle();
    gateway.process.await_stderr("closing a client that has read nothing");
    drop(stalled);
}

#[test]
fn a_websocket_needs_a_token_and_frees_its_place_however_it_ends() {
    let (_daemon, gateway) = start("");
    gateway.stranger.get("/all_events/wrong").refused(401, "token");
    gateway.admin.get("/all_events").refused(400, "WebSocket");
    let [mut polite, mut garbled, abrupt] = [(); 3].map(|()| gateway.stranger.websocket(TOKEN));
    gateway.await_used("subscriptions", 3);
    polite.0.close(None).unwrap();
    garbled.0.get_mut().write_all(&[0xff; 64]).unwrap();
    drop(abrupt);
    gateway.await_idle();
}

#[test]
fn a_loss_that_has_one_of_the_gateways_own_inside_it_has_no_count() {
    let (daemon, gateway) = start("budget = '4MiB'");
    let (mut stalled, mut reading) =
        (gateway.admin.events("/events"), gateway.admin.events("/events"));
    for start in (0..4000).step_by(40) {
        if start == 2000 {
            daemon.writer().send_all([filler("too-large", 0, 3 << 20)]);
            assert_eq!(reading.event().json()["gap"], "upstream");
        }
        fire(&daemon, start..start + 40, 10_000);
        read(&mut reading, start..start + 40);
    }
    let counts =
        std::iter::repeat_with(|| stalled.event().json()).take_while(|it| it["data"]["n"] != 3999);
    let counts = Vec::from_iter(
        counts.filter(|it| it["gap"].is_string()).map(|it| it["data"]["count"].clone()),
    );
    assert!(counts.contains(&json!(null)), "{counts:?}");
}
