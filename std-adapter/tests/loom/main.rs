//! Races through the real lock layer, futures and timer thread: `.ci/run loom`.
//!
//! A lost wake-up shows as a deadlock. So does a timer thread that outlives its bus. A step
//! mostly does one unit of work here, so that everything has to resume.

#![cfg(loom)]

mod calls;
mod delivery;
mod driver;
mod flat;
mod groups;
mod senders;

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use loom::thread;
use tagbus_std::{
    Block, Bus, Ended, Endpoint, Error, Gap, Limits, Outcome, Overflow, Pool, Priority, Queue,
    Quota, RecvError, Response, Scope, Subscription, Tagged,
};

/// In the model, the timer thread's clock jumps to a deadline that is near, and never to a far one.
const NEAR: Duration = Duration::from_secs(1);
const FAR: Duration = Duration::from_secs(3600);

/// Under loom, the clock turns lazy after this many waits with a long duration.
const LAZY_AFTER: usize = 3;

const LIMITS: Limits = Limits::SMALL.holding_patterns(2).quotas(1).retained(2).endpoints(1);

const DOUBLE: Endpoint<u8, u8> = Endpoint::new("double");

type Tag = &'static str;

fn check(race: fn(&Bus<Tag>, &Scope<Tag>)) {
    check_on(start, race);
}

/// Also with steps that are long enough for direct delivery.
fn check_both(race: fn(&Bus<Tag>, &Scope<Tag>)) {
    check(race);
    check_on(|| Bus::new(LIMITS.step_budget(64)), race);
}

fn check_on(start: fn() -> Bus<Tag>, race: fn(&Bus<Tag>, &Scope<Tag>)) {
    model(move || {
        let bus = start();
        let scope = bus.scope("test").unwrap();
        race(&bus, &scope);
        scope.close();
        assert!(Pool::ALL.iter().all(|&pool| bus.gauge(pool).used == 0), "a slot has leaked");
    });
}

fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    model.max_branches = 100_000;
    let body = std::sync::Arc::new(body);
    model.check(move || {
        // The first thread's stack is too small for a router to be built on.
        let body = body.clone();
        spawn(move || body()).join().unwrap();
    });
}

fn start() -> Bus<Tag> {
    Bus::new(LIMITS.step_budget(1))
}

fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 16).spawn(body).unwrap()
}

/// Publishes from another thread, and says whether the event was accepted.
fn publish(bus: &Bus<Tag>, tag: Tag) -> thread::JoinHandle<bool> {
    let bus = bus.clone();
    spawn(move || bus.publish(tag).is_ok())
}
