//! The daemon's own socket, byte by byte as the manual has it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};
use tagbus_salt::Framing;

use crate::rig::{Daemon, PATIENCE, event, frame};

struct Client(BufReader<UnixStream>);

impl Client {
    fn ask(daemon: &Daemon, request: impl AsRef<[u8]>) -> (Self, Value) {
        let mut socket = UnixStream::connect(daemon.dir().join("tagbus.ipc")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        _ = socket.write_all(request.as_ref());
        let mut client = Self(BufReader::new(socket));
        let greeting = client.line();
        (client, greeting)
    }

    fn subscribe(daemon: &Daemon, start: Value) -> (Self, Value) {
        let patterns = json!([{"match_type": "startswith", "text": "a"}]);
        let request =
            json!({"version": 1, "request": "subscribe", "patterns": patterns, "start": start});
        Self::ask(daemon, format!("{request}\n"))
    }

    fn line(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    #[track_caller]
    fn expect(&mut self, kind: u8, number: u64, tag: Option<&str>) {
        let frame = tag.map(|tag| frame(&event(tag, json!({})), Framing::Prefixed));
        let expected = [&[kind][..], &number.to_be_bytes(), &frame.unwrap_or_default()].concat();
        let mut received = vec![0; expected.len()];
        self.0.read_exact(&mut received).unwrap();
        assert_eq!(received, expected);
    }
}

fn publish(daemon: &Daemon, tags: &[&str]) {
    let mut writer = daemon.writer();
    writer.send_all(tags.iter().map(|tag| event(tag, json!({}))));
    writer.finish();
}

#[test]
fn a_subscriber_gets_only_its_events_and_can_resume() {
    let mut daemon = Daemon::start("history = '2KiB'");
    let (mut live, greeting) = Client::subscribe(&daemon, json!("now"));
    let epoch = greeting["position"].as_str().unwrap().strip_suffix("-0").unwrap();
    let after_first = json!({"after": format!("{epoch}-1")});
    publish(&daemon, &["a1", "b", "a2"]);
    live.expect(0, 1, Some("a1"));
    live.expect(0, 3, Some("a2"));
    Client::subscribe(&daemon, json!("history")).0.expect(0, 1, Some("a1"));
    Client::subscribe(&daemon, after_first.clone()).0.expect(0, 3, Some("a2"));

    publish(&daemon, &["b"; 100]);
    Client::subscribe(&daemon, after_first.clone()).0.expect(2, 0, None);

    daemon.kill_and_restart();
    publish(&daemon, &["a3"]);
    let (mut resumed, _) = Client::subscribe(&daemon, after_first);
    resumed.expect(3, 0, None);
    resumed.expect(0, 1, Some("a3"));
}

#[test]
fn a_publisher_gets_a_receipt_and_need_not_wait_for_the_greeting() {
    let daemon = Daemon::start("");
    let good = frame(&event("x", json!({})), Framing::Bare);
    let request =
        [&b"{\"version\": 1, \"request\": \"publish\"}\n"[..], &good.repeat(100), &[0; 4]].concat();
    let (mut client, _) = Client::ask(&daemon, request);
    client.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    let receipt = client.line();
    assert_eq!((&receipt["accepted"], &receipt["refused"]), (&json!(100), &json!(1)));
}

#[test]
fn a_bad_request_is_told_why() {
    let daemon = Daemon::start("");
    let pattern = |kind, text: &str| {
        json!({"version": 1, "request": "subscribe", "patterns": [{"match_type": kind, "text": text}]}).to_string()
    };
    let large_regex = json!({"match_type": "regex", "text": "[a-z]{1,1000}[0-9]{1,1000}x{9000}"});
    for (request, reason) in [
        (r#"{"version": 2, "request": "hello"}"#.into(), "version 2"),
        (r#"{"version": 1, "request": "dance"}"#.into(), "unknown variant `dance`"),
        ("hello".into(), "not a message"),
        (pattern("regex", "("), "regex"),
        (pattern("topic", "a/#/b"), "misplaced wildcard"),
        (pattern("exact", &"x".repeat(2000)), "pattern length"),
        (
            json!({"version": 1, "request": "subscribe", "patterns": vec![large_regex; 200]})
                .to_string(),
            "limit of 32 MiB",
        ),
        (" ".repeat(2 << 20), "longer than the limit"),
    ] {
        let (_, refusal) = Client::ask(&daemon, request + "\n");
        assert!(refusal["error"].as_str().unwrap().contains(reason), "{refusal}");
        assert_eq!(refusal["version"], 1);
    }
    daemon.await_idle();
}
