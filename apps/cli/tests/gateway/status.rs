//! `/stats`, `/metrics` and the page's files.

use serde_json::json;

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
fn the_page_shows_no_success_for_a_job_of_which_its_user_sees_only_one_batch() {
    let (daemon, _master, gateway) =
        crate::start_with_master(json!({}), "events_follow_acl = true");
    let (bob, mut writer) = (gateway.stranger.with_token(&gateway.log_in("bob")), daemon.writer());
    writer.send("salt/batch/1/new", json!({"available_minions": ["web-1", "db-1"]}));
    for (minion, retcode) in [("web-1", 0), ("db-1", 1)] {
        writer.send(
            "salt/job/1/new",
            json!({"fun": "test.ping", "minions": [minion], "tgt_type": "list"}),
        );
        writer.send(
            &format!("salt/job/1/ret/{minion}"),
            json!({"fun": "test.ping", "retcode": retcode}),
        );
    }
    writer.send("salt/batch/1/complete", json!({}));
    gateway.await_events(6);
    let update = bob.get("/ui/feed").event().json();
    assert_eq!([&update["jobs"][0]["is_open"], &update["jobs"][0]["is_success"]], [false, false]);
    assert!(!update.to_string().contains("db-1"));
}
