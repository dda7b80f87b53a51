//! The jobs that the status page is given, and their metrics.

use serde_json::{Value, json};

use crate::rig::{Gateway, Writer, until};
use crate::{start, start_with_master};

fn run(writer: &mut Writer, jid: &str, fun: &str, returns: &[(&str, Option<i32>)]) {
    let minions = Vec::from_iter(returns.iter().map(|it| it.0));
    writer.send(&format!("salt/job/{jid}/new"), json!({"fun": fun, "minions": minions}));
    for (id, retcode) in returns.iter().filter(|it| it.1.is_some()) {
        let states =
            json!({"test_|-a_|-a_|-nop": {"result": *retcode == Some(0), "comment": "said"}});
        writer.send(
            &format!("salt/job/{jid}/ret/{id}"),
            json!({"fun": fun, "retcode": retcode, "return": states}),
        );
    }
}

#[track_caller]
fn await_verdict(gateway: &Gateway, jid: &str, verdict: &str) -> Value {
    let mut job = Value::Null;
    until(&format!("the job {jid} has the verdict {verdict}"), || {
        job = gateway.admin.get(&format!("/ui/job?jid={jid}")).text().parse().unwrap();
        job["verdict"] == verdict
    });
    job
}

#[test]
fn a_failure_and_its_output_outlast_floods_of_successes_and_schedules() {
    let (daemon, gateway) = start("history = '16KiB'\njob_history = '64KiB'");
    let mut writer = daemon.writer();
    run(&mut writer, "bad", "state.apply", &[("a", Some(0)), ("b", Some(2))]);
    for number in 0..1000 {
        run(&mut writer, &format!("good-{number}"), "test.ping", &[("a", Some(0))]);
        writer.send(
            &format!("salt/job/chore-{number}/ret/a"),
            json!({"fun": "a.b", "schedule": "chore", "retcode": 1}),
        );
    }
    await_verdict(&gateway, "chore-999", "failed");
    assert_eq!(
        await_verdict(&gateway, "bad", "failed")["minions"],
        json!([["failed", 1, ["b"]], ["succeeded", 1, ["a"]]])
    );
    assert!(
        gateway
            .admin
            .get("/ui/return?jid=bad&minion=b")
            .json()
            .as_array()
            .unwrap()
            .contains(&json!(["failed", "     Comment: said"]))
    );
    gateway.admin.get("/ui/return?jid=bad&minion=a").refused(404, "jobs.lookup_jid");
    let all = gateway.admin.get("/ui/jobs").json();
    assert_eq!(
        [all["jobs"].as_array().unwrap().len() as u64, all["forgotten"].as_u64().unwrap()],
        [401, 1600]
    );
}

#[test]
fn a_silent_minion_is_awaited_then_missing_and_a_late_return_still_counts() {
    let (daemon, patient) = start("");
    let hasty = Gateway::on(&daemon, "job_timeout = '1s'");
    let mut writer = daemon.writer();
    run(&mut writer, "7", "test.sleep", &[("a", Some(0)), ("b", None)]);
    await_verdict(&hasty, "7", "missing");
    assert_eq!(await_verdict(&patient, "7", "running")["minions"][0], json!(["waiting", 1, ["b"]]));
    assert!(
        hasty
            .admin
            .get("/metrics")
            .text()
            .contains("tagbus_salt_missing_returns_total{function=\"test.sleep\"} 1\n")
    );
    (0..1100).for_each(|it| run(&mut writer, &format!("good-{it}"), "a.b", &[("a", Some(0))]));
    await_verdict(&hasty, "good-1099", "succeeded");
    writer.send("salt/job/7/ret/b", json!({"retcode": 0}));

    [&patient, &hasty].iter().for_each(|it| _ = await_verdict(it, "7", "succeeded"));
    // Nothing has announced this one.
    writer.send("salt/job/8/ret/a", json!({"retcode": 0}));
    await_verdict(&hasty, "8", "unknown");
}

#[test]
fn a_return_that_indents_would_make_huge_is_not_laid_out() {
    let (daemon, gateway) = start("");
    let deep = (0..100).fold(json!(vec![0; 50_000]), |inner, _| json!({"a": inner}));
    let states = json!({"test_|-a_|-a_|-nop": {"result": false, "changes": deep}});
    for (jid, returned) in [("1", states), ("2", deep)] {
        let data = json!({"retcode": 1, "return": returned});
        daemon.writer().send(&format!("salt/job/{jid}/ret/a"), data);
        await_verdict(&gateway, jid, "failed");
        let lines = gateway.admin.get(&format!("/ui/return?jid={jid}&minion=a")).text();
        assert!(lines.len() < 200 && lines.contains("too long to lay out"));
    }
}

#[test]
fn jobs_are_counted_by_a_limited_number_of_functions() {
    let (daemon, gateway) = start("");
    let mut writer = daemon.writer();
    run(&mut writer, "1", "state.apply", &[("a", Some(0)), ("b", Some(2))]);
    run(&mut writer, "2", "odd\"} 1\nname", &[("a", Some(0))]);
    (0..299)
        .for_each(|it| run(&mut writer, &format!("f{it}"), &format!("f.f{it}"), &[("a", Some(0))]));
    await_verdict(&gateway, "f298", "succeeded");
    let metrics = gateway.admin.get("/metrics").text();
    for line in [
        r#"tagbus_salt_jobs_total{function="state.apply",outcome="failed"} 1"#,
        r#"tagbus_salt_returns_total{function="state.apply",outcome="succeeded"} 1"#,
        r#"tagbus_salt_failed_states_total{function="state.apply"} 1"#,
        r#"tagbus_salt_jobs_total{function="other",outcome="succeeded"} 101"#,
    ] {
        assert!(metrics.lines().any(|it| it == line), "no {line} in {metrics}");
    }
}

#[test]
fn a_user_sees_a_job_whole_or_not_at_all() {
    let (daemon, _master, gateway) = start_with_master(json!({}), "events_follow_acl = true");
    let mut writer = daemon.writer();
    run(&mut writer, "earlier", "test.ping", &[("web-1", Some(0))]);
    await_verdict(&gateway, "earlier", "succeeded");
    let bob = gateway.stranger.with_token(&gateway.log_in("bob"));
    run(&mut writer, "wider", "test.ping", &[("web-1", Some(0)), ("db-1", Some(1))]);
    run(&mut writer, "own", "test.ping", &[("web-1", Some(0))]);
    await_verdict(&gateway, "own", "succeeded");
    let jobs = bob.get("/ui/jobs").json()["jobs"].take();
    assert_eq!(Vec::from_iter(jobs.as_array().unwrap().iter().map(|it| &it["jid"])), ["own"]);
    bob.get("/ui/return?jid=wider&minion=web-1").refused(404, "may not see");
}
