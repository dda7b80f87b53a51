//! Rules beside another publisher. Those beside Salt's own are among the tests with real Salt.

use serde_json::json;

use crate::pool;
use crate::rig::{Daemon, Process};

#[test]
fn the_cause_follows_events_through_the_other_publisher_and_across_its_restart() {
    let mut publisher = Daemon::start("");
    let rule = "[[reaction]]\nname = 'twice'\non = 'ping/*'\nfire = ['ping/a', 'ping/a']\n";
    publisher
        .write("rules.toml", &format!("attach = true\nsock_dir = 'tagbus'\n{rule}{}", pool("")));
    let start = || {
        Process::start(
            publisher.command(&["daemon", "--config", "rules.toml"]).current_dir(&publisher.home),
        )
    };
    let attached = start();
    attached.await_stderr("attached, and listening");
    start().finish().expect(2).saying("another daemon is attached");

    for loops in 1..=2 {
        publisher.stats_when(|it| it["readers"] == 1);
        let mut reader = publisher.reader();
        publisher.writer().send("ping/start", json!({}));
        assert_eq!(reader.next_of("tagbus/loop").1["rules"], json!(["twice"]));
        let stats = publisher.stats_when(|it| {
            it["reactor"]["totals"]["stopped"] == 1001 * loops
                && it["reactor"]["totals"]["running"] == 0
        });
        let reactor = &stats["reactor"];
        assert_eq!(
            [&reactor["pid"], &reactor["loops"], &reactor["totals"]["done"]],
            [attached.id(), loops, 1000 * loops]
        );
        assert!(reactor["workers"][0]["memory_bytes"].as_u64().unwrap() > 0);
        publisher.process.kill();
        let alone = publisher.run(&["stats", "--json"]).expect(2).last_json();
        assert_eq!(
            [&alone["publisher"], &alone["reactor"]["loops"]],
            [&json!(null), &json!(loops)]
        );
        publisher.kill_and_restart();
    }
}
