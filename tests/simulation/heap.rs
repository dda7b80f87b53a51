//! Counts the allocations that the simulation has not made itself.

use std::alloc::System;
use std::cell::Cell;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

thread_local! {
    static EXCUSED: Cell<usize> = const { Cell::new(0) };
}

pub fn allocations() -> usize {
    let stats = HEAP.stats();
    stats.allocations + stats.reallocations - EXCUSED.get()
}

/// Runs work that may allocate, such as the construction of a bus.
pub fn excused<R>(work: impl FnOnce() -> R) -> R {
    let (before, result) = (allocations(), work());
    EXCUSED.set(EXCUSED.get() + allocations() - before);
    result
}
