use std::cell::RefCell;
use std::time::SystemTime;

use tagbus_daemon::Config;
use tagbus_reactor::{DryRun, Step};
use tagbus_salt::internal::Arguments;
use tagbus_salt::{Data, Event, json};
use tagbus_service::file::Settings;

const RULES: &str = r#"
[[reaction]]
name = "job"
on = "in"
run = "cmd.run"
target = "web-{{ data.id }}"
args = ["echo {{ data.word | default('a') }}"]

[[reaction]]
name = "arguments"
on = "in"
when = "data.word and data.n > 1 or 'a' in data.list"
run = "test.arg"
target = "{{ data.list }}"
target_type = "list"
args = ["{{ data.word }}", "{{ data | length }}"]

[[reaction]]
name = "copy"
on = "in"
fire = "out/{{ data.list[-1] | default(data.id) }}"
data = { all = "{{ data }}", keys = "{{ data | items | sort }}", text = "is {{ data | tojson }}" }
"#;

thread_local! {
    static DRY_RUN: RefCell<DryRun> = {
        let config = Config::parse(RULES.as_bytes()).unwrap();
        DryRun::new(&config.rules(), SystemTime::UNIX_EPOCH).unwrap().into()
    };
}

/// Rules under an event with arbitrary data, which can change no job's shape.
pub fn rules(input: &[u8]) {
    let data = json::parse_data(input).unwrap_or_else(|_| Data::from_msgpack(input));
    let mut steps = 0;
    let mut check = |step: Step| {
        steps += 1;
        let details = step.details.value().unwrap();
        let items = |key| details.get(key).unwrap().items();
        if step.what == "run" {
            assert!(
                items("target").all(|id| !id.as_str().unwrap().contains(['*', '?', '[', ',', ' ']))
            );
            assert!(!items("args").any(Arguments::is_keyword));
        }
        if step.what == "run" && step.rule.as_deref() == Some("job") {
            let command = items("args").next().unwrap().as_str().unwrap();
            assert!(
                !command["echo ".len()..].contains([' ', ';', '$', '`', '|', '&', '\n', '>', '\''])
            );
        }
        Ok::<_, ()>(())
    };
    DRY_RUN.with_borrow_mut(|rules| rules.offer(Event::new("in", data), &mut check)).unwrap();
    assert!((2..=3).contains(&steps), "each rule acts or fails, unless its condition is false");
}
