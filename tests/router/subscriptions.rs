use std::task::Poll;

use tagbus_std::{Ended, Error, Filter, Gap, Limits, Overflow, Pattern, Pool, Queue, RecvError};
use tagbus_tests::{Task, in_use};

use crate::{Note, at, drain, heavy, note, publish, run_to, start};

#[test]
fn the_gap_comes_where_the_oldest_were_dropped() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("x", 3).unwrap();
    publish(&bus, "x", 1..=5);
    assert_eq!(drain(&mut reader), "Lost(2) 3 4 5");
    publish(&bus, "x", [6]);
    assert_eq!(drain(&mut reader), "6");
}

#[test]
fn losses_are_counted_against_the_one_that_overflowed() {
    let (bus, scope) = start(Limits::default());
    let readers = [10, 3, 10].map(|room| scope.subscribe("x", room).unwrap());
    publish(&bus, "x", 1..=10);
    let stats = readers.each_ref().map(|reader| reader.stats().unwrap());
    assert_eq!(
        stats.map(|stats| (stats.matched, stats.lost, stats.queued)),
        [(10, 0, 10), (10, 7, 3), (10, 0, 10)]
    );
    assert_eq!(bus.usage().label("test").unwrap().lost_events, 7);
}

#[test]
fn a_shutdown_comes_after_what_was_queued() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("x", 1).unwrap();
    publish(&bus, "x", [1]);
    bus.shutdown();
    assert_eq!(reader.ended(), None);
    assert_eq!(drain(&mut reader), "1 Shutdown");
    assert_eq!(reader.ended(), Some(Ended::Shutdown));
}

#[test]
fn dropping_the_newest_leaves_gaps_in_the_middle_and_at_the_end() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("x", Queue::new(2).overflow(Overflow::DropNewest)).unwrap();
    publish(&bus, "x", 1..=5);
    assert_eq!(reader.try_recv().unwrap().unwrap().number, 1);
    publish(&bus, "x", 6..=7);
    assert_eq!(drain(&mut reader), "2 Lost(3) 6 Lost(1)");
}

#[test]
fn closing_on_overflow_never_shows_an_event_after_a_gap() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("x", Queue::new(2).overflow(Overflow::Close)).unwrap();
    publish(&bus, "x", 1..=5);
    assert_eq!(drain(&mut reader), "1 2 Lost(1) Overflowed");
}

#[test]
fn a_bound_in_bytes_drops_as_many_as_it_takes() {
    let (bus, scope) = start(Limits::default().step_budget(1));
    let mut reader = scope.subscribe("x", Queue::SHARED.bytes(100)).unwrap();
    for (number, weight) in [(1, 30), (2, 30), (3, 30), (4, 70), (5, 101), (6, 0)] {
        bus.publish(heavy("x", number, weight)).unwrap();
    }
    assert_eq!(reader.stats().unwrap().queued_bytes, 100);
    assert_eq!(drain(&mut reader), "Lost(2) 3 4 Lost(1) 6");
}

#[test]
fn a_bound_of_zero_is_refused() {
    let (_bus, scope) = start(Limits::default());
    for queue in [Queue::new(0), Queue::new(1).bytes(0)] {
        assert!(matches!(scope.subscribe("x", queue), Err(Error::Zero { .. })));
    }
}

#[test]
fn a_filter_is_applied_before_an_event_takes_room() {
    let (bus, scope) = start(Limits::default());
    let tens = Filter::from_fn(|note: &Note| note.number.is_multiple_of(10));
    let mut reader = scope.subscribe_where("x", &tens, 3).unwrap();
    publish(&bus, "x", 1..=39);
    assert_eq!(drain(&mut reader), "10 20 30");
}

#[test]
fn an_event_that_matches_two_patterns_arrives_once() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope
        .subscribe([Pattern::glob("job/*"), Pattern::exact("job/1"), Pattern::ALL], 9)
        .unwrap();
    publish(&bus, "job/1", [1, 2]);
    assert_eq!(drain(&mut reader), "1 2");
}

#[test]
fn patterns_change_while_it_runs() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe(["a", "a"], 9).unwrap();
    publish(&bus, "a", [1]);
    publish(&bus, "b", [2]);
    assert_eq!(reader.add_pattern("b"), Ok(true));
    assert_eq!(reader.add_pattern(Pattern::glob("b")), Ok(false));
    assert_eq!(reader.remove_pattern("a"), Ok(true));
    assert_eq!(reader.remove_pattern("a"), Ok(false));
    assert_eq!(reader.remove_pattern(Pattern::prefix("b")), Ok(false));
    publish(&bus, "a", [3]);
    publish(&bus, "b", [4]);
    assert_eq!(drain(&mut reader), "1 4");
    assert_eq!(bus.gauge(Pool::Patterns).used, 1);
}

#[test]
fn a_batch_stops_at_its_limit_and_short_of_a_gap() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("x", Queue::new(200).overflow(Overflow::DropNewest)).unwrap();
    publish(&bus, "x", 0..205);
    let mut batch = Vec::new();
    for limit in [0, 1, 32, 33, 34, 66] {
        assert_eq!(reader.try_recv_many(&mut batch, limit), Ok(limit));
    }
    publish(&bus, "x", [205]);
    assert_eq!(reader.try_recv_many(&mut batch, usize::MAX), Ok(34));
    assert!(batch.iter().map(|note| note.number).eq(0..200));
    assert_eq!(reader.try_recv_many(&mut batch, 9), Err(RecvError::Gap(Gap::Lost(5))));
    assert_eq!(reader.try_recv_many(&mut batch, 9), Ok(1));
    assert_eq!(reader.try_recv_many(&mut batch, 9), Ok(0));
}

#[test]
fn a_deadline_ends_it_with_its_queue_still_readable() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("x", 9).unwrap();
    assert!(reader.set_deadline(at(10)));
    publish(&bus, "x", [1]);
    run_to(&bus, 10);
    publish(&bus, "x", [2]);
    assert_eq!(reader.add_pattern("y"), Err(Error::Ended(Ended::TimedOut)));
    assert_eq!(drain(&mut reader), "1 TimedOut");
}

#[test]
fn a_full_holder_holds_only_what_it_wants() {
    let (bus, scope) = start(Limits::default());
    let small = Filter::from_fn(|note: &Note| note.number < 100);
    let mut holder =
        scope.subscribe_where("x", &small, Queue::new(2).overflow(Overflow::Hold)).unwrap();
    let mut bystander = scope.subscribe(Pattern::ALL, 9).unwrap();
    publish(&bus, "x", [1, 2]);

    let refused = bus.publish(note("x", 3)).unwrap_err();
    assert_eq!(refused.error, Error::Held);
    publish(&bus, "y", [4]);
    publish(&bus, "x", [100]);

    let (task, mut sending) = (Task::default(), scope.send(refused.event));
    assert!(task.poll(&mut sending).is_pending());
    assert_eq!(drain(&mut holder), "1 2");
    assert_eq!(task.wakes(), 1);
    assert!(matches!(task.poll(&mut sending), Poll::Ready(Ok(_))));
    assert_eq!((drain(&mut holder), drain(&mut bystander)), ("3".into(), "1 2 4 100 3".into()));
}

#[test]
fn a_held_publisher_goes_on_however_the_hold_ends() {
    for way in ["drop", "deadline", "pattern", "close"] {
        let (bus, scope) = start(Limits::default());
        let owner = bus.scope("owner").unwrap();
        let mut holder =
            Some(owner.subscribe("x", Queue::new(1).overflow(Overflow::Hold)).unwrap());
        publish(&bus, "x", [1]);
        let mut held: Vec<_> =
            (0..100).map(|n| (Task::default(), scope.send(note("x", n)))).collect();
        assert!(held.iter_mut().all(|(task, sending)| task.poll(sending).is_pending()));
        match way {
            "drop" => holder = None,
            "deadline" => assert!(holder.as_ref().unwrap().set_deadline(at(5))),
            "pattern" => assert_eq!(holder.as_ref().unwrap().remove_pattern("x"), Ok(true)),
            _ => owner.close(),
        }
        run_to(&bus, 5);
        for (task, sending) in &mut held {
            assert_eq!(task.wakes(), 1, "{way}");
            assert!(matches!(task.poll(sending), Poll::Ready(Ok(_))), "{way}");
        }
        drop((holder, owner));
        assert_eq!(in_use(&bus), [(Pool::Scopes, 1)], "{way}");
    }
}

#[test]
fn a_held_publisher_gets_its_event_back_when_it_gives_up() {
    let (bus, scope) = start(Limits::default());
    let _holder = scope.subscribe("x", Queue::new(9).bytes(10).overflow(Overflow::Hold)).unwrap();
    bus.publish(heavy("x", 1, 25)).unwrap();
    let brief = bus.scope_with("brief", Default::default(), at(10)).unwrap();
    let (task, mut timed, mut cancelled) =
        (Task::default(), brief.send(note("x", 2)), scope.send(note("x", 3)));
    assert!(task.poll(&mut timed).is_pending() && task.poll(&mut cancelled).is_pending());

    assert_eq!(cancelled.into_event(), Some(note("x", 3)));
    run_to(&bus, 10);
    assert_eq!(task.wakes(), 1);
    let Poll::Ready(Err(refused)) = task.poll(&mut timed) else { panic!("still held") };
    assert_eq!((refused.error, refused.event), (Error::Ended(Ended::ScopeTimedOut), note("x", 2)));
    assert_eq!((bus.gauge(Pool::Waits).used, bus.position().sequence), (0, 1));
}

#[test]
fn held_publishers_take_turns_and_one_that_leaves_passes_its_turn_on() {
    let (bus, scope) = start(Limits::default());
    let mut holder = scope.subscribe("x", Queue::new(1).overflow(Overflow::Hold)).unwrap();
    publish(&bus, "x", [0]);
    let mut held: Vec<_> =
        (1..=2000).map(|n| (Task::default(), 0, Some(scope.send(note("x", n))))).collect();
    assert!(
        held.iter_mut().all(|(task, _, sending)| task.poll(sending.as_mut().unwrap()).is_pending())
    );

    let mut received = 0;
    while holder.try_recv().unwrap().is_some() {
        received += 1;
        while let Some(number) = held.iter().position(|(task, seen, _)| task.wakes() > *seen) {
            let (task, seen, sending) = &mut held[number];
            *seen = task.wakes();
            if number % 4 == 0 || task.poll(sending.as_mut().unwrap()).is_ready() {
                *sending = None;
            }
        }
    }
    assert_eq!(received, 1 + 1500);
    assert!(held.iter().map(|(task, ..)| task.wakes()).sum::<usize>() < 3 * 2000);
}

#[test]
fn the_readers_of_one_tag_are_woken_oldest_first_by_every_way_of_delivery() {
    for (step_budget, shares_a_log) in [(256, false), (32, false), (256, true)] {
        let (bus, scope) = start(Limits::default().step_budget(step_budget));
        let order = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
        let readers = (0..3).map(|number| {
            let other = if shares_a_log { String::new() } else { number.to_string() };
            let (mut reader, order) = (scope.subscribe(["x", &other], 1).unwrap(), order.clone());
            let waker = tagbus_tests::waker_fn(move || order.lock().unwrap().push(number));
            assert!(reader.poll_recv(&mut std::task::Context::from_waker(&waker)).is_pending());
            reader
        });
        let _readers = Vec::from_iter(readers);
        publish(&bus, "x", [1]);
        assert_eq!(*order.lock().unwrap(), [0, 1, 2], "{step_budget} {shares_a_log}");
    }
}
