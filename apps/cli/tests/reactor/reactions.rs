//! Patterns, conditions, filling in, and a rule's bounds.

use std::time::{Duration, Instant};

use serde_json::json;
use tagbus_salt::Event;
use tagbus_salt::json::parse_data;

use crate::rig::{Daemon, event, filler};
use crate::{MIB, asking, rule};

#[test]
fn a_rule_fires_what_its_condition_lets_through_and_says_so() {
    let daemon = Daemon::start(
        r#"
        [[reaction]]
        name = "note"
        on = ["salt/job/*/ret/*", "salt/job/7/*"]
        when = "data.fun == 'state.apply' and not data.more.deeply.missing"
        fire = "applied/{{ tag.split('/')[-1] }}"
        data = { code = "{{ data.retcode }}", text = "code {{ data.retcode }}", all = ["{{ data.return }}", 1.5] }
        "#,
    );
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    writer.send("salt/job/7/ret/db-1", json!({"fun": "test.ping"}));
    writer.send(
        "salt/job/7/ret/web-1",
        json!({"fun": "state.apply", "retcode": 2, "return": {"a": [null]}}),
    );
    let (tag, mut data) = reader.next_of("applied/*");
    assert!(data.as_object_mut().unwrap().remove("_stamp").is_some());
    assert_eq!(
        (&*tag, data),
        ("applied/web-1", json!({"code": 2, "text": "code 2", "all": [{"a": [null]}, 1.5]}))
    );
    let (tag, outcome) = reader.next_of("tagbus/*");
    assert_eq!(
        (&*tag, &outcome["trigger"]),
        ("tagbus/reaction/note/done", &json!("salt/job/7/ret/web-1"))
    );

    writer.send("salt/job/7/ret/web-2", json!({"fun": "state.apply", "return": 1}));
    let (tag, outcome) = reader.next_of("tagbus/*");
    assert_eq!(tag, "tagbus/reaction/note/failed");
    assert!(
        outcome["reason"].as_str().unwrap().contains("`data.retcode`: the event has no such field"),
        "{outcome}"
    );
    assert_eq!(daemon.reactor()["totals"]["done"], 1);
}

#[test]
fn values_are_copied_exactly_and_never_read_as_templates() {
    let daemon =
        Daemon::start("[[reaction]]\nname = 'a'\non = 'in'\nfire = 'out'\ndata = '{{ data }}'");
    let mut reader = daemon.reader();
    let fields = r#""bin": {"$bytes": "00ff"}, "at": {"$datetime": "20240229T13:37:05.123456"}, "big": 18446744073709551615,
        "keys": {"$map": [[1, {"$float": "nan"}]]}, "text": "{{ 7 * 7 }}\", \"x\": \"\n""#;
    let data =
        |stamp: &str| parse_data(format!(r#"{{{fields}, "_stamp": {stamp}}}"#).as_bytes()).unwrap();
    daemon.writer().send_all([Event::new("in", data("\"old\""))]);
    let copy = (reader.next(), reader.next()).1;
    let stamp = format!("{:?}", copy.payload().value().unwrap().get("_stamp").unwrap());
    assert_ne!(stamp, "\"old\"");
    assert_eq!(copy, Event::new("out", data(&stamp)));
}

#[test]
fn a_rule_on_everything_sees_reports_only_if_it_names_them() {
    let daemon = Daemon::start(&format!(
        "{}\n[[reaction]]\nname = 'alarm'\non = 'tagbus/reaction/ask/failed'\nworker = 'pool'\ndata = {{}}",
        asking("", "").replace("ask/*", "*")
    ));
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    writer.send("a", json!({}));
    writer.send("b", json!({"answer": {"error": "no"}}));
    let seen = [(); 3].map(|()| reader.next_of("tagbus/*").0.replace("tagbus/reaction/", ""));
    assert_eq!(seen, ["ask/done", "ask/failed", "alarm/done"]);
    daemon.reactor_when(|it| {
        it["pools"]["held_bytes"]["used"] == 0 && it["workers"][0]["requests"] == 3
    });
}

#[test]
fn a_stuck_rule_keeps_its_cap_and_its_queue_and_reports_the_rest() {
    let daemon =
        Daemon::start(&asking("concurrency = 2\nqueue = 5\nwhen = 'data.until'", "processes = 4"));
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    writer.send_all((0..20).flat_map(|n| {
        [event("ask/no", json!({})), event("ask/a", json!({"n": n, "until": "go"}))]
    }));
    let mut dropped = 0;
    while dropped < 13 {
        dropped += reader.next_of("tagbus/reaction/ask/dropped").1["count"].as_u64().unwrap();
    }
    let stats = daemon.reactor_when(|it| it["workers"][0]["busy"] == 2);
    assert_eq!(["running", "queued", "dropped"].map(|key| &rule(&stats, "ask")[key]), [2, 5, 13]);

    daemon.write("go", "");
    let mut served = [(); 7]
        .map(|()| reader.next_of("*/done").1["answer"]["request"]["data"]["n"].as_u64().unwrap());
    served.sort_unstable();
    assert_eq!(
        (served, &rule(&daemon.reactor(), "ask")["peak_running"]),
        ([0, 1, 2, 3, 4, 5, 6], &json!(2))
    );
}

#[test]
fn a_stuck_rule_leaves_room_for_the_others() {
    let other =
        "[[reaction]]\nname = 'other'\non = 'other'\nfire = 'answer'\n[reactor]\nbudget = '8MiB'";
    let daemon = Daemon::start(&format!("history = 0\n{}{other}", asking("", "")));
    let mut writer = daemon.writer();
    writer.send("ask/first", json!({"until": "never"}));
    let before = daemon.process.peak_anonymous_memory();
    writer.send_all((0..2000).map(|n| filler("ask/large", n, 100_000)));
    writer.send_all([filler("other", 0, 2_000_000)]);
    let stats = daemon.reactor_when(|it| rule(it, "other")["done"] == 1);
    let stuck = rule(&stats, "ask");
    let accounted: u64 =
        ["running", "queued", "dropped"].map(|key| stuck[key].as_u64().unwrap()).iter().sum();
    assert_eq!(accounted, 2001);
    assert!(
        stuck["held_bytes"].as_u64().unwrap() < 5 << 20
            && daemon.process.peak_anonymous_memory() < before + 16 * MIB
    );
}

#[test]
fn a_debounce_acts_on_the_last_of_each_burst() {
    let daemon = Daemon::start(
        "[[reaction]]\nname = 'a'\non = 'in'\ndebounce = '1s'\ndebounce_by = 'data.id'\nqueue = 2\nfire = 'out/{{ data.id }}/{{ data.n }}'",
    );
    let (mut reader, start) = (daemon.reader(), Instant::now());
    daemon.writer().send_all((0..100).map(|n| event("in", json!({"id": n % 2, "n": n}))));
    assert_eq!([(); 2].map(|()| reader.next_of("out/*").0), ["out/0/98", "out/1/99"]);
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert_eq!(
        ["debounced", "dropped"].map(|key| daemon.reactor()["totals"][key].clone()),
        [98, 0]
    );
}

#[test]
fn a_rate_delays_and_loses_nothing() {
    let daemon = Daemon::start(
        "[[reaction]]\nname = 'a'\non = 'in'\nrate = '3/300ms'\nfire = 'out/{{ data.n }}'",
    );
    let (mut reader, start) = (daemon.reader(), Instant::now());
    daemon.writer().send_all((0..10).map(|n| filler("in", n, 0)));
    for n in 0..10 {
        assert_eq!(reader.next_of("out/*").0, format!("out/{n}"));
        assert!(start.elapsed() >= Duration::from_millis(300) * (n / 3));
    }
}

#[test]
fn stopping_finishes_what_it_can_and_reports_the_rest() {
    let late = "[[reaction]]\nname = 'late'\non = 'ask/*'\ndebounce = '1h'\nfire = 'never'";
    let mut daemon =
        Daemon::start(&format!("drain = '8s'\n{}{late}", asking("concurrency = 1", "")));
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    writer.send_all(
        [json!({}), json!({"until": "never"}), json!({})].map(|data| event("ask/a", data)),
    );
    daemon.process.signal(rustix::process::Signal::TERM);
    let tags =
        std::iter::from_fn(|| Some(reader.try_next()?.tag().replace("tagbus/reaction/", "")));
    let mut reports: Vec<_> = tags.skip(3).collect();
    reports.sort_unstable();
    assert_eq!(reports, ["ask/cancelled", "ask/done", "ask/dropped", "late/dropped"]);
    daemon.process.finish().expect(0);
}

#[test]
fn a_hundred_copies_of_a_large_event_are_made_one_at_a_time() {
    let tags = json!(vec!["copy"; 100]);
    let daemon = Daemon::start(&format!(
        "history = 0\n[[reaction]]\nname = 'a'\non = 'in'\ndata = '{{{{ data }}}}'\nfire = {tags}"
    ));
    let before = daemon.process.peak_anonymous_memory();
    daemon.writer().send_all([filler("in", 0, 2 * MIB)]);
    daemon.reactor_when(|it| it["totals"]["done"] == 1);
    assert!(daemon.process.peak_anonymous_memory() < before + 40 * MIB);
}
