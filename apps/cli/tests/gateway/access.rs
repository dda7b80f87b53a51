//! Who may see and do what.

use serde_json::json;

use crate::rig::{TOKEN, until};
use crate::{APP_TOKEN, ping, start, start_with_master};

#[test]
fn every_described_route_exists_and_needs_credentials_unless_it_is_public() {
    let (_daemon, _master, gateway) = start_with_master(json!({}), "");
    let description = gateway.admin.get("/openapi.json").json();
    let (mut public, mut guarded) = (Vec::new(), 0);
    for (path, methods) in description["paths"].as_object().unwrap() {
        for method in
            ["GET", "POST"].into_iter().filter(|it| methods.get(it.to_lowercase()).is_some())
        {
            let path = path.replace(['{', '}'], "");
            let bad = ["wrong", &"ab".repeat(32)].map(|token| gateway.stranger.with_token(token));
            let statuses = [&gateway.stranger, &bad[0], &bad[1]]
                .map(|it| it.start(method, &path, b"").reply().status);
            match statuses {
                [401, 401, 401] => guarded += 1,
                _ => public.push(format!("{method} {path} {}", statuses[0])),
            }
        }
    }
    assert_eq!(
        (public.join(", "), guarded),
        (
            "GET /healthz 200, POST /keys 400, POST /login 400, POST /run 400, POST /token 400"
                .into(),
            22
        )
    );
    gateway.stranger.get("/ui/feed").refused(401, "token");
    assert_eq!(
        gateway.stranger.post("/run", ping("*")).json(),
        json!({"return": ["Failed to authenticate"]})
    );
    gateway.stranger.get("/nowhere").refused(404, "no such route");
    gateway.admin.get("/hook").refused(405, "another method");
}

#[test]
fn a_token_goes_in_a_header_or_cookie_and_in_the_query_only_for_streams_and_hooks() {
    let (_daemon, gateway) = start("");
    let stranger = &gateway.stranger;
    stranger.with("Authorization", &format!("bearer  {TOKEN}")).get("/stats").expect(200);
    stranger.with("Cookie", &format!("theme=dark; session_id={TOKEN}")).get("/stats").expect(200);
    stranger.events(&format!("/events?salt_token={TOKEN}"));
    stranger.get(&format!("/stats?token={TOKEN}")).refused(401, "needs a token");
}

#[test]
fn a_limited_token_sees_only_its_own_tags_on_every_route() {
    let (daemon, gateway) =
        start(&format!("{APP_TOKEN}[[token]]\nname = 'scraper'\nsecret = 'scraper'"));
    let app = gateway.stranger.with_token("app-secret");
    let start = app.get("/events").block().unwrap().field("id").unwrap().to_owned();
    let (mut all, mut wide) = (app.events("/events"), app.events("/events?tag=*"));
    let (mut socket, wait) =
        (gateway.stranger.websocket("app-secret"), app.start("GET", "/wait?tag=*", b""));
    let _others = gateway.admin.events("/events");
    gateway.await_used("waits", 1);
    let mut writer = daemon.writer();
    writer.send("salt/job/1/ret/hidden", json!({"return": "hidden"}));
    writer.send("app/x", json!({}));

    assert_eq!(wait.reply().json()["tag"], "app/x");
    let mut replayed = app.with("Last-Event-ID", &start).events("/events?tag=*");
    assert_eq!([all.event().tag(), wide.event().tag(), replayed.event().tag()], ["app/x"; 3]);
    assert_eq!(socket.message().unwrap()["tag"], "app/x");
    let page = app.get("/ui/feed?tag=*").event().json().to_string();
    assert!(page.contains("app/x") && !page.contains("hidden"), "{page}");
    app.get("/wait?tag=salt/*").refused(403, "may read only");
    app.get("/gather?jid=1&minions=hidden").refused(403, "may read salt/job/1/ret/*");
    for path in ["/stats", "/metrics"] {
        let text = app.get(path).expect(200).text();
        assert!(!text.contains("salt/job") && !text.contains("TAGBUS_TOKEN"), "{text}");
    }
    assert!(gateway.admin.get("/stats").text().contains("salt/job"));
    gateway.stranger.with_token("scraper").get("/events").refused(403, "may read no events");
}

#[test]
fn a_stream_ends_when_its_token_expires() {
    let (_daemon, _master, gateway) = start_with_master(
        json!({}),
        "[[token]]\nname = 'old'\nsecret = 'old'\nread = '*'\nexpires = 2020-01-01T00:00:00Z",
    );
    gateway.stranger.with_token("old").get("/events").refused(401, "expired");
    let token = gateway.log_in("brief");
    let user = gateway.stranger.with_token(&token);
    let (mut stream, mut socket) = (user.events("/events"), gateway.stranger.websocket(&token));
    user.get("/wait?tag=a&timeout=1h").refused(401, "expired");
    assert!(stream.block().is_none() && socket.message().is_none());
    until("the wall clock agrees", || user.get("/events").status == 401);
    gateway.await_used("tokens", 1);
}

#[test]
fn the_cookie_counts_for_no_other_sites_page() {
    let (_daemon, gateway) = start("cors_origins = ['https://app.example']");
    let login = |client: &crate::rig::http::Client| {
        client.post("/login", json!({"token": TOKEN})).expect(200)
    };
    let cookie = login(&gateway.stranger).header("set-cookie").unwrap().to_owned();
    assert!(
        cookie.ends_with("; HttpOnly; SameSite=Strict; Path=/") && !cookie.contains(TOKEN),
        "{cookie}"
    );
    let browser = gateway.stranger.with("Cookie", cookie.split(';').next().unwrap());
    browser.with("Origin", &gateway.url()).post("/hook", json!({})).expect(200);
    for (name, value) in
        [("Origin", "http://127.0.0.1:1"), ("Origin", "null"), ("Sec-Fetch-Site", "same-site")]
    {
        browser.with(name, value).post("/hook", json!({})).refused(403, "own pages");
        assert_eq!(login(&gateway.stranger.with(name, value)).header("set-cookie"), None);
    }
    let allowed = |origin| {
        let reply = gateway.admin.with("Origin", origin).get("/stats").expect(200);
        ["origin", "credentials"]
            .map(|it| reply.header(&format!("access-control-allow-{it}")).is_some())
    };
    assert_eq!(
        [allowed("https://app.example"), allowed("https://other.example")],
        [[true, false], [false; 2]]
    );
}

#[test]
fn no_credential_reaches_the_log_or_a_stream() {
    let (_daemon, master, gateway) = start_with_master(json!({}), "log = 'debug'");
    let token = gateway.log_in("guest");
    let mut stream = gateway.stranger.events(&format!("/events?token={token}"));
    drop(gateway.stranger.websocket(&token));
    gateway.stranger.get(&format!("/nowhere/{token}")).expect(404);
    gateway
        .stranger
        .post("/login", json!({"username": "sesame", "password": "", "eauth": "pam"}))
        .expect(401);
    assert_eq!(
        gateway.stranger.with_token(&token).post("/", ping("*")).json()["return"][0],
        "Failed to authenticate"
    );
    let refused = stream.event().json();
    assert!(
        refused["data"]["fun"] == "test.ping" && !refused.to_string().contains(&token),
        "{refused}"
    );

    let mut command = ping("*");
    (command["username"], command["password"], command["eauth"]) =
        (json!("guest"), json!("sesame"), json!("a"));
    gateway.stranger.post("/run", command).expect(200);
    assert!(
        master.last_load()["cmd"] == "publish"
            && !master.last_load().to_string().contains("sesame")
    );

    gateway.process.await_stderr(r#"route="/" status="200""#);
    let log = gateway.process.stderr() + &gateway.process.stdout();
    assert!(![&token, TOKEN, "sesame"].iter().any(|secret| log.contains(secret)), "{log}");
}

#[test]
fn history_starts_at_a_salt_users_login_unless_their_runners_reach_further() {
    let (daemon, _master, gateway) = crate::start_with_master(json!({}), "");
    let start = gateway.admin.get("/events").block().unwrap().field("id").unwrap().to_owned();
    daemon.writer().send("before", json!({}));
    gateway.await_events(1);
    let [bob, alice] =
        ["bob", "alice"].map(|name| gateway.stranger.with_token(&gateway.log_in(name)));
    daemon.writer().send("after", json!({}));
    gateway.await_events(2);
    for (user, expected) in [(bob, ["tagbus/lost", "after"]), (alice, ["before", "after"])] {
        let mut stream = user.with("Last-Event-ID", &start).events("/events");
        assert_eq!([stream.event().tag(), stream.event().tag()], expected);
    }
}
