//! Chains of reactions: the ones that run away, and the honest ones.

use serde_json::{Value, json};

use crate::rig::{Daemon, filler, number_of};
use crate::{MIB, asking, pool, rule};

fn reaction(name: &str, on: &str, fire: &str) -> String {
    format!("[[reaction]]\nname = '{name}'\non = '{on}'\nfire = {fire}\n")
}

/// Starts a loop amid other traffic. Returns its one report, and the daemon's last stats.
fn run_away(rules: &str, first: Value) -> (Value, Value) {
    const OTHERS: u64 = 2000;
    let others = reaction("bystander", "other", "'answer'\ndata = { n = '{{ data.n }}' }");
    let daemon = Daemon::start(&format!(
        "{rules}{others}[[schedule]]\nname = 'timer'\nevery = '20ms'\nfire = 'tick'"
    ));
    let (mut reader, mut writer, before) =
        (daemon.reader(), daemon.writer(), daemon.process.peak_anonymous_memory());
    writer.send("ping/start", first);
    writer.send_all((0..OTHERS).map(|n| filler("other", n, 10)));
    let (mut next, mut ticks, mut reports) = ([0, 0], 0, Vec::new());
    while next != [OTHERS; 2] || ticks < 5 || reports.is_empty() {
        let event = reader.next();
        match event.tag() {
            tag @ ("other" | "answer") => {
                let next = &mut next[usize::from(tag == "answer")];
                assert_eq!(number_of(&event, "n"), std::mem::replace(next, *next + 1));
            }
            "tick" => ticks += 1,
            "tagbus/loop" => reports.push(json!(event.payload())),
            tag => assert_ne!(tag, "tagbus/lost"),
        }
    }
    let stats = daemon.reactor_when(|it| {
        it["pools"]["held_bytes"]["used"] == 0 && it["pools"]["events"]["used"] == 0
    });
    daemon.process.await_stderr("stopped a");
    let log = daemon.process.stderr();
    assert_eq!(
        (reports.len(), &stats["loops"], log.matches("stopped a").count()),
        (1, &json!(1), 1)
    );
    let names = Vec::from_iter(
        reports[0]["rules"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()),
    );
    assert!(log.contains(&format!("rules={:?}", names.join(", "))), "{log}");
    assert!(daemon.process.peak_anonymous_memory() < before + 16 * MIB);
    (reports.remove(0), stats)
}

#[test]
fn the_smallest_rule_is_stopped_at_its_depth() {
    let (report, stats) = run_away(&reaction("again", "ping/*", "'ping/again'"), json!({}));
    let expected = json!({"rules": ["again"], "cycle": true, "limit": "max_depth", "max": 32, "root": "ping/start", "_stamp": report["_stamp"]});
    assert_eq!((report, &rule(&stats, "again")["done"]), (expected, &json!(32)));
}

#[test]
fn a_rule_that_triggers_itself_twice_is_stopped_and_one_that_watches_sees_it_all() {
    let rules = reaction("twice", "ping/*", "['ping/a', 'ping/b']")
        + &reaction("watch", "ping/*", "'seen'");
    let (report, stats) = run_away(&rules, json!({}));
    assert_eq!([&report["rules"], &report["limit"]], [&json!(["twice"]), &json!("max_total")]);
    let [twice, watch] =
        ["twice", "watch"].map(|name| rule(&stats, name)["done"].as_u64().unwrap());
    assert!((990..=1000).contains(&twice), "{stats}");
    assert_eq!(watch, 1 + 2 * twice);
}

#[test]
fn a_cycle_of_two_rules_is_named_without_the_rule_that_led_into_it() {
    let rules = [("lead", "ping/start", "'a'"), ("there", "a", "'b'"), ("back", "b", "'a'")];
    let (report, _) =
        run_away(&rules.map(|(name, on, fire)| reaction(name, on, fire)).concat(), json!({}));
    assert_eq!(report["rules"], json!(["there", "back"]));
}

#[test]
fn a_cycle_through_a_worker_is_stopped() {
    let rule = "[[reaction]]\nname = 'ask'\non = 'ping/*'\nworker = 'pool'\ndata = { answer = { fire = ['ping/a', 'ping/b'] } }\n";
    assert_eq!(run_away(&(rule.to_owned() + &pool("")), json!({})).0["rules"], json!(["ask"]));
}

#[test]
fn a_cycle_through_the_reports_is_stopped_and_its_own_report_starts_no_other() {
    let rules = reaction("echo", "tagbus/reaction/[el]*", "'x'")
        .replace("on = 'tagbus/reaction/[el]*'", "on = ['tagbus/reaction/[el]*', 'tagbus/loop']")
        + &reaction("lead", "ping/start", "'y'")
        + &reaction("alarm", "tagbus/loop", "'z'")
        + &reaction("page", "z", "'paged'");
    let (report, stats) = run_away(&rules, json!({}));
    assert_eq!([&report["rules"], &rule(&stats, "page")["done"]], [&json!(["echo"]), &json!(1)]);
}

#[test]
fn a_chain_with_no_cycle_has_its_limit_too() {
    let steps = (0..9)
        .map(|n| reaction(&format!("s{n}"), &format!("step/{n}"), &format!("'step/{}'", n + 1)));
    let rules =
        steps.collect::<String>().replace("step/0", "ping/start") + "[reactor]\nmax_depth = 3\n";
    let (report, _) = run_away(&rules, json!({}));
    assert_eq!(
        [&report["rules"], &report["cycle"]],
        [&json!(["s0", "s1", "s2", "s3"]), &json!(false)]
    );
}

#[test]
fn an_honest_chain_is_delivered() {
    let daemon = Daemon::start(&reaction("step", "step/1", "'step/2'"));
    let fire = [env!("CARGO_BIN_EXE_tagbus"), "fire", "step/1"];
    daemon.run(&[&["wait", "step/2", "--"][..], &fire].concat()).expect(0);
    assert_eq!(daemon.reactor()["loops"], 0);
}

#[test]
fn one_reaction_to_each_of_100_000_returns_is_no_loop_and_none_is_dropped() {
    let daemon =
        Daemon::start(&(reaction("each", "ret/*", "'seen'") + &reaction("next", "seen", "'last'")));
    daemon.writer().send_all((0..100_000).map(|n| filler("ret/a", n, 0)));
    let stats =
        daemon.reactor_when(|it| it["totals"]["done"] == 200_000 || it["totals"]["dropped"] != 0);
    assert_eq!([&stats["totals"]["dropped"], &stats["loops"]], [0, 0]);
}

#[test]
fn nor_is_one_to_each_event_of_a_workers_answer() {
    let daemon = Daemon::start(&(asking("", "") + &reaction("each", "part", "'seen'")));
    daemon.writer().send("ask/a", json!({"answer": {"fire": vec!["part"; 5000]}}));
    let stats = daemon.reactor_when(|it| it["totals"]["done"] == 5001 || it["loops"] != 0);
    assert_eq!(stats["loops"], 0);
}

#[test]
fn many_rules_that_all_trigger_each_other_are_stopped_together() {
    let rules =
        String::from_iter((0..12).map(|n| reaction(&format!("r{n}"), "ping/*", "'ping/again'")));
    let (report, stats) = run_away(&rules, json!({}));
    let runs: u64 = (0..12).map(|n| rule(&stats, &format!("r{n}"))["done"].as_u64().unwrap()).sum();
    assert!(runs < 1500 && report["cycle"] == true, "{runs}, {report}");
}

#[test]
fn a_chain_that_only_fans_out_is_stopped_whole_even_after_a_worker() {
    let step = |n: u8| {
        reaction(
            &format!("s{n}"),
            &format!("step/{n}"),
            &json!(vec![format!("step/{}", n + 1); 20]).to_string(),
        )
    };
    let worker = "[[reaction]]\nname = 'ask'\non = 'ping/start'\nworker = 'pool'\ndata.answer.fire = 'step/0'\n";
    for lead in [reaction("lead", "ping/start", "'step/0'"), worker.to_owned() + &pool("")] {
        let (report, stats) = run_away(&(lead + &String::from_iter((0..4).map(step))), json!({}));
        let runs: u64 =
            (0..4).map(|n| rule(&stats, &format!("s{n}"))["done"].as_u64().unwrap()).sum();
        assert!((999..=1000).contains(&runs) && report["cycle"] == false, "{runs}, {report}");
    }
}

#[test]
fn a_run_that_fires_many_events_lets_a_reader_with_a_small_backlog_keep_up() {
    let tags = Vec::from_iter((0..100).map(|n| format!("out/{n}")));
    let rule = reaction("many", "in", &json!(tags).to_string());
    let daemon = Daemon::start(&format!("{rule}[[client]]\ncommand = '*'\nbacklog = '8KiB'"));
    let mut reader = daemon.reader();
    daemon.writer().send("in", json!({}));
    assert_eq!(reader.next().tag(), "in");
    tags.iter().for_each(|tag| assert_eq!(reader.next().tag(), tag));
}
