//! Reactions to other sites' events.

use serde_json::{Value, json};

use crate::rig::nats::Server;
use crate::rig::{Daemon, filler, until};
use crate::site;

fn reacting(server: &Server, name: &str, rule: &str, on: &str, fire: &str) -> Daemon {
    let rule = format!("[[reaction]]\nname = '{rule}'\non = '{on}'\nfire = {fire}");
    site(&server.url(), name, &format!("export = 'app/*'\nimport = 'app/*'\n{rule}"))
}

/// Returns the loops that each site has reported, and its runs, once nothing more happens.
fn run_away(sites: [Daemon; 2]) -> [(Vec<Value>, u64); 2] {
    let listeners = sites.each_ref().map(|it| it.subscribe(&["listen", "--json", "tagbus/loop"]));
    sites[0].run(&["fire", "app/ping"]).expect(0);
    until("a loop is reported", || listeners.iter().any(|it| !it.stdout().is_empty()));
    let mut before = [Value::Null, Value::Null];
    until("the sites are at rest", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        let now = sites.each_ref().map(|it| it.usage()["events"].take());
        std::mem::replace(&mut before, now.clone()) == now
    });
    [0, 1].map(|place| {
        let lines = listeners[place].stdout();
        let reports =
            lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["data"].take());
        let reports =
            Vec::from_iter(reports.map(|it| json!([it["rules"], it["limit"], it["root"]])));
        assert_eq!(sites[place].process.stderr().matches("stopped a loop").count(), reports.len());
        (reports, sites[place].reactor()["totals"]["done"].as_u64().unwrap())
    })
}

#[test]
fn a_cycle_through_two_sites_is_stopped_at_its_depth_and_named() {
    let server = Server::start("");
    let watcher = reacting(&server, "north", "watch", "app/*", "'seen'");
    let [east, west] = run_away([
        reacting(&server, "east", "there", "app/ping", "'app/pong'"),
        reacting(&server, "west", "back", "app/pong", "'app/ping'"),
    ]);
    assert_eq!(east, (vec![json!([["there", "back@west"], "max_depth", "app/ping"])], 16));
    assert_eq!(west, (vec![], 16));
    assert_eq!(watcher.reactor_when(|stats| stats["totals"]["done"] == 33)["loops"], 0);
}

#[test]
fn a_cycle_that_doubles_at_each_site_is_stopped_at_its_total() {
    let server = Server::start("");
    let sites = run_away([
        reacting(&server, "east", "there", "app/ping*", "['app/pong/1', 'app/pong/2']"),
        reacting(&server, "west", "back", "app/pong*", "['app/ping/1', 'app/ping/2']"),
    ]);
    for (reports, runs) in sites {
        assert!(runs <= 1010 && reports.len() <= 1, "{runs} {reports:?}");
        assert!(reports.iter().all(|report| report[1] == "max_total"), "{reports:?}");
    }
}

#[test]
fn one_reaction_to_each_of_many_events_of_one_chain_is_no_loop() {
    let server = Server::start("");
    let tags = json!(Vec::from_iter((0..100).map(|it| format!("app/each/{it}")))).to_string();
    let spread =
        format!("{:?}\n[[reaction]]\nname = 'spread'\non = 'go'\nfire = {tags}", ["go"; 30]);
    let west = reacting(&server, "west", "answer", "app/each/*", "'seen'\nqueue = 10000");
    let east = reacting(&server, "east", "first", "start", &spread);
    east.run(&["fire", "start"]).expect(0);
    assert_eq!(west.reactor_when(|stats| stats["totals"]["done"] == 3000)["loops"], 0);
}

#[test]
fn a_rule_can_ask_where_an_event_is_from() {
    let server = Server::start("");
    let west = reacting(&server, "west", "far", "app/*", "'from/{{ site }}'\nwhen = 'site'");
    let east = site(&server.url(), "east", "export = 'app/*'");
    let mut reader = west.reader();
    west.run(&["fire", "app/near"]).expect(0);
    east.writer().send_all([filler("app/far", 0, 0)]);
    assert_eq!(reader.next_of("from/*").0, "from/east");
    assert_eq!(west.reactor_when(|stats| stats["totals"]["done"] == 1)["totals"]["failed"], 0);
}
