//! Exact boundaries, and what each piece of work costs.

use tagbus_std::raw::{Deferred, Heap, OccupantCursor, Received};
use tagbus_std::{
    Deadline, Ended, Error, GatherOptions, Instant, Limits, Outcome, Overflow, Pattern, Queue,
    Quota, ScopeId,
};
use tagbus_tests::{Task, secs};

use crate::{Note, at, drain, heavy, note, run_to, start};

type Router = tagbus_std::raw::Router<Note, Heap>;

fn router(limits: Limits) -> (Router, ScopeId) {
    let mut router = Router::with_limits(limits).unwrap();
    let scope = router.open_scope(None, "test".into(), Quota::UNLIMITED, Instant::NEVER).unwrap();
    (router, scope)
}

fn publish(router: &mut Router, event: Note) -> Result<(), Error> {
    router.publish(event, &mut Deferred::new()).map(drop).map_err(|refused| refused.error)
}

/// Returns the number of steps.
fn settle(router: &mut Router) -> usize {
    (1..).find(|_| !router.step(&mut Deferred::new())).unwrap()
}

#[test]
fn an_event_as_heavy_as_a_queues_bound_displaces_all_the_others() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("a", Queue::new(9).bytes(5)).unwrap();
    bus.publish(heavy("a", 1, 1)).unwrap();
    bus.publish(heavy("a", 2, 5)).unwrap();
    assert_eq!(drain(&mut reader), "Lost(1) 2");
}

#[test]
fn an_offer_that_waits_for_room_is_not_made_to_the_slots_next_occupant() {
    for pause in 0..6 {
        let (mut router, scope) = router(Limits::default().step_budget(1));
        let subscribe = |router: &mut Router| {
            router.subscribe(scope, "a", None, Queue::new(1), Instant::NEVER).unwrap()
        };
        let first = subscribe(&mut router);
        publish(&mut router, note("a", 1)).unwrap();
        settle(&mut router);
        publish(&mut router, note("a", 2)).unwrap();
        (0..pause).for_each(|_| _ = router.step(&mut Deferred::new()));
        router.cancel(first).unwrap();
        let second = subscribe(&mut router);
        settle(&mut router);
        assert_eq!(router.recv(second), Received::Empty, "after {pause} steps");
    }
}

#[test]
fn a_listeners_patterns_are_paid_for_when_it_ends_and_when_it_is_freed() {
    let steps = |patterns: usize, finish: fn(&mut Router, ScopeId)| {
        let (mut router, scope) = router(Limits::default().step_budget(60));
        for _ in 0..600 {
            router.wait(scope, vec!["a"; patterns], None, at(1)).unwrap();
        }
        finish(&mut router, scope);
        settle(&mut router)
    };
    let expire = |router: &mut Router, _| router.advance(at(1));
    let close = |router: &mut Router, scope| assert!(router.close_scope(scope));
    // One unit to find a listener, one for itself, and one for each pattern.
    assert_eq!([1, 4].map(|patterns| steps(patterns, expire)), [31, 61]);
    assert_eq!([1, 4].map(|patterns| steps(patterns, close)), [31, 61]);
}

#[test]
fn a_walk_over_vacant_slots_pauses_at_the_budget() {
    let (mut router, scope) = router(Limits::default().step_budget(10));
    let timers = Vec::from_iter((0..99).map(|_| router.timer(scope, Instant::NEVER).unwrap()));
    timers.into_iter().for_each(|timer| _ = router.cancel(timer));
    let mut cursor = OccupantCursor::default();
    let calls =
        std::iter::from_fn(|| (!cursor.is_finished()).then(|| router.next_occupant(&mut cursor)));
    assert_eq!(calls.count(), 11);
}

#[test]
fn making_room_for_a_large_event_pauses_at_the_budget() {
    let (mut router, _) =
        router(Limits::default().event_bytes(20).history_events(20).step_budget(4));
    for number in 0..20 {
        publish(&mut router, note("a", number)).unwrap();
        settle(&mut router);
    }
    assert_eq!(publish(&mut router, heavy("a", 0, 20)), Err(Error::Busy));
}

#[test]
fn both_kinds_of_discarded_queue_are_freed_together() {
    let (mut router, scope) = router(Limits::default());
    let queues = [Queue::new(9), Queue::new(9).overflow(Overflow::Hold)];
    let readers =
        queues.map(|queue| router.subscribe(scope, "a", None, queue, Instant::NEVER).unwrap());
    settle(&mut router);
    publish(&mut router, note("a", 0)).unwrap();
    settle(&mut router);
    assert!(readers.into_iter().all(|reader| router.cancel(reader).is_ok()));
    settle(&mut router);
    assert_eq!(router.gauge(tagbus_std::Pool::Events).used, 0);
}

#[test]
fn a_router_takes_no_seed_once_it_has_had_a_pattern() {
    let (mut router, scope) = router(Limits::default());
    assert!(router.seed(1, 2));
    router.wait(scope, "a", None, Instant::NEVER).unwrap();
    assert!(!router.seed(3, 4));
}

#[test]
fn a_known_waker_is_kept_and_an_ended_listener_takes_none() {
    let ((mut router, scope), task) = (router(Limits::default()), Task::default());
    let wait = router.wait(scope, Pattern::ALL, None, Instant::NEVER).unwrap();
    assert!([(); 2].iter().all(|()| router.set_waker(wait, &task.waker()).is_none()));
    publish(&mut router, note("a", 0)).unwrap();
    settle(&mut router);
    router.set_waker(wait, &task.waker());
    assert!(router.cancel(wait).unwrap().is_none());
}

#[test]
fn a_gather_that_is_shut_down_has_stalled_only_if_the_stall_came_first() {
    for (is_late, outcome) in [(false, Outcome::Ended(Ended::Shutdown)), (true, Outcome::Stalled)] {
        let (bus, scope) = start(Limits::default());
        let mut job = scope.gather("a/", ["b"], GatherOptions::new(None).stall(secs(1))).unwrap();
        run_to(&bus, if is_late { 2_000_000_000 } else { 5 });
        bus.shutdown();
        assert!(job.try_next() == Ok(None) && job.outcome() == Some(outcome));
    }
}

#[test]
fn an_optional_duration_is_a_deadline() {
    assert_eq!(
        [Some(secs(1)), None].map(Deadline::from),
        [Deadline::After(secs(1)), Deadline::Never]
    );
}

#[test]
fn a_bound_past_the_widest_count_is_no_bound() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("a", u32::MAX as usize + 2).unwrap();
    crate::publish(&bus, "a", [1, 2]);
    assert_eq!(drain(&mut reader), "1 2");
}

#[test]
fn a_report_ranks_labels_by_slots_and_bytes_alike() {
    let (bus, baseline) = start(Limits::default());
    let scopes = ["w", "u", "t", "s", "p", "v"].map(|label| bus.scope(label).unwrap());
    // Each is just ahead of the next: 9, 8, 7, 6, 5 and 3.5 slots' worth.
    let _waits = [(); 8].map(|()| scopes[0].wait([Pattern::ALL; 0], None).unwrap());
    let _readers = [(); 7].map(|()| scopes[1].subscribe([Pattern::ALL; 0], 1).unwrap());
    let _timers = [(); 6].map(|()| scopes[2].timer(None).unwrap());
    let _inner = [(); 5].map(|()| scopes[3].scope("s").unwrap());
    let _patterns = scopes[4].wait(["a", "b", "c"], None).unwrap();
    let _long = scopes[5].wait("x".repeat(96), None).unwrap();
    let _short = baseline.wait("x", None).unwrap();
    let labels = Vec::from_iter(bus.usage().labels.into_iter().map(|usage| usage.label));
    assert_eq!(labels, ["w", "u", "t", "s", "p", "v", "test"]);
}
