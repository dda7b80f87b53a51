//! `/stats`, `/metrics` and the page's files.

use rustix::process::Signal;
use serde_json::json;

use crate::rig::{Daemon, filler};
use crate::start;

#[test]
fn stats_has_all_that_the_command_prints() {
    let (daemon, gateway) = start("");
    daemon.run(&["fire", "app/x"]).expect(0);
    let (mut served, printed) = (gateway.admin.get("/stats").json(), daemon.stats());
    assert!(served.as_object_mut().unwrap().remove("gateway").is_some());
    assert!(served.as_object().unwrap().keys().eq(printed.as_object().unwrap().keys()));
    assert!(["publisher", "pid", "events", "tags"].iter().all(|key| served[key] == printed[key]));
}

#[test]
fn no_request_or_tag_adds_a_series() {
    let (_daemon, gateway) = start("");
    let series = |round: u32| {
        for name in (0..20).map(|number| format!("{round}-{number}")) {
            gateway.admin.post(&format!("/hook/{name}"), json!({})).expect(200);
            gateway.admin.get(&format!("/{name}")).expect(404);
            gateway.admin.start(&format!("M{name}"), "/wait", b"").reply().expect(405);
        }
        gateway.admin.get("/metrics").expect(200).text()
    };
    let [_, second, third] = [0, 1, 2].map(series);
    assert_eq!(second.lines().count(), third.lines().count());
    for line in [
        r#"tagbus_gateway_requests_total{route="/hook",status="200"} 60"#,
        r#"tagbus_gateway_requests_total{route="other",status="404"} 60"#,
        r#"tagbus_gateway_pool_used{pool="tokens"} 1"#,
        "tagbus_daemon_events_total 60.0",
    ] {
        assert!(third.lines().any(|it| it == line), "no {line} in {third}");
    }
}

#[test]
fn the_page_is_public_and_may_load_nothing_from_elsewhere() {
    let (_daemon, gateway) = start("");
    let page = gateway.stranger.get("/ui").expect(200);
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
    assert_eq!(gateway.stranger.get("/ui/").header("location"), Some("../ui"));
}

#[test]
fn a_publisher_that_is_stopped_is_not_healthy() {
    let (daemon, gateway) = start("");
    gateway.await_health(200);
    daemon.process.signal(Signal::STOP);
    gateway.await_health(503);
    assert_eq!(gateway.stats()["bus_up"], false);
    daemon.process.signal(Signal::CONT);
    gateway.await_health(200);
}

#[test]
fn a_reader_and_a_rule_say_how_long_they_have_held_events() {
    let daemon = Daemon::start("[[reaction]]\nname = 'slow'\non = 'a'\nrate = '1/h'\nfire = 'b'");
    let _stalled = daemon.reader();
    daemon.writer().send_all((0..100).map(|number| filler("a", number, 50_000)));
    daemon.stats_when(|it| {
        it["clients"][0]["behind_s"].as_f64() > Some(1.0)
            && it["reactor"]["rules"][0]["held_s"].as_f64() > Some(1.0)
    });
}
