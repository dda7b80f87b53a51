//! Requests by key.

use std::collections::HashSet;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tagbus_std::{Ended, Error, Limits, Pool, Quantity, Quota};
use tagbus_tests::{Task, in_use, waker_fn};

use crate::{at, run_to, start};

/// It is not `Clone`, and has no tag.
#[derive(Debug, PartialEq)]
struct Body(u64);

#[test]
fn a_reply_wakes_its_caller_and_no_other() {
    let (_bus, scope) = start(Limits::default());
    let pending = scope.requests(2).unwrap();
    let [(first, mut early), (second, mut late)] = [(); 2].map(|()| pending.start(None).unwrap());
    let tasks = [Task::default(), Task::default()];
    assert!(tasks[0].poll(&mut early).is_pending() && tasks[1].poll(&mut late).is_pending());

    pending.finish(second, Body(2)).unwrap();
    assert_eq!(tasks.each_ref().map(Task::wakes), [0, 1]);
    assert_eq!(tasks[1].poll(&mut late), Poll::Ready(Ok(Body(2))));
    assert_eq!(tasks[1].poll(&mut late), Poll::Pending);
    pending.finish(first, Body(1)).unwrap();
    assert_eq!(early.try_take(), Ok(Some(Body(1))));
}

#[test]
fn a_late_repeated_or_invented_id_hands_the_value_back() {
    let (bus, scope) = start(Limits::default());
    let pending = scope.requests(3).unwrap();
    let (late, mut timed_out) = pending.start(at(10)).unwrap();
    let (repeated, mut answered) = pending.start(None).unwrap();
    let (abandoned, _) = pending.start(None).unwrap();
    let (in_its_slot, mut newer) = pending.start(None).unwrap();
    run_to(&bus, 10);
    pending.finish(repeated, Body(1)).unwrap();

    for id in [late, repeated, abandoned, 0, in_its_slot + 1, u64::MAX] {
        let unexpected = pending.finish(id, Body(id)).unwrap_err();
        assert_eq!((unexpected.id, unexpected.value), (id, Body(id)));
    }
    let outcomes = [&mut timed_out, &mut answered, &mut newer].map(|it| it.try_take());
    assert_eq!(outcomes, [Err(Ended::TimedOut), Ok(Some(Body(1))), Ok(None)]);
}

#[test]
fn when_the_connection_ends_a_delivered_reply_is_kept_and_the_others_get_the_reason() {
    let (bus, connection) = start(Limits::default());
    let pending = connection.requests(2).unwrap();
    let [(id, mut answered), (_, mut unanswered)] = [(); 2].map(|()| pending.start(None).unwrap());
    let task = Task::default();
    assert!(task.poll(&mut unanswered).is_pending());
    pending.finish(id, Body(1)).unwrap();
    drop(connection);

    assert_eq!((task.wakes(), in_use(&bus)), (1, vec![]));
    assert_eq!(task.poll(&mut answered), Poll::Ready(Ok(Body(1))));
    assert_eq!(task.poll(&mut unanswered), Poll::Ready(Err(Ended::Closed)));
    assert_eq!(pending.start(None).err(), Some(Ended::Closed.into()));
}

#[test]
fn a_scopes_deadline_and_the_shutdown_are_reasons_too() {
    let (bus, scope) = start(Limits::default());
    let session = scope.scope_with("session", Quota::UNLIMITED, at(10)).unwrap();
    let tables = [&session, &scope].map(|owner| owner.requests::<Body>(1).unwrap());
    let mut responses = tables.each_ref().map(|table| table.start(at(99)).unwrap().1);
    run_to(&bus, 10);
    bus.shutdown();
    let outcomes = responses.each_mut().map(|it| it.try_take());
    assert_eq!(outcomes, [Err(Ended::ScopeTimedOut), Err(Ended::Shutdown)]);
}

#[test]
fn each_limit_is_named_in_its_refusal() {
    let (bus, scope) = start(Limits::default());
    let limited = scope.scope_with("limited", Quota::UNLIMITED.waits(1), None).unwrap();
    let tables = [scope.requests::<Body>(1).unwrap(), limited.requests(9).unwrap()];
    let _pending = tables.each_ref().map(|table| table.start(None).unwrap());
    assert_eq!(
        tables.each_ref().map(|table| table.start(None).unwrap_err()),
        [Error::RequestsFull { capacity: 1 }, Error::OverQuota { pool: Pool::Waits, quota: 1 }]
    );
    assert_eq!(bus.gauge(Pool::Waits).used, 2);

    let what = Quantity::Requests;
    assert_eq!(scope.requests::<Body>(0).unwrap_err(), Error::Zero { what });
    assert!(matches!(scope.requests::<Body>(usize::MAX), Err(Error::TooLarge { .. })));
    assert_eq!(
        scope.requests::<[u8; 1 << 17]>(u32::MAX as usize - 1).unwrap_err(),
        Error::OutOfMemory
    );
}

#[test]
fn dropping_the_table_frees_what_forgotten_responses_had() {
    let (bus, scope) = start(Limits::default());
    let (pending, value) = (scope.requests(2).unwrap(), Arc::new(()));
    let ids =
        [(); 2].map(|()| pending.start(None).map(|(id, it)| (id, std::mem::forget(it))).unwrap().0);
    pending.finish(ids[0], value.clone()).unwrap();
    drop(pending);
    assert_eq!((Arc::strong_count(&value), in_use(&bus)), (1, vec![(Pool::Scopes, 1)]));
}

#[test]
fn a_table_agrees_with_a_list_and_never_gives_an_id_twice() {
    const CAPACITY: usize = 5;
    let (bus, scope) = start(Limits::default());
    let (mut ids, mut now) = (HashSet::new(), 0);
    for seed in 0..200 {
        let (mut rng, pending) =
            (fastrand::Rng::with_seed(seed), scope.requests(CAPACITY).unwrap());
        // Each with its id, its deadline and the outcome that it should have.
        let (mut live, mut given) = (Vec::new(), Vec::from_iter(ids.iter().copied().take(3)));
        for _ in 0..200 {
            let place = rng.usize(..CAPACITY + 1);
            match rng.u8(..6) {
                0 | 1 => {
                    let deadline = now + rng.u64(1..9);
                    let started = pending.start(at(deadline));
                    assert_eq!(started.is_ok(), live.len() < CAPACITY);
                    if let Ok((id, response)) = started {
                        assert!(ids.insert(id));
                        given.insert(0, id);
                        live.push((response, id, deadline, Ok(None)));
                    }
                }
                2 if let Some(&id) = given.get(place) => {
                    let waiting = live.iter_mut().find(|it| it.1 == id && it.3 == Ok(None));
                    assert_eq!(pending.finish(id, Body(id)).is_ok(), waiting.is_some());
                    waiting.into_iter().for_each(|it| it.3 = Ok(Some(Body(id))));
                }
                3 if let Some((response, .., expected)) = live.get_mut(place) => {
                    assert_eq!(response.try_take(), *expected);
                    if *expected != Ok(None) || rng.bool() {
                        drop(live.remove(place));
                    }
                }
                _ => {
                    now += 1;
                    run_to(&bus, now);
                    let due = live.iter_mut().filter(|it| it.2 <= now && it.3 == Ok(None));
                    due.for_each(|it| it.3 = Err(Ended::TimedOut));
                }
            }
        }
        drop(live);
        assert_eq!(in_use(&bus), [(Pool::Scopes, 2)]);
    }
}

#[test]
fn a_waker_that_panics_does_not_reach_the_read_loop() {
    let (_bus, scope) = start(Limits::default());
    let pending = scope.requests(1).unwrap();
    let ((id, mut response), waker) =
        (pending.start(None).unwrap(), waker_fn(|| panic!("on purpose")));
    assert!(Pin::new(&mut response).poll(&mut Context::from_waker(&waker)).is_pending());
    pending.finish(id, Body(1)).unwrap();
    assert_eq!(response.try_take(), Ok(Some(Body(1))));
}
