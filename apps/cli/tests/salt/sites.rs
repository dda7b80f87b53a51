//! Two masters of different releases, each with a minion, joined through NATS.

use serde_json::{Value, json};

use crate::api::start_gateway;
use crate::lab::Lab;
use crate::rig::nats::Server;
use crate::rig::{Process, until};
use crate::tools::{salt, watch_events};

/// One half of a loop that goes through a job at one site, and its return at the other.
const EAST: &str = "
[reactor]\nmax_depth = 6
[[reaction]]\nname = 'ask'\non = 'test/again'\nrun = 'test.echo'\ntarget = 'web-1'\nargs = ['loop']";
const WEST: &str = "
[[reaction]]\nname = 'repeat'\non = 'salt/job/*/ret/*'\nwhen = \"data.return == 'loop'\"\nfire = 'test/again'";

fn start(release: &'static str, [site, minion, rules]: [&str; 3], url: &str) -> (Lab, Process) {
    let mut lab = Lab::new(release, json!({}));
    std::fs::write(lab.path("rules.toml"), rules).unwrap();
    let flags =
        ["--config", "rules.toml", "--nats", url, "--site", site, "--export", "*", "--import", "*"];
    let daemon = lab.start_daemon(&lab.set_up(), &flags);
    lab.start_master();
    lab.minions.push(lab.start_minion(minion));
    (lab, daemon)
}

#[test]
fn a_job_on_one_master_is_seen_at_the_other_whose_own_tools_take_no_notice() {
    let server = Server::start("");
    let (east, _east_daemon) = start("3006.29", ["east", "web-1", EAST], &server.url());
    let (west, _west_daemon) = start("3008.4", ["west", "db-1", WEST], &server.url());
    east.await_answer("web-1");
    west.await_answer("db-1");
    std::fs::write(west.path("gateway.toml"), "").unwrap();
    let gateway = start_gateway(&west);
    gateway.await_health(200);
    let mut stream = gateway.admin.events("/events?tag=test/knock");
    let listener = west.start(&["tagbus", "listen", "--history", "--json"]);
    let salts_view = watch_events(&west);

    // Both masters' reactors would answer this knock, with a job for the minion that is west's.
    let knock = salt(&east, &["*", "event.send", "test/knock", "word=afar"]);
    assert_eq!(knock, json!({"web-1": true}));
    let mut returned = None;
    until("the return is seen", || {
        let lines = listener.stdout();
        let mut events = lines.lines().flat_map(serde_json::from_str::<Value>);
        returned =
            events.find(|it| it["data"]["fun"] == "event.send" && it["data"]["return"] == true);
        returned.is_some()
    });
    let returned = returned.unwrap();
    let jid = returned["data"]["jid"].as_str().unwrap();
    assert_eq!(
        [&returned["tag"], &returned["site"]],
        [&format!("salt/job/{jid}/ret/web-1"), "east"]
    );
    assert_eq!(stream.event().json()["site"], "east");
    let gathered = gateway.admin.get(&format!("/gather?jid={jid}")).json();
    assert_eq!([&gathered["returned"], &gathered["complete"]], [&json!(["web-1"]), &json!(true)]);

    assert_eq!(salt(&west, &["*", "event.send", "test/knock", "word=near"]), json!({"db-1": true}));
    salts_view.await_stdout("\"return\": \"near\"");
    let jobs = west.run(&["salt-run", "jobs.list_jobs"]).expect(0).stdout;
    assert!(jobs.contains("near"), "{jobs}");
    for seen in [jobs, salts_view.stdout()] {
        assert!(!["afar", jid].iter().any(|it| seen.contains(it)), "{seen}");
    }

    let wait = ["tagbus", "wait", "--json", "tagbus/loop", "--", "tagbus", "fire", "test/again"];
    let stop = west.run(&wait).expect(0).last_json();
    assert_eq!(
        [&stop["site"], &stop["data"]["rules"]],
        [&json!("east"), &json!(["ask", "repeat@west"])]
    );
}
