//! What long work is charged, and what a step leaves for later.

use super::rig::Rig;
use crate::router::deferred::Deferred;
use crate::router::goal::{Aim, Goal};
use crate::types::{Error, Instant, Limits, Pool, Queue, Quota};

#[test]
fn a_publishers_step_leaves_a_teardown_and_a_crowd_of_deadlines_to_others() {
    let mut rig = Rig::new(Limits::default().step_budget(8));
    let (reader, closing) = (rig.subscribe("x", Queue::new(9)), rig.open(Quota::UNLIMITED));
    for scope in [closing, rig.scope] {
        (0..50).for_each(|_| _ = rig.router.timer(scope, Instant::from_ticks(5)).unwrap());
    }
    rig.router.close_scope(closing);
    rig.router.advance(Instant::from_ticks(5));
    for aim in [Aim::Delivered(1), Aim::Unblocked] {
        rig.accept("x");
        let goal = Goal { aim, ..rig.engine().goal() };
        rig.engine().step_towards(goal, &mut Deferred::new());
        rig.take(reader);
        // A call that is blocked may be waiting for that very room.
        assert_eq!(rig.router.gauge(Pool::Timers).used == 100, !matches!(aim, Aim::Unblocked));
    }
}

#[test]
fn the_general_fan_out_serves_a_crowd_as_fast_as_its_budget_allows() {
    let mut rig = Rig::new(Limits::default().step_budget(10));
    for _ in 0..100 {
        rig.router.wait(rig.scope, "x", None, Instant::NEVER).unwrap();
    }
    // Each takes a unit to find and one to end, and a step may overdraw its budget.
    assert!((20..=26).contains(&rig.publish("x")));
}

#[test]
fn a_new_reader_of_one_tag_does_not_look_through_the_other_retained_events() {
    let mut rig = Rig::new(Limits::default().step_budget(2));
    for tag in ["a", "b", "c", "d", "e"] {
        rig.engine().publish_retained(&mut Some(tag), &mut Deferred::new()).unwrap();
        rig.settle();
    }
    let reader = rig.subscribe("e", Queue::new(1).with_retained());
    rig.take(reader);
}

#[test]
fn the_first_queue_that_keeps_the_latest_writes_its_notes_a_budget_at_a_time() {
    let mut rig = Rig::new(Limits::default().step_budget(10));
    rig.subscribe("x", Queue::new(100));
    (0..100).for_each(|_| _ = rig.publish("x"));
    rig.subscribe("?", Queue::latest(9));
    let steps = ["a", "b", "c"].map(|tag| rig.publish(tag));
    assert!(steps[0] + steps[1] > 10 && steps[2] <= 2, "{steps:?}");
}

#[test]
fn asking_who_would_hear_passes_over_only_a_budget_of_listeners_that_have_ended() {
    let answers = [1, 9].map(|closed| {
        let mut rig = Rig::new(Limits::default().step_budget(4));
        let scope = rig.open(Quota::UNLIMITED);
        (0..closed).for_each(|_| _ = rig.router.wait(scope, "x", None, Instant::NEVER).unwrap());
        rig.router.close_scope(scope);
        rig.engine().would_hear("x")
    });
    assert_eq!(answers, [Ok(false), Err(Error::Busy)]);
}

#[test]
fn a_teardown_pays_for_each_level_that_it_descends() {
    let mut rig = Rig::new(Limits::default());
    let mut innermost = rig.scope;
    for _ in 0..9 {
        let inner =
            rig.router.open_scope(Some(innermost), "s".into(), Quota::UNLIMITED, Instant::NEVER);
        innermost = inner.unwrap();
    }
    rig.router.close_scope(rig.scope);
    let closing = rig.engine().closing.get().unwrap();
    assert!(rig.engine().tear_down_one(closing, &mut Deferred::new()) >= 9);
}

#[test]
fn a_publish_evicts_from_only_a_budget_of_queues_in_one_attempt() {
    let mut rig = Rig::new(Limits::default().events(1).step_budget(4));
    (0..50).for_each(|number| _ = rig.subscribe(&std::format!("[x{number}]"), Queue::new(9)));
    rig.publish("x");
    assert_eq!(rig.router.publish("x", &mut Deferred::new()).unwrap_err().error, Error::Busy);
    assert!((46..50).contains(&rig.router.gauge(Pool::QueueEntries).used));
}

#[test]
fn a_clean_up_frees_the_entries_that_are_discarded_before_it_discards_more() {
    let mut rig = Rig::new(Limits::default());
    let readers = ["x", "?"].map(|glob| rig.subscribe(glob, Queue::new(99)));
    (0..99).for_each(|_| _ = rig.publish("x"));
    rig.router.cancel(readers[0]).unwrap();
    rig.router.close_scope(rig.scope);
    let before = rig.engine().queues.discarded_len;
    rig.engine().clean_up(&mut Deferred::new());
    assert_eq!(rig.engine().queues.discarded_len, before - 1);
}
