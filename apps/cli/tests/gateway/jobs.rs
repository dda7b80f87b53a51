//! Jobs and runners, on a simulated master. `tests/salt` has the real one.

use serde_json::json;

use crate::{ping, start_with_master};

fn hasty() -> serde_json::Value {
    json!({"timeout": 2, "gather_job_timeout": 0.1})
}

#[test]
fn the_master_gets_the_users_credentials_and_never_a_key() {
    let (_daemon, master, gateway) = start_with_master(hasty(), "");
    gateway.admin.post("/", ping("*")).refused(403, "jobs need one of the master's");
    gateway.admin.get("/jobs").refused(403, "jobs need one of the master's");
    assert!(master.last_load().is_null());

    let token = gateway.log_in("alice");
    let mut command = ping("*");
    for (key, value) in
        [("key", "guess"), ("user", "root"), ("auth_list", ".*"), ("metadata", "kept")]
    {
        command[key] = json!(value);
    }
    gateway.stranger.with_token(&token).post("/", command).expect(200);
    let loads = master.state.lock().unwrap().loads.clone();
    assert_eq!([&loads[1]["fun"], &loads[2]["fun"]], ["test.ping", "saltutil.find_job"]);
    assert_eq!(loads[1]["kwargs"], json!({"token": token, "metadata": "kept"}));
    assert_eq!(loads[2]["kwargs"], json!({"token": token}));
    assert!(loads.iter().all(|load| load.get("key").is_none() && load["user"] != "root"));
}

#[test]
fn a_reply_names_the_missing_beside_the_old_shape() {
    let (_daemon, _master, gateway) = start_with_master(hasty(), "");
    let user = gateway.stranger.with_token(&gateway.log_in("alice"));
    assert_eq!(
        user.post("/", ping("web-[12]")).json(),
        json!({"return": [{"web-1": [], "web-2": []}]})
    );

    let mut partial = ping("web-[19]");
    partial["jid"] = json!("7");
    let expected = json!({
        "return": ["No minions matched the target. No command was sent, no jid was assigned.", {"web-1": []}],
        "jids": [null, "7"],
        "missing": [[], ["web-9"]],
    });
    assert_eq!(user.post("/", json!([ping("nobody"), partial])).json(), expected);
}

#[test]
fn returns_are_streamed_before_the_job_ends() {
    let (daemon, master, gateway) =
        start_with_master(json!({"timeout": 600}), "heartbeat = '10ms'");
    let user = gateway
        .stranger
        .with_token(&gateway.log_in("alice"))
        .with("Accept", "application/x-ndjson");
    let mut stream =
        user.post("/", json!([ping("web-[19]"), {"client": "runner", "fun": "a.b"}])).expect(200);
    assert_eq!(stream.line().unwrap()["data"]["id"], "web-1");
    let returns = format!("salt/job/{}/ret", master.last_load()["jid"].as_str().unwrap());
    let mut writer = daemon.writer();
    writer.send(&format!("{returns}/intruder"), json!({"id": "intruder"}));
    writer.send(&format!("{returns}/web-9"), json!({"id": "web-9", "retcode": 1}));
    assert_eq!(stream.line().unwrap()["data"]["id"], "web-9");
    let job = stream.line().unwrap();
    assert_eq!([&job["failed"], &job["unexpected"]], [&json!(["web-9"]), &json!(["intruder"])]);
    assert_eq!(
        [stream.line(), stream.line()],
        [Some(json!({"return": {"arg": [], "kwarg": {}}})), None]
    );
}

#[test]
fn a_job_that_is_cut_short_calls_nobody_missing() {
    let (_daemon, _master, gateway) = start_with_master(json!({"timeout": 600}), "");
    let user = gateway.stranger.with_token(&gateway.log_in("alice"));
    let job = user.start("GET", "/minions/web-9", b"");
    gateway.await_events(1);
    user.post("/logout", json!({})).expect(200);
    let reply = job.reply().json();
    assert!(reply["unknown"] == json!([["web-9"]]) && reply.get("missing").is_none(), "{reply}");
}

#[test]
fn a_command_means_the_same_in_each_format() {
    let (_daemon, _master, gateway) = start_with_master(json!({}), "");
    let user = gateway.stranger.with_token(&gateway.log_in("alice"));
    let expected =
        json!({"return": [{"arg": [1, "é"], "kwarg": {"a": true, "jid": "20261225173000123456"}}]});
    for (kind, body) in [
        (
            "application/json",
            r#"{"client": "runner", "fun": "a.b", "arg": [1, "é"], "kwarg": {"a": true}, "jid": 20261225173000123456}"#,
        ),
        (
            "Text/Plain; charset=utf-8",
            "\u{feff}[{\"client\":\"runner\",\"fun\":\"a.b\",\r\n\"arg\":[\"1\",\"é\",\"a=yes\",\"jid=20261225173000123456\"]}]",
        ),
        (
            "application/x-yaml",
            "client: runner\r\nfun: a.b\r\narg: [1, é]\r\na: yes\r\njid: 20261225173000123456\r\n",
        ),
        (
            "application/x-www-form-urlencoded",
            "client=runner&fun=a.b&arg=1&arg=%C3%A9&arg=a%3DTrue&jid=20261225173000123456%0A",
        ),
    ] {
        assert_eq!(user.post_as("/", kind, body).json(), expected, "{kind}");
    }
    let yaml = user.with("Accept", "application/x-yaml").post("/", ping("web-1")).text();
    assert_eq!(yaml, "return:\n  - web-1: []\n");
}

#[test]
fn a_request_with_a_bad_command_runs_nothing_or_says_what_is_wrong() {
    let (_daemon, master, gateway) =
        start_with_master(json!({"netapi_enable_clients": ["local"]}), "");
    let user = gateway.stranger.with_token(&gateway.log_in("alice"));
    user.post("/", json!([ping("*"), {"client": "ssh"}])).refused(400, "Invalid Client");
    user.post("/", json!([ping("*"), 7])).refused(400, "must be a map");
    user.get("/jobs").refused(400, "netapi_enable_clients");
    user.post("/minions", ping("*")).refused(400, "only the client local_async");
    user.post_as("/", "application/json", "{").refused(400, "not valid JSON");
    user.post_as("/", "application/x-www-form-urlencoded", "{}").refused(400, "add Content-Type");
    user.post_as("/", "image/png", "{}").refused(406, "Content-Type");
    user.with("Accept", "text/html").get("/minions").refused(406, "Accept");
    for (key, value, reason) in [
        ("tgt", json!(null), "tgt must be"),
        ("tgt", json!(["a"]), "tgt_type list"),
        ("tgt_type", json!("globe"), "expected one of `glob`"),
        ("kwarg", json!("test=True"), "kwarg must be a map"),
        ("timeout", json!(-1), "number of seconds"),
        ("jid", json!("a/b"), "jid must be"),
    ] {
        let mut command = ping("*");
        command[key] = value;
        let reply = user.post("/", command).json();
        assert!(reply["return"][0].as_str().unwrap().contains(reason), "{reply}");
    }
    assert_eq!(master.last_load()["cmd"], "mk_token");
}
