//! What released versions have promised, and the checks that it still holds.
//!
//! `listings/` has a line for each name that users may rely on. It only ever grows.
//! `fixtures/` has files and bytes from a release, which are never changed.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

/// The path of a file that a release wrote or read, such as `0.1/daemon.toml`.
pub fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "fixtures", name].iter().collect()
}

/// The text of a [`fixture`].
pub fn text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// The lines of a [`fixture`] that are no comments, each as its first word and the rest.
pub fn transcript(name: &str) -> Vec<(String, String)> {
    let text = text(name);
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let split = |line| str::split_once(line, ' ').unwrap_or((line, ""));
    lines.map(split).map(|(word, rest)| (word.into(), rest.trim().into())).collect()
}

/// The bytes that some hex digits stand for. Spaces are ignored.
pub fn bytes(digits: &str) -> Vec<u8> {
    hex::decode(digits.replace(' ', "")).unwrap()
}

/// Fails if a line of the listing is not among `found`, or one that is found is not listed.
/// With `LIST_NEW=1`, the second kind is added to the listing.
#[track_caller]
pub fn hold(listing: &str, found: impl IntoIterator<Item = String>) {
    let path = PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "listings", listing]);
    let listed = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{listing}: {error}"));
    let (listed, found) = (listed.lines().map(String::from).collect(), found.into_iter().collect());
    match compare(&listed, &found) {
        Ok(()) => {}
        Err(Change::Gone(lines)) => {
            panic!("{listing}: these were promised, and are gone:\n{lines}")
        }
        Err(Change::New(_)) if std::env::var_os("LIST_NEW").is_some() => {
            fs::write(path, String::from_iter(found.iter().map(|line| format!("{line}\n"))))
                .unwrap()
        }
        Err(Change::New(lines)) => {
            panic!("{listing}: these are new; to promise them, run with LIST_NEW=1:\n{lines}")
        }
    }
}

#[derive(Debug, PartialEq)]
enum Change {
    Gone(String),
    New(String),
}

fn compare(listed: &BTreeSet<String>, found: &BTreeSet<String>) -> Result<(), Change> {
    let only_in = |a: &BTreeSet<String>, b| Vec::from_iter(a.difference(b).cloned()).join("\n");
    // A field that was only ever seen as null may turn out to have any type.
    let has_type_now = |line: &String| {
        line.strip_suffix(": null")
            .is_some_and(|field| found.iter().any(|it| it.starts_with(&format!("{field}: "))))
    };
    let promised = listed.iter().filter(|line| !has_type_now(line)).cloned().collect();
    match (only_in(&promised, found), only_in(found, listed)) {
        (gone, _) if !gone.is_empty() => Err(Change::Gone(gone)),
        (_, new) if !new.is_empty() => Err(Change::New(new)),
        _ => Ok(()),
    }
}

/// A line for each field of `value` with its type, such as `stats.clients[].pid: number`.
///
/// The maps that are named in `keyed` have users' names for keys, which are listed as `*`. The
/// fields named in `opaque` are users' data, and are not looked into.
pub fn fields(path: &str, value: &Value, keyed: &[&str], opaque: &[&str]) -> Vec<String> {
    let is_one_of = |names: &[&str]| names.iter().any(|name| path.ends_with(&format!(".{name}")));
    let within = |step: &str, value| fields(&format!("{path}{step}"), value, keyed, opaque);
    match value {
        _ if is_one_of(opaque) => vec![format!("{path}: any")],
        Value::Object(map) => (map.iter())
            .flat_map(|(key, value)| {
                within(&format!(".{}", if is_one_of(keyed) { "*" } else { key }), value)
            })
            .chain([format!("{path}: map")])
            .collect(),
        Value::Array(items) => (items.iter().flat_map(|item| within("[]", item)))
            .chain([format!("{path}: list")])
            .collect(),
        Value::Null => vec![format!("{path}: null")],
        Value::Bool(_) => vec![format!("{path}: boolean")],
        Value::Number(_) => vec![format!("{path}: number")],
        Value::String(_) => vec![format!("{path}: text")],
    }
}

/// Fails unless `now` has all that `then` had. A map may have gained keys.
#[track_caller]
pub fn assert_keeps(now: &Value, then: &Value) {
    assert!(keeps(now, then), "this:\n{now}\nlacks some of this:\n{then}");
}

fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| keeps(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| keeps(now, then))
        }
        _ => now == then,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_renamed_line_is_gone_and_not_only_new() {
        let set = |words: &str| words.split(' ').map(String::from).collect();
        assert_eq!(compare(&set("a b"), &set("b a")), Ok(()));
        assert_eq!(compare(&set("a b"), &set("a b c")), Err(Change::New("c".into())));
        assert_eq!(compare(&set("a b"), &set("a c")), Err(Change::Gone("b".into())));
        let (null, number) = (["a: null".into()].into(), ["a: number".into()].into());
        assert_eq!(compare(&null, &number), Err(Change::New("a: number".into())));
        assert_eq!(compare(&number, &null), Err(Change::Gone("a: number".into())));
    }

    #[test]
    fn only_a_map_may_grow() {
        let then = json!({"a": [{"b": 1}], "c": null});
        assert!(keeps(&json!({"a": [{"b": 1, "new": 2}], "c": null}), &then));
        assert!(!keeps(&json!({"a": [{"b": 1}]}), &then));
        assert!(!keeps(&json!({"a": [{"b": 2}], "c": null}), &then));
        assert!(!keeps(&json!({"a": [{"b": 1}, {"b": 1}], "c": null}), &then));
    }
}
