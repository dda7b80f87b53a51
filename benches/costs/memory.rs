//! Memory, as the allocator hands it out and as Linux backs it.

use std::alloc::System;
use std::pin::Pin;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tagbus_benches::{Answer, Locked, TIMEOUT, Table, poll, returns, task_waker};
use tagbus_tokio::{Bus, Limits};
use tokio::time::timeout;

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const PENDING: usize = 1_000_000;

/// Allocated and resident bytes.
fn in_use() -> [usize; 2] {
    let (stats, pages) =
        (HEAP.stats(), std::fs::read_to_string("/proc/self/smaps_rollup").unwrap());
    let kibibytes = pages.lines().find_map(|line| line.strip_prefix("Anonymous:")).unwrap();
    let kibibytes: usize = kibibytes.trim_end_matches("kB").trim().parse().unwrap();
    [stats.bytes_allocated - stats.bytes_deallocated, kibibytes << 10]
}

/// What `build` adds. It is never freed, so that nothing later can reuse it.
fn cost<T>(build: impl FnOnce() -> T) -> [usize; 2] {
    let before = in_use();
    std::mem::forget(build());
    let after = in_use();
    [0, 1].map(|kind| after[kind].saturating_sub(before[kind]))
}

pub fn print() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let (_inside, answers, waker) = (runtime.enter(), returns(PENDING), task_waker());
    let waiting = |limits: Limits, count: usize| {
        cost(|| {
            let scope = Bus::<Answer>::new(limits.waits(count)).scope("requests").unwrap();
            for answer in &answers[..count] {
                let mut wait = scope.wait(answer.tag, TIMEOUT).unwrap();
                assert!(poll(Pin::new(&mut wait), &waker).is_pending());
                std::mem::forget(wait);
            }
            scope
        })
    };
    let ours = |limits| {
        let (full, empty) = (waiting(limits, PENDING), waiting(limits, 0));
        [0, 1].map(|kind| full[kind] - empty[kind])
    };
    let idiom = cost(|| {
        let table = <Locked>::new(hashbrown::HashMap::with_capacity(PENDING));
        answers.iter().for_each(|answer| std::mem::forget(table.ask(answer.tag)));
        table
    });
    let our_future = size_of::<tagbus_tokio::Wait<Answer>>();
    let idiom_future = size_of_val(&timeout(TIMEOUT, <Locked as Table>::new(1).ask("tag")));

    println!(
        "{:40} {:>9} {:>9} {:>11}",
        "bytes for each of 1,000,000 waits", "allocated", "resident", "its future"
    );
    for (name, bytes, future) in [
        ("tagbus, default limits", ours(Limits::default()), our_future),
        (
            "tagbus, no room for longer patterns",
            ours(Limits::default().pattern_bytes(0)),
            our_future,
        ),
        ("the idiom", idiom, idiom_future),
    ] {
        let [allocated, resident] = bytes.map(|bytes| bytes as f64 / PENDING as f64);
        println!("{name:40} {allocated:>9.1} {resident:>9.1} {future:>11}");
    }
    let [_, unused] = cost(|| Bus::<Answer>::new(Limits::default().waits(PENDING)));
    println!("an unused bus for 1,000,000 waits has {} KiB resident", unused >> 10);
}
