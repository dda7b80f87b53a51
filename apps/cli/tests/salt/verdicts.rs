//! Our verdicts beside `salt`'s, on a master that has `web-1` itself and `db-1` behind a syndic.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::api::start_gateway;
use crate::lab::Lab;
use crate::rig::until;

/// The syndic's own key is among the minions', and it runs no jobs.
const BOTH: &str = "'*-1'";
const FAILS_ON_DB: &str = "cmd.run 'test {{grains.role}} = web' template=jinja";

pub fn check(release: &'static str) {
    let settings = json!({
        "order_masters": true, "syndic_wait": 6, "timeout": 10, "sharedsecret": "sesame",
        "external_auth": {"sharedsecret": {"alice": [".*"]}},
    });
    let mut lab = Lab::new(release, settings);
    let _lower = lab.start_all_with_syndic();

    let (nobody, db) = (json!([]), json!(["db-1"]));
    for (job, failed) in [
        (format!("{BOTH} test.ping"), &nobody),
        (format!("{BOTH} {FAILS_ON_DB}"), &db),
        (format!("{BOTH} test.ping,test.retcode , 3"), &json!(["db-1", "web-1"])),
        (format!("-b 1 {BOTH} {FAILS_ON_DB}"), &db),
    ] {
        compare(&lab, &job, [failed, &nobody]);
    }
    let halted = replayed(&lab, &format!("salt -b 1 --failhard {BOTH} test.retcode 3"));
    assert_eq!(names(&halted, "failed").as_array().unwrap().len(), 1, "{halted:?}");
    for works in [true, false] {
        let jobs = replayed(
            &lab,
            &format!("salt-run state.orchestrate rollout 'pillar={{works: {works}}}'"),
        );
        assert!(
            jobs.iter()
                .any(|job| job["fun"] == "runner.state.orchestrate" && is_success(job) == works),
            "{jobs:?}"
        );
    }

    let started = lab
        .run(&["tagbus", "run", "--async", "--json", "web-1", "test.sleep", "3"])
        .expect(0)
        .last_json();
    lab.run(&["tagbus", "gather", started["jid"].as_str().unwrap(), "--minions", "web-1"])
        .expect(0);
    std::fs::write(lab.path("gateway.toml"), "").unwrap();
    let gateway = start_gateway(&lab);
    let ping = json!({"client": "local", "tgt": "*-1", "fun": "test.ping"});
    let answers = gateway.stranger.with_token(&gateway.log_in("alice")).post("/", ping).json();
    assert_eq!(answers, json!({"return": [{"db-1": true, "web-1": true}]}));

    lab.minions.remove(0);
    compare(&lab, &format!("{BOTH} test.ping"), [&nobody, &db]);
}

/// Has `tagbus run` and `salt` each run a job, and replays what the second has left on the bus.
fn compare(lab: &Lab, job: &str, expected @ [failed, missing]: [&Value; 2]) {
    let code = i32::from(*failed != json!([]) || *missing != json!([]));
    let ours = run(lab, &format!("tagbus run --json {job}")).expect(code).last_json();
    assert_eq!([&ours["failed"], &ours["missing"]], expected, "{job}: {ours}");
    let jobs = replayed(lab, &format!("salt {job}"));
    assert_eq!([&names(&jobs, "failed"), &names(&jobs, "missing")], expected, "{job}: {jobs:?}");
}

/// The jobs of a command of Salt's, which are all successes if and only if it exits with 0.
fn replayed(lab: &Lab, command: &str) -> Vec<Value> {
    _ = std::fs::remove_file(lab.path("job.bin"));
    let mut recorder = lab.start(&["tagbus", "record", "job.bin"]);
    let await_mark = |tag| {
        until("the recording is up to date", || {
            lab.run(&["tagbus", "fire", tag]).expect(0);
            !lab.run(&["tagbus", "listen", "--from", "job.bin", tag]).stdout.is_empty()
        });
    };
    await_mark("start");
    let salts = run(lab, command);
    await_mark("end");
    recorder.signal(Signal::INT);
    recorder.finish().expect(0);
    let mut jobs = lab.run(&["tagbus", "replay", "job.bin", "--json"]).json();
    jobs.retain(|job| job["announced"] == true && job["fun"] != "saltutil.find_job");
    assert_eq!(
        !jobs.is_empty() && jobs.iter().all(is_success),
        salts.code == 0,
        "{command}: {jobs:?} {}",
        salts.stdout
    );
    jobs
}

fn run(lab: &Lab, command: &str) -> crate::rig::Finished {
    lab.run(&Vec::from_iter(shlex::split(command).unwrap().iter().map(String::as_str)))
}

fn is_success(job: &Value) -> bool {
    job["complete"] == true && job["failed"] == json!([])
}

fn names(jobs: &[Value], list: &str) -> Value {
    jobs.iter().flat_map(|job| job[list].as_array().unwrap().clone()).collect()
}
