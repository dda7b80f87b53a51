//! The same requests, to real rest_tornado and to the gateway.

use std::iter::repeat_with;

use serde_json::{Value, json};
use tagbus_salt::internal::yaml;

use crate::rig::http::{Client, Reply};
use crate::rig::until;

pub const FORM: &str = "application/x-www-form-urlencoded";

/// Takes out what differs from one call to the next.
pub fn settled(value: Value) -> Value {
    let is_jid = |word: &str| word.len() == 20 && word.bytes().all(|it| it.is_ascii_digit());
    match value {
        Value::String(text) => {
            Vec::from_iter(text.split('/').map(|it| if is_jid(it) { "JID" } else { it }))
                .join("/")
                .into()
        }
        Value::Array(items) => items.into_iter().map(settled).collect(),
        Value::Object(fields) => (fields.into_iter())
            .map(|(key, mut value)| {
                match key.as_str() {
                    "token" | "_stamp" | "Host" | "__pub_pid" => value = value.is_null().into(),
                    "start" | "expire" => value = value.is_f64().into(),
                    "minions" | "Minions" if value.is_array() => {
                        value.as_array_mut().unwrap().sort_by_key(Value::to_string)
                    }
                    _ => {}
                }
                (key, settled(value))
            })
            .collect(),
        other => other,
    }
}

/// The status, and unless it is an error, the type and the body.
pub fn outcome(mut reply: Reply) -> (u16, Option<(String, Value)>) {
    let (kind, text) = (reply.header("content-type").unwrap_or_default().to_owned(), reply.text());
    let read = || match kind.as_str() {
        "application/x-yaml" => serde_json::to_value(yaml::parse_data(&text).unwrap()).unwrap(),
        _ => serde_json::from_str(&text).unwrap(),
    };
    (reply.status, (reply.status < 300).then(|| (kind.clone(), settled(read()))))
}

#[track_caller]
pub fn same(clients: &[Client; 2], status: u16, request: impl Fn(&Client) -> Reply) {
    let [salts, ours] = clients.each_ref().map(|client| outcome(request(client)));
    assert_eq!(ours, salts);
    assert_eq!(ours.0, status);
}

pub fn check(salt: &Client, gateway: &Client) {
    let strangers = [salt.clone(), gateway.clone()];
    let login = |user| json!({"username": user, "password": "sesame", "eauth": "sharedsecret"});
    let token = |client: &Client, user| {
        client.post("/login", login(user)).json()["return"][0]["token"].as_str().unwrap().to_owned()
    };
    for user in ["alice", "bob"] {
        same(&strangers, 200, |it| it.post("/login", login(user)));
    }
    same(&strangers, 200, |it| {
        it.post_as("/login", FORM, "username=alice&password=sesame&eauth=sharedsecret")
    });
    same(&strangers, 401, |it| {
        it.post_as("/login", FORM, "username=alice&password=wrong&eauth=sharedsecret")
    });
    same(&strangers, 401, |it| {
        it.post_as("/login", FORM, "username=alice&password=sesame&eauth=none")
    });
    same(&strangers, 400, |it| it.post("/login", json!({"username": "alice"})));
    same(&strangers, 401, |it| it.get("/login"));
    assert_eq!(strangers.each_ref().map(|it| it.get("/minions").status), [302, 401]);

    // Each is given a token that the other has issued.
    let tokens = [token(gateway, "alice"), token(salt, "alice")];
    let alice =
        [salt.with_token(&tokens[0]), gateway.with("Cookie", &format!("session_id={}", tokens[1]))];
    let bob = strangers.each_ref().map(|it| it.with_token(&token(it, "bob")));
    commands(&alice, &bob);
    routes(&alice);
    streams(&alice, &tokens);

    let echo = json!({"client": "local", "tgt": "web-1", "fun": "test.echo", "arg": ["hi"]});
    for credentials in
        [json!({}), login("bob"), json!({"token": tokens[0]}), json!({"token": "ab".repeat(32)})]
    {
        let mut command = echo.clone();
        command.as_object_mut().unwrap().extend(credentials.as_object().unwrap().clone());
        same(&strangers, 200, |it| it.post("/run", json!([command])));
    }
}

fn commands(alice: &[Client; 2], bob: &[Client; 2]) {
    let local = |tgt, fun| json!({"client": "local", "tgt": tgt, "fun": fun});
    for body in [
        json!([local("*", "test.ping"), local("nobody", "test.ping"), local("db-1", "no.such")]),
        json!({"client": "local", "tgt": "role:web", "tgt_type": "grain", "fun": "test.echo", "arg": "one word"}),
        json!({"client": "local", "tgt": ["db-1"], "tgt_type": "list", "fun": "test.arg_clean", "arg": [1, "2", "a=b", {"c": null}], "kwarg": {"d": [1.5]}}),
        json!({"client": "local", "tgt": "others", "tgt_type": "nodegroup", "fun": ["test.ping", "test.echo"], "arg": [[], ["x"]]}),
        json!({"client": "local", "tgt": "web-1", "fun": "test.echo", "arg": ["{1: é}"]}),
        json!([{"client": "local_async", "tgt": "*", "fun": "test.ping"}, {"client": "local_async", "tgt": "nobody", "fun": "test.ping"}]),
        json!({"client": "runner", "fun": "test.arg", "arg": ["1", "a=[2]"], "kwarg": {"b": "3"}, "c": 4, "full_return": true}),
        json!({"client": "runner", "fun": "test.sleep", "s_time": 0, "tgt": "not one of its parameters"}),
        json!({"client": "runner_async", "fun": "test.arg"}),
    ] {
        println!("{body}");
        same(alice, 200, |it| it.post("/", body.clone()));
    }
    same(alice, 200, |it| {
        it.post_as("/", FORM, "client=local&tgt=web-1&fun=test.arg_clean&arg=1&arg=a%3D2")
    });
    same(alice, 200, |it| {
        let yaml = "- {client: local, tgt: web-1, fun: test.arg_clean, arg: ['\"no\"', '\"1:30\"', 1.0e+20, {2: [x]}]}";
        it.with("Accept", "application/x-yaml").post_as("/", "application/x-yaml", yaml)
    });
    same(alice, 400, |it| it.post("/", json!({"client": "cloud", "fun": "list_sizes"})));
    same(alice, 400, |it| it.post("/", json!({"tgt": "*", "fun": "test.ping"})));
    same(alice, 400, |it| it.post_as("/", "application/json", "{"));
    same(alice, 406, |it| it.post_as("/", "image/png", "{}"));
    same(alice, 406, |it| it.with("Accept", "text/html").get("/"));

    same(bob, 200, |it| it.post("/", json!([local("*", "test.ping"), local("*", "test.echo")])));
    let refused = bob[1].post("/", json!({"client": "runner", "fun": "test.arg"})).json();
    assert_eq!(refused, json!({"return": ["Failed to authenticate"]}));
}

fn routes(alice: &[Client; 2]) {
    assert_eq!(alice.each_ref().map(|it| it.get("/").json()["return"].take()), ["Welcome"; 2]);
    same(alice, 200, |it| it.get("/minions/web-1"));
    same(alice, 200, |it| it.get("/minions"));
    same(alice, 200, |it| it.post("/minions", json!([{"tgt": "web-1", "fun": "test.ping"}])));
    same(alice, 400, |it| it.post("/minions", json!({"client": "runner", "fun": "test.arg"})));
    same(alice, 404, |it| it.get("/nowhere"));

    let jid = "20300101000000000000";
    alice[1]
        .post("/", json!({"client": "local", "tgt": "*", "fun": "test.ping", "jid": jid}))
        .expect(200);
    // Each call is a job too, so the lists differ.
    let [salts, ours] = alice.each_ref().map(|it| it.get("/jobs").json()["return"][0][jid].take());
    assert!(salts["Function"] == "test.ping" && ours == salts, "{ours} {salts}");
    same(alice, 200, |it| it.get(&format!("/jobs/{jid}")));
}

fn streams(alice: &[Client; 2], tokens: &[String; 2]) {
    let seen = [0, 1].map(|side| {
        let client = &alice[side];
        let mut stream = client.get("/events").expect(200);
        let mut socket = client.websocket(&tokens[side]);
        let tag = format!("salt/netapi/hook/side/{side}");
        let hook = || {
            outcome(
                client
                    .with("x-note", "a")
                    .post(&format!("/hook/side/{side}?q=1&q=2&r=3"), json!({"a": [1]})),
            )
        };
        let (hooked, block, mut event) = std::thread::scope(|threads| {
            let block = threads
                .spawn(|| repeat_with(|| stream.event()).find(|it| it.tag() == tag).unwrap());
            let event = threads.spawn(|| {
                repeat_with(|| socket.message().unwrap()).find(|it| it["tag"] == tag).unwrap()
            });
            // Salt does not say when it has begun to listen, and may lose an event.
            until("both streams have the hook", || {
                hook().0 == 200 && block.is_finished() && event.is_finished()
            });
            (hook(), block.join().unwrap(), event.join().unwrap())
        });
        assert_eq!(
            (block.field("tag"), settled(block.json())),
            (Some(&*tag), settled(event.clone()))
        );

        assert_eq!(event["data"].as_object_mut().unwrap().remove("body").is_some(), side == 1);
        let headers = event["data"]["headers"].as_object_mut().unwrap();
        assert_eq!(headers.remove("X-Auth-Token").is_some(), side == 0);
        (hooked, stream.header("content-type").map(String::from), settled(event["data"].take()))
    });
    assert_eq!(seen[0], seen[1]);
}
