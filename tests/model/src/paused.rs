//! Stops each kind of long work after every one of its steps, and there tries every operation
//! on every listener, so also on the one under the cursor. A new listener then takes any slot
//! that was freed.

use std::ops::Range;

use tagbus_core::raw::{InlineStorage, OccupantCursor, Router, Storage};
use tagbus_core::{Ended, Instant, Occupant, OccupantKind, Overflow, Quota, inline_storage};

use crate::driver::Driver;
use crate::naive::Want;
use crate::operation::Operation::{self, *};
use crate::operation::{Bounds, Role, Start};

inline_storage! {
    struct Searched {
        scopes: 5, waits: 7, subscriptions: 6, timers: 3, filters: 2, holding_patterns: 4, events: 24,
        queue_entries: 64, history_events: 6, quotas: 1, step_budget: 1,
    }
}

inline_storage! {
    struct Indexed {
        scopes: 5, waits: 30, subscriptions: 9, timers: 3, filters: 2, holding_patterns: 4, events: 24,
        queue_entries: 64, history_events: 6, quotas: 1, step_budget: 1,
    }
}

const TAG: &str = "a/b/c";
const LISTENERS: usize = 10;
const WAITS: Range<usize> = 3..7;
/// The listener that starts in history.
const LATECOMER: usize = LISTENERS - 1;

fn publish(tag: &'static str) -> Operation {
    Publish { tag, weight: 1 }
}

fn listen(scope: usize, role: Role, globs: &[&'static str], deadline: u64) -> Operation {
    let wants = globs.iter().copied().map(Want::glob).collect();
    Listen { scope, role, wants, is_filtered: false, deadline: Instant::from_ticks(deadline) }
}

fn queue(events: usize, overflow: Overflow, start: Start) -> Role {
    Role::Subscription(Bounds { events, bytes: 999, overflow, start })
}

fn open_scope(parent: Option<usize>) -> Operation {
    OpenScope { parent, quota: (Quota::UNLIMITED, None), byte_cap: None, deadline: Instant::NEVER }
}

/// Three nested scopes and one beside them. The listeners share chains of the index and one
/// bucket of the wheel, and their queues have events.
fn populated<S: InlineStorage>(is_indexed: bool) -> Driver<S> {
    let mut driver = Driver::new(Router::new(), is_indexed);
    let operations = [None, Some(0), Some(1), None].map(open_scope).into_iter().chain([
        listen(0, queue(2, Overflow::DropOldest, Start::Now), &["a*", "*/c"], 4100),
        listen(1, queue(9, Overflow::Hold, Start::Now), &["a*"], 4200),
        listen(2, queue(2, Overflow::Close, Start::Now), &["*/b/*"], 4300),
        publish("x"),
        publish(TAG),
        publish("x"),
        publish("x"),
        publish(TAG),
        publish("x"),
        listen(0, Role::Wait, &[TAG], 4100),
        listen(1, Role::Wait, &[TAG, "a*"], 4101),
        listen(1, Role::Wait, &[TAG], 4500),
        listen(2, Role::Wait, &["*"], 4200),
        listen(2, Role::Timer, &[], 4100),
        listen(3, Role::Timer, &[], 4400),
        listen(0, queue(9, Overflow::DropNewest, Start::Beginning), &["a*"], 4500),
    ]);
    for operation in operations.chain((3..LATECOMER).map(Read)) {
        // Each listener begins at a time of its own, by which a report can tell it.
        driver.apply(Advance(Instant::from_ticks(driver.naive.listeners.len() as u64)));
        driver.apply(operation);
        driver.settle();
    }
    assert_eq!(driver.naive.listeners.len(), LISTENERS);
    driver
}

fn interruptions() -> impl Iterator<Item = Operation> {
    let times = [0, 4150, 9000].map(Instant::from_ticks);
    let on_listener = move |key| {
        let patterns = [AddPattern(key, Want::glob("x")), RemovePattern(key, Want::glob("a*"))];
        let deadlines =
            times.into_iter().flat_map(move |at| [SetDeadline(key, at), Reset(key, at)]);
        [Cancel(key), Read(key)].into_iter().chain(patterns).chain(deadlines)
    };
    let on_router = [publish(TAG), publish("x"), open_scope(Some(2)), ShutDown(Ended::Shutdown)];
    (0..LISTENERS)
        .flat_map(on_listener)
        .chain((0..4).map(CloseScope))
        .chain(times.map(Advance))
        .chain(on_router)
}

/// `start` begins the work, and `go_on` takes one step of it and says whether there is more.
fn interrupt<S: Storage, Work>(
    populated: impl Fn() -> Driver<S>,
    start: impl Fn(&mut Driver<S>) -> Work,
    go_on: impl Fn(&mut Driver<S>, &mut Work) -> bool,
    conclude: impl Fn(&mut Driver<S>, Work),
) {
    let mut driver = populated();
    let mut work = start(&mut driver);
    let steps = (1..).find(|_| !go_on(&mut driver, &mut work)).unwrap();
    assert!(steps >= 6, "the work is too short to be paused: {steps} steps");

    for pause in 0..=steps {
        for interruption in interruptions() {
            println!("after {pause} steps: {interruption:?}");
            let mut driver = populated();
            let mut work = start(&mut driver);
            (0..pause).for_each(|_| _ = go_on(&mut driver, &mut work));
            driver.apply(interruption);
            driver.apply(listen(3, Role::Wait, &[TAG], 9000));
            driver.apply(listen(3, queue(2, Overflow::DropOldest, Start::Now), &["a*"], 4400));
            conclude(&mut driver, work);
            driver.settle();
            driver.compare_at_rest();
            driver.apply(publish(TAG));
            driver.finish();
        }
    }
}

/// Runs a generic function on both storages.
macro_rules! on_both {
    ($check:ident $(, $argument:expr)?) => {{
        $check::<Searched>(false $(, $argument)?);
        $check::<Indexed>(true $(, $argument)?);
    }};
}

fn steps_after<S: InlineStorage>(is_indexed: bool, cause: Operation) {
    let start = |driver: &mut Driver<S>| driver.apply(cause.clone());
    interrupt(|| populated::<S>(is_indexed), start, |driver, ()| driver.step(), |_, ()| {});
}

#[test]
fn a_fan_out() {
    on_both!(steps_after, publish(TAG));
}

/// Ten readers of one log: waiting or not, in step or apart, with room or without.
#[cfg(feature = "heap")]
fn sharing_a_log(unread: usize) -> Driver<tagbus_core::raw::Heap> {
    let limits = tagbus_core::Limits::SMALL.scopes(5).subscriptions(12).queue_entries(64);
    let mut driver = Driver::new(Router::with_limits(limits.step_budget(1)).unwrap(), true);
    let policies = [Overflow::DropOldest, Overflow::DropNewest, Overflow::Close];
    let readers = (0..LISTENERS).map(|key| {
        let role = queue([9, 1, 2, 9][key % 4], policies[key % 3], Start::Now);
        listen(key % 4, role, &["a*", "*/c"], 4100 + 20 * key as u64)
    });
    let operations = [None, Some(0), Some(1), None].map(open_scope).into_iter().chain(readers);
    let reads = (0..LISTENERS / 2).flat_map(|key| vec![Read(key); unread + 1]);
    for operation in operations.chain(vec![publish(TAG); unread]).chain(reads) {
        driver.apply(operation);
        driver.settle();
    }
    driver
}

#[test]
#[cfg(feature = "heap")]
fn a_round_of_a_log() {
    for unread in 0..3 {
        let start = |driver: &mut Driver<_>| driver.apply(publish(TAG));
        interrupt(|| sharing_a_log(unread), start, |driver, ()| driver.step(), |_, ()| {});
    }
}

#[test]
fn a_cascade_and_its_expiries() {
    on_both!(steps_after, Advance(Instant::from_ticks(4300)));
}

#[test]
fn a_teardown() {
    on_both!(steps_after, CloseScope(0));
}

#[test]
fn a_drain_and_a_move_of_a_scopes_deadline() {
    on_both!(steps_after, Drain(0, Instant::from_ticks(4150)));
    on_both!(steps_after, SetScopeDeadline(0, Instant::from_ticks(4150)));
}

#[test]
fn a_shutdown() {
    on_both!(steps_after, ShutDown(Ended::DriverGone));
}

#[test]
fn a_replay_and_its_switch_to_live_events() {
    fn check<S: InlineStorage>(is_indexed: bool) {
        let start = |driver: &mut Driver<S>| {
            // It is queued, and pushes the oldest event out of history.
            driver.apply(publish(TAG));
            driver.settle();
        };
        interrupt(
            || populated::<S>(is_indexed),
            start,
            |driver, ()| driver.replay_one(LATECOMER),
            |_, ()| {},
        );
    }
    on_both!(check);
}

#[test]
fn a_report() {
    /// A walk, and the times at which the waits that it has found began.
    type Walk = (OccupantCursor, Vec<Instant>);

    fn go_on<S: InlineStorage>(driver: &mut Driver<S>, (cursor, found): &mut Walk) -> bool {
        if let Some(Occupant { kind: OccupantKind::Wait { since, .. }, .. }) =
            driver.real.next_occupant(cursor)
        {
            found.push(since);
        }
        !cursor.is_finished()
    }

    fn conclude<S: InlineStorage>(driver: &mut Driver<S>, mut walk: Walk) {
        while go_on(driver, &mut walk) {}
        for key in WAITS {
            let times = walk.1.iter().filter(|since| since.ticks() == key as u64).count();
            assert!(times == 1 || (times == 0 && driver.naive.listeners[key].is_none()), "{key}");
        }
    }

    fn check<S: InlineStorage>(is_indexed: bool) {
        interrupt(
            || populated::<S>(is_indexed),
            |_: &mut Driver<S>| Walk::default(),
            go_on,
            conclude,
        );
    }
    on_both!(check);
}
