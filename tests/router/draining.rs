//! Draining a scope or the bus, and moving a scope's deadline.

use tagbus_std::{Ended, Error, GatherOptions, Instant, Limits, Outcome, Overflow, Queue, Quota};
use tagbus_tests::{Task, secs};

use crate::{Bus, Scope, at, drain, note, publish, run_to, start};

fn until(parent: &Scope, ticks: u64) -> Scope {
    parent.scope_with("timed", Quota::UNLIMITED, at(ticks)).unwrap()
}

#[test]
fn nothing_new_starts_and_what_was_delivered_stays_readable() {
    let (bus, scope) = start(Limits::default().step_budget(1));
    let inner = scope.scope("inner").unwrap();
    let [mut drained, mut bystander] =
        [inner.subscribe("job", 10), bus.subscribe("job", 10)].map(Result::unwrap);
    let mut hourly = inner.every(secs(3600)).unwrap();
    publish(&bus, "job", 1..3);
    scope.drain(None).unwrap();
    publish(&bus, "job", [3]);
    assert_eq!([&mut drained, &mut bystander].map(drain), ["1 2 Drained", "1 2 3"]);

    for scope in [&scope, &inner] {
        let refusals = [
            scope.wait("x", None).err(),
            scope.subscribe("x", 1).err(),
            scope.timer(None).err(),
            scope.scope("x").err(),
        ];
        assert_eq!(
            (refusals, scope.ended()),
            ([Some(Ended::Drained.into()); 4], Some(Ended::Drained))
        );
    }
    assert_eq!(hourly.try_tick().err(), Some(Ended::Drained));
}

#[test]
fn work_in_progress_can_finish_until_the_deadline() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let mut holder = bus.subscribe("reply", Queue::new(1).overflow(Overflow::Hold)).unwrap();
    let [mut answered, mut unanswered] =
        ["reply", "never"].map(|tag| scope.wait(tag, None).unwrap());
    let mut job = scope.gather("ret/", ["a"], at(500)).unwrap();
    let pending = scope.requests(1).unwrap();
    let (id, mut response) = pending.start(None).unwrap();
    scope.drain(at(100)).unwrap();
    scope.set_deadline(at(200)).unwrap();

    assert!(task.poll(&mut scope.send(note("reply", 1))).is_ready());
    let mut held = scope.send(note("reply", 2));
    assert!(
        task.poll(&mut held).is_pending()
            && drain(&mut holder) == "1"
            && task.poll(&mut held).is_ready()
    );
    publish(&bus, "ret/a", [3]);
    pending.finish(id, 4).unwrap();
    run_to(&bus, 99);
    assert!(answered.try_take().unwrap().is_some() && unanswered.try_take() == Ok(None));
    assert!(job.try_next().unwrap().is_some() && job.try_next() == Ok(None));
    assert_eq!((job.outcome(), response.try_take()), (Some(Outcome::Complete), Ok(Some(4))));
    run_to(&bus, 100);
    assert_eq!(unanswered.try_take(), Err(Ended::ScopeTimedOut));
}

#[test]
fn draining_the_bus_reaches_every_scope_and_refuses_new_ones() {
    let bus = Bus::new(Limits::default().step_budget(2));
    let mut readers = Vec::from_iter((0..100).map(|_| bus.subscribe("job", 10).unwrap()));
    readers.drain(10..50);
    let mut wait = bus.wait("never", None).unwrap();
    publish(&bus, "job", [1]);
    bus.drain(std::time::Duration::ZERO).unwrap();
    assert!(readers.iter_mut().all(|reader| drain(reader) == "1 Drained"));
    assert_eq!(
        (wait.try_take(), bus.scope("x").err()),
        (Err(Ended::ScopeTimedOut), Some(Ended::Drained.into()))
    );
    publish(&bus, "job", [2]);
}

#[test]
fn a_later_deadline_gives_each_listener_and_inner_scope_its_own_back() {
    let (bus, root) = start(Limits::default());
    let scope = until(&root, 10);
    let inner = until(&scope, 30);
    let mut waits =
        [(&scope, at(20)), (&inner, at(35)), (&scope, Instant::NEVER), (&scope, at(70))]
            .map(|(scope, deadline)| scope.wait("never", deadline).unwrap());
    scope.set_deadline(at(50)).unwrap();

    let ends = [(20, Ended::TimedOut), (30, Ended::ScopeTimedOut), (50, Ended::ScopeTimedOut)];
    for (wait, (ticks, reason)) in waits.iter_mut().zip(ends) {
        run_to(&bus, ticks - 1);
        assert_eq!(wait.try_take(), Ok(None));
        run_to(&bus, ticks);
        assert_eq!(wait.try_take(), Err(reason));
    }
    assert_eq!(waits[3].try_take(), Err(Ended::ScopeTimedOut));
    assert_eq!(scope.set_deadline(secs(1)), Err(Error::Ended(Ended::ScopeTimedOut)));
}

#[test]
fn a_deadline_can_come_forward_and_never_passes_that_of_an_outer_scope() {
    let (bus, root) = start(Limits::default());
    let (outer, task) = (until(&root, 100), Task::default());
    let [lifted, cut] = [(); 2].map(|()| until(&outer, 50));
    let [mut late, mut early] = [&lifted, &cut].map(|scope| scope.wait("never", None).unwrap());
    assert!(task.poll(&mut early).is_pending());
    lifted.set_deadline(None).unwrap();
    cut.set_deadline(at(0)).unwrap();
    assert_eq!((task.wakes(), early.try_take()), (1, Err(Ended::ScopeTimedOut)));
    run_to(&bus, 99);
    assert_eq!(late.try_take(), Ok(None));
    run_to(&bus, 100);
    assert_eq!(late.try_take(), Err(Ended::ScopeTimedOut));
}

#[test]
fn a_gather_still_notices_a_stall() {
    let (bus, scope) = start(Limits::default());
    let mut job =
        scope.gather("", ["a", "b"], GatherOptions::new(secs(3600)).stall(secs(2))).unwrap();
    scope.drain(None).unwrap();
    bus.host().advance(secs(1));
    publish(&bus, "a", [1]);
    for outcome in [None, None, Some(Outcome::Stalled)] {
        while job.try_next().unwrap().is_some() {}
        assert_eq!(job.outcome(), outcome);
        bus.host().advance(secs(1));
    }
}
