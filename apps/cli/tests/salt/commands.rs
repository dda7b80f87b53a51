//! What `tagbus` must do against a real master, whichever publisher it has.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::lab::{Lab, MINIONS};
use crate::rig::until;

pub fn check(lab: &Lab) {
    check_events(lab);
    check_targets(lab);
    check_waiting(lab);
}

fn run(lab: &Lab, args: &[&str], code: i32) -> Vec<Value> {
    lab.run(&[&["tagbus", "run", "--json"], args].concat()).expect(code).json()
}

fn check_events(lab: &Lab) {
    let mut recorder = lab.start(&["tagbus", "record", "bus.bin", "--force"]);
    let mut listener = lab.start(&["tagbus", "listen", "--json", "many/*", "ready"]);
    let recorded = |pattern| lab.run(&["tagbus", "listen", "--from", "bus.bin", pattern]).stdout;
    let ready = format!("ready={}", recorder.id());
    until("both listen", || {
        lab.run(&["tagbus", "fire", "ready", &ready]).expect(0);
        listener.stdout().contains("ready")
            && recorded("ready").contains(&format!(":{}", recorder.id()))
    });

    let lines = (0..3000).map(|it| {
        format!("{}\n", json!({"tag": format!("many/{it}"), "data": {"pad": "x".repeat(if it % 1000 == 999 { 17_000 } else { it })}}))
    });
    std::fs::write(lab.path("many.jsonl"), String::from_iter(lines.rev())).unwrap();
    lab.run(&["tagbus", "fire", "--from", "many.jsonl"]).expect(0);
    listener.await_stdout("\"many/0\"");
    listener.signal(Signal::INT);
    let events = listener.finish().expect(130).json();
    let numbers = events
        .iter()
        .filter_map(|it| it["tag"].as_str()?.strip_prefix("many/")?.parse::<u32>().ok());
    assert!(numbers.eq((0..3000).rev()), "each comes once, in order");

    let wait =
        ["tagbus", "wait", "salt/job/*/ret/web-1", "--where", "fun=test.version", "--json", "--"];
    let waited =
        lab.run(&[&wait[..], &["tagbus", "run", "web-1", "test.version"]].concat()).expect(0);
    assert_eq!(waited.last_json()["data"]["return"], lab.release);

    until("the job is recorded", || recorded("salt/job/*/ret/*").contains("test.version"));
    recorder.signal(Signal::INT);
    recorder.finish().expect(0);
    let replayed = lab.run(&["tagbus", "replay", "bus.bin", "--json"]).expect(0).json();
    assert!(
        replayed
            .iter()
            .any(|job| job["fun"] == "test.version" && job["returned"] == json!(["web-1"]))
    );

    let stats = lab.run(&["tagbus", "stats", "--json", "--sample", "100ms"]).expect(0).last_json();
    assert!(stats["pools"]["waits"]["capacity"].is_u64());
}

fn check_targets(lab: &Lab) {
    for (target, returned) in [
        (&["*"][..], json!(MINIONS)),
        (&["-E", "w.b"], json!(["web-1"])),
        (&["-G", "role:db"], json!(["db-1"])),
        (&["-C", "G@role:web or db*"], json!(MINIONS)),
        (&["-N", "others"], json!(["db-1"])),
    ] {
        assert_eq!(
            run(lab, &[target, &["test.ping"]].concat(), 0).last().unwrap()["returned"],
            returned
        );
    }
    let echoed =
        &run(lab, &["web-1", "test.arg", "-1", "a: b", "on=[yes, 010]"], 0)[0]["data"]["return"];
    assert_eq!(
        (&echoed["args"], &echoed["kwargs"]["on"]),
        (&json!([-1, "a: b"]), &json!([true, 10]))
    );
    let both = run(lab, &["web-1", "test.ping,test.echo", ",", "hi"], 0);
    let run_together = run(lab, &["web-1", "test.echo,test.ping", "hi,"], 0);
    assert_eq!(run_together[0]["data"]["return"], both[0]["data"]["return"]);
    assert_eq!(both[0]["data"]["return"], json!({"test.ping": true, "test.echo": "hi"}));

    let failed = run(lab, &["-L", "web-1,ghost", "cmd.run", "exit 3"], 1).pop().unwrap();
    assert_eq!((&failed["failed"], &failed["missing"]), (&json!(["web-1"]), &json!(["ghost"])));
    lab.run(&["tagbus", "run", "ghost", "test.ping"]).expect(2).saying("no minion matches");

    let user = String::from_utf8(lab.command(&["id", "-un"]).output().unwrap().stdout).unwrap();
    std::fs::write(lab.path(&format!(".{}_key", user.trim())), "wrong").unwrap();
    lab.run(&["tagbus", "run", "*", "test.ping", "--cachedir", "."])
        .expect(2)
        .saying("the master refused the job: Authentication");
}

fn check_waiting(lab: &Lab) {
    // One is stopped, and the other works for longer than both timeouts together.
    lab.minions[0].signal(Signal::STOP);
    let slow = run(lab, &["*", "test.sleep", "8", "-t", "1", "--gather-job-timeout", "6"], 1)
        .pop()
        .unwrap();
    assert_eq!((&slow["returned"], &slow["missing"]), (&json!(["web-1"]), &json!(["db-1"])));

    let mut job = lab.start(&["tagbus", "run", "*", "test.ping", "-t", "1h"]);
    job.await_stdout("web-1");
    job.signal(Signal::INT);
    let said = job.finish().expect(130).stderr;
    let jid = said.split(' ').find(|word| word.len() == 20).unwrap();

    let mut gather = lab.start(&["tagbus", "gather", jid, "--minions", "db-1", "--json"]);
    // It shows any return for the job, so a stranger's tells when it is listening.
    until("it listens", || {
        lab.run(&["tagbus", "fire", &format!("salt/job/{jid}/ret/stranger")]).expect(0);
        gather.stdout().contains("stranger")
    });
    lab.minions[0].signal(Signal::CONT);
    assert_eq!(gather.finish().expect(0).last_json()["returned"], json!(["db-1"]));
}
