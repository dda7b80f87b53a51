//! What a release has sent through NATS and has stored there. `tests/compat` has the fixtures.

use std::fs;
use std::os::unix::fs::DirBuilderExt;

use serde_json::{Value, json};
use tagbus_compat::{assert_keeps, bytes, fields, fixture, hold, transcript};

use crate::rig::nats::Server;
use crate::rig::{Daemon, Gateway};
use crate::{config, heard_by, play_site, send, site};

#[test]
fn the_messages_of_0_1_are_imported() {
    let server = Server::start("");
    let rule = "[reactor]\nmax_depth = 2\n[[reaction]]\nname = 'back'\non = 'ping'\nfire = 'pong'";
    let west = site(&server.url(), "west", &format!("import = '*'\n{rule}"));
    let (mut reader, mut plain) = (west.reader(), play_site(&server, &west));
    for (step, text) in transcript("0.1/nats.txt") {
        if step == "sends" {
            let [subject, headers, body] = Vec::from_iter(text.split(';').map(str::trim))[..]
            else {
                panic!("{text}")
            };
            let headers =
                String::from_iter(headers.split_terminator('|').map(|it| format!("{it}\r\n")));
            plain.publish(
                subject,
                &headers,
                &if body.starts_with('{') { body.into() } else { bytes(body) },
            );
        } else {
            let (event, expected) = (reader.next(), text.parse::<Value>().unwrap());
            assert_keeps(&json!({"tag": event.tag(), "data": event.payload()}), &expected);
        }
    }

    let mut lines = fields("stats .nats", &west.usage()["nats"], &["sites"], &["problems"]);
    let metrics = Gateway::on(&west, "").admin.get("/metrics").expect(200).text();
    let names = metrics.lines().filter_map(|line| line.split(' ').next());
    lines.extend(
        names.filter(|name| name.starts_with("tagbus_nats_")).map(|name| format!("metric {name}")),
    );
    hold("nats-fields.txt", lines);
}

/// A daemon that finds the notes that its site left beside its sockets.
fn resumed(server: &Server, site: &str, settings: &str, notes: &[&str]) -> Daemon {
    Daemon::start_with(&config(&server.url(), site, settings), |command| {
        let dir = command.get_current_dir().unwrap().join("tagbus");
        fs::DirBuilder::new().mode(0o700).create(&dir).unwrap();
        for note in notes {
            fs::copy(fixture(&format!("0.1/fleet/{note}")), dir.join(note)).unwrap();
        }
    })
}

/// `east` had exported the events 0 to 4, the last in parts, and `west` had imported 0 to 2.
#[test]
fn a_fleet_of_0_1_goes_on_where_it_stopped() {
    for wests_notes in [&["tagbus_nats.west.east"][..], &[]] {
        let mut server = Server::start("");
        server.stop_and(&format!("rm -r store && cp -r {:?} store", fixture("0.1/fleet/store")));
        server.restart();
        let west = resumed(&server, "west", "import = '*'", wests_notes);
        let east = resumed(&server, "east", "export = '*'", &["tagbus_nats.east.east"]);
        send(&east, 5..6, 0);
        east.writer().send("app/end", json!({}));
        assert_eq!(heard_by(&west), [3, 4, 5]);
        assert_eq!(west.usage()["nats"]["sites"]["east"]["gaps"], 0);
    }
}
