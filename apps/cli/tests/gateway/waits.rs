//! `/wait` and `/gather`.

use serde_json::json;

use crate::rig::{Daemon, Gateway, filler};
use crate::start;

fn returned(daemon: &Daemon, jid: &str, minion: &str, retcode: u8) {
    let mut writer = daemon.writer();
    writer.send(
        &format!("salt/job/{jid}/ret/{minion}"),
        json!({"return": minion, "retcode": retcode}),
    );
    writer.finish();
}

fn announce(daemon: &Daemon, jid: &str, minions: &[&str]) {
    let mut writer = daemon.writer();
    writer.send(&format!("salt/job/{jid}/new"), json!({"fun": "test.ping", "minions": minions}));
    writer.finish();
}

#[test]
fn a_wait_gives_the_next_match_and_never_an_old_one() {
    let daemon = Daemon::start("");
    let mut writer = daemon.writer();
    writer.send_all((0..20_000).map(|number| filler("deploy/old", number, 100)));
    writer.finish();
    let gateway = Gateway::on(&daemon, "");
    gateway
        .admin
        .get("/wait?tag=deploy/*&timeout=50ms")
        .refused(408, "no matching event came in 50ms");

    let wait = gateway.admin.start("GET", "/wait?tag=deploy/*&tag=stop&timeout=1M30S", b"");
    gateway.await_used("waits", 1);
    let mut writer = daemon.writer();
    writer.send("deployed", json!({}));
    writer.send("deploy/done", json!({"version": 7}));
    assert_eq!(wait.reply().json(), json!({"tag": "deploy/done", "data": {"version": 7}}));
}

#[test]
fn a_bad_query_is_refused_with_the_remedy() {
    let (_daemon, gateway) = start("");
    for (path, reason) in [
        ("/wait".into(), "needs a pattern"),
        ("/wait?tag=".into(), "tag is empty"),
        ("/wait?tag=a&timout=1s".into(), "unknown parameter \"timout\""),
        ("/wait?tag=a&timeout=soon".into(), "such as 5s"),
        ("/wait?tag=a&timeout=-1".into(), "positive"),
        (format!("/wait?tag={}", "a".repeat(1025)), "at most 1024"),
        (format!("/events?{}", "tag=a&".repeat(65)), "more than 64"),
        ("/events?tags=a".into(), "patterns are given as tag"),
        ("/gather?jid=a/b".into(), "needs a job id"),
    ] {
        let path: String = path;
        gateway.admin.get(&path).refused(400, reason);
    }
}

#[test]
fn closing_the_socket_frees_a_wait_or_stream_on_a_silent_bus() {
    let (_daemon, gateway) = start("heartbeat = '1h'");
    let before = gateway.await_idle();
    let paths = ["/wait?tag=a&timeout=1e18", "/events", "/gather?jid=1&timeout=1h", "/ui/feed"];
    let open: Vec<_> =
        paths.iter().cycle().take(100).map(|path| gateway.admin.start("GET", path, b"")).collect();
    gateway.await_used("waits", 25);
    gateway.await_used("subscriptions", 75);
    drop(open);
    assert_eq!(gateway.await_idle(), before);
}

#[test]
fn a_gather_has_returns_from_before_it_began_and_names_the_rest() {
    let daemon = Daemon::start("");
    announce(&daemon, "1", &["a", "b", "c"]);
    returned(&daemon, "1", "a", 0);
    let gateway = Gateway::on(&daemon, "");
    returned(&daemon, "1", "a", 1);
    let mut streamed =
        gateway.admin.with("Accept", "application/x-ndjson").get("/gather?jid=1&minions=a,%20b");
    assert_eq!(streamed.line().unwrap()["tag"], "salt/job/1/ret/a");
    returned(&daemon, "1", "b", 1);
    assert_eq!(streamed.line().unwrap()["tag"], "salt/job/1/ret/b");
    assert_eq!((&streamed.line().unwrap()["complete"], streamed.line()), (&json!(true), None));

    let mut job = gateway.admin.get("/gather?jid=1&timeout=100ms").json();
    let fields = job.as_object_mut().unwrap();
    assert_eq!(fields.remove("returns").unwrap()["b"], json!({"return": "b", "retcode": 1}));
    assert_eq!(fields["complete"], false);
    assert_eq!(
        [&job["returned"], &job["failed"], &job["missing"]],
        [&json!(["a", "b"]), &json!(["b"]), &json!(["c"])]
    );
    assert_eq!(job, daemon.run(&["gather", "1", "--timeout", "1s", "--json"]).last_json());
}

#[test]
fn a_gather_calls_nobody_missing_whose_return_may_have_gone_unseen() {
    let (mut daemon, gateway) = start("history = '16KiB'");
    let silent = |query: &str| {
        let job = gateway.admin.get(&format!("/gather?timeout=20ms&{query}")).json();
        (job["missing"].to_string(), job["unknown"].to_string())
    };
    let (missing, unknown) = ((r#"["a"]"#.into(), "[]".into()), ("[]".into(), r#"["a"]"#.into()));
    assert_eq!(silent("jid=1&minions=a"), missing);
    returned(&daemon, "1", "a", 0);
    daemon.writer().send_all((0..100).map(|number| filler("noise", number, 1000)));
    gateway.await_events(101);
    assert_eq!(silent("jid=1&minions=a"), unknown);

    announce(&daemon, "2", &["a"]);
    gateway.await_events(102);
    assert_eq!(silent("jid=2"), missing);
    daemon.kill_and_restart();
    announce(&daemon, "3", &["a"]);
    gateway.await_events(103);
    gateway.await_health(200);
    assert_eq!((silent("jid=2"), silent("jid=3")), (unknown, missing));
}

#[test]
fn a_client_that_sent_stray_bytes_is_missed_when_it_leaves() {
    let (_daemon, gateway) = start("heartbeat = '1h'");
    let request = gateway.admin.request("GET", "/wait?tag=a&timeout=1000h", b"");
    let open = [&b"\r\n"[..], &request]
        .map(|more| gateway.admin.connect().send(&[&request, more].concat()));
    gateway.await_used("waits", 2);
    drop(open);
    gateway.await_idle();
}
