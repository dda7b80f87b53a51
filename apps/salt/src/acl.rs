//! What a user's entries in `external_auth` allow, as far as an event shows it.
//!
//! What cannot be judged from an event allows nothing: a target by grains or pillar, and a
//! function that is allowed only with certain arguments.

use tagbus_core::{Pattern, Regex};

use crate::data::{Event, Value};
use crate::job::JobTag;

/// One user's entries.
#[derive(Debug, Default)]
pub struct Acl {
    minions: Vec<(Target, Regex)>,
    runners: Vec<Regex>,
    wheels: Vec<Regex>,
}

#[derive(Clone, Debug)]
enum Target {
    Glob(String),
    List(Vec<String>),
    Regex(Regex),
}

impl Acl {
    /// Reads a list of entries.
    pub fn new(entries: Value<'_>) -> Self {
        let mut acl = Self::default();
        for entry in entries.items() {
            match entry.as_str().map(|text| (text, text.strip_prefix('@'))) {
                Some((_, Some("runner" | "runners"))) => acl.add("@runner", ""),
                Some((_, Some("wheel" | "wheels"))) => acl.add("@wheel", ""),
                Some((module, Some(_))) => acl.add(module, ""),
                Some((function, None)) => acl.add("*", function),
                // Salt ignores a map with several keys, as a forgotten dash makes.
                None if entry.entries().count() != 1 => {}
                None => {
                    for (target, functions) in entry.entries() {
                        let Some(target) = target.as_str() else { continue };
                        functions
                            .one_or_many()
                            .filter_map(Value::as_str)
                            .for_each(|function| acl.add(target, function));
                    }
                }
            }
        }
        acl
    }

    /// As in Salt, `function` is a regex that has to match only the start of a name.
    fn add(&mut self, target: &str, function: &str) {
        let regex = |text: &str| Regex::new(text).ok();
        match target.strip_prefix('@') {
            Some("runner" | "runners") => self.runners.extend(regex(function)),
            Some("wheel" | "wheels") => self.wheels.extend(regex(function)),
            Some(module) => {
                let function = regex(&format!(r"{module}\.(?:{function})"));
                self.runners.extend(function.clone());
                self.wheels.extend(function);
            }
            None => self.minions.extend(Target::parse(target).zip(regex(function))),
        }
    }

    /// Whether the user can read every job out of the master's cache.
    pub fn reads_all_jobs(&self) -> bool {
        any_matches(&self.runners, "jobs.list_job")
    }

    /// Whether the user can run any runner, and so any code on the master.
    pub fn runs_all_runners(&self) -> bool {
        any_matches(&self.runners, ANY_FUNCTION)
    }

    /// Whether an event is only about minions and functions that the user may use.
    pub fn allows(&self, event: &Event) -> bool {
        let Ok(data) = event.payload().value() else { return false };
        let text = |key| data.get(key).and_then(Value::as_str);
        let all_of = |key, holds: &dyn Fn(&str) -> bool| {
            // An empty list names nothing that the user may use.
            let mut items = data.get(key).into_iter().flat_map(Value::one_or_many).peekable();
            items.peek().is_some() && items.all(|it| it.as_str().is_some_and(holds))
        };
        let may_run_on = |minion: &str| all_of("fun", &|function| self.may_run(function, minion));
        let may_call = |allowed, prefix| {
            any_matches(
                allowed,
                text("fun").and_then(|it| it.strip_prefix(prefix)).unwrap_or(ANY_FUNCTION),
            )
        };
        let tag = event.tag();
        match JobTag::parse(tag) {
            _ if tag.starts_with("salt/run/") => may_call(&self.runners, "runner."),
            _ if tag.starts_with("salt/wheel/") => may_call(&self.wheels, "wheel."),
            _ if self.runs_anything_anywhere() => true,
            Some(JobTag::Return { minion, .. }) => self.reads_all_jobs() || may_run_on(minion),
            Some(JobTag::New { .. } | JobTag::Minions { .. } | JobTag::Forwarded { .. })
                if self.reads_all_jobs() =>
            {
                true
            }
            // A syndic may forward a whole announcement, with its arguments.
            Some(JobTag::Minions { .. } | JobTag::Forwarded { .. })
                if data.get("fun").is_none() =>
            {
                all_of("minions", &|minion| self.knows(minion))
            }
            Some(JobTag::New { .. } | JobTag::Minions { .. } | JobTag::Forwarded { .. }) => {
                all_of("minions", &may_run_on)
            }

            _ => text("id").is_some_and(|minion| {
                self.may_run(ANY_FUNCTION, minion)
                    || self.knows(minion) && tag == format!("salt/minion/{minion}/start")
            }),
        }
    }

    fn may_run(&self, function: &str, minion: &str) -> bool {
        self.minions.iter().any(|(target, allowed)| {
            target.has(minion) && Pattern::regex(allowed).matches(function)
        })
    }

    fn knows(&self, minion: &str) -> bool {
        self.minions.iter().any(|(target, _)| target.has(minion))
    }

    fn runs_anything_anywhere(&self) -> bool {
        self.minions.iter().any(|(target, allowed)| {
            matches!(target, Target::Glob(glob) if glob == "*")
                && Pattern::regex(allowed).matches(ANY_FUNCTION)
        })
    }
}

/// A regex that matches no text at all matches the start of every name.
const ANY_FUNCTION: &str = "";

fn any_matches(regexes: &[Regex], function: &str) -> bool {
    regexes.iter().any(|regex| Pattern::regex(regex).matches(function))
}

impl Target {
    fn parse(text: &str) -> Option<Self> {
        match text.trim().split_once('@') {
            _ if text.trim().contains(' ') => None,
            Some(("L", names)) => Some(Self::List(names.split(',').map(String::from).collect())),
            Some(("E", regex)) => Regex::new(regex).ok().map(Self::Regex),
            Some(_) => None,
            None => Some(Self::Glob(text.trim().into())),
        }
    }

    fn has(&self, minion: &str) -> bool {
        match self {
            Self::Glob(glob) => Pattern::glob(glob).matches(minion),
            Self::List(names) => names.iter().any(|name| name == minion),
            Self::Regex(regex) => Pattern::regex(regex).matches(minion),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::data::Data;

    #[test]
    fn an_empty_list_of_functions_or_minions_shows_an_event_to_nobody() {
        for (tag, data) in [
            ("salt/job/1/ret/web-1", json!({"fun": [], "return": "secret"})),
            ("syndic/s/6", json!({"minions": []})),
        ] {
            assert!(!Acl::default().allows(&Event::new(tag, Data::from_serde(&data))), "{tag}");
        }
    }

    #[test]
    fn each_kind_of_entry_shows_only_its_own_events() {
        let events = [
            ("salt/job/1/new", json!({"fun": "test.ping", "minions": ["web-1"]})),
            ("salt/job/2/new", json!({"fun": "test.ping", "minions": ["web-1", "db-1"]})),
            ("salt/job/1/ret/web-1", json!({"fun": "test.ping", "id": "web-1"})),
            ("salt/job/2/ret/db-1", json!({"fun": "test.ping", "id": "db-1"})),
            ("salt/job/3/ret/web-1", json!({"fun": ["test.ping", "pillar.items"], "id": "web-1"})),
            ("salt/minion/web-1/start", json!({"id": "web-1"})),
            ("salt/beacon/web-1/inotify", json!({"id": "web-1"})),
            ("salt/run/4/ret", json!({"fun": "runner.jobs.active"})),
            ("salt/wheel/5/ret", json!({"fun": "wheel.key.gen"})),
            ("app/deploy", json!({})),
            ("syndic/s/salt/job/6/new", json!({"fun": "cmd.run", "minions": ["web-1"]})),
            ("syndic/s/6", json!({"minions": ["web-1"]})),
        ];
        for (entries, expected) in [
            (json!([{"web-1": ["test.ping"]}]), "x.x..x.....x"),
            (json!([{"L@web-1,web-2": ".*"}]), "x.x.xxx...xx"),
            (json!([{"E@db": ["test.*"]}]), "...x........"),
            (json!([{"web-1": ["test.ping"], "db-1": [".*"]}]), "............"),
            (json!(["test.ping"]), "xxxx.x.....x"),
            (json!([".*"]), "xxxxxxx..xxx"),
            (json!(["@jobs"]), "xxxxx..x..xx"),
            (json!([{"@runner": ["jobs.active"]}, "@wheel"]), ".......xx..."),
            (json!([{"G@os:Debian": [".*"]}, {"* and not db-1": [".*"]}]), "............"),
            (json!([{"*": [{"test.ping": {"args": ["x"]}}]}]), "............"),
        ] {
            let acl = Acl::new(Data::from_serde(&entries).value().unwrap());
            let shown = events
                .iter()
                .map(|(tag, data)| acl.allows(&Event::new(*tag, Data::from_serde(data))));
            assert_eq!(
                String::from_iter(shown.map(|it| if it { 'x' } else { '.' })),
                expected,
                "{entries}"
            );
        }
    }
}
