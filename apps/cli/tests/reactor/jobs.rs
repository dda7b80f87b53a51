//! Jobs as actions, against a simulated master.

use serde_json::{Value, json};

use crate::rig::{Daemon, SimulatedMaster};

fn start(rules: &str) -> (Daemon, SimulatedMaster) {
    let daemon = Daemon::start_with("", |command| {
        command.env("SALT_MASTER_CONFIG", command.get_current_dir().unwrap().join("salt/master"));
    });
    let master = SimulatedMaster::start(&daemon, json!({}));
    master.state.lock().unwrap().takes_key = true;
    assert_eq!(daemon.reload(rules)["reload_error"], Value::Null);
    (daemon, master)
}

#[test]
fn a_job_is_filled_in_and_its_outcome_says_who_returned() {
    let (daemon, master) = start(
        "[[reaction]]\nname = 'j'\non = 'in'\nrun = 'test.arg'\ntarget = '{{ data.id }}'\ntimeout = '4s'\n\
         args = ['{{ data.n }}', 'n is {{ data.n }}']\nkwargs.pillar = { who = '{{ data.id }}' }\n\
         [[reaction]]\nname = 'k'\non = 'all'\nrun = 'test.ping'\ntarget = '*'\nwait = false",
    );
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    let mut outcome = |tag, id| {
        writer.send(tag, json!({"id": id, "n": 3}));
        reader.next_of("tagbus/*").1
    };
    let done = outcome("in", "web-1");
    assert_eq!([&done["outcome"], &done["job"]["returned"]], [&json!("done"), &json!(["web-1"])]);
    assert_eq!(
        master.last_load()["arg"],
        json!([3, "n is 3", {"__kwarg__": true, "pillar": {"who": "web-1"}}])
    );
    let silent = outcome("in", "web-9");
    assert_eq!(
        [&silent["outcome"], &silent["job"]["missing"]],
        [&json!("timeout"), &json!(["web-9"])]
    );
    assert!(silent["reason"].as_str().unwrap().ends_with(": web-9 did not return"));
    assert!(outcome("in", "db-1")["reason"].as_str().unwrap().contains("no minion matches"));
    assert!(
        outcome("in", "*")["reason"].as_str().unwrap().contains("could widen the job's target")
    );
    assert_eq!(master.last_load()["tgt"], "db-1");
    assert_eq!(outcome("all", "")["outcome"], "done");
    daemon.reactor_when(|it| {
        it["pools"]["scopes"]["used"] == 3 && it["pools"]["held_bytes"]["used"] == 0
    });
}

#[test]
fn a_cycle_through_returns_is_stopped_even_if_they_come_after_the_run_has_ended() {
    for wait in [true, false] {
        let (daemon, _master) = start(&format!(
            "[reactor]\nmax_total = 50\n[[reaction]]\nname = 'again'\non = ['start', 'salt/job/*/ret/*']\n\
             run = 'test.ping'\ntarget = 'web-[12]'\nwait = {wait}"
        ));
        let mut reader = daemon.reader();
        daemon.writer().send("start", json!({}));
        let (_, report) = reader.next_of("tagbus/loop");
        assert_eq!([&report["rules"], &report["root"]], [&json!(["again"]), &json!("start")]);
        let stats =
            daemon.reactor_when(|it| it["totals"]["stopped"] == 51 && it["totals"]["done"] == 50);
        assert_eq!(stats["loops"], 1);
    }
}

#[test]
fn a_reaction_to_each_return_of_a_rules_job_is_not_counted() {
    let (daemon, _master) = start(
        "[reactor]\nmax_total = 1\n[[reaction]]\nname = 'job'\non = 'start'\nrun = 'test.ping'\ntarget = 'web-[12]'\n\
         [[reaction]]\nname = 'each'\non = 'salt/job/*/ret/*'\nfire = 'seen'",
    );
    daemon.writer().send("start", json!({}));
    assert_eq!(daemon.reactor_when(|it| it["totals"]["done"] == 3 || it["loops"] != 0)["loops"], 0);
}

#[test]
fn arguments_that_are_nested_too_deep_fail_only_their_own_run() {
    let (daemon, _master) = start(
        "[[reaction]]\nname = 'j'\non = 'in'\nrun = 'test.arg'\ntarget = 'web-1'\nkwargs.pillar = '{{ data }}'",
    );
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    for (depth, expected) in [(128, "failed"), (127, "failed"), (100, "done")] {
        writer.send("in", (0..depth).fold(json!(1), |inner, _| json!({"a": inner})));
        assert_eq!(reader.next_of("tagbus/*").1["outcome"], expected, "{depth}");
    }
}

#[test]
fn a_job_rule_is_refused_for_a_transport_that_it_cannot_use() {
    let daemon = Daemon::start("");
    let _master = SimulatedMaster::start(&daemon, json!({"transport": "tcp"}));
    daemon.write("job.toml", "[[reaction]]\nname = 'j'\non = 'a'\nrun = 'test.ping'\ntarget = '*'");
    let mut check =
        daemon.command(&["daemon", "--check", "--attach", "-c", "salt", "--config", "job.toml"]);
    crate::rig::Process::start(check.current_dir(daemon.home.path()))
        .finish()
        .expect(2)
        .saying("only zeromq");
}

#[test]
fn a_return_that_the_reactor_has_no_room_for_is_not_missing() {
    let daemon = Daemon::start_with("[reactor]\nbudget = '1MiB'", |command| {
        command.env("SALT_MASTER_CONFIG", command.get_current_dir().unwrap().join("salt/master"));
    });
    let master = SimulatedMaster::start(&daemon, json!({}));
    master.state.lock().unwrap().takes_key = true;
    daemon.reload("[reactor]\nbudget = '1MiB'\n[[reaction]]\nname = 'j'\non = 'in'\nrun = 'test.ping'\ntarget = 'web-9'\ntimeout = '3s'");
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    writer.send("in", json!({}));
    let new = reader.next_of("salt/job/*/new").0;
    writer.send(
        &new.replace("new", "ret/web-9"),
        json!({"retcode": 0, "return": "x".repeat(2 << 20)}),
    );
    let job = reader.next_of("tagbus/*").1["job"].take();
    assert_eq!([&job["missing"], &job["unknown"]], [&json!([]), &json!(["web-9"])]);
}

#[test]
fn several_actions_run_in_order_until_one_fails() {
    let (daemon, master) = start(
        "[[reaction]]\nname = 'r'\non = 'in'\n[[reaction.action]]\nfire = 'first'\n\
         [[reaction.action]]\nrun = 'test.ping'\ntarget = '{{ data.id }}'\nret = ['a', 'b']\n[[reaction.action]]\nfire = 'last'",
    );
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    let mut tags_after = |data| {
        writer.send("in", data);
        let mut tags = Vec::new();
        while !tags.last().is_some_and(|tag: &String| tag.starts_with("tagbus/")) {
            tags.extend(Some(reader.next_of("*").0).filter(|tag| !tag.starts_with("salt/")));
        }
        tags.join(" ")
    };
    assert_eq!(tags_after(json!({"id": "web-1"})), "in first last tagbus/reaction/r/done");
    assert_eq!(master.last_load()["ret"], "a,b");
    assert_eq!(tags_after(json!({"id": "db-1"})), "in first tagbus/reaction/r/failed");
    // All are filled in before the first begins.
    assert_eq!(tags_after(json!({})), "in tagbus/reaction/r/failed");
}

#[test]
fn a_cycle_through_batches_or_runners_is_stopped() {
    for (on, action) in [
        ("salt/job/*/ret/*", "run = 'test.echo'\ntarget = 'web-[12]'\nbatch = '50%'"),
        ("salt/run/*/ret", "runner = 'test.arg'"),
    ] {
        let (daemon, _master) = start(&format!(
            "[reactor]\nmax_total = 20\n[[reaction]]\nname = 'again'\non = ['start', '{on}']\n{action}"
        ));
        let mut reader = daemon.reader();
        daemon.writer().send("start", json!({}));
        assert_eq!(reader.next_of("tagbus/loop").1["rules"], json!(["again"]));
        let stats =
            daemon.reactor_when(|it| it["totals"]["running"] == 0 && it["totals"]["queued"] == 0);
        assert_eq!([&stats["loops"], &stats["totals"]["done"]], [1, 20], "{stats}");
    }
}
