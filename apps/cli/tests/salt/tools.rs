//! What Salt's own tools must do, with the daemon as their publisher.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::rig::{Process, until};

pub fn salt(lab: &Lab, args: &[&str]) -> Value {
    let finished =
        lab.run(&[&["salt", "--static", "--out=json", "-t", "30"], args].concat()).expect(0);
    serde_json::from_str(&finished.stdout).unwrap()
}

/// `salt-run state.event`, once it is listening.
pub fn watch_events(lab: &Lab) -> Process {
    let events = lab.start(&["salt-run", "state.event"]);
    until("state.event listens", || {
        lab.run(&["tagbus", "fire", "test/ready"]).expect(0);
        events.stdout().contains("test/ready")
    });
    events
}

/// `word` tells this round's events from an earlier one's.
pub fn check(lab: &Lab, word: &str) {
    let events = watch_events(lab);
    assert_eq!(salt(lab, &["*", "test.ping"]), json!({"db-1": true, "web-1": true}));
    let states = salt(lab, &["web-1", "state.apply", "greeting"]);
    assert_eq!(
        states["web-1"]["test_|-greeting_|-greeting_|-succeed_with_changes"]["result"],
        true
    );

    // One minion sends an event, and the reactor has the other echo its word.
    let sent = salt(lab, &["web-1", "event.send", "test/knock", &format!("word={word}")]);
    assert_eq!(sent, json!({"web-1": true}));
    events.await_stdout("test/knock\t");
    events.await_stdout(&format!("\"return\": \"{word}\""));
}

/// In 3006, each of the master's processes finds that its connection has gone only by failing.
pub fn await_recovery(lab: &Lab) {
    let wait = ["tagbus", "wait", "*/ret/db-1", "--where", "return=again", "--timeout", "2", "--"];
    let knock = [
        "tagbus",
        "run",
        "*",
        "event.send",
        "test/knock",
        "word=again",
        "-t",
        "1",
        "--gather-job-timeout",
        "1",
    ];
    let mut streak = 0;
    until("every worker has reconnected", || {
        streak = if lab.run(&[&wait[..], &knock].concat()).code == 0 { streak + 1 } else { 0 };
        streak == 6
    });
}
