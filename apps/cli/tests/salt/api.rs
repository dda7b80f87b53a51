//! The gateway on a real master: beside rest_tornado and rest_cherrypy, and with pepper and curl.

use serde_json::{Value, json};

use crate::lab::{Lab, install};
use crate::rig::http::Client;
use crate::rig::{Gateway, TOKEN, free_port, until};
use crate::{access, cherrypy, compare};

pub fn check(release: &'static str) {
    let (port, cherrypy_port) = (free_port(), free_port());
    let settings = json!({
        "rest_tornado": {"port": port, "address": "127.0.0.1", "disable_ssl": true, "websockets": true},
        "rest_cherrypy": {"port": cherrypy_port, "host": "127.0.0.1", "disable_ssl": true},
        "netapi_enable_clients": ["local", "local_async", "local_batch", "local_subset", "runner", "runner_async", "wheel", "wheel_async"],
        "sharedsecret": "sesame",
        "external_auth": {"sharedsecret": {
            "alice": [".*", "@runner", "@jobs", "@wheel"], "bob": [{"web-*": ["test.sleep"]}], "*": ["test.echo"],
            "carol": [{"web-1": ["test.ping"]}],
        }},
        // rest_tornado gives up on a minion after this long, however it is doing.
        "gather_job_timeout": 60,
    });
    let mut lab = Lab::new(release, settings);
    lab.start_all();
    // Small enough for a warm-up to fill.
    std::fs::write(
        lab.path("gateway.toml"),
        "history = '128KiB'\njob_history = '64KiB'\ntoken_recheck = '1h'",
    )
    .unwrap();
    let gateway = start_gateway(&lab);

    let salt_api = lab.start(&["salt-api"]);
    until("salt-api listens", || {
        [port, cherrypy_port]
            .iter()
            .all(|&it| std::net::TcpStream::connect(("127.0.0.1", it)).is_ok())
    });
    compare::check(&Client::new(port), &gateway.stranger);
    cherrypy::check(&lab, &Client::new(cherrypy_port));
    pepper(&lab, &gateway, cherrypy_port);
    drop(salt_api);
    curl(&lab, &gateway);
    access::check(&lab);
    crate::states::check(&lab);
    assert_eq!(gateway.admin.get("/stats").json()["publisher"], "salt");

    let bob = gateway.stranger.with_token(&gateway.log_in("bob"));
    let slow =
        json!({"client": "local", "tgt": "web-1", "fun": "test.sleep", "arg": [4], "timeout": 0.5});
    assert_eq!(bob.post("/", slow).json(), json!({"return": [{"web-1": true}]}));

    // A fresh one, whose heap has no room left over from the burst for a leak to hide in.
    drop(gateway);
    // No timeout is to free an abandoned call, or to give up on a minion on a busy machine.
    lab.include("master", json!({"timeout": 600}));
    let gateway = start_gateway(&lab);
    let alice = gateway.stranger.with_token(&gateway.log_in("alice"));
    lab.minions.remove(0);
    let ping = json!({"client": "local", "tgt": "*", "fun": "test.ping", "timeout": 8, "gather_job_timeout": 1});
    assert_eq!(alice.post("/", ping).json()["missing"], json!([["db-1"]]));
    abandon_requests(&gateway, &alice);
    replace_the_master(&mut lab, &gateway, &alice);
}

pub fn start_gateway(lab: &Lab) -> Gateway {
    let mut command =
        lab.command(&["tagbus", "gateway", "--listen", "0", "--config", "gateway.toml"]);
    Gateway::start(command.env("TAGBUS_TOKEN", TOKEN))
}

/// The gateway has its default dialect here, since pepper needs no other.
fn pepper(lab: &Lab, gateway: &Gateway, salt_api: u16) {
    let program = install("pepper").join("bin/pepper");
    let run = |url: &str, words: &str| {
        let login = ["-a", "sharedsecret", "--username", "alice", "--password", "sesame"];
        let mut command = lab.command(&[program.to_str().unwrap(), "-u", url]);
        // A session of rest_cherrypy is good nowhere else.
        command.arg("-x").arg(lab.path(&url.replace('/', "")));

        crate::rig::Process::start(
            command.args(login).args(words.split(' ')).env_remove("PYTHONPATH"),
        )
        .finish()
    };
    for words in [
        "* test.ping",
        "-T -L web-1,db-1 test.echo text=hello",
        "--client runner test.arg 1 a=2",
        "--batch 1 web-1 test.echo hello",
        "--client=wheel key.list_all",
        "--run-uri web-1 test.ping",
        "web-1 cmd.run false",
        "--fail-if-incomplete web-1 test.echo hello",
    ] {
        let [ours, salts] = [gateway.url(), format!("http://127.0.0.1:{salt_api}")].map(|url| {
            let printed = run(&url, words).expect(0).stdout;
            compare::settled(
                serde_json::from_str(&printed).unwrap_or_else(|_| panic!("{words}: {printed}")),
            )
        });
        assert_eq!(ours, salts, "{words}");
    }
    assert!(run(&gateway.url(), "web-1 cmd.run false").stdout.contains("\"retcode\": 1"));

    assert!(
        run(&gateway.url(), "--password wrong * test.ping")
            .expect(1)
            .stderr
            .contains("Authentication denied")
    );
}

fn curl(lab: &Lab, gateway: &Gateway) {
    let curl = |words: &str| {
        let line = format!("curl -sSN -b jar {}{words}", gateway.url());
        lab.start(&Vec::from_iter(line.split(' ')))
    };
    curl("/login -c jar -d username=alice -d password=sesame -d eauth=sharedsecret")
        .finish()
        .expect(0);
    let stream = curl("/events?tag=salt/netapi/*");
    stream.await_stdout("retry: 400");
    let started = curl("/minions -d tgt=* -d fun=test.echo -d arg=hello").finish().last_json();
    let job = curl(&format!("/gather?jid={}", started["return"][0]["jid"].as_str().unwrap()))
        .finish()
        .last_json();
    assert_eq!(
        [&job["complete"], &job["returns"]["db-1"]["return"]],
        [&json!(true), &json!("hello")]
    );

    // Salt 3006 loses events that come close together.
    let mut burst = gateway.admin.events("/events?tag=burst");
    let events = (0..10_000).map(|number| json!({"tag": "burst", "data": {"n": number}}));
    gateway.admin.post("/events", Value::from_iter(events)).expect(200);
    (0..10_000).for_each(|number| assert_eq!(burst.event().json()["data"]["n"], number));

    curl(&format!("/hook/large -d pad={}", "x".repeat(20_000))).finish().expect(0);
    stream.await_stdout("tag: salt/netapi/hook/large");
    curl("/logout -X POST").finish().expect(0);
    { stream }.finish().expect(0);
}

fn abandon_requests(gateway: &Gateway, user: &Client) {
    let at_rest = gateway.await_idle();
    let call = |calls| gateway.call_minions(user, calls, "web-1", "*");
    // ZeroMQ's sockets are freed in batches, so the warm-up needs many. These start no job.
    (0..300).for_each(|_| _ = user.get("/minions/nobody").expect(200));
    call(24);
    let grown = gateway.assert_no_leak(|| call(20));
    assert_eq!(gateway.await_idle(), at_rest);
    println!("200 calls added {} KiB", grown >> 10);
    assert!(grown < 1 << 20);
}

/// The master stops, and comes back with the daemon as its publisher.
fn replace_the_master(lab: &mut Lab, gateway: &Gateway, user: &Client) {
    let (mut stream, unit) = (user.events("/events?tag=none"), lab.set_up());
    lab.stop_all();
    gateway.await_health(503);
    user.get("/minions").expect(503);
    lab.await_stale_sockets();
    let _daemon = lab.start_daemon(&unit, &[]);
    lab.start_master();
    gateway.await_health(200);
    assert_eq!(stream.event().json()["gap"], "restarted");
    let call = json!({"client": "runner", "fun": "test.arg", "arg": [1]});
    assert_eq!(user.post("/", call).json()["return"][0]["args"], json!([1]));
}
