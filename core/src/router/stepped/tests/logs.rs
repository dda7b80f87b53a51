//! When readers stay in step with a shared log, and what the log costs.

use std::format;
use std::task::Waker;
use std::vec::Vec;

use super::rig::{Rig, Tag};
use crate::router::deferred::Deferred;
use crate::types::{Instant, Limits, Pool, Queue, Quota};

#[test]
fn readers_that_keep_up_stay_in_step_and_cost_a_publish_nothing() {
    let (mut rig, readers) = Rig::with_log(Limits::default().step_budget(10), 100);
    let mut steps = Vec::new();
    for _ in 0..30 {
        steps.push(rig.publish("x"));
        assert_eq!(rig.in_step(&readers), 100);
        readers.iter().for_each(|&reader| rig.take(reader));
    }
    // The others visit each reader once, to see if it waits or to renew the credit of ten events.
    assert_eq!(steps.iter().filter(|&&steps| steps == 1).count(), 26, "{steps:?}");
    assert!(steps.iter().all(|steps| [1, 11].contains(steps)), "{steps:?}");
}

#[test]
fn moving_a_logs_events_to_a_readers_own_queue_is_charged_for_each() {
    let (mut rig, readers) = Rig::with_log(Limits::default().step_budget(10), 20);
    let steps = Vec::from_iter((0..11).map(|_| rig.publish("x")));
    assert_eq!((rig.in_step(&readers), rig.router.gauge(Pool::QueueEntries).peak), (0, 220));
    // Each reader takes a step to move its ten events, and then they share the new one out.
    assert!((22..=25).contains(&steps[10]), "{steps:?}");
}

#[test]
fn a_log_takes_the_last_queue_entries_and_counts_them_in_the_peak() {
    let (mut rig, readers) = Rig::with_log(Limits::default().queue_entries(7), 3);
    assert_eq!(rig.router.gauge(Pool::QueueEntries).peak, 3);
    rig.subscribe("y", Queue::new(9));
    for (tag, used) in [("y", 1), ("x", 4), ("x", 7)] {
        rig.publish(tag);
        assert_eq!(
            (rig.in_step(&readers), rig.router.gauge(Pool::QueueEntries).peak),
            (3, used.max(3))
        );
    }
    rig.publish("x");
    assert_eq!((rig.in_step(&readers), rig.router.gauge(Pool::QueueEntries).used), (0, 7));
}

#[test]
fn a_reader_in_step_may_have_a_32nd_of_the_store_unread() {
    let weight = size_of::<Tag>();
    let (mut rig, readers) = Rig::with_log(Limits::default().event_bytes(32 * 3 * weight), 2);
    let in_step = [(); 4].map(|()| {
        rig.publish("x");
        rig.in_step(&readers)
    });
    assert_eq!(in_step, [2, 2, 2, 0]);
}

#[test]
fn a_lower_bound_in_bytes_applies_at_once_to_a_reader_in_step() {
    let (mut rig, readers) = Rig::with_log(Limits::default(), 2);
    rig.engine().set_bytes(readers[0], size_of::<Tag>()).unwrap();
    (0..3).for_each(|_| _ = rig.publish("x"));
    let queued = [0, 1].map(|reader| rig.router.queue_stats(readers[reader]).unwrap().queued);
    assert_eq!(queued, [1, 3]);
}

#[test]
fn many_groups_of_readers_each_find_their_own_log() {
    let mut rig = Rig::new(Limits::default());
    let pair = |number| [format!("a/{number}"), format!("b/{number}")];
    let mut subscribe = |tags: [std::string::String; 2]| {
        let patterns = [tags[0].as_str(), &tags[1]];
        rig.router.subscribe(rig.scope, patterns, None, Queue::new(1), Instant::NEVER).unwrap();
    };
    (0..2).for_each(|_| (0..20).map(pair).for_each(&mut subscribe));
    // Two of the random places in the directory may be the same.
    assert!(rig.engine().queues.logs().unwrap().slots.len() >= 17);
}

#[test]
fn a_log_can_still_be_joined_when_its_leader_has_left() {
    let (mut rig, mut readers) = Rig::with_log(Limits::default(), 3);
    rig.router.cancel(readers.remove(0)).unwrap();
    readers.push(rig.subscribe("x", Queue::new(9)));
    rig.publish("x");
    assert_eq!(rig.in_step(&readers), 3);
}

#[test]
fn a_reader_in_step_has_the_position_before_its_oldest_event() {
    let (mut rig, readers) = Rig::with_log(Limits::default(), 2);
    (0..3).for_each(|_| _ = rig.publish("x"));
    assert_eq!(rig.engine().read_position(readers[0]).map(|it| it.sequence), Some(1));
}

#[test]
fn a_round_of_a_log_wakes_a_budget_of_readers_in_a_step() {
    let (mut rig, readers) = Rig::with_log(Limits::default().step_budget(10), 100);
    let steps = [(); 2].map(|()| {
        readers.iter().for_each(|&reader| _ = rig.router.set_waker(reader, Waker::noop()));
        rig.publish("x")
    });
    assert_eq!(steps, [11; 2]);
}

#[test]
fn an_event_at_the_deadline_of_a_reader_in_step_is_too_late_for_it() {
    let (mut rig, readers) = Rig::with_log(Limits::default(), 2);
    rig.router.set_deadline(readers[0], Instant::from_ticks(5)).unwrap();
    rig.publish("x");
    rig.router.advance(Instant::from_ticks(5));
    rig.deliver("x");
    assert_eq!(rig.router.queue_stats(readers[0]).unwrap().queued, 1);
}

#[test]
fn anothers_teardown_does_not_make_a_log_look_at_its_readers() {
    let (mut rig, _) = Rig::with_log(Limits::default().step_budget(10), 100);
    rig.publish("x");
    let closing = rig.open(Quota::UNLIMITED);
    rig.router.timer(closing, Instant::NEVER).unwrap();
    rig.router.close_scope(closing);
    assert_eq!(rig.deliver("x"), 1);
}

#[test]
fn a_round_goes_on_when_the_last_reader_of_another_log_leaves() {
    let mut rig = Rig::new(Limits::default().step_budget(10));
    let others = [(); 2].map(|()| rig.subscribe("y", Queue::new(1)));
    let readers = [(); 50].map(|()| rig.subscribe("x", Queue::new(1)));
    rig.accept("x");
    rig.router.step(&mut Deferred::new());
    others.into_iter().for_each(|other| _ = rig.router.cancel(other).unwrap());
    rig.settle();
    readers.into_iter().for_each(|reader| rig.take(reader));
}
