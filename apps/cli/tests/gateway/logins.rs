//! `/login` and `/logout`.

use serde_json::json;

use crate::rig::{Gateway, TOKEN, until};
use crate::{ping, start, start_with_master};

#[test]
fn logging_out_ends_the_token_and_its_streams_but_no_other() {
    let (daemon, _master, gateway) = start_with_master(json!({}), "token_recheck = '10ms'");
    let (token, other) = (gateway.log_in("alice"), gateway.log_in("alice"));
    let user = gateway.stranger.with_token(&token);
    let (mut stream, mut socket) = (user.events("/events"), gateway.stranger.websocket(&token));
    let mut bystander = gateway.stranger.with_token(&other).events("/events");
    assert!(
        user.post("/logout", json!({}))
            .expect(200)
            .header("set-cookie")
            .unwrap()
            .contains("Max-Age=0")
    );
    assert!(stream.block().is_none() && socket.message().is_none());

    // The master still has it, and the gateway has forgotten all else about it.
    gateway.await_used("tokens", 2);
    user.get("/events").refused(401, "logged out");
    let mut command = ping("web-1");
    command["token"] = json!(token);
    assert_eq!(
        gateway.stranger.post("/run", command).json()["return"][0],
        "Failed to authenticate"
    );
    daemon.writer().send("still", json!({}));
    assert_eq!(bystander.event().tag(), "still");
}

#[test]
fn a_browser_logs_out_by_itself_and_with_the_token_that_it_stands_for() {
    let (_daemon, gateway) = start("");
    let [first, second] = [(); 2].map(|()| {
        let login = gateway.stranger.post("/login", json!({"token": TOKEN})).json();
        gateway.stranger.with_token(login["return"][0]["token"].as_str().unwrap())
    });
    first.post("/logout", json!({})).expect(200);
    first.get("/stats").expect(401);
    let mut stream = second.events("/events");
    gateway.admin.post("/logout", json!({})).expect(200);
    assert!(stream.block().is_none());
    assert_eq!([second.get("/stats").status, gateway.admin.get("/stats").status], [401; 2]);
}

#[test]
fn the_masters_tokens_outlive_the_gateway_and_end_when_it_deletes_them() {
    let (daemon, master, gateway) = start_with_master(json!({}), "");
    let token = gateway.log_in("alice");
    drop(gateway);
    let gateway = Gateway::on(&daemon, "salt_config = 'salt'\ntoken_recheck = '50ms'");
    let mut stream = gateway.stranger.with_token(&token).events("/events");
    master.state.lock().unwrap().tokens.clear();
    assert!(stream.block().is_none());
    gateway.stranger.with_token(&token).get("/events").expect(401);

    gateway
        .stranger
        .with_token("../../../../../../../../etc/salt/master")
        .get("/events")
        .expect(401);
    assert_eq!(master.last_load()["token"], token);
}

#[test]
fn failed_logins_are_limited_by_user_and_by_address_on_both_routes() {
    let (_daemon, _master, gateway) = start_with_master(json!({}), "max_login_failures = 2");
    let attempt = |path, user: &str, password| {
        let mut body = ping("web-1");
        (body["username"], body["password"], body["eauth"]) =
            (json!(user), json!(password), json!("sharedsecret"));
        gateway.stranger.post(path, body)
    };
    (0..5).for_each(|_| _ = attempt("/login", "alice", "sesame").expect(200));
    attempt("/login", "alice", "wrong").refused(401, "does not accept");
    assert_eq!(attempt("/run", "alice", "wrong").json()["return"][0], "Failed to authenticate");
    for path in ["/login", "/run"] {
        let reply = attempt(path, "Alice", "sesame");
        assert!(reply.header("retry-after").is_some());
        reply.refused(429, "too many failed logins");
    }
    attempt("/login", "bob", "sesame").expect(200);
    (0..18).for_each(|number| _ = attempt("/login", &number.to_string(), "wrong").expect(401));
    attempt("/login", "bob", "sesame").expect(429);
    gateway.admin.get("/stats").expect(200);
}

#[test]
fn a_login_whose_client_leaves_before_the_answer_has_failed() {
    let (_daemon, master, gateway) = start_with_master(json!({}), "max_login_failures = 1");
    let form = gateway.stranger.with("Content-Type", "application/x-www-form-urlencoded");
    let guess = form.start("POST", "/login", b"username=a&password=slow&eauth=b");
    until("the master has it", || master.last_load()["password"] == "slow");
    drop(guess);
    gateway.process.await_stderr("a login has failed");
    form.start("POST", "/login", b"username=a&password=sesame&eauth=b").reply().expect(429);
}

#[test]
fn a_token_in_a_command_owns_the_request() {
    let (_daemon, master, gateway) = start_with_master(json!({"timeout": 600}), "");
    let (token, mut command) = (gateway.log_in("alice"), ping("web-9"));
    command["token"] = json!(token);
    let mut stream = gateway
        .stranger
        .with("Accept", "application/x-ndjson")
        .post("/run", json!([command, command]));
    gateway.stranger.with_token(&token).post("/logout", json!({})).expect(200);
    assert_eq!(stream.line().unwrap()["unknown"], json!(["web-9"]));
    assert_eq!(stream.line().unwrap()["return"], "Failed to authenticate");
    assert_eq!(master.state.lock().unwrap().loads.len(), 2);
}
