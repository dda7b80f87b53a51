//! Starting, stopping, TLS, and a bus or master that comes and goes.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::rig::{Daemon, Gateway, Process, TOKEN, tagbus};
use crate::{ping, start, start_with_master};

#[test]
fn with_no_credentials_it_makes_a_token_and_shows_it_once() {
    let daemon = Daemon::start("");
    let gateway = Gateway::start(&mut daemon.command(&["gateway", "--listen", "localhost:0"]));
    let shown = gateway.process.stdout();
    let token = shown.split_once("TAGBUS_TOKEN=").unwrap().1.trim();
    gateway.stranger.with_token(token).post("/events", json!({"tag": "a"})).expect(200);
    gateway.admin.get("/stats").expect(401);
    assert!(token.len() >= 32 && !gateway.process.stderr().contains(token));
    assert_eq!(Gateway::on(&daemon, "").process.stdout(), "");
}

#[test]
fn unsafe_or_wrong_settings_are_refused_at_the_start() {
    let home = TempDir::new().unwrap();
    std::fs::write(home.path().join("typo.toml"), "\nmax_wait = 1").unwrap();
    let check = |token: &str, args: &[&str]| {
        let mut command = tagbus(home.path(), &[&["gateway", "--check"], args].concat());
        Process::start(command.current_dir(&home).env("TAGBUS_TOKEN", token)).finish()
    };
    let exposed = ["--listen", "0.0.0.0:0", "--allow-plaintext"];
    check(TOKEN, &exposed).expect(0);
    check(TOKEN, &exposed[..2]).expect(2).saying("not a loopback address");
    check("short", &exposed).expect(2).saying("too short");
    check("short", &[]).expect(0);
    check(" ", &[]).expect(2).saying("TAGBUS_TOKEN is empty");
    check(TOKEN, &["--tls-cert", "typo.toml"]).expect(2).saying("both");
    check(TOKEN, &["--tls-cert", "typo.toml", "--tls-key", "k"])
        .expect(2)
        .saying("expected a certificate");
    check(TOKEN, &["--config", "typo.toml"])
        .expect(2)
        .saying("line 2: unknown key `max_wait`; the nearest is `max_waits`");

    let (daemon, gateway) = start("");
    daemon
        .run(&["gateway", "--listen", &gateway.admin.port.to_string()])
        .expect(2)
        .saying("cannot listen");
}

#[test]
fn it_serves_https_to_curl() {
    let daemon = Daemon::start("");
    let run = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        Process::start(Command::new(words[0]).args(&words[1..]).current_dir(daemon.home.path()))
            .finish()
    };
    let renew = || {
        run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1").expect(0)
    };
    renew();
    std::fs::write(daemon.home.path().join("secret"), "\u{feff}from-a-file\r\n").unwrap();
    let config =
        "tls_cert = 'cert.pem'\ntls_key = 'key.pem'\n[[token]]\nname = 'a'\nsecret_file = 'secret'";
    let gateway = Gateway::on(&daemon, config);
    let url = gateway.url().replace("http", "https");
    let reply =
        run(&format!("curl -sSi --noproxy * --cacert cert.pem -d token=from-a-file {url}/login"))
            .expect(0);
    assert!(reply.stdout.contains("SameSite=Strict; Secure"), "{reply:?}");
    gateway.stranger.get("/healthz").refused(400, "use https://");

    renew();
    let health = || run(&format!("curl -sS --noproxy * --cacert cert.pem {url}/healthz")).code;
    assert_ne!(health(), 0);
    gateway.process.signal(Signal::HUP);
    gateway.process.await_stderr("read the certificate again");
    assert_eq!(health(), 0);
    daemon.write("key.pem", "half written");
    gateway.process.signal(Signal::HUP);
    gateway.process.await_stderr("the old certificate stays in use");
    assert_eq!(health(), 0);
}

#[test]
fn it_answers_503_while_the_bus_is_down_and_recovers() {
    let mut daemon = Daemon::start("");
    daemon.process.kill();
    let gateway = Gateway::on(&daemon, "");
    for _ in 0..2 {
        gateway.await_health(503);
        for path in ["/events", "/wait?tag=a", "/gather?jid=1"] {
            gateway.admin.get(path).refused(503, "the event bus is down");
        }
        gateway.admin.post("/hook", json!({})).refused(503, "the event bus is down");
        assert!(gateway.admin.get("/metrics").text().contains("tagbus_gateway_bus_up 0"));
        gateway.process.assert_at_rest();
        daemon.kill_and_restart();
        gateway.await_health(200);
        gateway.admin.post("/hook", json!({})).expect(200);
        daemon.process.kill();
    }
}

#[test]
fn it_answers_503_while_the_master_is_down_and_recovers() {
    let (_daemon, mut master, gateway) = start_with_master(json!({"timeout": 600}), "");
    let user = gateway.stranger.with_token(&gateway.log_in("alice"));
    let form = user.with("Content-Type", "application/x-www-form-urlencoded");
    let (runner, job) = (
        form.start("POST", "/", b"client=runner&fun=never.ends"),
        user.start("GET", "/minions/web-9", b""),
    );
    gateway.await_events(2);
    master.stop();
    runner.reply().refused(503, "was started, but the master has gone down");
    assert_eq!(job.reply().json()["unknown"], json!([["web-9"]]));
    // Not "took no connection", which would mean that it had waited.
    user.post("/", ping("web-1")).refused(503, "cannot be reached");
    user.get("/jobs").refused(503, "cannot be reached");
    gateway
        .stranger
        .post("/login", json!({"username": "a", "password": "b", "eauth": "c"}))
        .expect(503);
    gateway.await_health(503);
    user.post("/hook", json!({})).expect(200);
    master.restart();
    assert_eq!(user.post("/", ping("web-1")).json(), json!({"return": [{"web-1": []}]}));
    gateway.await_health(200);
}

#[test]
fn a_signal_ends_every_request_with_a_reason() {
    let (_daemon, mut gateway) = start("");
    let (mut stream, mut socket) =
        (gateway.admin.events("/events"), gateway.stranger.websocket(TOKEN));
    let wait = gateway.admin.start("GET", "/wait?tag=a&timeout=1h", b"");
    gateway.await_used("waits", 1);
    gateway.process.signal(Signal::TERM);
    wait.reply().refused(503, "stopping");
    assert!(stream.block().is_none() && socket.message().is_none());
    gateway.process.finish().expect(0);
}

#[test]
fn it_runs_inside_the_daemon_by_flag_or_table() {
    let home = TempDir::new().unwrap();
    let table = format!(
        "budget = '8MiB'\n[gateway]\nlisten = 0\n[[gateway.token]]\nname = 'a'\nsecret = '{TOKEN}'\nread = '*'"
    );
    std::fs::write(home.path().join("tagbus.toml"), &table).unwrap();
    let daemon = |args: &[&str]| {
        let mut command = tagbus(home.path(), &[&["daemon"], args].concat());
        command.current_dir(&home);
        command
    };
    for command in [
        daemon(&["--gateway", "0"]).env("TAGBUS_TOKEN", TOKEN),
        &mut daemon(&["--config", "tagbus.toml"]),
    ] {
        let mut both = Gateway::start(command);
        let mut stream = both.admin.events("/events?tag=a");
        Process::start(&mut tagbus(home.path(), &["fire", "a"])).finish().expect(0);
        assert_eq!(stream.event().tag(), "a");
        let stats = both.admin.get("/stats").json();
        assert_eq!([&stats["pid"], &stats["gateway"]["pid"]], [both.process.id(); 2]);
        Process::start(&mut daemon(&["--gateway", "0"]))
            .finish()
            .expect(2)
            .saying("in use by another publisher");
        both.process.signal(Signal::TERM);
        both.process.finish().expect(0);
    }
    std::fs::write(home.path().join("tagbus.toml"), table.replace("listen", "lisen")).unwrap();
    Process::start(&mut daemon(&["--config", "tagbus.toml"]))
        .finish()
        .expect(2)
        .saying("line 3: unknown key `lisen`");
}

#[test]
fn systemd_is_told_when_it_is_ready() {
    let daemon = Daemon::start("");
    let path = daemon.home.path().join("notify");
    let systemd = std::os::unix::net::UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(crate::rig::PATIENCE)).unwrap();
    let _gateway =
        Gateway::start(daemon.command(&["gateway", "--listen", "0"]).env("NOTIFY_SOCKET", path));
    let mut message = [0; 7];
    systemd.recv(&mut message).unwrap();
    assert_eq!(&message, b"READY=1");
}

#[test]
fn a_proxy_may_keep_its_connection_and_rewrite_the_host() {
    let (_daemon, gateway) = start("header_timeout = '500ms'");
    let page =
        gateway.stranger.with("Origin", "http://salt.example").with("X-Requested-With", "tagbus");
    assert!(page.post("/login", json!({"token": TOKEN})).header("set-cookie").is_some());

    let mut connection = gateway.stranger.connect();
    for _ in 0..2 {
        connection = connection
            .send(&gateway.stranger.request("GET", "/healthz", b""))
            .reply()
            .expect(200)
            .finish();
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
}
