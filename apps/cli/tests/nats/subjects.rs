//! What goes over the wire, as a plain client sees it, and what does not.

use serde_json::json;
use tagbus_salt::Data;

use crate::rig::nats::Server;
use crate::rig::{Relay, event, filler};
use crate::{pair, read, send, site};

#[test]
fn any_tag_arrives_as_it_left_and_can_be_subscribed_to_by_segment() {
    let server = Server::start("");
    let (west, east) =
        (site(&server.url(), "west", "import = '*'"), site(&server.url(), "east", "export = '*'"));
    let (mut reader, mut plain) = (west.reader(), server.client());
    plain.subscribe("tagbus.v1.*.salt.job.*.ret.db%2Eexample%2Ecom");
    let longest = "\u{e9}".repeat(512);
    let deepest = "/".repeat(1023);
    let tags = [
        "a b\tc",
        "*",
        ">",
        "a/>/*",
        "/",
        "//a//",
        ".",
        "..",
        "%",
        "%2E",
        "$JS.API",
        "\r\nPUB x 0",
        "\u{65e5}\u{672c}/\u{a0}\u{2028}\u{1f980}",
        "\0",
        &longest,
        &deepest,
        "salt/job/7/ret/db",
        "salt/job/7/ret/db.example.com",
    ];
    let events = tags.map(|tag| event(tag, json!({"tag": tag})));
    east.writer().send_all(events.clone());
    events.iter().for_each(|sent| assert_eq!(&reader.next(), sent));

    let message = plain.next();
    assert_eq!(message.subject, "tagbus.v1.east.salt.job.7.ret.db%2Eexample%2Ecom");
    assert_eq!(message.body, events[17].payload().as_msgpack());
    let mut headers = Vec::from_iter(message.headers.lines().skip(1).filter(|it| !it.is_empty()));
    headers.sort();
    assert!(
        matches!(headers[..], ["Nats-Expected-Last-Sequence: 17", id] if id.starts_with("Tagbus-Id: ") && id.ends_with("-18"))
    );
}

#[test]
fn nothing_leaves_unless_it_is_exported_and_nothing_is_passed_on() {
    let server = Server::start("");
    let mut plain = server.client();
    plain.subscribe("tagbus.>");
    let west = site(&server.url(), "west", "import = '*'\nexport = '*'");
    let east = site(&server.url(), "east", "export = ['app/*', 'tagbus/*']");
    let quiet = site(&server.url(), "quiet", "import = '*'");
    let mut reader = west.reader();
    quiet.run(&["fire", "app/quiet"]).expect(0);
    let tags = ["secret", "tagbus/link/job/edge-1", "tagbus/lost", "app/x"];
    east.writer().send_all(tags.map(|tag| event(tag, json!({}))));
    assert_eq!(reader.next().tag(), "app/x");
    west.run(&["fire", "last"]).expect(0);
    assert_eq!(
        [plain.next().subject, plain.next().subject],
        ["tagbus.v1.east.app.x", "tagbus.v1.west.last"]
    );
}

#[test]
fn a_site_is_sent_little_more_than_it_imports() {
    let server = Server::start("");
    let takes_several = !server.client().info["version"].as_str().unwrap().starts_with("2.9.");
    let cases =
        [("app/*/wanted", 20), ("app/n/x", 20), ("ops/n", if takes_several { 0 } else { 20 })];
    let sites = cases.map(|(glob, unwanted)| {
        let (relay, name) = (Relay::to(server.port), glob.replace(['/', '*'], ""));
        let daemon = site(&relay.url(), &name, &format!("import = ['app/n', '{glob}']"));
        (daemon.reader(), daemon, relay, unwanted)
    });
    let east = site(&server.url(), "east", "export = '*'");
    let mut writer = east.writer();
    for number in 0..20 {
        writer.send_all((0..100).map(|_| filler("bulk/x", 0, 5000)));
        writer.send_all([
            filler("app/a/b", 0, 0),
            filler("dev/n", 0, 0),
            filler("app/n", number, 0),
        ]);
    }
    // Time enough to take what was left out for a gap.
    std::thread::sleep(std::time::Duration::from_millis(2500));
    for (mut reader, daemon, relay, unwanted) in sites {
        assert_eq!(read(&mut reader, 0..20), 0);
        assert!(relay.bytes_to_clients() < 100_000, "{}", relay.bytes_to_clients());
        let stats = daemon.nats_when(|_| true)["sites"]["east"].take();
        assert_eq!([&stats["unwanted"], &stats["gaps"]], [unwanted, 0]);
    }
}

#[test]
fn data_that_is_not_msgpack_is_carried_unread() {
    let server = Server::start("");
    let (east, west) = pair([&server.url(); 2], "");
    let mut reader = west.reader();
    let odd = [&b""[..], b"\xc1\r\n"]
        .map(|bytes| tagbus_salt::Event::new("app/odd", Data::from_msgpack(bytes)));
    let mut writer = east.writer();
    writer.send_all(odd.clone());
    writer.finish();
    send(&east, 1..2, 0);
    assert_eq!([reader.next(), reader.next()], odd);
    assert_eq!(read(&mut reader, 1..2), 0);
}
