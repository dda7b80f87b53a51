//! Two whole buses, joined by a link that misbehaves, under random operations from a seed.
//!
//! Each bus has waits, requests, timers, readers, groups, gathers, senders and calls. Its scopes
//! close, its clock jumps both ways, and it shuts down and restarts. The wire between the two
//! delays, damages, drops and cuts.
//!
//! | promise | checked in |
//! | --- | --- |
//! | 1 fixed memory | `world`: no operation allocates |
//! | 2 one way out | `node`: a bus that is switched off has empty pools, and every event is dropped |
//! | 3 one outcome | `tenant`, `gather`, `calls`: each outcome is worked out as its cause happens |
//! | 4 no missed start | the same, from the call on, whenever the first poll comes |
//! | 5 no silent loss | `tenant` on one bus, and `crossing` over the link |
//! | 6 bounded steps | `machine`: filters in one hold of the lock, and no waker or drop under it |
//! | 7 stale handles | `node`: handles outlive their scopes, whose slots go to others |
//! | 8 time is an input | `tenant`: nothing ends before its deadline or is pending after it |
//! | 9 shutdown is final | `node`: all ends with the reason, and nothing starts or is published |
//! | 10 who holds what | `node`: the report against what the simulation has started |
//!
//! `OPERATIONS` sets how many each pair of buses gets, and `SEED` the seed of its first world.

mod calls;
mod crossing;
mod end;
mod gather;
mod heap;
mod ledger;
mod machine;
mod message;
mod node;
mod tenant;
mod wire;
mod world;

use tagbus_core::raw::Heap;

use crate::machine::{Boot, Flat, Indexed, Machine, Searched};
use crate::world::{OPERATIONS_PER_WORLD, Totals, World};

fn main() {
    tagbus_tests::run_in_own_processes(&[
        ("two_hosts", run::<Heap, Heap>),
        ("a_host_and_a_flat_device", run::<Heap, Flat>),
        ("a_host_and_a_small_device", run::<Heap, Searched>),
        ("two_devices", run::<Indexed, Searched>),
    ]);
}

fn run<A: Boot, B: Boot>() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().unwrap());
    let (first, operations): (u64, u64) = (setting("SEED", 0), setting("OPERATIONS", 400_000));
    let (machines, mut totals) = ((Machine::<A>::leak(), Machine::<B>::leak()), Totals::default());
    for seed in (first..).take(operations.div_ceil(OPERATIONS_PER_WORLD) as usize) {
        let run = std::panic::AssertUnwindSafe(|| World::new(machines, seed).run(&mut totals));
        assert!(std::panic::catch_unwind(run).is_ok(), "SEED={seed} shows it again");
    }
    println!("{totals:?}");
}
