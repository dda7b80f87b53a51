//! Waiting for room: who is woken, in what order, and how the waiting ends.

use std::pin::pin;
use std::task::Poll;

use futures::StreamExt;
use tagbus_std::{Block, Ended, Error, Limits, Overflow, Pattern, Pool, Priority, Queue};
use tagbus_tests::{Task, in_use, secs};

use crate::{Scope, Subscription, drain, heavy, note, publish, start};

fn hold(scope: &Scope, tag: &str, events: usize) -> Subscription {
    scope.subscribe(tag, Queue::new(events).overflow(Overflow::Hold)).unwrap()
}

fn protect(scope: &Scope, tag: &str) -> Subscription {
    let reader = scope.subscribe(tag, Queue::SHARED).unwrap();
    reader.set_priority(Priority::Protected).unwrap();
    reader
}

#[test]
fn large_events_wait_for_the_store_before_a_holding_queue_is_full() {
    let ((_, scope), task) = (start(Limits::default()), Task::default());
    let mut reader = hold(&scope, "x", 1000);
    for number in 0..128 {
        scope.send(heavy("x", number, 1 << 20)).block().unwrap();
    }
    let mut sending = scope.send(heavy("x", 128, 1 << 20));
    assert!(task.poll(&mut sending).is_pending());
    assert!(reader.try_recv().is_ok() && task.wakes() == 1);
    assert!(matches!(task.poll(&mut sending), Poll::Ready(Ok(_))));
}

#[test]
fn a_sender_is_woken_whatever_frees_the_store() {
    type Occupy = fn(&Scope) -> Box<dyn FnOnce()>;
    let ways: [Occupy; 6] = [
        |scope| {
            let room = scope.try_reserve(1).unwrap();
            Box::new(|| drop(room))
        },
        |scope| {
            let mut wait = scope.wait("y", None).unwrap();
            publish(scope.bus(), "y", [0]);
            Box::new(move || assert!(wait.try_take().unwrap().is_some()))
        },
        |scope| {
            let inner = scope.scope("inner").unwrap();
            std::mem::forget(inner.try_reserve(1).unwrap());
            Box::new(|| drop(inner))
        },
        |scope| {
            let mut reader = hold(scope, "y", 9);
            publish(scope.bus(), "y", [0]);
            Box::new(move || reader.peek_many(&mut Vec::new(), 9).consume(1))
        },
        |scope| {
            let mut reader = scope.subscribe("y", 9).unwrap();
            publish(scope.bus(), "y", [0]);
            Box::new(move || assert_eq!(drain(&mut reader), "0"))
        },
        |scope| {
            let reader = hold(scope, "y", 9);
            publish(scope.bus(), "y", [0]);
            Box::new(|| drop(reader))
        },
    ];
    for (way, occupy) in ways.into_iter().enumerate() {
        let ((bus, scope), task) = (start(Limits::default().events(3)), Task::default());
        let (_largest, free) = (protect(&scope, "x"), occupy(&scope));
        publish(&bus, "x", 1..=2);
        let mut sending = scope.send(note("x", 3));
        assert!(task.poll(&mut sending).is_pending(), "{way}");
        free();
        assert!(task.wakes() == 1 && task.poll(&mut sending).is_ready(), "{way}");
    }
}

#[test]
fn senders_keep_their_places_however_often_they_are_polled() {
    for is_holding in [true, false] {
        let (bus, scope) = start(Limits::default().events(1));
        let mut reader = if is_holding { hold(&scope, "x", 1) } else { protect(&scope, "x") };
        publish(&bus, "x", [0]);
        let mut line =
            Vec::from_iter((1..=3).map(|it| (Task::default(), scope.send(note("x", it)))));
        line.iter_mut().for_each(|(task, sending)| assert!(task.poll(sending).is_pending()));
        for number in 0..3 {
            line.iter_mut()
                .rev()
                .for_each(|(task, sending)| assert!(task.poll(sending).is_pending()));
            assert_eq!(drain(&mut reader), number.to_string());
            // The room is the first one's, from the moment that it is woken.
            assert_eq!(bus.publish(note("x", 9)).unwrap_err().error, Error::Held);
            let (first, mut sending) = line.remove(0);
            line.iter_mut().for_each(|(task, sending)| assert!(task.poll(sending).is_pending()));
            assert!(first.wakes() > 0 && first.poll(&mut sending).is_ready());
        }
    }
}

#[test]
fn small_events_do_not_starve_a_large_one() {
    let ((bus, scope), task) = (start(Limits::default().event_bytes(4)), Task::default());
    let mut reader = protect(&scope, "x");
    publish(&bus, "x", 1..=3);
    let (mut large, mut small) = (scope.send(heavy("x", 4, 4)), scope.send(note("x", 5)));
    assert!(task.poll(&mut large).is_pending() && task.poll(&mut small).is_pending());
    assert_eq!(drain(&mut reader), "1 2 3");
    assert!(task.poll(&mut small).is_pending() && task.poll(&mut large).is_ready());
}

#[test]
fn one_that_gives_up_passes_its_turn_on() {
    let (bus, scope) = start(Limits::default());
    let mut reader = hold(&scope, "x", 1);
    publish(&bus, "x", [0]);
    let [(first, mut woken), (second, mut next)] =
        [1, 2].map(|it| (Task::default(), scope.send(note("x", it))));
    assert!(first.poll(&mut woken).is_pending() && second.poll(&mut next).is_pending());
    assert_eq!((drain(&mut reader), first.wakes(), second.wakes()), ("0".into(), 1, 0));
    assert_eq!(woken.into_event().unwrap().number, 1);
    assert!(second.wakes() == 1 && second.poll(&mut next).is_ready());
}

#[test]
fn a_permit_waits_for_room_and_then_nobody_else_can_take_it() {
    let ((bus, scope), task) = (start(Limits::default().event_bytes(9)), Task::default());
    let mut reader = hold(&scope, "x", 1);
    publish(&bus, "x", [0]);
    let mut permit = pin!(scope.permit("x", 8));
    assert!(task.poll(&mut permit).is_pending());
    assert_eq!((drain(&mut reader), task.wakes()), ("0".into(), 1));
    let Poll::Ready(Ok(room)) = task.poll(&mut permit) else { panic!("no permit") };

    assert_eq!(bus.publish(note("x", 9)).unwrap_err().error, Error::Held);
    assert!(matches!(bus.publish(heavy("y", 9, 2)).unwrap_err().error, Error::Full { .. }));
    assert!(task.poll(&mut room.send(heavy("x", 1, 8))).is_ready());
    assert_eq!((drain(&mut reader), bus.gauge(Pool::EventBytes).used), ("1".into(), 0));

    drop(scope.permit("x", 8).block().unwrap());
    publish(&bus, "x", [2]);
    scope.close();
    assert_eq!(in_use(&bus), []);
}

#[test]
fn a_reservation_grows_when_there_is_room() {
    let ((bus, scope), task) = (start(Limits::default().event_bytes(9)), Task::default());
    let (mut own, other) = (scope.try_reserve(4).unwrap(), scope.try_reserve(4).unwrap());
    assert!(matches!(own.try_grow(2), Err(Error::Full { .. })));
    assert!(matches!(own.try_grow(6), Err(Error::TooLarge { .. })));
    let mut growing = pin!(own.grow(2));
    assert!(task.poll(&mut growing).is_pending());
    drop(other);
    assert_eq!((task.wakes(), task.poll(&mut growing)), (1, Poll::Ready(Ok(()))));
    assert_eq!(bus.gauge(Pool::EventBytes).used, 6);
}

#[test]
fn a_send_gives_up_at_its_deadline_and_hands_its_event_back() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let _reader = hold(&scope, "x", 1);
    publish(&bus, "x", [0]);
    let mut sending = scope.send(note("x", 1)).deadline(secs(5));
    assert!(task.poll(&mut sending).is_pending());
    bus.host().advance(secs(5));
    let Poll::Ready(Err(refused)) = task.poll(&mut sending) else { panic!("it goes on") };
    assert_eq!((task.wakes(), refused.error, refused.event.number), (1, Ended::TimedOut.into(), 1));
    assert_eq!(bus.gauge(Pool::Waits).used, 0);
}

#[test]
fn a_task_that_is_held_by_its_own_subscription_is_told_so() {
    for (is_holding, has_awaited) in [(true, true), (true, false), (false, true), (false, false)] {
        let ((bus, scope), task) = (start(Limits::default().events(2)), Task::default());
        let mut reader = if is_holding { hold(&scope, "x", 2) } else { protect(&scope, "x") };
        assert!(!has_awaited || task.poll(&mut reader.next()).is_pending());
        publish(&bus, "x", 1..=2);
        let mut sending = scope.send(note("x", 3));
        assert!(task.poll(&mut sending).is_pending());
        let wakes = task.wakes();
        bus.host().advance(secs(30));
        assert_eq!(task.wakes(), wakes + 1);
        let Poll::Ready(Err(refused)) = task.poll(&mut sending) else { panic!("it hangs") };
        assert_eq!((refused.error, refused.event.number), (Error::Deadlock, 3));
    }
}

#[test]
fn a_slow_reader_in_another_task_is_no_deadlock() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let (mut reader, other) = (hold(&scope, "x", 1), Task::default());
    assert!(other.poll(&mut reader.next()).is_pending());
    publish(&bus, "x", [0]);
    let mut sending = scope.send(note("x", 1));
    for _ in 0..3 {
        assert!(task.poll(&mut sending).is_pending());
        bus.host().advance(secs(3600));
    }
    assert_eq!((task.wakes(), drain(&mut reader)), (0, "0".into()));
    assert!(matches!(task.poll(&mut sending), Poll::Ready(Ok(_))));
}

#[test]
fn a_subscription_that_is_excepted_neither_gets_the_event_nor_holds_it() {
    let (bus, scope) = start(Limits::default());
    let (mut bridge, mut other) = (hold(&scope, "x", 1), scope.subscribe(Pattern::ALL, 9).unwrap());
    publish(&bus, "x", [0]);
    scope.send(note("x", 1)).except(&bridge).block().unwrap();
    assert_eq!((drain(&mut bridge), drain(&mut other)), ("0".into(), "0 1".into()));
}

#[test]
fn a_sender_that_two_readers_hold_stays_in_the_line_of_the_first() {
    let (bus, scope) = start(Limits::default());
    let holding = Queue::new(1).overflow(Overflow::Hold);
    let mut readers = ["a", "b"].map(|own| scope.subscribe([own, "both"], holding).unwrap());
    let (task, mut send) = (Task::default(), pin!(scope.send(note("both", 1))));
    for tag in ["a", "b"] {
        publish(&bus, tag, [0]);
        assert!(task.poll(&mut send).is_pending());
    }
    assert_eq!((drain(&mut readers[0]), task.wakes()), ("0".into(), 1));
}
