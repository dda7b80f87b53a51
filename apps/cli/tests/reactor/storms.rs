//! Loops that carry no cause.

use serde_json::json;

use crate::rig::{Daemon, filler};

/// The test is the foreign reactor: it answers each ping with another.
#[test]
fn a_storm_is_named_with_its_process_and_a_limit_ends_it() {
    let storms = "[reactor]\nstorm_time = '2s'\n";
    let daemon = Daemon::start(storms);
    let (mut reader, mut writer, mut report) = (daemon.reader(), daemon.writer(), None);
    writer.send("ping/start", json!({}));
    loop {
        match reader.next_of("*") {
            (tag, data) if tag == "tagbus/storm" && report.is_none() => {
                report = Some(data);
                daemon.reload(&format!("{storms}[[limit]]\non = 'ping/*'\nrate = '10/m'"));
            }
            (tag, data) if tag == "tagbus/limit" => {
                break assert_eq!([&data["on"], &data["count"]], [&json!(["ping/*"]), &json!(1)]);
            }
            (tag, _) if tag.starts_with("ping/") => writer.send("ping/again", json!({})),
            _ => {}
        }
    }
    let (report, me) = (report.unwrap(), format!("pid {} ", std::process::id()));
    assert_eq!(report["tags"], json!([{"name": "ping/again", "percent": 100}]));
    assert!(report["from"][0]["name"].as_str().unwrap().starts_with(&me), "{report}");
    assert!(daemon.process.stderr().contains(&format!("tags=\"ping/again (100%)\" from=\"{me}")));
}

#[test]
fn a_limit_drops_only_its_own_tags_and_tells_the_writer() {
    let daemon = Daemon::start("[[limit]]\non = 'a/*'\nrate = '3/h'");
    let mut reader = daemon.reader();
    daemon.writer().send_all((0..10).flat_map(|n| [filler("a/x", n, 0), filler("b", n, 0)]));
    let tags = String::from_iter((0..13).map(|_| reader.next_of("[ab]*").0.remove(0)));
    assert_eq!(tags, "abababbbbbbbb");
    daemon.run(&["fire", "a/y"]).expect(2).saying("past a [[limit]]");
    assert_eq!(daemon.reactor()["limited"], 8);
}
