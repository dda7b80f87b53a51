//! The five ways in which Salt's event system has leaked, the promise never to allocate, and weights.

mod allocation;
mod runs;
mod weights;

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn main() {
    tagbus_tests::run_in_own_processes(&[
        ("no_allocation_on_std", allocation::on_std),
        ("no_allocation_on_tokio", allocation::on_tokio),
        ("no_allocation_in_wide_regexes", allocation::in_wide_regexes),
        ("abandoned_request", runs::abandoned_request),
        ("leaking_worker", runs::leaking_worker),
        ("flooded_publisher", runs::flooded_publisher),
        ("scheduled_job", runs::scheduled_job),
        ("interrupted_job", runs::interrupted_job),
        ("weights_are_near_the_truth", weights::are_near_the_truth),
        ("prefault_makes_the_tables_resident", weights::prefault_makes_the_tables_resident),
    ]);
}
