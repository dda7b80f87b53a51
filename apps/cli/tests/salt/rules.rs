//! Rules with a real master: beside its own publisher, and in the daemon that replaces that.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::lab::{FILES, Lab};
use crate::rig::{Process, Reader, until};

const RULES: &str = r#"
[reactor]
max_total = 10
storm_rate = "1/s"
storm_time = "3s"

[[reaction]]
name = "echo"
on = "test/echo"
run = "test.arg"
target = "{{ data.id }}"
args = ["{{ data.text }}"]
kwargs.named = "{{ data.text }}"

[[reaction]]
name = "returns"
on = ["test/returns", "salt/job/*/ret/*"]
when = "tag == 'test/returns' or data.return == 'loop'"
run = "test.echo"
target = "*"
args = ["loop"]

[[reaction]]
name = "sends"
on = "test/sends"
run = "event.send"
target = "web-1"
args = ["test/sends"]

[[schedule]]
name = "bystander"
every = "200ms"
worker = "count"

[[worker]]
name = "count"
command = ["sh", "-c", "n=0; while read -r line; do n=$((n + 1)); echo $n; done"]
"#;

/// Reads events, and checks that none of the bystander's is missing among them.
struct Listener(Reader, Option<u64>);

impl Listener {
    fn new(lab: &Lab) -> Self {
        let mut listener = Self(Reader::connect(&lab.sock_dir()), None);
        listener.next_of("tagbus/schedule/bystander/done");
        listener
    }

    fn next_of(&mut self, wanted: &str) -> Value {
        let start = std::time::Instant::now();
        loop {
            let (tag, data) = self.0.next_of("*");
            if tag == "tagbus/schedule/bystander/done" {
                let count = data["answer"].as_u64().unwrap();
                assert!(self.1.replace(count).is_none_or(|last| last + 1 == count));
            }
            if tagbus_tokio::Pattern::glob(wanted).matches(&tag) {
                return data;
            }
            assert!(start.elapsed() < crate::rig::PATIENCE, "gave up waiting for {wanted}");
        }
    }
}

fn stats(lab: &Lab) -> Value {
    lab.run(&["tagbus", "stats", "--json", "--sample", "10ms"]).expect(0).last_json()["reactor"]
        .take()
}

fn check_jobs(lab: &Lab, daemon: &Process) {
    let mut events = Listener::new(lab);
    lab.run(&["tagbus", "fire", "test/echo", "id=db-1", "text='[a, b]: c'"]).expect(0);
    // On a busy machine, the answer to a ping or to `find_job` can come first.
    let mut returns = std::iter::repeat_with(|| events.next_of("salt/job/*/ret/db-1"));
    let echoed = returns.find(|it| it["fun"] == "test.arg").unwrap()["return"].take();

    assert_eq!([&echoed["args"][0], &echoed["kwargs"]["named"]], ["[a, b]: c"; 2]);
    assert_eq!(events.next_of("tagbus/reaction/echo/*")["job"]["returned"], json!(["db-1"]));

    for rule in ["returns", "sends"] {
        lab.run(&["tagbus", "fire", &format!("test/{rule}")]).expect(0);
        assert_eq!(events.next_of("tagbus/loop")["rules"], json!([rule]));
        daemon.await_stderr(&format!("rules=\"{rule}\""));
    }
    until("the loops have ended", || stats(lab)["totals"]["stopped"] == 11 + 1);
    events.next_of("tagbus/schedule/bystander/done");
    let stats = stats(lab);
    assert_eq!([&stats["loops"], &stats["totals"]["failed"]], [2, 0], "{stats}");
    assert!(stats["workers"][0]["memory_bytes"].as_u64().unwrap() > 0);
}

#[test]
fn loops_through_jobs_are_stopped_beside_a_stock_master() {
    let mut lab = Lab::new("3006.29", json!({}));
    std::fs::write(lab.path("rules.toml"), RULES).unwrap();
    let mut daemon = lab.start(&["tagbus", "daemon", "--attach", "--config", "rules.toml"]);
    daemon.await_stderr("waiting for the master");
    lab.start_all();
    daemon.await_stderr("attached");
    check_jobs(&lab, &daemon);
    daemon.signal(Signal::TERM);
    daemon.finish().expect(0);
}

#[test]
fn as_the_publisher_it_also_names_and_contains_a_loop_of_salts_reactor() {
    let reactor = json!({"reactor": [{"storm/*": [format!("{FILES}/feed_itself.sls")]}]});
    let mut lab = Lab::new("3008.4", reactor);
    let quiet = RULES.replace("1/s", "off");
    std::fs::write(lab.path("rules.toml"), &quiet).unwrap();
    let daemon = lab.start_daemon(&lab.set_up(), &["--config", "rules.toml"]);
    lab.start_all();
    check_jobs(&lab, &daemon);

    let reload = |rules: &str| {
        std::fs::write(lab.path("rules.toml"), rules).unwrap();
        daemon.signal(Signal::HUP);
    };
    let mut events = Listener::new(&lab);
    (0..3).for_each(|_| _ = lab.run(&["tagbus", "fire", "storm/start"]).expect(0));
    events.next_of("storm/again");
    reload(RULES);
    let storm = events.next_of("tagbus/storm");
    println!("{storm}");
    assert!(
        storm["tags"].as_array().unwrap().iter().any(|tag| tag["name"] == "storm/again"),
        "{storm}"
    );
    assert!(storm["from"][0]["name"].as_str().unwrap().starts_with("pid "), "{storm}");
    reload(&format!("{RULES}[[limit]]\non = 'storm/*'\nrate = '1/h'"));
    until("all three loops are starved", || stats(&lab)["limited"] == 3);
    daemon.await_stderr("the storm of events is over");
}
