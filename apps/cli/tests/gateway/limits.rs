//! Each limit takes effect, says so, and lets go again.

use serde_json::json;

use crate::rig::until;
use crate::{APP_TOKEN, ping, start, start_with_master};

#[test]
fn a_body_is_limited_in_size_and_nesting() {
    let (_daemon, gateway) = start("max_body = '2MiB'");
    let admin = &gateway.admin;
    let text = |len| json!("x".repeat(len));
    admin.post("/hook", text((2 << 20) - 2)).expect(200);
    admin.post("/hook", text(20 << 20)).refused(413, "limit of 2 MiB");
    gateway.stranger.post("/login", text(70_000)).refused(413, "limit of 16 KiB");
    admin.post_as("/hook", "text/yaml", text(1 << 20).to_string()).refused(413, "send JSON");

    let head =
        String::from_utf8(admin.with("Content-Type", "text/plain").request("POST", "/hook", b""))
            .unwrap();
    let chunks = format!("100000\r\n{}\r\n", " ".repeat(1 << 20)).repeat(3);
    let chunked = head.replace("Content-Length: 0", "Transfer-Encoding: chunked") + &chunks;
    admin.connect().send(chunked.as_bytes()).reply().refused(413, "limit of 2 MiB");

    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    admin.post_as("/hook", "application/json", nested(127)).expect(200);
    for (kind, depth) in [
        ("application/json", 128),
        ("application/json", 500_000),
        ("text/yaml", 200),
        ("text/yaml", 9000),
    ] {
        admin.post_as("/hook", kind, nested(depth)).refused(413, "nested");
    }
    let aliases = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    let laughs = String::from_iter(["a0: &a0 [ha]\n".into()].into_iter().chain(aliases));
    admin.post_as("/hook", "text/yaml", laughs).refused(413, "aliases");
    gateway.await_idle();
}

#[test]
fn unfinished_bodies_share_a_fixed_room() {
    let (_daemon, gateway) = start("buffers = '4MiB'\nmax_body = '2MiB'");
    let body = json!("x".repeat(3 << 19));
    let request = gateway.admin.with("Content-Type", "text/plain").request(
        "POST",
        "/hook",
        body.to_string().as_bytes(),
    );
    let (most, last) = request.split_at(request.len() - 1);
    let unfinished = gateway.admin.connect().send(most);
    gateway.await_used("buffer_bytes", 2 * ((3 << 19) + 1 - (16 << 10)));
    gateway.admin.post("/hook", body.clone()).refused(503, "raise `buffers`");
    unfinished.send(last).reply().expect(200);
    gateway.admin.post("/hook", body).expect(200);
}

#[test]
fn slow_and_long_heads_and_slow_bodies_are_refused() {
    let (_daemon, gateway) = start("header_timeout = '1s'\nbody_timeout = '500ms'");
    let admin = &gateway.admin;
    let (slow, idle) = (admin.connect().send(b"GET /stats HTTP/1.1\r\nHost"), admin.connect());
    let mut stream = admin.events("/events");
    slow.reply().refused(408, "headers did not arrive");
    assert_eq!(std::io::read_to_string(idle.0).unwrap(), "");
    let request = admin.request("POST", "/hook", b"{}");
    admin.connect().send(&request[..request.len() - 1]).reply().refused(408, "body did not arrive");
    admin.with("X-Long", &"x".repeat(200_000)).get("/stats").expect(431);
    admin.post("/hook", json!({})).expect(200);
    assert_eq!(stream.event().tag(), "salt/netapi/hook");
}

#[test]
fn one_token_cannot_take_anothers_waits() {
    let (_daemon, gateway) = start(&format!("max_waits = 3\n{APP_TOKEN}"));
    let app = gateway.stranger.with_token("app-secret");
    let mut streams: Vec<_> = (0..3).map(|_| app.events("/events")).collect();
    for path in ["/events", "/wait?tag=a"] {
        app.get(path).refused(429, "limit of 3 open waits and streams");
    }
    app.get("/stats").expect(200);
    gateway.admin.get("/wait?tag=a&timeout=1ms").expect(408);
    streams.pop();
    gateway.await_used("subscriptions", 2);
    app.events("/events");
}

#[test]
fn a_connection_past_the_limit_is_told_so() {
    let (_daemon, gateway) = start("max_connections = 3");
    let socket = gateway.stranger.websocket(crate::rig::TOKEN);
    let _streams = [(); 2].map(|()| gateway.admin.events("/events"));
    gateway.admin.get("/stats").refused(503, "limit of 3 connections");
    drop(socket);
    gateway.await_health(200);
}

#[test]
fn strangers_large_bodies_keep_out_no_login() {
    let (_daemon, _master, gateway) = start_with_master(json!({}), "");
    let body = json!("x".repeat((1 << 20) - 2)).to_string();
    let request = gateway.stranger.with("Content-Type", "text/plain").request(
        "POST",
        "/run",
        body.as_bytes(),
    );
    let mut stalled = Vec::new();
    until("their room is used up", || {
        stalled.push(gateway.stranger.connect().send(&request[..request.len() - 1]));
        gateway.stranger.connect().send(&request).reply().status == 503
    });
    gateway.log_in("alice");
}

#[test]
fn a_small_command_cannot_become_a_large_one() {
    let (_daemon, _master, gateway) = start_with_master(json!({}), "");
    let user = gateway.stranger.with_token(&gateway.log_in("alice"));
    let levels = (1..16).map(|level| format!(", &a{level} [*a{0}, *a{0}]", level - 1));
    let word = format!("[&a0 [ha]{}]", String::from_iter(levels));
    let call = |arg| json!({"client": "runner", "fun": "a.b", "arg": arg});
    assert_eq!(user.post("/", call(json!([word]))).json()["return"][0]["arg"], json!([word]));
    user.post("/", call(json!(vec![0; 10_001]))).refused(400, "at most 10000 items");
    user.post("/", json!(vec![ping("*"); 1001])).refused(413, "1000 commands");
}

#[test]
fn a_reply_in_yaml_stops_at_the_room_that_there_is() {
    let (daemon, gateway) = start("buffers = '1MiB'");
    let waits = ["application/x-yaml", "application/json"]
        .map(|it| gateway.admin.with("Accept", it).start("GET", "/wait?tag=a", b""));
    gateway.await_used("waits", 2);
    daemon
        .writer()
        .send("a", (0..100).fold(json!(vec![0; 10_000]), |inner, _| json!({"a": inner})));
    assert_eq!(waits.map(|wait| wait.reply().status), [503, 200]);
}
