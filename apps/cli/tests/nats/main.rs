//! Daemons that are joined through real NATS servers.

mod cluster;
mod commands;
mod compat;
mod large;
mod logins;
mod loops;
mod outages;
mod restarts;
#[path = "../rig/mod.rs"]
mod rig;
mod settings;
mod subjects;

use std::ops::Range;

use serde_json::{Value, json};

use self::rig::nats::{Client, Server};
use self::rig::{Daemon, Reader, filler, number_of, until};

const MIB: usize = 1 << 20;

/// `settings` go under `[nats]`, and may go on with other tables.
fn config(url: &str, site: &str, settings: &str) -> String {
    format!("[nats]\nurl = '{url}'\nsite = '{site}'\n{settings}\n")
}

fn site(url: &str, name: &str, settings: &str) -> Daemon {
    Daemon::start(&config(url, name, settings))
}

/// `east` exports `app/*`, and `west` imports it. They have exchanged one event, numbered 0.
fn pair([east_url, west_url]: [&str; 2], east_settings: &str) -> (Daemon, Daemon) {
    let west = site(west_url, "west", "import = 'app/*'");
    let east = site(east_url, "east", &format!("export = 'app/*'\n{east_settings}"));
    let mut reader = west.reader();
    send(&east, 0..1, 0);
    assert_eq!(read(&mut reader, 0..1), 0);
    east.nats_when(|stats| stats["exported"] == 1);
    (east, west)
}

/// Returns when the daemon has them all.
fn send(daemon: &Daemon, numbers: Range<u64>, len: usize) {
    let mut writer = daemon.writer();
    writer.send_all(numbers.map(|number| filler("app/n", number, len)));
    writer.finish();
}

/// Checks that each event comes once and in order, or is in a gap at its place. Returns how many
/// were lost.
#[track_caller]
fn read(reader: &mut Reader, numbers: Range<u64>) -> u64 {
    let (mut next, mut lost) = (numbers.start, 0);
    while next < numbers.end {
        let event = reader.next();
        if event.tag() == "tagbus/lost" {
            let count = json!(event.payload())["count"].as_u64();
            let count = count.unwrap_or_else(|| panic!("{event:?} before {next}"));
            (next, lost) = (next + count, lost + count);
        } else if event.tag().starts_with("app/") {
            assert_eq!(number_of(&event, "n"), next);
            next += 1;
        }
    }
    assert_eq!(next, numbers.end);
    lost
}

/// Makes the stream of a site `x` that the test plays by hand, and returns once `importer` knows it.
fn play_site(server: &Server, importer: &Daemon) -> Client {
    server.call(
        "STREAM.CREATE.tagbus_v1_x",
        json!({"name": "tagbus_v1_x", "subjects": ["tagbus.v1.x.>"]}),
    );
    let mut client = server.client();
    until("the site is known", || {
        client.publish(
            "_TAGBUS.v1.status.x",
            "",
            br#"{"epoch":"9f","number":0,"lost":0,"slot":0}"#,
        );
        importer.usage()["nats"]["sites"]["x"].is_object()
    });
    client
}

/// The next event has to be a gap. Returns its site, reason and count.
#[track_caller]
fn gap(reader: &mut Reader) -> Value {
    let event = reader.next();
    assert_eq!(event.tag(), "tagbus/lost", "{event:?}");
    let data = json!(event.payload());
    json!([data["site"], data["reason"], data["count"]])
}

/// What `tagbus listen` prints of a daemon's history and of what follows, up to the tag `app/end`.
fn heard_by(daemon: &Daemon) -> Vec<u64> {
    let listener = daemon.subscribe(&["listen", "--history", "--json", "app/*"]);
    listener.await_stdout("app/end");
    let lines = listener.stdout();
    lines
        .lines()
        .flat_map(|line| serde_json::from_str::<Value>(line).ok()?["data"]["n"].as_u64())
        .collect()
}
