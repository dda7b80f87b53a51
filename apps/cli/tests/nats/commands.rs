//! The commands and the gateway at one site, with events from all.

use serde_json::json;

use crate::rig::nats::Server;
use crate::rig::{Daemon, Gateway, Process};
use crate::{config, site};

fn job(daemon: &Daemon, tag: &str, data: serde_json::Value) {
    let mut writer = daemon.writer();
    writer.send(&format!("salt/job/7/{tag}"), data);
    writer.finish();
}

#[test]
fn a_job_is_gathered_wherever_its_returns_land() {
    let server = Server::start("");
    let url = server.url();
    let [a, b, c] = ["a", "b", "c"].map(|name| {
        Daemon::start_with("job_done = true", |command| {
            command.args([
                "--nats",
                &url,
                "--site",
                name,
                "--export",
                "*",
                "--import",
                "salt/job/*",
            ]);
        })
    });
    let gateway = Gateway::on(&c, "");
    gateway.await_health(200);
    let mut stream = gateway.admin.events("/events?tag=salt/job/*/ret/web");
    let mut gather = c.subscribe(&["gather", "7", "--json"]);
    let mut wait = a.subscribe(&["wait", "--json", "salt/job/*/ret/db"]);
    let mut done = a.subscribe(&["wait", "--json", "tagbus/job/7/done"]);

    job(&a, "new", json!({"minions": ["web", "db"], "fun": "test.ping"}));
    job(&a, "ret/web", json!({"id": "web", "return": true}));
    c.nats_when(|stats| stats["sites"]["a"]["imported"] == 2);
    job(&b, "ret/db", json!({"id": "db", "return": true}));

    assert_eq!(gather.finish().expect(0).last_json()["returned"], json!(["db", "web"]));
    let expected =
        json!({"tag": "salt/job/7/ret/db", "data": {"id": "db", "return": true}, "site": "b"});
    assert_eq!(wait.finish().expect(0).last_json(), expected);
    assert_eq!(done.finish().expect(0).last_json()["data"]["returned"], json!(["db", "web"]));
    assert_eq!(stream.event().json()["site"], "a");
    assert_eq!(gateway.admin.get("/gather?jid=7").json()["returned"], json!(["db", "web"]));
    assert_eq!(c.usage()["events"], 3);
    let metrics = gateway.admin.get("/metrics").text();
    assert!(
        metrics.contains("tagbus_nats_imported_total 3")
            && metrics.contains("tagbus_nats_connected 1")
    );
}

#[test]
fn a_gap_at_another_site_keeps_a_minion_from_being_called_silent() {
    let mut server = Server::start("");
    let west = site(&server.url(), "west", "import = 'salt/job/*'");
    let east = site(&server.url(), "east", "export = '*'\nmax_event = 1000");
    let gateway = Gateway::on(&west, "");
    gateway.await_health(200);
    let mut stream = gateway.admin.events("/events?tag=salt/job/*/ret/*");
    job(&east, "new", json!({"minions": ["web"]}));
    job(&east, "ret/web", json!({"return": "x".repeat(2000)}));
    assert_eq!(stream.event().json()["gap"], "upstream");
    let gather = west.run(&["gather", "7", "--json", "--timeout", "1"]).expect(1);
    let summary = gather.saying("1 event was lost on the way from another site").last_json();
    assert_eq!([&summary["missing"], &summary["unknown"]], [&json!([]), &json!(["web"])]);

    // The gap is no reason to doubt a later job, but a lost connection is.
    let mut writer = west.writer();
    writer.send("salt/job/8/new", json!({"minions": ["web"]}));
    writer.finish();
    let gather = || west.run(&["gather", "8", "--json", "--timeout", "1"]).expect(1);
    assert_eq!(gather().last_json()["missing"], json!(["web"]));
    server.process.kill();
    assert_eq!(gather().saying("cut off from others").last_json()["unknown"], json!(["web"]));
}

#[test]
fn beside_a_master_salts_readers_get_only_the_imports_that_are_meant_for_them() {
    let server = Server::start("");
    let start = |name, settings| {
        Daemon::start(&format!(
            "salt_version = '3008.4'\n{}",
            config(&server.url(), name, settings)
        ))
    };
    let (plain, showing) =
        (start("plain", "import = '*'"), start("showing", "import = '*'\nshow_salt = 'b'"));
    let east = site(&server.url(), "east", "export = '*'");
    let readers =
        [&plain, &showing].map(|it| (it.reader(), it.subscribe(&["listen", "--count", "2"])));
    ["a", "b"].iter().for_each(|tag| _ = east.run(&["fire", tag]).expect(0));
    let first = |daemon: &Daemon, (mut reader, mut listener): (crate::Reader, Process)| {
        listener.finish().expect(0);
        daemon.run(&["fire", "local"]).expect(0);
        reader.next().tag().to_owned()
    };
    let [of_plain, of_showing] = readers;
    assert_eq!([first(&plain, of_plain), first(&showing, of_showing)], ["local", "b"]);
}

#[test]
fn a_done_event_calls_nobody_missing_after_a_gap_at_another_site() {
    let server = Server::start("");
    let table = config(&server.url(), "west", "import = 'salt/job/*'");
    let west = Daemon::start(&format!("job_done = true\njob_timeout = '8s'\n{table}"));
    let east = site(&server.url(), "east", "export = '*'\nmax_event = 1000");
    let mut reader = west.reader();
    east.writer().send("salt/job/0/ret/a", json!({}));
    reader.next_of("salt/job/0/*");
    west.writer().send("salt/job/7/new", json!({"minions": ["db"]}));
    reader.next_of("salt/job/7/new");
    east.writer().send("salt/job/7/ret/db", json!({"return": "x".repeat(2000)}));
    east.writer().send("salt/job/0/ret/b", json!({}));
    let done = reader.next_of("tagbus/job/7/done").1;
    assert_eq!((&done["missing"], &done["unknown"]), (&json!([]), &json!(["db"])));
}
