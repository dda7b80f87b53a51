//! `/hook` and `POST /events`.

use serde_json::{Value, json};

use crate::rig::{TOKEN, number_of};
use crate::{APP_TOKEN, start, start_with_master};

#[test]
fn a_hook_is_published_without_the_callers_credentials() {
    let (daemon, gateway) = start("");
    let mut bus = daemon.reader();
    let headers = [
        ("X-Auth-Token", TOKEN.into()),
        ("Authorization", "Basic c2VjcmV0".into()),
        ("Cookie", "session_id=another".into()),
        ("X-Original-Uri", format!("/hook?token={TOKEN}")),
        ("x-hub-signature", "sha1=0".into()),
    ];
    let client = headers
        .iter()
        .fold(gateway.stranger.clone(), |it, (name, value): &(_, String)| it.with(name, value));
    let reply = client
        .post(&format!("/hook/ci/d%C3%B6ne?a=1&b=2&b=3&token={TOKEN}"), json!([{"ok": true}]));
    assert_eq!(reply.json(), json!({"success": true}));

    let event = bus.next();
    let data = serde_json::to_value(event.payload()).unwrap();
    assert_eq!((event.tag(), &data["post"]), ("salt/netapi/hook/ci/döne", &json!([{"ok": true}])));
    assert_eq!(data["body"], r#"[{"ok":true}]"#);
    assert_eq!(data["get"], json!({"a": "1", "b": ["2", "3"]}));
    let names: Vec<_> = data["headers"].as_object().unwrap().keys().collect();
    assert_eq!(names, ["Content-Length", "Content-Type", "Host", "X-Hub-Signature"]);
    gateway.admin.post("/hook/a%0A%0Ab", json!({})).refused(400, "tag");
}

#[test]
fn a_token_publishes_only_its_own_tags_and_a_refused_list_publishes_nothing() {
    let (daemon, _master, gateway) = start_with_master(json!({}), APP_TOKEN);
    let (mut bus, app) = (daemon.reader(), gateway.stranger.with_token("app-secret"));
    let user = gateway.stranger.with_token(&gateway.log_in("alice"));
    app.post("/hook", json!({})).refused(403, "may not publish");
    app.post("/events", json!([{"tag": "app/in/1"}, {"tag": "app/out"}])).refused(403, "app/out");
    user.post("/events", json!({"tag": "salt/job/1/ret/web-1"})).refused(403, "may not publish");
    for wrong in
        [json!({}), json!({"tag": "app/in/1", "data": 1}), json!({"tag": "app/in/1", "date": {}})]
    {
        app.post("/events", wrong).refused(400, "this needs");
    }
    app.post("/events", json!({"tag": "app/in/2", "data": {"b": {"$bytes": "00ff"}}})).expect(200);
    let event = bus.next();
    let text = event.payload().value().unwrap().get("b").and_then(|it| it.get("$bytes")?.as_str());
    assert_eq!((event.tag(), text), ("app/in/2", Some("00ff")));
    for tag in ["tagbus/lost", "cluster/peer/1", "a\n"] {
        gateway.admin.post("/events", json!({"tag": tag})).expect(400);
    }
}

#[test]
fn events_that_come_together_are_all_published_in_each_clients_order() {
    let (daemon, gateway) = start("");
    let mut bus = daemon.reader();
    std::thread::scope(|threads| {
        for client in 0..8 {
            let admin = &gateway.admin;
            threads.spawn(move || {
                for batch in 0..25 {
                    let event =
                        |n| json!({"tag": client.to_string(), "data": {"n": batch * 4 + n}});
                    admin.post("/events", Value::from_iter((0..4).map(event))).expect(200);
                }
            });
        }
    });
    let mut next = [0; 8];
    for event in (0..800).map(|_| bus.next()) {
        let next = &mut next[event.tag().parse::<usize>().unwrap()];
        assert_eq!(number_of(&event, "n"), std::mem::replace(next, *next + 1));
    }
}
