//! The same requests, to real rest_cherrypy and to the gateway in its dialect.

use std::io::Read;

use serde_json::{Value, json};

use crate::compare::{FORM, outcome, same};
use crate::lab::Lab;
use crate::rig::http::Client;
use crate::rig::{Gateway, TOKEN};

fn login(user: &str) -> Value {
    json!({"username": user, "password": "sesame", "eauth": "sharedsecret"})
}

fn with(mut fields: Value, more: Value) -> Value {
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    fields
}

pub fn check(lab: &Lab, salt: &Client) {
    std::fs::write(lab.path("cherrypy.toml"), "dialect = 'rest_cherrypy'").unwrap();
    let mut command =
        lab.command(&["tagbus", "gateway", "--listen", "0", "--config", "cherrypy.toml"]);
    let gateway = Gateway::start(command.env("TAGBUS_TOKEN", TOKEN));
    let strangers = [salt.clone(), gateway.stranger.clone()];
    let [alice, bob] = ["alice", "bob"].map(|user| {
        strangers
            .each_ref()
            .map(|it| it.with_token(it.post("/login", login(user)).header("x-auth-token").unwrap()))
    });
    logins(&strangers);
    commands(&alice, &bob);
    routes(&alice);
    let mut wheels = gateway.admin.events("/events?tag=salt/wheel/*/ret");
    keys(&strangers, &alice, &bob);
    let made = std::iter::repeat_with(|| wheels.event().json()["data"]["return"].take())
        .find(|returned| returned["pub"].is_string());
    assert_eq!(made.unwrap().get("priv"), None);

    let mut stream = gateway.admin.events("/events?tag=salt/netapi/*");
    let hooks = alice.each_ref().map(|it| {
        it.post_as("/hook/signed", "application/json", "{ \"a\":  1 }").expect(200);
        let data = stream.event().json()["data"].take();
        [data["body"].clone(), data["post"].clone()]
    });
    assert_eq!(hooks[0], hooks[1]);
    same(&alice, 200, |it| it.post_as("/logout", FORM, ""));
    same(&alice, 401, |it| it.get("/minions"));
}

fn logins(strangers: &[Client; 2]) {
    for path in ["/", "/login", "/logout", "/run"] {
        let [salts, ours] = strangers.each_ref().map(|it| outcome(it.get(path)));
        let words = |(status, body): (u16, Option<(String, Value)>)| {
            (status, body.map(|it| it.1["return"].clone()))
        };
        // Salt's own `/logout` wants a session.
        assert!(
            path == "/logout" || words(salts.clone()) == words(ours.clone()),
            "{path}: {salts:?} {ours:?}"
        );
    }
    same(strangers, 200, |it| it.post("/login", login("alice")));
    same(strangers, 200, |it| it.post("/login", json!([login("bob")])));
    same(strangers, 401, |it| {
        it.post("/login", with(login("alice"), json!({"password": "wrong"})))
    });
    same(strangers, 200, |it| it.post("/token", login("alice")));
    same(strangers, 400, |it| it.post("/token", json!({"username": "alice"})));
    same(strangers, 401, |it| it.get("/minions"));
    let ping = json!({"client": "local", "tgt": "web-1", "fun": "test.ping"});
    same(strangers, 200, |it| it.post("/run", with(ping.clone(), login("alice"))));
    same(strangers, 200, |it| {
        let token = it.post("/token", login("alice")).json()[0]["token"].take();
        it.post("/run", with(ping.clone(), json!({"token": token})))
    });
    same(strangers, 401, |it| it.post("/run", ping.clone()));
    same(strangers, 401, |it| {
        it.post("/run", with(ping.clone(), with(login("alice"), json!({"password": "wrong"}))))
    });
}

fn commands(alice: &[Client; 2], bob: &[Client; 2]) {
    let job = |client, tgt, fun| json!({"client": client, "tgt": tgt, "fun": fun});
    for body in [
        json!([job("local", "*", "test.ping"), job("local", "nobody", "test.ping")]),
        with(job("local", "web-1", "cmd.run"), json!({"arg": "exit 3", "full_return": true})),
        with(job("local", "web-1,db-1", "test.ping"), json!({"tgt_type": "list", "timeout": 5})),
        json!([job("local_async", "*", "test.ping"), job("local_async", "nobody", "test.ping")]),
        with(job("local_batch", "web-1", "test.echo"), json!({"arg": ["hi"], "batch": "50%"})),
        with(job("local_subset", "*", "test.ping"), json!({"subset": 2})),
        json!({"client": "runner", "fun": "test.arg", "arg": [1], "kwarg": {"b": 3}}),
        json!({"client": "runner_async", "fun": "test.arg"}),
        json!({"client": "wheel", "fun": "key.list_all"}),
        json!({"client": "wheel", "fun": "key.finger", "match": "web-1"}),
        json!({"client": "wheel", "fun": "key.finger", "arg": ["db-1"], "kwarg": {}}),
        json!({"client": "wheel_async", "fun": "key.list_all"}),
    ] {
        println!("{body}");
        same(alice, 200, |it| it.post("/", body.clone()));
    }
    for client in alice {
        let mut batches = client
            .post("/", with(job("local_batch", "*", "test.ping"), json!({"batch": 1})))
            .json()["return"]
            .take();
        batches.as_array_mut().unwrap().sort_by_key(Value::to_string);
        assert_eq!(batches, json!([{"db-1": true}, {"web-1": true}]));
        let subset = client
            .post("/", with(job("local_subset", "*", "test.ping"), json!({"subset": 1})))
            .json();
        assert_eq!(subset["return"][0].as_object().unwrap().len(), 1);
    }
    same(alice, 200, |it| {
        it.post_as(
            "/",
            FORM,
            "client=local&tgt=web-1&fun=test.arg_clean&arg=1&arg=a%3D2&kwarg=%7Bb%3A+3%7D",
        )
    });
    same(alice, 400, |it| it.post("/", json!({"client": "cloud", "fun": "list_sizes"})));
    same(bob, 401, |it| it.post("/", job("local", "*", "test.ping")));
    let token = alice[1].post("/login", login("carol")).header("x-auth-token").unwrap().to_owned();
    let batch = with(job("local_batch", "web-1", "cmd.run"), json!({"arg": "true", "batch": 1}));
    assert_eq!(alice[1].with_token(&token).post("/", batch).status, 401);

    same(bob, 401, |it| it.post("/", json!({"client": "runner", "fun": "test.arg"})));
    same(bob, 401, |it| it.post("/", json!({"client": "wheel", "fun": "key.list_all"})));
}

fn routes(alice: &[Client; 2]) {
    same(alice, 202, |it| {
        it.post(
            "/minions",
            json!([{"tgt": "web-1", "fun": "test.ping"}, {"tgt": "nobody", "fun": "test.ping"}]),
        )
    });
    same(alice, 200, |it| it.get("/minions/web-1"));
    let jid = "20300101000000000001";
    alice[1]
        .post("/", json!({"client": "local", "tgt": "*", "fun": "test.ping", "jid": jid}))
        .expect(200);
    same(alice, 200, |it| it.get(&format!("/jobs/{jid}")));
    let [salts, ours] = alice.each_ref().map(|it| it.get("/jobs").json()["return"][0][jid].take());
    assert!(salts["Function"] == "test.ping" && ours == salts, "{ours} {salts}");
}

fn keys(strangers: &[Client; 2], alice: &[Client; 2], bob: &[Client; 2]) {
    same(alice, 200, |it| it.get("/keys"));
    same(alice, 200, |it| it.get("/keys/web-1"));
    same(bob, 401, |it| it.get("/keys"));
    let forbidden = with(login("bob"), json!({"mid": "new"}));
    assert_eq!(
        strangers.each_ref().map(|it| it.post("/keys", forbidden.clone()).status),
        [500, 401]
    );

    for client in strangers {
        let (mut reply, mut bytes) = (
            client.post("/keys", with(login("alice"), json!({"mid": "new"}))).expect(200),
            Vec::new(),
        );
        reply.body.read_to_end(&mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(reply.header("content-type"), Some("application/x-tar"));
        assert!(
            text.starts_with("minion.pub\0")
                && text.contains("minion.pem\0")
                && text.contains("PRIVATE KEY"),
            "{text}"
        );
        alice[1]
            .post("/", json!({"client": "wheel", "fun": "key.delete", "match": "new"}))
            .expect(200);
    }
}
