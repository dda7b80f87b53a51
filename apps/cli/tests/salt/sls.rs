//! The same reactor files under Salt's reactor, and then under the daemon.

use std::fs;

use serde_json::{Value, json};

use crate::lab::{FILES, Lab};
use crate::rig::until;

/// Each is the name of a file, and the end of a tag.
const CASES: [&str; 11] = [
    "positional",
    "named",
    "state",
    "python",
    "functions",
    "each",
    "unless",
    "runner",
    "send",
    "orchestrate",
    "wheel",
];
/// 10 jobs with 11 returns, 4 runners with theirs, a wheel function with its own, and two events.
const PUBLISHED: usize = 10 + 11 + 8 + 2 + 2;

fn reactor() -> Value {
    let file = |name: &str| format!("{FILES}/reactor/{name}.sls");
    let others = [
        json!({"passed/*": "salt://reactor/positional.sls"}),
        json!({"case/tw?": [file("positional"), file("broken")]}),
        json!({"case/t[w]o": [file("repl*")]}),
        json!({"salt/run/*/ret": [file("own_events")]}),
    ];
    CASES.iter().map(|case| json!({format!("case/{case}"): [file(case)]})).chain(others).collect()
}

/// What an event says that does not depend on when or by whom it was published.
fn essence(event: &Value) -> Option<String> {
    let (tag, data) = (Vec::from_iter(event["tag"].as_str()?.split('/')), &event["data"]);
    let keys: &[&str] = match tag[..] {
        // The daemon follows its jobs, and asks after a slow one.
        _ if data["fun"] == "saltutil.find_job" => return None,

        ["salt", "job", _, "new"] => &["fun", "arg", "tgt", "tgt_type"],
        ["salt", "job", _, "ret", _] if data["fun"] == "state.apply" => &["fun", "id", "retcode"],
        ["salt", "job", _, "ret", _] => &["fun", "id", "return", "metadata"],
        // Before 3008, a wheel function that comes by the master's port is announced once more, without these.
        ["salt", "run" | "wheel", _, "new" | "ret"] if data["fun_args"].is_array() => {
            &["fun", "fun_args", "success"]
        }
        ["salt", "key"] | ["passed", _] => &["id", "act"],
        _ => return None,
    };
    let mut fields = Value::from_iter(keys.iter().map(|&key| (key, data[key].clone())));
    // The runner `event.send` puts a stamp into its own argument.
    fields.pointer_mut("/fun_args/0/data/_stamp").map(Value::take);
    // Salt leaves a list of minions as it was typed.
    if let Some(ids) = fields["tgt"].as_array() {
        fields["tgt"] = Vec::from_iter(ids.iter().filter_map(Value::as_str)).join(",").into();
    }
    Some(format!("{} {fields}", tag[1]))
}

fn published(lab: &Lab) -> Vec<String> {
    let keys = lab.path("master/etc/salt/pki/master");
    fs::copy(keys.join("minions/web-1"), keys.join("minions_pre/stranger")).unwrap();
    let listener = lab.start(&["tagbus", "listen", "--json"]);
    until("it listens", || {
        lab.run(&["tagbus", "fire", "ready"]).code == 0 && listener.stdout().contains("ready")
    });
    lab.run(&["tagbus", "fire", "--from", "cases.jsonl"]).expect(0);
    let (mut events, start) = (Vec::new(), std::time::Instant::now());
    until("all has been published", || {
        events = Vec::from_iter(
            listener.stdout().lines().filter_map(|line| essence(&line.parse().ok()?)),
        );
        events.len() >= PUBLISHED || start.elapsed() > crate::rig::PATIENCE / 4 * 3
    });
    events.sort();
    events
}

fn check(release: &'static str) {
    let mut lab = Lab::new(release, json!({}));
    lab.include("master", json!({"reactor": reactor()}));
    let case = |case: &&str| {
        format!(
            "{}\n",
            json!({"tag": format!("case/{case}"), "data": {"id": "web-1", "numbers": [3, 5, 8]}})
        )
    };
    fs::write(lab.path("cases.jsonl"), String::from_iter(CASES.iter().chain(&["two"]).map(case)))
        .unwrap();
    fs::write(
        lab.path("rules.toml"),
        format!("[salt_reactor]\nmax_requests = 10\n{}", crate::actions::RULES),
    )
    .unwrap();
    let daemon = lab.start(&["tagbus", "daemon", "--attach", "--config", "rules.toml"]);
    lab.start_all();
    daemon.await_stderr("attached");
    let stats = |lab: &Lab| {
        lab.run(&["tagbus", "stats", "--json", "--sample", "10ms"]).expect(0).last_json()["reactor"]
            .take()
    };
    let is_left_to_salt = |lab: &Lab, skipped: u64| {
        until("the daemon has left the events to Salt", || {
            stats(lab)["totals"]["skipped"].as_u64() >= Some(skipped)
        });
    };
    until("Salt's reactor listens", || {
        lab.run(&[
            "tagbus",
            "wait",
            "salt/job/*/ret/db-1",
            "--timeout",
            "5",
            "--",
            "tagbus",
            "fire",
            "passed/first",
            "id=db-1",
        ])
        .code
            == 0
    });

    let salts = published(&lab);
    assert_eq!(salts.len(), PUBLISHED, "{salts:#?}");
    is_left_to_salt(&lab, 14);
    // The files are written, but the master that is running has not read them.
    let plan = lab
        .run(&[
            "tagbus",
            "setup",
            "--attach",
            "--write",
            "--unit-dir",
            ".",
            "--config",
            "rules.toml",
            "--json",
        ])
        .expect(0)
        .last_json();
    let skipped = stats(&lab)["totals"]["skipped"].as_u64().unwrap();
    lab.run(&["tagbus", "fire", "case/unless", "id=web-1"]).expect(0);
    is_left_to_salt(&lab, skipped + 1);
    assert_eq!(stats(&lab)["workers"][0]["requests"], 0);

    lab.stop_all();
    lab.start_all();
    daemon.await_stderr("reconnected");
    assert_eq!(published(&lab), salts);
    until("each run has ended", || stats(&lab)["totals"]["running"] == 0);
    let stats = stats(&lab);
    assert_eq!(
        [&stats["totals"]["done"], &stats["totals"]["failed"], &stats["workers"][0]["replaced"]],
        [12, 1, 1],
        "{stats}"
    );
    daemon.await_stderr("broken.sls");

    let steps = lab
        .run(&["tagbus", "replay", "cases.jsonl", "--config", "rules.toml", "--json"])
        .expect(1)
        .json();
    let count = |what: &str| steps.iter().filter(|step| step["what"] == what).count();
    assert_eq!(["run", "runner", "wheel", "failed"].map(count), [9, 4, 1, 1], "{steps:?}");

    crate::actions::check(&lab);
    lab.run(&["sh", "-c", plan["switch_back"][0].as_str().unwrap()]).expect(0);
    assert!(
        tagbus_salt::internal::MasterConfig::find(Some(&lab.path("master"))).unwrap().has_reactor()
    );
}

#[test]
fn files_act_as_under_salts_reactor_on_3006_29() {
    check("3006.29");
}

#[test]
fn files_act_as_under_salts_reactor_on_3008_4() {
    check("3008.4");
}
