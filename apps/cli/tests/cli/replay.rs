use serde_json::{Value, json};

use crate::{capture, tagbus};

/// Each step is a second since the start, a tag under `salt/job/`, and the data.
fn replay(args: &[&str], steps: &[(u32, &str, Value)]) -> crate::Run {
    let line = |(second, tag, data): &(u32, &str, Value)| {
        let mut data = data.clone();
        data["_stamp"] = format!("2026-01-01T00:{:02}:{:02}", second / 60, second % 60).into();
        json!({"tag": format!("salt/job/{tag}"), "data": data}).to_string() + "\n"
    };
    tagbus(&[&["replay", "-", "--json"], args].concat(), steps.iter().map(line).collect::<String>())
}

fn new(minions: &[&str]) -> Value {
    json!({"fun": "test.ping", "minions": minions})
}

fn fields(run: &crate::Run, keys: &[&str]) -> Value {
    run.json()
        .iter()
        .map(|job| keys.iter().map(|key| job[key].clone()).collect::<Value>())
        .collect()
}

#[test]
fn every_capture_shows_who_failed_and_who_was_missing() {
    for name in
        ["3006.25.pub", "3006.29.pub", "3007.16.pub", "3008.4.pub", "3006.25.pull", "3008.4.pull"]
    {
        let run = tagbus(&["replay", "--json", &capture(&format!("{name}.bin"))], "");
        assert_eq!(run.code, 0, "{}", run.stderr);
        assert_eq!(
            run.stdout,
            tagbus(&["replay", "--json", &capture(&format!("{name}.jsonl"))], "").stdout
        );
        let jobs = run.json();
        let with = |key| -> Value {
            jobs.iter()
                .filter(|job| job[key] != json!([]))
                .map(|job| json!([job["fun"], job[key]]))
                .collect()
        };
        let missing = json!([
            ["test.echo", ["ghost-9"]],
            ["test.ping", ["edge-1"]],
            ["saltutil.find_job", ["edge-1"]]
        ]);
        assert_eq!(with("missing"), missing, "{name}");
        let failed = json!([
            ["cmd.run", ["web-1"]],
            ["no.such_function", ["db-1"]],
            ["state.apply", ["db-1"]]
        ]);
        assert_eq!(with("failed"), failed, "{name}");
        assert!(
            jobs.iter().any(|job| job["announced"] == false && job["returned"] == json!(["web-1"])),
            "{name}"
        );
    }
}

#[test]
fn the_table_has_the_jobs_and_shows_every_pool_given_back() {
    let run = tagbus(&["replay", &capture("3008.4.pub.bin")], "");
    let rows: Vec<Vec<_>> =
        run.stdout.lines().map(|line| line.split_whitespace().collect()).collect();
    assert!(rows.contains(&vec![
        "20261225073056434104",
        "test.ping",
        "2/3",
        "0",
        "1",
        "0.181s",
        "missing:",
        "edge-1"
    ]));
    let pools = &rows[rows.iter().position(|row| row.first() == Some(&"POOL")).unwrap() + 1..];
    assert!(pools[0][0] == "jobs" && pools[0][1] != "0" && pools[0][3] == "10000", "{pools:?}");
    assert!(pools.iter().all(|pool| pool[2] == "0"));
}

#[test]
fn the_timeout_runs_on_the_events_own_stamps() {
    let steps =
        [(0, "1/new", new(&["a", "b"])), (2, "1/ret/a", json!({})), (70, "1/ret/b", json!({}))];
    let keys = ["jid", "returned", "missing", "duration_s"];
    let run = replay(&[], &steps);
    assert_eq!(fields(&run, &keys), json!([["1", ["a"], ["b"], 2.0]]));
    assert!(run.stderr.contains("late returns: 1"));
    assert_eq!(
        fields(&replay(&["--timeout", "1m30s"], &steps), &keys),
        json!([["1", ["a", "b"], [], 70.0]])
    );
}

#[test]
fn duplicates_strangers_and_early_returns_each_find_their_place() {
    let steps = [
        (1, "1/ret/a", json!({"retcode": 1})),
        (0, "1/new", new(&["a", "b"])),
        (2, "1/ret/a", json!({})),
        (2, "1/ret/x", json!({})),
        (3, "1/ret/b", json!({})),
        (4, "1/ret/b", json!({})),
    ];
    let keys = ["announced", "expected", "returned", "failed", "unexpected"];
    assert_eq!(
        fields(&replay(&[], &steps), &keys),
        json!([[true, ["a", "b"], ["a", "b"], ["a"], ["x"]]])
    );
}

#[test]
fn returns_that_nothing_announced_are_jobs_of_their_own() {
    let scheduled = json!({"fun": "test.true", "schedule": "tock"});
    let steps = [
        (0, "nocache/ret/a", scheduled.clone()),
        (1, "nocache/ret/a", scheduled),
        (2, "7/ret/a", json!({"fun": "test.ping"})),
        (3, "7/ret/b", json!({"fun": "test.ping"})),
    ];
    let nocache = json!(["nocache", "test.true", ["a"], []]);
    let expected = json!([nocache, nocache, ["7", "test.ping", ["a", "b"], []]]);
    assert_eq!(fields(&replay(&[], &steps), &["jid", "fun", "returned", "missing"]), expected);
}

#[test]
fn time_goes_on_after_the_stamps_jump_back() {
    let steps = [
        (3000, "1/new", new(&["a"])),
        (0, "2/new", new(&["a"])),
        (1, "2/publish", json!({})),
        (61, "2/ret/a", json!({})),
    ];
    assert_eq!(
        fields(&replay(&[], &steps), &["jid", "missing"]),
        json!([["1", ["a"]], ["2", ["a"]]])
    );
}

#[test]
fn past_the_limit_on_open_jobs_the_oldest_is_given_up_and_not_called_missing() {
    let steps = ["1/new", "2/new", "3/new"].map(|tag| (0, tag, new(&["a"])));
    let run = replay(&["--max-jobs", "2"], &steps);
    let expected = json!([["1", [], ["a"]], ["2", ["a"], []], ["3", ["a"], []]]);
    assert_eq!(fields(&run, &["jid", "missing", "unknown"]), expected);
    assert!(run.code == 1 && run.stderr.contains("raise --max-jobs"));
}

#[test]
fn one_stray_stamp_does_not_time_a_job_out() {
    for stray in [0, 3599] {
        let steps = [
            (900, "1/new", new(&["a"])),
            (stray, "1/publish", json!({})),
            (901, "1/ret/a", json!({})),
        ];
        assert_eq!(fields(&replay(&[], &steps), &["returned", "missing"]), json!([[["a"], []]]));
    }
}

#[test]
fn a_stray_stamp_on_a_return_does_not_count_towards_the_duration() {
    let steps =
        [(0, "1/new", new(&["a", "b"])), (3599, "1/ret/a", json!({})), (2, "1/ret/b", json!({}))];
    assert_eq!(
        fields(&replay(&[], &steps), &["returned", "duration_s"]),
        json!([[["a", "b"], 2.0]])
    );
}

#[test]
fn unannounced_jobs_that_make_way_for_others_have_lost_nothing() {
    let run = replay(&["--max-jobs", "1"], &["1/ret/a", "2/ret/a"].map(|tag| (0, tag, json!({}))));
    assert_eq!((run.code, fields(&run, &["returned"])), (0, json!([[["a"]], [["a"]]])));
}

#[test]
fn a_recorded_gap_makes_the_silent_of_open_jobs_unknown() {
    let new = |jid| format!(r#"{{"tag": "salt/job/{jid}/new", "data": {{"minions": ["a"]}}}}"#);
    let input =
        [new(1), r#"{"tag": "tagbus/lost", "data": {"count": 3}}"#.into(), new(2)].join("\n");
    let run = tagbus(&["replay", "--json", "-"], input);
    let jobs = run.json();
    assert_eq!([&jobs[0]["unknown"], &jobs[1]["missing"]], [&serde_json::json!(["a"]); 2]);
    assert!(run.code == 0 && run.stderr.contains("gaps in the recording: 1"));
}

#[test]
fn a_job_behind_a_syndic_has_the_syndics_minions() {
    let jobs = tagbus(&["replay", "-", "--json"], crate::file("syndic.jsonl")).json();
    assert_eq!(
        [&jobs[0]["failed"], &jobs[0]["missing"], &jobs[0]["complete"]],
        [&json!(["a"]), &json!(["b"]), &json!(false)]
    );
}

#[test]
fn a_job_whose_roster_was_trimmed_is_not_complete() {
    let jobs = tagbus(&["replay", "-", "--json"], crate::file("trimmed.jsonl")).json();
    assert_eq!([&jobs[0]["roster_known"], &jobs[0]["complete"]], [false, false]);
}

#[test]
fn a_stamp_that_is_no_time_is_named() {
    let run =
        tagbus(&["replay", "-"], r#"{"tag": "salt/job/1/new", "data": {"_stamp": "28/02/2026"}}"#);
    assert!(
        run.stderr.contains("line 1: the _stamp \"28/02/2026\" is not a time"),
        "{}",
        run.stderr
    );
}
