//! Connections and servers that fail, for longer or shorter than the bounds allow.

use serde_json::json;

use crate::rig::nats::Server;
use crate::rig::{Daemon, Flow, Relay, free_port};
use crate::{MIB, config, gap, pair, read, send, site};

#[test]
fn an_outage_longer_than_the_backlog_is_counted_and_stays_in_the_budget() {
    const EVENTS: u64 = 100_000;
    let server = Server::start("");
    let relay = Relay::to(server.port);
    let west = site(&server.url(), "west", "import = 'app/*'");
    let east = Daemon::start(&format!(
        "budget = '16MiB'\n{}",
        config(&relay.url(), "east", "export = '*'")
    ));
    let mut far = west.reader();
    send(&east, 0..1, 0);
    read(&mut far, 0..1);
    let (mut near, idle) = (east.reader(), east.process.peak_anonymous_memory());

    relay.set(Flow::Cut);
    std::thread::scope(|threads| {
        threads.spawn(|| send(&east, 1..EVENTS, 1000));
        assert_eq!(read(&mut near, 1..EVENTS), 0);
    });
    east.process.await_stderr("the backlog is full");
    relay.set(Flow::Open);

    let lost = read(&mut far, 1..EVENTS);
    assert!((EVENTS * 9 / 10..EVENTS - 5000).contains(&lost), "{lost}");
    let stats = east.nats_when(|stats| stats["backlog_events"] == 0);
    assert_eq!([&stats["dropped"], &stats["exported"]], [lost, EVENTS - lost]);
    assert_eq!(west.nats_when(|_| true)["sites"]["east"]["lost"], lost);
    let growth = east.process.peak_anonymous_memory().saturating_sub(idle);
    assert!(growth < 16 * MIB, "{growth}");
}

#[test]
fn what_the_stream_drops_while_a_site_is_cut_off_is_counted_at_its_place() {
    let server = Server::start("");
    let relay = Relay::to(server.port);
    let (east, west) = pair([&server.url(), &relay.url()], "stream_size = '256KiB'");
    let mut reader = west.reader();
    relay.set(Flow::Cut);
    send(&east, 1..5000, 100);
    east.nats_when(|stats| stats["exported"] == 5000);
    relay.set(Flow::Open);
    let kept = server.stream_of("east")["state"]["messages"].as_u64().unwrap();
    assert_eq!(gap(&mut reader), json!(["east", "expired", 4999 - kept]));
    assert_eq!(read(&mut reader, 5000 - kept..5000), 0);
}

#[test]
fn a_stream_that_overtakes_a_site_held_up_by_its_reader_is_counted_too() {
    let server = Server::start("");
    let held_up = "budget = '2MiB'\n[readers]\nsilence = '10m'\nhold = '10m'\n";
    let west =
        Daemon::start(&(held_up.to_owned() + &config(&server.url(), "west", "import = 'app/*'")));
    let east = site(&server.url(), "east", "export = 'app/*'\nstream_size = '4MiB'");
    let mut reader = west.reader();
    send(&east, 0..2500, 1000);
    west.stats_when(|stats| stats["held_s"].as_f64() > Some(0.5));
    send(&east, 2500..20_000, 1000);
    east.nats_when(|stats| stats["exported"] == 20_000);
    assert!(read(&mut reader, 0..20_000) > 10_000);
}

#[test]
fn a_stream_that_has_aged_out_whole_is_a_gap_with_nothing_after_it() {
    let server = Server::start("");
    let relay = Relay::to(server.port);
    let (east, west) = pair([&server.url(), &relay.url()], "stream_age = '2s'");
    let mut reader = west.reader();
    relay.set(Flow::Cut);
    send(&east, 1..8, 0);
    east.nats_when(|stats| stats["exported"] == 8);
    crate::rig::until("the stream is empty", || server.stream_of("east")["state"]["messages"] == 0);
    relay.set(Flow::Open);
    assert_eq!(gap(&mut reader), json!(["east", "expired", 7]));
}

#[test]
fn a_site_hears_of_a_loss_though_nothing_that_it_imports_follows() {
    let server = Server::start("");
    let relay = Relay::to(server.port);
    relay.set(Flow::Cut);
    let west = site(&server.url(), "west", "import = 'rare'");
    let east = site(&relay.url(), "east", "export = '*'\nbacklog = '64KiB'");
    let listener = west.subscribe(&["listen", "rare"]);
    east.run(&["fire", "rare"]).expect(0);
    send(&east, 0..1000, 1000);
    relay.set(Flow::Open);
    let dropped = east.nats_when(|stats| stats["backlog_events"] == 0)["dropped"].clone();
    listener.await_stderr(&format!("{dropped} events were lost on the way from another site"));
}

/// The second batch is large, since what is looked up must also get past `max_payload`.
#[test]
fn messages_whose_acknowledgements_are_lost_are_not_sent_again() {
    let server = Server::start("");
    let relay = Relay::to(server.port);
    let (east, west) = pair([&relay.url(), &server.url()], "");
    let mut reader = west.reader();
    for (numbers, len) in [(1..1000, 10), (1001..1003, 1_500_000)] {
        relay.set(Flow::Deaf);
        send(&east, numbers.clone(), len);
        assert_eq!(read(&mut reader, numbers.clone()), 0);
        relay.set(Flow::Cut);
        relay.set(Flow::Open);
        let next = numbers.end..numbers.end + 1;
        send(&east, next.clone(), 0);
        east.nats_when(|stats| stats["exported"] == next.end);
        assert_eq!(read(&mut reader, next), 0);
    }
    assert_eq!(server.stream_of("east")["state"]["last_seq"], 1006);
}

#[test]
fn messages_that_are_lost_on_the_way_to_a_site_are_read_again() {
    let server = Server::start("");
    let relay = Relay::to(server.port);
    let (east, west) = pair([&server.url(), &relay.url()], "");
    let mut reader = west.reader();
    relay.set(Flow::Deaf);
    send(&east, 1..100, 10);
    west.nats_when(|stats| stats["problems"]["import from east"].is_string());
    relay.set(Flow::Open);
    send(&east, 100..200, 10);
    assert_eq!(read(&mut reader, 1..200), 0);
}

#[test]
fn a_daemon_serves_before_there_is_a_server_and_then_sends_what_it_has_kept() {
    let port = free_port();
    let url = format!("127.0.0.1:{port}");
    let (west, east) = (site(&url, "west", "import = '*'"), site(&url, "east", "export = '*'"));
    let (mut near, mut far) = (east.reader(), west.reader());
    send(&east, 0..100, 10);
    assert_eq!(read(&mut near, 0..100), 0);
    east.nats_when(|stats| stats["problems"]["connect"].is_string());
    assert!(east.run(&["stats"]).stdout.contains("backlog: 100 ("));
    east.process.assert_at_rest();

    let mut server = Server::start_on(port, "jetstream { store_dir: store }");
    assert_eq!(read(&mut far, 0..100), 0);
    server.stop_and("true");
    send(&east, 100..200, 10);
    server.restart();
    assert_eq!(read(&mut far, 100..200), 0);
    east.nats_when(|stats| stats["problems"] == json!({}));
}

#[test]
fn a_stream_that_is_deleted_is_made_again_and_that_is_a_gap() {
    let server = Server::start("");
    let (east, west) = pair([&server.url(); 2], "");
    let mut reader = west.reader();
    assert_eq!(server.call("STREAM.DELETE.tagbus_v1_east", json!({}))["success"], true);
    send(&east, 1..50, 10);
    assert_eq!(gap(&mut reader), json!(["east", "replaced", null]));
    assert_eq!(read(&mut reader, 1..50), 0);
}

#[test]
fn a_strangers_messages_in_a_stream_cost_nothing_else() {
    let server = Server::start("");
    let (east, west) = pair([&server.url(); 2], "");
    let (mut reader, mut stranger) = (west.reader(), server.client());
    stranger.publish("tagbus.v1.east.app.x", "", b"hello");
    stranger.publish("tagbus.v1.east.app.%zz", "Tagbus-Id: 1-1\r\n", b"\x80");
    west.nats_when(|stats| stats["sites"]["east"]["bad_messages"] == 2);
    send(&east, 1..2, 10);
    assert_eq!(read(&mut reader, 1..2), 0);
    east.process.await_stderr("give each daemon its own --site");

    // Of several that are on their way at once, one may find its slot taken.
    east.nats_when(|stats| stats["exported"] == 2);
    stranger.publish("tagbus.v1.east.app.x", "", b"hello");
    west.nats_when(|stats| stats["sites"]["east"]["bad_messages"] == 3);
    send(&east, 2..10, 10);
    let stats = east.nats_when(|stats| stats["backlog_events"] == 0);
    assert_eq!(stats["exported"].as_u64().unwrap() + stats["refused"].as_u64().unwrap(), 10);
    west.nats_when(|it| {
        let it = &it["sites"]["east"];
        [&it["imported"], &it["lost"]] == [&stats["exported"], &stats["refused"]]
    });
}

#[test]
fn a_stream_that_loses_its_end_and_grows_again_is_read_from_where_it_parts() {
    let mut server = Server::start("");
    let relay = Relay::to(server.port);
    let (east, west) = pair([&server.url(), &relay.url()], "");
    let mut reader = west.reader();
    server.stop_and("cp -a store backup");
    server.restart();
    send(&east, 1..6, 0);
    assert_eq!(read(&mut reader, 1..6), 0);
    east.nats_when(|stats| stats["exported"] == 6);

    relay.set(Flow::Cut);
    server.stop_and("rm -r store && mv backup store");
    server.restart();
    send(&east, 6..20, 0);
    east.nats_when(|stats| stats["exported"] == 20);
    relay.set(Flow::Open);
    assert_eq!(gap(&mut reader), json!(["east", "replaced", null]));
    assert_eq!(read(&mut reader, 6..20), 0);
}
