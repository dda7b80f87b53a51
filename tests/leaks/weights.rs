//! What a payload says that it weighs, against what the allocator has given it.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};

use serde_json::{Value, json};
use tagbus_core::Weigh;

use crate::HEAP;

fn check<T: Weigh>(build: impl Fn(usize) -> T) {
    let live = || HEAP.stats().bytes_allocated - HEAP.stats().bytes_deallocated;
    for len in [1, 3, 11, 12, 100, 10_000] {
        let before = live();
        let payload = build(len);
        let (real, claimed) = (live() - before, payload.heap_bytes());
        let name = std::any::type_name::<T>();
        assert!(
            real * 85 <= claimed * 100 && claimed <= real * 2,
            "{len} in a {name}: {claimed} of {real}"
        );
    }
}

pub fn are_near_the_truth() {
    let words = |len| (0..len).map(|n: usize| (n * 7919 % 10_007).to_string());
    check(|len| VecDeque::from_iter(words(len)));
    check(|len| LinkedList::from_iter(words(len)));
    check(|len| BinaryHeap::from_iter(words(len)));
    check(|len| BTreeSet::from_iter(words(len)));
    check(|len| HashSet::<_>::from_iter(words(len)));
    check(|len| HashMap::<_, _>::from_iter(words(len).zip(0u64..)));
    // One at a time and in order, which leaves the nodes emptiest.
    check(|len| {
        (0..len).fold(BTreeMap::new(), |mut map, n| {
            map.insert(n, [0u8; 40]);
            map
        })
    });
    check(|len| bytes::Bytes::from(vec![0; len]));
    check(|len| {
        Value::from_iter(words(len).map(|key| (key, json!({"ok": true, "out": ["a", 1]}))))
    });
}

/// The index's tables are zeroed by the system, which gives them pages only as they are written.
pub fn prefault_makes_the_tables_resident() {
    let resident_pages = || -> usize {
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
        statm.split(' ').nth(1).unwrap().parse().unwrap()
    };
    let limits = tagbus_core::Limits::SMALL.patterns(5 << 20).pattern_bytes(0);
    let (bus, before) = (tagbus_std::simulated::Bus::<&str>::new(limits), resident_pages());
    bus.prefault();
    // 40 MiB, in pages of up to 64 KiB.
    assert!(resident_pages() - before >= 600);
}
