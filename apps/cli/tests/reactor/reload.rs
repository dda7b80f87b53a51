//! SIGHUP.

use serde_json::json;

use crate::rig::{Daemon, event, filler};
use crate::{MIB, asking, pool, rule, used};

const KEPT: &str = "[[reaction]]\nname = 'kept'\non = 'in'\nrate = '1/h'\nfire = 'out'\n";

#[test]
fn a_thousand_reloads_leave_every_pool_where_it_started() {
    let base = format!("history = 0\n{KEPT}{}", asking("", ""));
    let daemon = Daemon::start(&base);
    let mut writer = daemon.writer();
    writer.send_all((0..2).map(|n| filler("in", n, 0)));
    writer.send("ask/a", json!({}));
    let is_settled =
        |it: &serde_json::Value| it["totals"]["running"] == 0 && it["pools"]["events"]["used"] == 0;
    let start = daemon.reactor_when(|it| it["totals"]["done"] == 2 && is_settled(it));
    let (bus, files, mut early) = (used(&daemon.stats()), daemon.process.open_files(), 0);
    for round in 0..999 {
        let pool = format!(
            "[[worker]]\nname = 'w{}'\ncommand = 'cat'\nmax_requests = {}\n",
            round / 50,
            1 + round / 10
        );
        let more = format!(
            "[[reaction]]\nname = 'r{round}'\non = ['busy', 'r/{round}/.*']\nmatch_type = 'regex'\ndebounce = '1h'\nfire = 'x'\n\
             [[reaction]]\nname = 'changing'\non = ['busy', 'c/{round}']\nworker = 'w{}'\n\
             [[schedule]]\nname = 's{}'\nevery = '{}ms'\nfire = 'x'\n\
             [[schedule]]\nname = 'c{round}'\ncron = '@daily'\nfire = 'x'\n\
             [[limit]]\non = 'l/{round}'\nrate = '1/s'\n{pool}",
            round / 50,
            round / 3,
            1 + round % 2,
        );
        daemon.reload(&format!("{base}{more}{}", if round % 7 == 0 { "wrong" } else { "" }));
        writer.send("busy", json!({}));
        if round == 200 {
            early = daemon.process.anonymous_memory();
        }
    }
    writer.send("last", json!({}));
    daemon.reload(&base);
    let end = daemon.reactor_when(|it| used(it) == used(&start));
    assert_eq!([&end["reloads"], &end["bad_reloads"]], [857, 143]);
    let mut kept = rule(&start, "kept").clone();
    kept["held_s"] = rule(&end, "kept")["held_s"].clone();
    assert_eq!((rule(&end, "kept"), &end["workers"][0]["requests"]), (&kept, &json!(1)));
    daemon.stats_when(|it| used(it) == bus);
    crate::rig::until("its files are closed", || daemon.process.open_files() <= files);
    let last = daemon.process.anonymous_memory();
    assert!(last < early + MIB, "{early} became {last}");
    println!("memory: {early} to {last}");
}

#[test]
fn a_bad_file_is_reported_and_the_old_one_stays() {
    let daemon = Daemon::start("[[reaction]]\nname = 'a'\non = 'in'\nfire = 'old'");
    let mut reader = daemon.reader();
    for (config, problem) in [
        (
            "[[reaction]]\nname = 'a'\non = 'in'\nfier = 'new'",
            "tagbus.toml: line 4: unknown key `fier`; the nearest is `fire`",
        ),
        ("[[worker]]\nname = 'w'\ncommand = 'no-such-program'", "is not on the PATH"),
        (
            "[[reaction]]\nname = 'a'\non = 'in'\nrun = 'test.ping'\ntarget = '*'",
            "this is no master's bus",
        ),
    ] {
        assert!(daemon.reload(config)["reload_error"].as_str().unwrap().contains(problem));
        daemon.process.await_stderr(problem);
        daemon.writer().send("in", json!({}));
        assert_eq!(reader.next_of("[on][le][dw]").0, "old");
    }
    assert!(daemon.reload("budget = '64MiB'\nlog = 'debug'")["reload_error"].is_null());
    daemon.process.await_stderr("need a restart: budget\n");
    daemon.process.await_stderr("DEBUG");
}

#[test]
fn a_changed_rule_and_pool_keep_their_work() {
    let daemon = Daemon::start(&asking("concurrency = 1", ""));
    let mut reader = daemon.reader();
    let events =
        [("ask/a", json!({"until": "go"})), ("ask/unwanted", json!({})), ("ask/b", json!({}))];
    daemon.writer().send_all(events.map(|(tag, data)| event(tag, data)));
    daemon.reactor_when(|it| it["workers"][0]["busy"] == 1 && it["totals"]["queued"] == 2);
    daemon.reload(
        &asking("concurrency = 1\ndata.is_new = true", "max_requests = 5")
            .replace("ask/*", "ask/?"),
    );
    daemon.reactor_when(|it| it["totals"]["queued"] == 1);
    daemon.write("go", "");
    let [first, second] = [(); 2].map(|()| reader.next_of("*/done").1["answer"].take());
    assert_eq!([&first["request"]["tag"], &second["request"]["tag"]], ["ask/a", "ask/b"]);
    assert!(second["request"]["data"]["is_new"] == true && first["pid"] != second["pid"]);
    daemon.reactor_when(|it| it["workers"][0]["processes"] == 1);
}

#[test]
fn a_removed_rule_says_what_it_has_given_up() {
    let daemon = Daemon::start(&asking("concurrency = 1", ""));
    let mut reader = daemon.reader();
    daemon.writer().send_all((0..3).map(|_| event("ask/a", json!({"until": "never"}))));
    daemon.reactor_when(|it| it["totals"]["queued"] == 2);
    daemon.reload(&pool(""));
    let mut reports = [(); 2]
        .map(|()| reader.next_of("tagbus/*"))
        .map(|(tag, data)| (tag, data["count"].as_u64()));
    reports.sort();
    assert_eq!(
        reports,
        [
            ("tagbus/reaction/ask/cancelled".into(), None),
            ("tagbus/reaction/ask/dropped".into(), Some(2))
        ]
    );
    daemon.reactor_when(crate::has_nothing_left);
}

#[test]
fn a_change_does_not_debounce_again_what_has_settled() {
    let rule = "[[reaction]]\nname = 'a'\non = 'in'\ndebounce = '10ms'\ndebounce_by = 'data.n'\nrate = '1/h'\nfire = 'out'\n";
    let daemon = Daemon::start(rule);
    daemon.writer().send_all((0..4).map(|n| filler("in", n, 0)));
    daemon.reactor_when(|it| it["totals"]["done"] == 1);
    std::thread::sleep(std::time::Duration::from_millis(100));
    daemon.reload(&rule.replace("debounce_by = 'data.n'", "").replace("1/h", "9/h"));
    let stats =
        daemon.reactor_when(|it| it["totals"]["queued"] == 0 && it["totals"]["running"] == 0);
    assert_eq!([&stats["totals"]["done"], &stats["totals"]["debounced"]], [4, 0]);
}

#[test]
fn a_master_has_its_bus_whatever_is_wrong_with_the_rules() {
    let good = "[[reaction]]\nname = 'r'\non = 'a'\nfire = 'b'\n";
    for rule in
        [good.replace("fire", "fier"), good.replace("'b'", "'b"), good.replace("'b'", "'{{ b'")]
    {
        let config = |rule| format!("salt_version = '3008.4'\n{rule}[readers]\nhold = 0");
        let daemon = Daemon::start(&config(&*rule));
        daemon.process.await_stderr("no rule is in force");
        assert!(daemon.reactor()["reload_error"].as_str().unwrap().contains("line"));
        let mut reader = daemon.reader();
        daemon.reload(&config(good));
        daemon.run(&["fire", "a"]).expect(0);
        assert_eq!(reader.next_of("b").0, "b");
    }
}
