//! Daemons that are stopped, killed or moved.

use serde_json::json;

use crate::rig::nats::Server;
use crate::rig::{Daemon, Flow, Relay};
use crate::{gap, heard_by, pair, read, send, site};

fn end(daemon: &Daemon) {
    daemon.writer().send("app/end", json!({}));
}

#[test]
fn a_site_that_is_stopped_amid_a_flow_goes_on_from_the_next_event() {
    const EVENTS: u64 = 20_000;
    let server = Server::start("");
    let (east, mut west) = pair([&server.url(); 2], "");
    let mut reader = west.reader();
    send(&east, 1..EVENTS, 10);
    end(&east);
    read(&mut reader, 1..1000);
    west.process.signal(rustix::process::Signal::TERM);
    let rest = std::iter::from_fn(|| reader.try_next()).filter(|it| it.tag() == "app/n").count();
    west.process.finish().expect(0);
    send(&east, EVENTS..EVENTS + 1, 10);
    east.writer().send("app/end/really", json!({}));

    west.kill_and_restart();
    west.subscribe(&["listen", "--history", "app/end/really"]).await_stdout("really");
    let heard = heard_by(&west);
    assert!(heard.iter().copied().eq(1000 + rest as u64..=EVENTS), "{rest} {:?}", heard.first());
    assert_eq!(west.nats_when(|_| true)["sites"]["east"]["gaps"], 0);
}

#[test]
fn a_site_that_is_killed_repeats_nothing() {
    let server = Server::start("");
    let (east, mut west) = pair([&server.url(); 2], "");
    let mut reader = west.reader();
    send(&east, 1..500, 10);
    read(&mut reader, 1..500);
    west.process.kill();
    send(&east, 500..600, 10);
    end(&east);
    west.kill_and_restart();
    assert_eq!(heard_by(&west), Vec::from_iter(500..600));
}

#[test]
fn a_site_that_moves_to_another_machine_finds_its_place_and_the_sites_that_came_meanwhile() {
    let server = Server::start("");
    let (east, mut west) = pair([&server.url(); 2], "");
    west.stop();
    send(&east, 1..10, 10);
    let mut north = site(&server.url(), "north", "export = '*'");
    send(&north, 100..110, 10);
    north.stop();

    let west = site(&server.url(), "west", "import = 'app/*'");
    west.nats_when(|it| {
        it["sites"]["east"]["imported"] == 9 && it["sites"]["north"]["imported"] == 10
    });
    end(&east);
    let mut heard = heard_by(&west);
    heard.sort();
    assert_eq!(heard, Vec::from_iter((1..10).chain(100..110)));
}

#[test]
fn a_new_site_gets_neither_the_events_nor_the_losses_from_before_its_first_start() {
    let server = Server::start("");
    let east = site(&server.url(), "east", "export = 'app/*'\nmax_event = 1000");
    send(&east, 0..1, 2000);
    send(&east, 1..10, 10);
    east.nats_when(|stats| stats["exported"] == 9);
    std::thread::sleep(std::time::Duration::from_millis(500));

    let west = site(&server.url(), "west", "import = 'app/*'");
    send(&east, 10..20, 10);
    end(&east);
    assert_eq!(heard_by(&west), Vec::from_iter(10..20));
    assert_eq!(west.nats_when(|_| true)["sites"]["east"]["gaps"], 0);
}

#[test]
fn an_exporter_that_stops_sends_its_backlog_and_leaves_no_gap() {
    let server = Server::start("");
    let (mut east, west) = pair([&server.url(); 2], "");
    let mut reader = west.reader();
    send(&east, 1..2000, 10);
    east.stop();
    east.kill_and_restart();
    send(&east, 2000..2001, 10);
    assert_eq!(read(&mut reader, 1..2001), 0);
}

#[test]
fn what_an_exporter_could_not_send_before_it_stopped_is_counted_when_it_is_back() {
    let server = Server::start("");
    let relay = Relay::to(server.port);
    let (mut east, west) = pair([&relay.url(), &server.url()], "");
    let mut reader = west.reader();
    relay.set(Flow::Cut);
    east.nats_when(|stats| stats["connected"] == false);
    send(&east, 1..10, 10);
    east.stop();
    assert!(east.process.stderr().contains("unexported=9"));
    relay.set(Flow::Open);
    east.kill_and_restart();
    assert_eq!(gap(&mut reader), json!(["east", "unsent", 9]));
}

#[test]
fn an_exporter_that_is_killed_leaves_one_gap_with_no_count() {
    let server = Server::start("");
    let (mut east, west) = pair([&server.url(); 2], "");
    let mut reader = west.reader();
    east.kill_and_restart();
    assert_eq!(gap(&mut reader), json!(["east", "restarted", null]));
    send(&east, 1..10, 10);
    assert_eq!(read(&mut reader, 1..10), 0);
}

#[test]
fn an_exporter_that_is_put_back_from_a_snapshot_gives_out_no_number_twice() {
    let server = Server::start("");
    let (mut east, west) = pair([&server.url(); 2], "");
    let (mut reader, note) = (west.reader(), east.dir().join("tagbus_nats.east.east"));
    east.stop();
    let snapshot = std::fs::read(&note).unwrap();
    east.kill_and_restart();
    send(&east, 1..6, 0);
    east.stop();
    assert_eq!(read(&mut reader, 1..6), 0);
    std::fs::write(&note, snapshot).unwrap();
    east.kill_and_restart();
    send(&east, 6..8, 0);
    assert_eq!(gap(&mut reader), json!(["east", "restarted", null]));
    assert_eq!(read(&mut reader, 6..8), 0);
}

#[test]
fn a_stream_whose_limits_were_changed_between_restarts_is_the_same_stream() {
    let mut server = Server::start("");
    let (east, west) = pair([&server.url(); 2], "");
    let mut reader = west.reader();
    server.stop_and("true");
    server.restart();
    let mut config = server.stream_of("east")["config"].take();
    config["max_bytes"] = json!(1 << 29);
    assert_eq!(server.call("STREAM.UPDATE.tagbus_v1_east", config)["config"]["max_bytes"], 1 << 29);
    server.stop_and("true");
    server.restart();
    send(&east, 1..2, 0);
    assert_eq!(read(&mut reader, 1..2), 0);
}

#[test]
fn imports_keep_to_the_servers_limit_on_a_request() {
    let settings = "jetstream { store_dir: store, limits { max_request_batch: 10 } }";
    let server = Server::start_on(crate::rig::free_port(), settings);
    let (east, west) = pair([&server.url(); 2], "");
    let mut reader = west.reader();
    send(&east, 1..100, 0);
    assert_eq!(read(&mut reader, 1..100), 0);
}
