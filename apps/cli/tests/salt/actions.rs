//! Runners, wheel functions, returners and batches as a rule's actions.

use std::fs;

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::rig::until;

pub const RULES: &str = r#"
[reactor]
max_depth = 3

[[reaction]]
name = "several"
on = "do/several"
action = [
    { wheel = "key.finger", kwargs.match = "{{ data.id }}" },
    { runner = "test.arg", args = [1] },
    { run = "test.ping", target = "*-1", batch = 1, ret = "note" },
]

[[reaction]]
name = "refused"
on = "do/refused"
action = [{ runner = "test.sleep", kwargs.nonsense = 1 }, { fire = "never" }]

[[reaction]]
name = "sends"
on = "do/sends"
runner = "event.send"
args = ["do/sends"]

[[reaction]]
name = "wheels"
on = ["do/wheels", "salt/wheel/*/ret"]
when = "tag == 'do/wheels' or data.fun == 'wheel.key.list'"
wheel = "key.list"
args = ["accepted"]
"#;

pub fn check(lab: &Lab) {
    let after = |fired: &[&str], awaited: &str| -> Value {
        let wait =
            ["tagbus", "wait", awaited, "--json", "--timeout", "100", "--", "tagbus", "fire"];
        lab.run(&[&wait, fired].concat()).expect(0).last_json()["data"].take()
    };
    let outcome = after(&["do/several", "id=web-1"], "tagbus/reaction/several/*");
    assert_eq!(
        [&outcome["outcome"], &outcome["job"]["returned"]],
        [&json!("done"), &json!(["db-1", "web-1"])],
        "{outcome}"
    );
    until("the returner has run", || {
        fs::read_to_string(lab.path("web-1/returned")).is_ok_and(|it| it == "test.ping")
    });

    let reason = |fired: &[&str], rule| {
        after(fired, &format!("tagbus/reaction/{rule}/*"))["reason"].to_string()
    };
    assert!(reason(&["do/several", "id=*"], "several").contains("could match other minions"));
    let refusal = reason(&["do/refused"], "refused");
    assert!(refusal.contains("action 1: ") && refusal.contains("nonsense"), "{refusal}");
    for rule in ["sends", "wheels"] {
        assert_eq!(after(&[&format!("do/{rule}")], "tagbus/loop")["rules"], json!([rule]));
    }
}
