//! What rest_cherrypy's clients need, whichever dialect the gateway has.

use serde_json::json;

use crate::rig::{Daemon, Gateway, TOKEN};
use crate::{ping, start, start_with_master};

#[test]
fn only_the_dialect_changes_a_released_reply() {
    for (dialect, started, refused, argument) in
        [("rest_tornado", 200, 200, json!("1")), ("REST_CherryPy", 202, 401, json!(1))]
    {
        let (_daemon, _master, gateway) =
            start_with_master(json!({}), &format!("dialect = '{dialect}'"));
        let user = gateway.stranger.with_token(&gateway.log_in("alice"));
        user.post("/minions", json!({"tgt": "web-1", "fun": "test.ping"})).expect(started);
        gateway.stranger.post("/run", ping("*")).expect(refused);
        let form = user.post_as(
            "/",
            "application/x-www-form-urlencoded",
            "client=local&tgt=web-1&fun=test.arg&arg=1",
        );
        assert_eq!(form.json()["return"][0]["web-1"][0], argument);
    }
}

#[test]
fn a_batch_names_the_minion_that_is_down() {
    let (_daemon, _master, gateway) =
        start_with_master(json!({"timeout": 1, "gather_job_timeout": 1}), "");
    let user = gateway.stranger.with_token(&gateway.log_in("alice"));
    let reply = user
        .post("/", json!({"client": "local_batch", "tgt": "*", "fun": "test.ping", "batch": 1}))
        .json();
    assert_eq!(
        [&reply["return"], &reply["missing"]],
        [&json!([{"web-1": []}, {"web-2": []}, {}]), &json!([[], [], ["web-9"]])]
    );
}

#[test]
fn a_wheel_call_has_the_users_token_and_cannot_become_another_request() {
    let (_daemon, master, gateway) = start_with_master(json!({}), "");
    let token = gateway.log_in("alice");
    let call = json!({"client": "wheel", "fun": "key.finger", "match": "a", "cmd": "publish", "__user__": "root"});
    gateway.stranger.with_token(&token).post("/", call).expect(200);
    assert_eq!(
        master.last_load(),
        json!({"cmd": "wheel", "fun": "key.finger", "match": "a", "token": token})
    );
}

#[test]
fn the_other_websocket_has_events_as_rest_cherrypy_frames_them() {
    let (daemon, gateway) = start("");
    let url = format!("ws://127.0.0.1:{}/ws/{TOKEN}", gateway.admin.port);
    let mut socket = tungstenite::client(url, gateway.admin.connect().0.into_inner()).unwrap().0;
    socket.send("websocket client ready".into()).unwrap();
    for pad in [String::new(), "x".repeat(50_000)] {
        daemon.writer().send("a", json!({"pad": pad}));
        assert_eq!(
            socket.read().unwrap().to_text().unwrap(),
            format!("data: {}\n\n", json!({"data": {"pad": pad}, "tag": "a"}))
        );
    }
}

#[test]
fn an_app_is_served_from_its_own_directory_and_no_other() {
    let daemon = Daemon::start("");
    std::fs::create_dir(daemon.home.path().join("files")).unwrap();
    daemon.write("index.html", "the page");
    daemon.write("files/app.js", "its script");
    let gateway = Gateway::on(&daemon, "app = 'index.html'\nstatic = 'files'");
    let stranger = &gateway.stranger;
    for (path, text) in
        [("/app", "the page"), ("/app/deep/link", "the page"), ("/static/app.js", "its script")]
    {
        assert_eq!(stranger.get(path).expect(200).text(), text);
    }
    assert_eq!(stranger.with("Accept", "text/html,*/*").get("/").text(), "the page");
    let statuses = ["/", "/static/../gateway.toml", "/static/%2e%2e/gateway.toml"]
        .map(|path| stranger.get(path).status);
    assert_eq!(statuses, [401, 404, 404]);
}

#[test]
fn two_gateways_on_one_host_each_have_their_own_page_cookie() {
    let (daemon, first) = start("");
    let gateways = [first, Gateway::on(&daemon, "")];
    let pages = gateways.each_ref().map(|it| it.stranger.with("X-Requested-With", "tagbus-page"));
    let cookies = pages.each_ref().map(|it| {
        it.post("/login", json!({"token": TOKEN}))
            .header("set-cookie")
            .unwrap()
            .split(';')
            .next()
            .unwrap()
            .to_owned()
    });
    assert_eq!(
        pages.each_ref().map(|it| it.with("Cookie", &cookies.join("; ")).get("/stats").status),
        [200; 2]
    );
}
