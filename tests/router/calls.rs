//! Typed calls.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Poll;

use tagbus_std::{CallError, Ended, Endpoint, Error, Limits, Pool, Quantity, Quota};
use tagbus_tests::{OnDrop, Task, in_use};

use crate::{Bus, at, run_to, start};

const SQUARE: Endpoint<u64, u64> = Endpoint::new("math/square");

/// The reason that a call has failed, and the request if it has come back.
fn failure<Q, R>(outcome: Poll<Result<R, CallError<Q>>>) -> (Error, Option<Q>) {
    let Poll::Ready(Err(failure)) = outcome else { panic!("it has not failed") };
    (failure.error, failure.request)
}

#[test]
fn endpoints_of_different_types_share_a_bus_and_no_listener_sees_them() {
    // Neither `Clone` nor `Sync`.
    const LENGTH: Endpoint<Cell<String>, Box<usize>> = Endpoint::new("text/length");
    let (bus, scope) = start(Limits::default());
    let mut everything = scope.subscribe(tagbus_std::Pattern::ALL, 10).unwrap();
    let (mut squares, mut lengths) = (bus.serve(SQUARE, 1).unwrap(), bus.serve(LENGTH, 1).unwrap());
    let (server, client) = (Task::default(), Task::default());
    assert!(server.poll(&mut lengths.next()).is_pending());

    let (mut square, mut length) =
        (bus.call(SQUARE, 3, None), bus.call(LENGTH, Cell::new("four".into()), None));
    assert!(client.poll(&mut square).is_pending() && server.wakes() == 0);
    assert!(client.poll(&mut length).is_pending() && server.wakes() == 1);
    let (text, caller) = lengths.try_next().unwrap().unwrap();
    caller.reply(Box::new(text.take().len()));
    assert!(
        client.wakes() == 1 && matches!(client.poll(&mut length), Poll::Ready(Ok(it)) if *it == 4)
    );
    let (number, caller) = squares.try_next().unwrap().unwrap();
    caller.reply(number * number);
    assert_eq!(client.poll(&mut square), Poll::Ready(Ok(9)));
    assert_eq!((client.poll(&mut square), everything.try_recv()), (Poll::Pending, Ok(None)));
}

#[test]
fn a_caller_learns_at_once_that_nobody_serves_or_that_the_call_was_dropped() {
    let (bus, task) = (Bus::new(Limits::default()), Task::default());
    let Poll::Ready(Err(unserved)) = task.poll(&mut bus.call(SQUARE, 3, None)) else { panic!() };
    assert_eq!((unserved.error, unserved.request), (Ended::Unheard.into(), Some(3)));
    assert!(unserved.to_string().starts_with("the call to math/square failed: nobody"));

    let (mut server, mut call) = (bus.serve(SQUARE, 1).unwrap(), bus.call(SQUARE, 3, None));
    assert!(task.poll(&mut call).is_pending());
    drop(server.try_next());
    assert_eq!(
        (task.wakes(), failure(task.poll(&mut call))),
        (1, (Ended::Unanswered.into(), None))
    );
}

#[test]
fn twenty_callers_of_a_server_with_room_for_four_are_served_in_turn() {
    let bus = Bus::new(Limits::default());
    let mut server = bus.serve(SQUARE, 4).unwrap();
    let mut calls =
        Vec::from_iter((0..20).map(|n| (Task::default(), bus.call(SQUARE, n, at(100 + n)))));
    calls.iter_mut().for_each(|(task, call)| assert!(task.poll(call).is_pending()));
    for round in 0..5 {
        let taken = Vec::from_iter(std::iter::from_fn(|| server.try_next().unwrap()));
        assert!(taken.iter().map(|it| it.0).eq(4 * round..4 * round + 4));
        taken.into_iter().for_each(|(number, caller)| caller.reply(number * number));
        for (number, (task, mut call)) in (4 * round..).zip(calls.drain(..4)) {
            assert_eq!(task.poll(&mut call), Poll::Ready(Ok(number * number)));
        }
        let woken = calls.iter_mut().filter(|(task, _)| task.wakes() > 0);
        assert!(woken.map(|(task, call)| assert!(task.poll(call).is_pending())).count() <= 4);
        run_to(&bus, 100 + 4 * round);
    }
    assert_eq!(bus.counters().timed_out, 0);
}

#[test]
fn a_call_that_times_out_before_it_is_taken_never_reaches_the_server() {
    let (bus, task) = (Bus::new(Limits::default()), Task::default());
    let mut server = bus.serve(SQUARE, 1).unwrap();
    let [mut queued, mut waiting, mut patient] =
        [(1, 10), (2, 10), (3, 99)].map(|(n, ticks)| bus.call(SQUARE, n, at(ticks)));
    assert!(
        [&mut queued, &mut waiting, &mut patient]
            .into_iter()
            .all(|call| task.poll(call).is_pending())
    );
    run_to(&bus, 10);
    assert!(server.try_next().unwrap().is_none());
    assert_eq!(failure(task.poll(&mut queued)), (Ended::TimedOut.into(), Some(1)));
    assert_eq!(failure(task.poll(&mut waiting)), (Ended::TimedOut.into(), Some(2)));
    assert!(task.poll(&mut patient).is_pending());
    assert_eq!(server.try_next().unwrap().map(|it| it.0), Some(3));

    let mut overdue = bus.call(SQUARE, 4, at(5));
    assert!(task.poll(&mut overdue).is_pending());
    assert_eq!(failure(task.poll(&mut overdue)), (Ended::TimedOut.into(), Some(4)));
}

#[test]
fn a_server_is_told_when_its_caller_has_gone() {
    for way in ["dropped", "timed out", "closed"] {
        let ((bus, scope), client, worker) =
            (start(Limits::default()), Task::default(), Task::default());
        let (mut server, mut call) = (scope.serve(SQUARE, 1).unwrap(), bus.call(SQUARE, 3, at(10)));
        assert!(client.poll(&mut call).is_pending());
        let (_, mut caller) = server.try_next().unwrap().unwrap();
        assert!(worker.poll(&mut caller.gone()).is_pending() && !caller.is_gone());
        match way {
            "dropped" => drop(call),
            "closed" => scope.close(),
            _ => {
                run_to(&bus, 10);
                assert_eq!(failure(client.poll(&mut call)), (Ended::TimedOut.into(), None));
            }
        }
        assert!(worker.wakes() == 1 && worker.poll(&mut caller.gone()).is_ready(), "{way}");
        caller.reply(9);
    }
}

#[test]
fn a_server_that_goes_turns_away_only_the_calls_that_it_has_not_taken() {
    let (bus, task) = (Bus::new(Limits::default().step_budget(1)), Task::default());
    let mut server = bus.serve(SQUARE, 3).unwrap();
    let mut calls = Vec::from_iter((0..100).map(|number| bus.call(SQUARE, number, None)));
    assert!(calls.iter_mut().all(|call| task.poll(call).is_pending()));
    server.try_next().unwrap().unwrap().1.reply(0);
    let (_, caller) = server.try_next().unwrap().unwrap();
    drop(server);

    assert_eq!(task.wakes(), 99);
    let successor = bus.serve(SQUARE, 1).unwrap();
    caller.reply(1);
    for (number, mut call) in (0..).zip(calls) {
        match task.poll(&mut call) {
            outcome if number < 2 => assert_eq!(outcome, Poll::Ready(Ok(number))),
            outcome => assert_eq!(failure(outcome), (Ended::Unheard.into(), Some(number))),
        }
    }
    drop(successor);
    assert_eq!(in_use(&bus), []);
}

#[test]
fn a_draining_server_takes_the_calls_that_have_begun_and_then_ends() {
    let ((bus, service), task) = (start(Limits::default()), Task::default());
    let mut server = service.serve(SQUARE, 1).unwrap();
    let mut calls = [2, 3].map(|number| bus.call(SQUARE, number, None));
    assert!(calls.iter_mut().all(|call| task.poll(call).is_pending()));
    service.drain(None).unwrap();
    let serving = Task::default();
    assert_eq!(
        failure(task.poll(&mut bus.call(SQUARE, 4, None))),
        (Ended::Drained.into(), Some(4))
    );

    for (call, square) in calls.iter_mut().zip([4, 9]) {
        assert!(task.poll(call).is_pending());
        let (number, caller) = server.try_next().unwrap().unwrap();
        caller.reply(number * number);
        // If it ended now, its task could close the scope with the reply unread.
        assert!(serving.poll(&mut server.next()).is_pending());
        assert_eq!(task.poll(call), Poll::Ready(Ok(square)));
    }
    assert_eq!(serving.wakes(), 2);
    assert!(matches!(task.poll(&mut server.next()), Poll::Ready(None)));
    assert_eq!(server.ended(), Some(Ended::Drained));
}

#[test]
fn closing_a_servers_scope_reclaims_forgotten_calls_and_drops_their_values_outside_the_lock() {
    const KEEP: Endpoint<tagbus_std::Event<OnDrop>, ()> = Endpoint::new("keep");
    let (bus, count) = (Bus::new(Limits::default()), Arc::new(()));
    std::mem::forget(bus.serve(KEEP, 10).unwrap());
    for _ in 0..10 {
        let (inner, count) = (bus.clone(), count.clone());
        let request = OnDrop::event("", move || drop((inner.gauge(Pool::Waits), count)));
        let mut call = bus.call(KEEP, request, None);
        assert!(Task::default().poll(&mut call).is_pending());
        std::mem::forget(call);
    }
    let usage = bus.usage();
    let held = usage.label("keep").unwrap();
    assert!(held.waits == 11 && bus.close_scope(held.oldest_scopes[0]));
    assert_eq!((in_use(&bus), Arc::strong_count(&count)), (vec![], 1));
}

#[test]
fn each_refusal_names_its_cause_and_leaves_nothing_behind() {
    let (bus, task) = (Bus::new(Limits::default().endpoints(1)), Task::default());
    let scope = bus.scope_with("service", Quota::UNLIMITED.waits(2), None).unwrap();
    assert_eq!(bus.serve(SQUARE, 0).err(), Some(Error::Zero { what: Quantity::Calls }));
    assert!(matches!(bus.serve(SQUARE, usize::MAX), Err(Error::TooLarge { .. })));
    let server = scope.serve(SQUARE, 5).unwrap();
    assert_eq!(bus.serve(SQUARE, 1).err(), Some(Error::AlreadyServed));
    let full = Error::Full { pool: Pool::Endpoints, capacity: 1 };
    assert_eq!(bus.serve(Endpoint::<(), ()>::new("other"), 1).err(), Some(full));

    let mistyped = Endpoint::<u64, i64>::new("math/square");
    assert_eq!(
        failure(task.poll(&mut bus.call(mistyped, 1, None))),
        (Ended::WrongTypes.into(), Some(1))
    );
    let mut first = bus.call(SQUARE, 1, None);
    assert!(task.poll(&mut first).is_pending());
    let over_quota = Error::OverQuota { pool: Pool::Waits, quota: 2 };
    assert_eq!(failure(task.poll(&mut bus.call(SQUARE, 2, None))), (over_quota, Some(2)));
    bus.shutdown();
    assert_eq!(failure(task.poll(&mut first)), (Ended::Shutdown.into(), Some(1)));
    drop((server, scope));
    assert_eq!(in_use(&bus), []);
}

#[test]
fn a_thousand_endpoints_each_get_their_own_calls() {
    let (bus, task) = (Bus::new(Limits::default()), Task::default());
    let endpoints = (0..1000).map(|n| Endpoint::<(), u32>::new(format!("device/{n}").leak()));
    let mut served = Vec::from_iter(endpoints.map(|it| (it, bus.serve(it, 1).unwrap())));
    for ((endpoint, server), number) in served.iter_mut().zip(0..) {
        // The same name, at another address.
        let mut call = bus.call(Endpoint::new(endpoint.name().to_owned().leak()), (), None);
        assert!(task.poll(&mut call).is_pending());
        server.try_next().unwrap().unwrap().1.reply(number);
        assert_eq!(task.poll(&mut call), Poll::Ready(Ok(number)));
    }
}
