//! `tagbus replay --config`, which also shows exactly how a job is filled in.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Finished, Process, tagbus};

fn replay(config: &str, events: &[Value], flags: &[&str]) -> Finished {
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("rules.toml"), config).unwrap();
    std::fs::write(
        dir.path().join("events"),
        String::from_iter(events.iter().map(|it| format!("{it}\n"))),
    )
    .unwrap();
    let mut command = tagbus(dir.path(), &["replay", "events", "--config", "rules.toml"]);
    let finished = Process::start(command.args(flags).current_dir(&dir)).finish();
    assert_eq!(std::fs::read_dir(&dir).unwrap().count(), 2, "it has run nothing");
    finished
}

fn at(time: &str, tag: &str) -> Value {
    json!({"tag": tag, "data": {"id": "web-1", "_stamp": format!("2026-01-01T{time}")}})
}

#[test]
fn it_shows_what_each_rule_would_have_done_and_when() {
    let config = "
        [[reaction]]\nname = 'quiet'\non = 'a'\ndebounce = '10s'\nfire = 'b'
        [[reaction]]\nname = 'job'\non = 'b'\nrate = '1/m'\nrun = 'state.apply'\ntarget = '*'
        [[schedule]]\nname = 'noon'\ncron = '0 13 * * *'\ntimezone = 'Europe/Berlin'\nworker = 'w'
        [[schedule]]\nname = 'often'\nminutes = 1\nsplay = { start = 5, end = 5 }\nfire = 'c'
        [[worker]]\nname = 'w'\ncommand = 'touch ran'";
    let stray = json!({"tag": "x", "data": {"_stamp": "2031-01-01T00:00:00"}});
    let events =
        [at("11:59:10", "a"), at("11:59:15", "a"), stray, at("11:59:30", "a"), at("12:00:20", "x")];
    let steps = replay(config, &events, &["--json"]).expect(0).json();
    assert_eq!(steps[3]["details"]["data"]["_stamp"], "2026-01-01T12:00:00.000000");
    let steps = Vec::from_iter(
        steps
            .iter()
            .map(|it| format!("{} {} {}", it["at_s"], it["rule"], it["what"]).replace('"', "")),
    );
    assert_eq!(
        steps,
        [
            "15.0 quiet fire",
            "15.0 job run",
            "30.0 quiet fire",
            "50.0 noon worker",
            "65.0 often fire",
            "75.0 job run"
        ]
    );
    assert!(
        replay(config, &events, &[])
            .stdout
            .contains("15.000s  job  b  ->  run {\"function\":\"state.apply\"")
    );
}

#[test]
fn it_finds_a_loop() {
    let steps = replay(
        "[[reaction]]\nname = 'again'\non = 'ping/*'\nfire = 'ping/again'",
        &[at("00:00:00", "ping/a")],
        &["--json"],
    );
    let steps = steps.expect(1).json();
    assert_eq!(
        (steps.len(), &steps[32]["what"], &steps[32]["details"]["rules"]),
        (33, &json!("loop"), &json!(["again"]))
    );
}

/// The job for each value of `data.v`, or null where it is refused.
fn jobs(keys: &str, values: &[Value]) -> Vec<Value> {
    let events =
        Vec::from_iter(values.iter().map(|value| json!({"tag": "a", "data": {"v": value}})));
    let steps =
        replay(&format!("[[reaction]]\nname = 'r'\non = 'a'\n{keys}"), &events, &["--json"]).json();
    assert_eq!(steps.len(), values.len());
    steps
        .into_iter()
        .map(|mut step| if step["what"] == "run" { step["details"].take() } else { Value::Null })
        .collect()
}

#[test]
fn no_value_can_widen_a_target() {
    let wide =
        ["*", "web-?", "[a-z]", "a,b", "a b", "a or *", "", "a\n", "(a)", "10.0.0.0/8", "a|b"];
    let wide = [
        &wide.map(Value::from)[..],
        &[json!(null), json!(true), json!({"a": 1}), json!([["a"]]), json!(["a", "*"]), json!([])],
    ]
    .concat();
    for (kind, target, filled) in [
        ("glob", "{{ data.v }}", json!(["wéb-1.lan"])),
        ("glob", "{{ data.v }}*", json!(["wéb-1.lan*"])),
        ("list", "{{ data.v }}", json!(["wéb-1.lan"])),
        ("list", "a,{{ data.v }}", json!(["a", "wéb-1.lan"])),
        ("grain", "role:{{ data.v }}", json!(["role:wéb-1.lan"])),
        ("compound", "{{ data.v }} and E@a.*", json!(["wéb-1.lan and E@a.*"])),
    ] {
        let mut values = [&[json!("wéb-1.lan")][..], &wide].concat();
        values.extend(
            ["not", "N@all", "G@a:b"].map(Value::from).into_iter().filter(|_| kind == "compound"),
        );
        let jobs = jobs(
            &format!("run = 'test.ping'\ntarget = '{target}'\ntarget_type = '{kind}'"),
            &values,
        );
        assert!(
            jobs[0]["target"] == filled && jobs[1..].iter().all(Value::is_null),
            "{target}: {jobs:?}"
        );
    }
    let list = jobs(
        "run = 'test.ping'\ntarget = '{{ data.v }}'\ntarget_type = 'list'",
        &[json!(["a", "b"])],
    );
    assert_eq!(list[0]["target"], json!(["a", "b"]));
}

#[test]
fn no_value_can_add_an_argument_or_a_command() {
    let values = [
        json!("a: [b]"),
        json!(["a", "b"]),
        json!("runas=root"),
        json!({"__kwarg__": true, "a": 1}),
    ];
    let args = Vec::from_iter(
        jobs("run = 'test.arg'\ntarget = 'a'\nargs = '{{ data.v }}'", &values)
            .iter()
            .map(|it| it["args"].clone()),
    );
    assert_eq!(args, [json!(["a: [b]"]), json!([["a", "b"]]), Value::Null, Value::Null]);

    let command = |text: &str| {
        let jobs = jobs(
            &format!("run = 'cmd.run'\ntarget = 'a'\nargs = ['{text}']"),
            &[json!("/etc/a.conf"), json!("a; reboot")],
        );
        Vec::from_iter(jobs.iter().map(|it| it["args"][0].clone()))
    };
    assert_eq!(command("cat {{ data.v }}"), [json!("cat /etc/a.conf"), Value::Null]);
    assert_eq!(command("cat {{ data.v | quote }}"), ["cat /etc/a.conf", "cat 'a; reboot'"]);
    assert_eq!(command("cat {{ data.v | tojson }}")[1], Value::Null);
    assert_eq!(command(r#"cat {{ "%s" | quote | format(data.v) }}"#)[1], Value::Null);
    let shell = "run = 'cmd.run'\ntarget = 'a'\nargs = 'ls'\nkwargs.shell = '{{ data.v }}'";
    assert_eq!(jobs(shell, &[json!("sh -c x")]), [Value::Null]);
}

#[test]
fn a_missing_field_equals_nothing_and_is_neither_less_nor_greater() {
    let holds = [
        "data.v != 1",
        "not data.v.w",
        "data.v.w is not defined and 1 < 2",
        "data.v == 1 or data.n > 1",
        "data.v < 1 or data.n == 2",
        "data.v.w | default(0) < 1",
        "data.get('v', 0) < 1",
        "1 not in data.v",
        "data.text < 10 and data.text >= 5",
    ];
    let fails = [
        "data.v == 1",
        "data.text > 90",
        "data.null < 1",
        "data.v < 1",
        "data.v.w <= 1",
        "data.v > 1",
        "0 < data.v < 9",
        "data.v + 1 > 0",
        "data.v.startswith('a')",
        "1 in data.v",
        "data.list[3] < 1",
    ];
    let rule =
        |(n, when)| format!("[[reaction]]\nname = '{n}'\non = 'a'\nwhen = {when:?}\nfire = 'b'\n");
    let config = String::from_iter(holds.iter().chain(&fails).enumerate().map(rule));
    let steps = replay(
        &config,
        &[json!({"tag": "a", "data": {"n": 2, "list": [], "text": "5", "null": null}})],
        &["--json"],
    )
    .expect(0)
    .json();
    let mut fired = Vec::from_iter(
        steps.iter().map(|it| it["rule"].as_str().unwrap().parse::<usize>().unwrap()),
    );
    fired.sort_unstable();
    assert_eq!(fired, Vec::from_iter(0..holds.len()));
}

#[test]
fn cron_keeps_the_recordings_time_after_a_long_silence() {
    let on = |day: &str| json!({"tag": "x", "data": {"_stamp": format!("{day}:00:00")}});
    let events = ["2026-01-01T00", "2030-01-05T12", "2030-01-05T16"].map(on);
    let steps = replay(
        "[[schedule]]\nname = 's'\ncron = '0 15 * * *'\ntimezone = 'UTC'\nfire = 'a'",
        &events,
        &["--json"],
    )
    .json();
    let hours = steps
        .iter()
        .filter(|it| it["what"] == "fire")
        .map(|it| it["at_s"].as_f64().unwrap() / 3600.0);
    let (hours, year) = (Vec::from_iter(hours), 366.0 * 24.0);
    assert_eq!(hours[365..], [year - 9.0, year, year + 3.0]);
}

#[test]
fn a_value_that_is_missing_or_has_no_order_fails_the_run_unless_the_rule_provides_for_it() {
    let step = |keys: &str| {
        let event = json!({"tag": "a", "data": {"used": "5%"}});
        replay(&format!("[[reaction]]\nname = 'r'\non = 'a'\n{keys}"), &[event], &["--json"])
            .last_json()
    };
    for keys in [
        "fire = 'b'\nwhen = 'data.used > 90'",
        "fire = 'b'\ndebounce = 1\ndebounce_by = 'data.idd'",
        "fire = '{{ data.a ~ 1 }}'",
    ] {
        assert_eq!(step(keys)["what"], "failed", "{keys}");
    }
    assert_eq!(
        step("fire = '{{ data.a.b | default(1) }}{{ 2 if data.a }}{{ 3 if 1 < 2 }}'")["details"]["tag"],
        "13"
    );
    let state = "run = 'state.single'\ntarget = 'a'\nargs = 'cmd.run'\nkwargs.name = 'echo {{ data.used }}'";
    assert_eq!(step(state)["what"], "failed");
}

#[test]
fn a_recorded_event_keeps_its_site() {
    let config = "[[reaction]]\nname = 'own'\non = '*/x'\nwhen = 'not site'\nfire = 'b'";
    let from = |tag, site| json!({"tag": tag, "data": {}, "site": site});
    let events =
        [from("east/x", json!("east")), from("here/x", Value::Null), from("odd/x", json!([1]))];
    let steps = replay(config, &events, &["--json"]).expect(0).json();
    assert_eq!(Vec::from_iter(steps.iter().map(|step| &step["trigger"])), ["here/x", "odd/x"]);
}

#[test]
fn a_rule_cannot_fake_a_gap() {
    let config = "[[reaction]]\nname = 'r'\non = 'a'\nfire = 'tagbus/{{ data.id }}'";
    let event = json!({"tag": "a", "data": {"id": "lost"}});
    assert!(replay(config, &[event], &[]).expect(1).stdout.contains("tells its readers of a gap"));
}

#[test]
fn a_rule_can_match_topics() {
    let rule =
        |on| format!("[[reaction]]\nname = 'r'\non = '{on}'\nmatch_type = 'Topic'\nfire = 'x'");
    let events = ["home/hall/door", "home/hall/left/door"].map(|tag| at("12:00:00", tag));
    let steps = replay(&rule("home/+/door"), &events, &["--json"]).expect(0).json();
    assert!(steps.iter().map(|step| &step["trigger"]).eq([&json!("home/hall/door")]));
    assert!(
        replay(&rule("home/#/door"), &events, &[]).expect(2).stderr.contains("misplaced wildcard")
    );
}

#[test]
fn whether_a_field_may_be_missing_is_decided_by_the_expression_and_not_its_words() {
    for (expression, expected) in [
        ("'/srv/' ~ data.default_dir", None),
        ("'undefined ' ~ data.dir", None),
        ("data.dir if data.id", None),
        ("data.dir ~ ' if '", None),
        ("data.a.b | d('x')", Some("-x")),
        ("' else ' if data.dir", Some("-")),
        ("(data.id if data.dir is defined)", Some("-")),
    ] {
        let config =
            format!("[[reaction]]\nname = 'r'\non = 'a'\nfire = \"-{{{{ {expression} }}}}\"");
        let steps = replay(&config, &[at("00:00:00", "a")], &["--json"]).json();
        assert_eq!(steps[0]["details"]["tag"].as_str(), expected, "{expression}: {steps:?}");
    }
}
