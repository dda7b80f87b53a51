//! Events that do not fit a message.

use serde_json::json;

use crate::rig::nats::Server;
use crate::rig::{Daemon, filler};
use crate::{MIB, config, gap, pair, play_site, read, send, site};

#[test]
fn events_of_any_size_around_max_payload_arrive_whole() {
    for (settings, max_payload, largest) in
        [("", MIB, 15 * MIB), ("max_payload: 2048", 2048, 9 * MIB)]
    {
        let server = Server::start(settings);
        let (east, west) = pair([&server.url(); 2], "");
        let mut reader = west.reader();
        let lens = (max_payload - 280..max_payload - 260).chain([max_payload, largest, 0]);
        for len in lens {
            let sent = filler("app/large", 0, len);
            east.writer().send_all([sent.clone()]);
            assert!(reader.next() == sent, "{len}");
        }
    }
}

#[test]
fn what_cannot_be_exported_is_counted_and_logged_and_is_a_gap() {
    let server = Server::start("");
    let (east, west) = pair([&server.url(); 2], "max_event = '2MiB'");
    let mut reader = west.reader();
    send(&east, 1..2, 3 * MIB);
    east.writer().send_all([filler(&format!("app/{}", " ".repeat(1200)), 2, 0)]);
    assert_eq!(read(&mut reader, 1..3), 2);
    assert_eq!(east.nats_when(|_| true)["refused"], 2);
    east.process.await_stderr("it has 3 MiB, and the limit is 2 MiB");
    east.process.await_stderr("shorten its tag");
    send(&east, 3..4, 0);
    assert_eq!(read(&mut reader, 3..4), 0);
}

#[test]
fn a_site_with_a_small_budget_takes_what_it_can_and_reports_the_rest() {
    let server = Server::start("");
    let west = Daemon::start(&format!(
        "budget = '4MiB'\n{}",
        config(&server.url(), "west", "import = '*'")
    ));
    let east = site(&server.url(), "east", "export = 'app/*'");
    let mut reader = west.reader();
    send(&east, 0..1, 3 * MIB);
    send(&east, 1..10, 3 * MIB / 2);
    assert_eq!(gap(&mut reader), json!(["east", "refused", 1]));
    assert_eq!(read(&mut reader, 1..10), 0);
    west.process.await_stderr("it has 3 MiB, and the limit is 2 MiB");
}

#[test]
fn a_site_that_stalls_inside_an_event_keeps_no_other_waiting() {
    let server = Server::start("");
    let west = site(&server.url(), "west", "import = '*'\nmax_event = '2MiB'");
    let (mut reader, mut plain) = (west.reader(), play_site(&server, &west));
    let slow = filler("slow", 0, 1_000_000);
    let data = slow.payload().as_msgpack();
    let head = |offset| format!("Tagbus-Id: 9f-1\r\nTagbus-Part: {offset}/{}\r\n", data.len());
    plain.publish("tagbus.v1.x.slow", &head(0), &data[..1000]);
    std::thread::sleep(std::time::Duration::from_millis(500));

    let east = site(&server.url(), "east", "export = 'app/*'");
    send(&east, 0..1, 3 * MIB / 2);
    assert_eq!(read(&mut reader, 0..1), 0);
    plain.publish("tagbus.v1.x.slow", &head(1000), &data[1000..]);
    assert!(reader.next() == slow);
}
