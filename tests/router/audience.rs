//! Waiting until somebody listens, or nobody does.

use std::pin::pin;
use std::task::Poll;

use tagbus_std::{Ended, Limits, Pattern};
use tagbus_tests::Task;

use crate::{at, publish, run_to, start};

#[test]
fn a_producer_is_woken_by_each_way_in_which_a_listener_comes_or_goes() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let reader = scope.subscribe("other", 1).unwrap();
    let change = |wants_heard: bool, change: &mut dyn FnMut()| {
        let (heard, unheard) = (scope.until_heard("a/b", None), scope.until_unheard("a/b", None));
        let mut until = pin!(async { if wants_heard { heard.await } else { unheard.await } });
        let before = task.wakes();
        assert!(task.poll(&mut until).is_pending());
        change();
        assert_eq!((task.wakes() - before, task.poll(&mut until)), (1, Poll::Ready(Ok(()))));
    };
    let (mut wait, inner) = (None, scope.scope("inner").unwrap());
    change(true, &mut || wait = bus.wait("a/b", None).ok());
    change(false, &mut || publish(&bus, "a/b", [1]));
    change(true, &mut || _ = reader.add_pattern(Pattern::topic("a/+").unwrap()));
    change(false, &mut || _ = reader.remove_pattern(Pattern::topic("a/+").unwrap()));
    change(true, &mut || wait = bus.wait(Pattern::ALL, at(10)).ok());
    change(false, &mut || run_to(&bus, 10));
    change(true, &mut || std::mem::forget(inner.subscribe("a/b", 1)));
    change(false, &mut || inner.close());
}

#[test]
fn waits_for_other_tags_wake_no_producer() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let tags = Vec::from_iter((0..500).map(|n| format!("camera/{n}")));
    let mut producers =
        Vec::from_iter(tags.iter().map(|tag| Box::pin(scope.until_heard(tag, None))));
    assert!(producers.iter_mut().all(|it| task.poll(it).is_pending()));
    (0..1000).for_each(|n| drop(bus.wait(format!("reply/{n}"), None)));
    // Two hashes may happen to be equal.
    assert!(task.wakes() < 32, "{}", task.wakes());
}

#[test]
fn it_ends_at_its_deadline_and_when_its_scope_drains() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let (mut timed, mut endless) =
        (pin!(scope.until_heard("x", at(10))), pin!(scope.until_heard("x", None)));
    assert!(task.poll(&mut timed).is_pending() && task.poll(&mut endless).is_pending());
    assert_eq!(task.poll(&mut pin!(scope.until_unheard("x", None))), Poll::Ready(Ok(())));
    run_to(&bus, 10);
    scope.drain(None).unwrap();
    let outcomes = [task.poll(&mut timed), task.poll(&mut endless)];
    assert_eq!(outcomes, [Ended::TimedOut, Ended::Drained].map(|it| Poll::Ready(Err(it.into()))));
}

#[test]
fn a_listener_that_goes_before_the_deadline_counts_however_late_the_driver_is() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let (_listener, mut until) =
        (bus.wait("x", at(50)), pin!(scope.until_unheard("x", at(10_000))));
    assert!(task.poll(&mut until).is_pending());
    run_to(&bus, 20_000);
    assert_eq!(task.poll(&mut until), Poll::Ready(Ok(())));
}
