//! Bursts, costly expressions and huge events.

use serde_json::{Value, json};

use crate::rig::{Daemon, event, filler, number_of};
use crate::{MIB, rule};

fn reaction(name: &str, rest: &str) -> String {
    format!("[[reaction]]\nname = '{name}'\non = '{name}'\n{rest}\n")
}

#[test]
fn rules_that_only_fire_drop_nothing_when_their_queues_or_the_budgets_are_full() {
    for (settings, each, count, len) in [
        ("", "", 30_000, 0),
        ("budget = '4MiB'\n[reactor]\nbudget = '2MiB'\n", "data = '{{ data }}'", 3000, 2000),
        ("", "queue = 1\nwhen = '(data.pad ~ \"x\") * 2'", 500, 0),
    ] {
        let fire = |n| format!("[[reaction]]\nname = 'r{n}'\non = 'ret'\nfire = 'seen'\n{each}\n");
        let daemon = Daemon::start(&format!("{settings}{}", String::from_iter((0..10).map(fire))));
        daemon.writer().send_all((0..count).map(|n| filler("ret", n, len)));
        let stats = daemon
            .reactor_when(|it| it["totals"]["done"] == 10 * count || it["totals"]["dropped"] != 0);
        assert_eq!(stats["totals"]["dropped"], 0, "{each}");
    }
}

#[test]
fn an_expression_past_a_limit_fails_only_its_own_run() {
    let cases = [
        ("data.s | indent(data.n)", "of memory"),
        ("[1] | slice(data.n) | list", "of memory"),
        ("data.t | replace('x', data.t) | length", "of memory"),
        ("data.s | indent(data.n // 100000)", "larger than the limit"),
        ("data.list | select('in', data.other) | list", "limit of 2s"),
    ];
    let costly = |(n, (source, _)): (usize, &(&str, &str))| {
        reaction(&format!("r{n}"), &format!("fire = 'out'\ndata.value = \"{{{{ {source} }}}}\""))
    };
    let daemon = Daemon::start(&String::from_iter(cases.iter().enumerate().map(costly)));
    let (mut reader, mut writer, before) =
        (daemon.reader(), daemon.writer(), daemon.process.peak_anonymous_memory());
    let [list, other] = [0, 1].map(|it| vec![it; 60_000]);
    let data = json!({"s": "a\nb", "n": 1_000_000_000_000u64, "t": "x".repeat(100_000), "list": list, "other": other});
    for (n, (source, limit)) in cases.iter().enumerate() {
        writer.send(&format!("r{n}"), data.clone());
        let (tag, outcome) = reader.next_of("tagbus/reaction/*");
        assert!(
            tag.ends_with("failed") && outcome["reason"].as_str().unwrap().contains(limit),
            "{source}: {outcome}"
        );
    }
    writer.send("r0", json!({"s": "a\nb", "n": 2}));
    assert_eq!(reader.next_of("out").1["value"], "a\n  b");
    assert!(daemon.process.peak_anonymous_memory() < before + 16 * MIB);
}

#[test]
fn a_rule_with_a_slow_condition_drops_its_own_events_and_the_other_rules_go_on() {
    let slow =
        reaction("slow", "when = \"data.list | select('in', data.other) | list\"\nfire = 'never'");
    let daemon = Daemon::start(&format!(
        "{slow}{}[reactor]\nbudget = '4MiB'",
        reaction("quick", "fire = 'answer'")
    ));
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    writer.send_all(vec![
        event("slow", json!({"list": vec![0; 30_000], "other": vec![1; 30_000]}));
        100
    ]);
    writer.send("quick", json!({}));
    reader.next_of("answer");
    let stats = daemon.reactor();
    assert!(rule(&stats, "slow")["dropped"].as_u64() > Some(50), "{stats}");
}

#[test]
fn large_maps_are_compared_within_the_limit_of_time() {
    let daemon =
        Daemon::start(&reaction("diff", "when = 'data.old != data.new'\nfire = 'changed'"));
    let map = |last| {
        Value::from_iter((0..100_000).map(|n| (format!("key{n}"), json!(n == 99_999 && last))))
    };
    let mut reader = daemon.reader();
    daemon.writer().send_all(
        [false, true].map(|last| event("diff", json!({"old": map(false), "new": map(last)}))),
    );
    assert_eq!(reader.next_of("tagbus/*").0, "tagbus/reaction/diff/done");
    let stats = daemon.reactor_when(|it| it["pools"]["held_bytes"]["used"] == 0);
    assert_eq!([&stats["totals"]["done"], &stats["totals"]["failed"]], [1, 0]);
}

/// Padding sends the same expressions to an evaluator.
#[test]
fn heavy_events_give_the_same_values_as_light_ones_and_keep_their_order() {
    let daemon = Daemon::start(&reaction(
        "in",
        r#"when = "data.lacking == 1 or data.n >= 0"
        fire = "out"
        [reaction.data]
        n = "{{ data.n + 0 }}"
        all = ["{{ data.map | default(1) }}", "{{ data.none | default('d') }}", "{{ 'a' if data.n < 0 }}", "{{ data.word | quote }}", "is {{ data.list[1:] }} {{ 7 / 2 }}", "{{ data.list[0] }}"]"#,
    ));
    let mut reader = daemon.reader();
    let data = |n: u64| {
        let pad = "x".repeat(if n.is_multiple_of(3) { 200_000 } else { 0 });
        json!({"n": n, "pad": pad, "map": {"b": [1.5], "a": null}, "word": "a b", "list": [null, true, "é"]})
    };
    daemon.writer().send_all((0..60).map(|n| event("in", data(n))));
    for n in 0..60 {
        let out = reader.next_of("out").1;
        let all = json!([{"b": [1.5], "a": null}, "d", "", "'a b'", "is [true,\"é\"] 3.5", null]);
        assert_eq!((&out["n"], &out["all"]), (&json!(n), &all));
    }
}

#[test]
fn a_huge_event_reaches_a_worker_without_its_json_being_held() {
    let command = json!(["python3", "-c", "import sys\nfor line in sys.stdin: print(len(line))"]);
    let pool = format!("[[worker]]\nname = 'pool'\ncommand = {command}");
    let daemon = Daemon::start(&(reaction("ask", "worker = 'pool'") + &pool));
    let (mut reader, before) = (daemon.reader(), daemon.process.peak_anonymous_memory());
    daemon.writer().send("ask", json!({"pad": "\u{1}".repeat(10 * MIB)}));
    reader.next();
    assert_eq!(number_of(&reader.next(), "answer") as usize >> 20, 60);
    assert!(daemon.process.peak_anonymous_memory() < before + 30 * MIB);
}
