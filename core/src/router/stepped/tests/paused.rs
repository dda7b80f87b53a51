//! Calls that meet a sweep, a teardown or a delivery halfway.

use std::task::Waker;
use std::vec::Vec;

use super::rig::{Rig, Tag};
use crate::router::deferred::Deferred;
use crate::store::{Peek, Staged};
use crate::types::{Error, Instant, Limits, Pool, Priority, Queue, Quota};

#[test]
fn a_position_stops_short_of_an_event_or_a_gap_that_is_on_its_way() {
    let mut rig = Rig::new(Limits::default());
    let reader = rig.subscribe("x", Queue::new(9));
    let position = |rig: &mut Rig| rig.engine().read_position(reader).map(|it| it.sequence);
    rig.publish("y");
    rig.accept("y");
    assert_eq!(position(&mut rig), Some(1));
    rig.settle();
    let scope = rig.scope;
    rig.engine().set_scope_deadline(scope, Instant::from_ticks(9)).unwrap();
    assert_eq!(position(&mut rig), Some(2), "a sweep is no gap");
    rig.settle();
    rig.engine().publish_gap(crate::types::Gap::Uncounted).unwrap();
    assert_eq!(position(&mut rig), Some(2));
}

#[test]
fn a_sweep_survives_the_loss_of_whatever_is_under_its_cursor() {
    for (steps, closes_root) in (0..12).flat_map(|steps| [(steps, false), (steps, true)]) {
        let mut rig = Rig::new(Limits::default().step_budget(1));
        let root = rig.open(Quota::UNLIMITED);
        let open = |rig: &mut Rig, parent| {
            let scope = rig.router.open_scope(parent, "s".into(), Quota::UNLIMITED, Instant::NEVER);
            let timer = |_| rig.router.timer(scope.unwrap(), Instant::NEVER).unwrap();
            (scope.unwrap(), [0; 2].map(timer))
        };
        let [kept, doomed] = [(); 2].map(|()| open(&mut rig, Some(root)));
        rig.settle();
        rig.engine().set_scope_deadline(root, Instant::from_ticks(5)).unwrap();
        (0..steps).for_each(|_| _ = rig.router.step(&mut Deferred::new()));
        // Their slots go to a scope outside, which the sweep must leave alone.
        let gone = if closes_root { &[doomed, kept][..] } else { &[doomed] };
        for &(scope, timers) in gone {
            timers.into_iter().for_each(|timer| _ = rig.router.cancel(timer));
            rig.router.close_scope(scope);
            rig.tear_down();
        }
        let outside = open(&mut rig, None);
        rig.settle();
        rig.router.advance(Instant::from_ticks(5));
        rig.settle();
        let has_ended = |timer| rig.router.fired(timer).is_ready();
        assert_eq!([kept.1.map(has_ended), outside.1.map(has_ended)], [[true; 2], [false; 2]]);
    }
}

#[test]
fn a_sweep_goes_on_in_its_own_scope_when_its_next_listeners_slot_goes_to_another() {
    for (steps, doomed) in (0..3).flat_map(|steps| (0..4).map(move |doomed| (steps, doomed))) {
        let mut rig = Rig::new(Limits::default().step_budget(1));
        let (scope, outside) = (rig.open(Quota::UNLIMITED), rig.scope);
        let mut timers =
            Vec::from_iter((0..4).map(|_| rig.router.timer(scope, Instant::NEVER).unwrap()));
        rig.engine().set_scope_deadline(scope, Instant::from_ticks(5)).unwrap();
        (0..steps).for_each(|_| _ = rig.router.step(&mut Deferred::new()));
        rig.router.cancel(timers.remove(doomed)).unwrap();
        rig.router.timer(outside, Instant::NEVER).unwrap();
        rig.settle();
        rig.router.advance(Instant::from_ticks(5));
        rig.settle();
        assert!(timers.iter().all(|&timer| rig.router.fired(timer).is_ready()));
    }
}

#[test]
fn a_drain_of_the_bus_starts_only_from_the_outermost_scopes() {
    let mut rig = Rig::new(Limits::default());
    let (scope, mut cursor) = (rig.scope, Some(0));
    rig.router.open_scope(Some(scope), "inner".into(), Quota::UNLIMITED, Instant::NEVER).unwrap();
    assert_eq!([(); 2].map(|()| rig.engine().next_outermost(&mut cursor)), [Some(scope), None]);
}

#[test]
fn a_peek_that_is_paused_goes_on_unless_an_event_that_it_has_yet_to_see_is_dropped() {
    let seen = [0, 1, 2, 3].map(|dropped| {
        let mut rig = Rig::new(Limits::default());
        let (reader, mut peek, mut all) =
            (rig.subscribe("x", Queue::new(4)), Peek::default(), Vec::new());
        let mut look = |rig: &mut Rig, mut weight| {
            let mut staged = Staged::new();
            rig.engine().peek(reader, &mut peek, &mut weight, &mut staged);
            staged.hand_over(&mut all);
        };
        (0..4).for_each(|_| _ = rig.publish("x"));
        look(&mut rig, size_of::<Tag>() + 1);
        (0..dropped).for_each(|_| _ = rig.publish("x"));
        look(&mut rig, usize::MAX);
        assert!(all.iter().map(|it| it.position.sequence).eq(1..=all.len() as u64));
        all.len()
    });
    assert_eq!(seen, [4, 5, 6, 2]);
}

#[test]
fn what_is_left_of_a_quota_is_not_known_until_a_teardown_is_over() {
    let mut rig = Rig::new(Limits::default());
    let tenant = rig.open(Quota::UNLIMITED.event_bytes(size_of::<Tag>() + 1));
    let inner = rig.router.open_scope(Some(tenant), "s".into(), Quota::UNLIMITED, Instant::NEVER);
    rig.router.wait(inner.unwrap(), "x", None, Instant::NEVER).unwrap();
    rig.publish("x");
    let wait = rig.router.wait(tenant, "x", None, Instant::NEVER).unwrap();
    rig.router.close_scope(inner.unwrap());
    assert_eq!(
        [usize::MAX, 0].map(|it| rig.engine().bytes_to_promise(tenant, it)),
        [Err(Error::Busy), Ok(0)]
    );
    rig.deliver("x");
    assert!(matches!(rig.router.take(wait), core::task::Poll::Ready(Ok(_))));
}

#[test]
fn a_deadline_that_is_due_is_run_before_a_protected_reader_can_hold_a_publish() {
    let mut rig = Rig::new(Limits::default().queue_entries(1));
    let reader = rig.subscribe("x", Queue::SHARED);
    rig.engine().set_priority(reader, Priority::Protected).unwrap();
    rig.router.timer(rig.scope, Instant::from_ticks(5)).unwrap();
    rig.publish("x");
    let refusals = [0, 5].map(|now| {
        rig.router.advance(Instant::from_ticks(now));
        rig.router.publish("x", &mut Deferred::new()).unwrap_err().error
    });
    assert_eq!(refusals, [Error::Held, Error::Busy]);
}

#[test]
fn an_event_that_just_fits_a_quota_does_not_wait_for_a_teardown() {
    let mut rig = Rig::new(Limits::default());
    let [tenant, closing] =
        [size_of::<Tag>(), 9].map(|it| rig.open(Quota::UNLIMITED.event_bytes(it)));
    let wait = rig.router.wait(tenant, "x", None, Instant::NEVER).unwrap();
    rig.router.timer(closing, Instant::NEVER).unwrap();
    rig.router.close_scope(closing);
    rig.deliver("x");
    assert_eq!(rig.router.gauge(Pool::Timers).used, 1);
    assert!(matches!(rig.router.take(wait), core::task::Poll::Ready(Ok(_))));
}

#[test]
fn nobody_waits_for_the_teardown_of_a_later_scope_in_the_same_slot() {
    let mut rig = Rig::new(Limits::default());
    let earlier = rig.open(Quota::UNLIMITED);
    rig.router.close_scope(earlier);
    rig.settle();
    let later = rig.open(Quota::UNLIMITED);
    rig.router.timer(later, Instant::NEVER).unwrap();
    rig.router.close_scope(later);
    let awaited = [earlier, later].map(|scope| rig.engine().awaiting_teardown(scope));
    assert_eq!(awaited, [None, Some(earlier.id())]);
}

#[test]
fn a_sweep_ends_with_its_scope_and_does_not_go_through_the_next_in_that_slot() {
    let mut rig = Rig::new(Limits::default().step_budget(1));
    let swept = rig.open(Quota::UNLIMITED);
    let timers = [(); 3].map(|()| rig.router.timer(swept, Instant::NEVER).unwrap());
    rig.engine().set_scope_deadline(swept, Instant::from_ticks(5)).unwrap();
    timers.into_iter().for_each(|timer| _ = rig.router.cancel(timer));
    rig.router.close_scope(swept);
    rig.tear_down();
    let next = rig.open(Quota::UNLIMITED);
    (0..9).for_each(|_| _ = rig.router.timer(next, Instant::NEVER));
    assert_eq!((next.id(), rig.settle()), (swept.id(), 1));
}

#[test]
fn a_deadline_that_has_passed_is_left_to_the_driver_if_the_batch_of_wakers_is_full() {
    let (mut rig, mut deferred) = (Rig::new(Limits::default()), Deferred::new());
    let timer = rig.router.timer(rig.scope, Instant::from_ticks(5)).unwrap();
    rig.router.set_waker(timer, Waker::noop());
    rig.router.advance(Instant::from_ticks(5));
    while deferred.has_room() {
        deferred.wake(Some(Waker::noop().clone()));
    }
    rig.engine().expire_at_once(timer.0, Instant::from_ticks(5), &mut deferred);
    assert!(rig.router.fired(timer).is_pending());
    rig.settle();
    assert!(rig.router.fired(timer).is_ready());
}
