//! What each kind of payload says that it weighs. `tests/leaks` compares that with the allocator.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, LinkedList};
use std::ffi::OsString;
use std::path::PathBuf;

use bytes::{Bytes, BytesMut};
use serde_json::{Value, json};
use tagbus_core::{PatternBuf, Regex, Weigh};

const WORD: usize = size_of::<usize>();
const STRING: usize = size_of::<String>();

fn text(len: usize) -> String {
    "x".repeat(len)
}

#[test]
fn wrappers_weigh_what_they_own() {
    let weights = [
        Cow::<str>::Owned(text(5)).heap_bytes(),
        Cow::Borrowed("borrowed").heap_bytes(),
        Err::<String, _>(text(6)).heap_bytes(),
        (text(3), text(5), text(7)).heap_bytes(),
        Bytes::from(text(8)).heap_bytes(),
        BytesMut::with_capacity(9).heap_bytes(),
        OsString::from(text(10)).heap_bytes(),
        PathBuf::from(text(11)).heap_bytes(),
        "prefix:twelve-bytes".parse::<PatternBuf>().unwrap().heap_bytes(),
    ];
    assert_eq!(weights, [5, 0, 6, 15, 8, 9, 10, 11, 12]);
}

#[test]
fn collections_weigh_their_nodes_and_their_items() {
    let node = |entry| 11 * entry + 2 * WORD;
    assert_eq!(LinkedList::from([3, 4, 5].map(text)).heap_bytes(), 3 * (STRING + 2 * WORD) + 12);
    assert_eq!(BTreeSet::from([text(3)]).heap_bytes(), node(STRING) + 3);
    assert_eq!(BTreeMap::from([(text(3), text(4))]).heap_bytes(), node(2 * STRING) + 7);
    assert_eq!(json!({"key": "four"}).heap_bytes(), node(STRING + size_of::<Value>()) + 7);
    let trees = [0, 11, 20].map(|len| BTreeSet::from_iter(0..len as usize).heap_bytes());
    assert_eq!(trees, [0, node(WORD), 4 * (node(WORD) + 2 * WORD)]);

    // A table for up to three has four buckets.
    assert_eq!(HashSet::<String>::new().heap_bytes(), 0);
    assert_eq!(HashSet::from([text(3)]).heap_bytes(), 4 * (STRING + 1) + 16 + 3);
    assert_eq!(HashMap::from([(text(3), text(4))]).heap_bytes(), 4 * (2 * STRING + 1) + 16 + 7);
}

#[test]
fn a_regex_weighs_its_text_and_its_automaton() {
    let weight = |source: &str| Regex::new(source).unwrap().heap_bytes();
    // The same automaton and the same outline, from a longer text.
    assert_eq!(weight("a(?:)(?:)") - weight("a"), 8);
    assert!((100..2000).contains(&weight("a")) && (10_000..100_000).contains(&weight(r"\w")));
}
