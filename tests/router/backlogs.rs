//! What a server needs for slow sockets: priorities, reading in two steps, and reservations.

use std::pin::pin;
use std::task::Poll;

use tagbus_std::{Block, Ended, Error, Limits, Overflow, Pattern, Pool, Priority, Queue};
use tagbus_tests::{Task, in_use};

use crate::{Bus, Subscription, drain, heavy, note, publish, start};

fn refusal(bus: &Bus, tag: &str, weight: usize) -> Option<Error> {
    bus.publish(heavy(tag, 99, weight)).err().map(|refused| refused.error)
}

fn peek(subscription: &mut Subscription, weight: usize, consumed: usize) -> Vec<u64> {
    let mut batch = Vec::new();
    subscription.peek_many(&mut batch, weight).consume(consumed);
    batch.iter().map(|note| note.number).collect()
}

#[test]
fn a_protected_backlog_holds_publishers_whichever_pool_runs_out() {
    let limits = Limits::default();
    for limits in [limits.events(3), limits.event_bytes(3), limits.queue_entries(3)] {
        let (bus, scope) = start(limits);
        let mut reader = scope.subscribe(Pattern::ALL, Queue::SHARED).unwrap();
        reader.set_priority(Priority::Protected).unwrap();
        publish(&bus, "x", 1..=3);
        assert_eq!(refusal(&bus, "x", 1), Some(Error::Held));

        assert_eq!(reader.try_recv().unwrap().unwrap().number, 1);
        publish(&bus, "x", [4]);
        reader.set_priority(Priority::Normal).unwrap();
        publish(&bus, "x", [5]);
        assert_eq!(drain(&mut reader), "Lost(1) 3 4 5");
    }
}

#[test]
fn history_and_larger_backlogs_go_before_anyone_is_held() {
    let (bus, scope) = start(Limits::default().event_bytes(6).history_events(6));
    let mut live = scope.subscribe("live", Queue::SHARED).unwrap();
    let mut stalled = scope.subscribe("stalled", Queue::SHARED).unwrap();
    live.set_priority(Priority::Protected).unwrap();
    publish(&bus, "nobody", [0]);
    publish(&bus, "stalled", 1..=5);
    publish(&bus, "live", 1..=2);
    bus.publish(heavy("live", 3, 2)).unwrap();
    assert_eq!(refusal(&bus, "live", 1), Some(Error::Held));
    assert_eq!((drain(&mut live), drain(&mut stalled)), ("1 2 3".into(), "Lost(3) 4 5".into()));
}

#[test]
fn an_expendable_backlog_goes_first_however_small_it_is() {
    let limits = Limits::default();
    for limits in [limits.events(6), limits.event_bytes(6), limits.queue_entries(7)] {
        let (bus, scope) = start(limits);
        let mut live = scope.subscribe("live", Queue::SHARED).unwrap();
        let mut stalled = scope.subscribe("stalled", Queue::SHARED).unwrap();
        live.set_priority(Priority::Protected).unwrap();
        publish(&bus, "stalled", [1]);
        publish(&bus, "live", 1..=5);
        assert_eq!(refusal(&bus, "live", 1), Some(Error::Held));

        stalled.set_priority(Priority::Expendable).unwrap();
        publish(&bus, "stalled", [2]);
        publish(&bus, "live", [6]);
        assert_eq!(refusal(&bus, "live", 1), Some(Error::Held));
        assert_eq!(
            (drain(&mut live), drain(&mut stalled)),
            ("1 2 3 4 5 6".into(), "Lost(2)".into())
        );
    }
}

#[test]
fn a_held_sender_or_reserver_is_woken_by_whatever_ends_the_hold() {
    type Release = fn(&mut Option<Subscription>);
    let releases: [Release; 4] = [
        |reader| _ = reader.as_mut().unwrap().try_recv(),
        |reader| _ = peek(reader.as_mut().unwrap(), 1, 1),
        |reader| reader.as_ref().unwrap().set_priority(Priority::Normal).unwrap(),
        |reader| *reader = None,
    ];
    for (release, reserves) in releases.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (bus, scope) = start(Limits::default().event_bytes(2));
        let mut reader = scope.subscribe(Pattern::ALL, 2).ok();
        reader.as_ref().unwrap().set_priority(Priority::Protected).unwrap();
        publish(&bus, "x", 1..=2);

        let task = Task::default();
        let mut held = pin!(async {
            match reserves {
                true => scope.reserve(1).await.is_ok(),
                false => scope.send(note("x", 3)).await.is_ok(),
            }
        });
        assert!(task.poll(&mut held).is_pending());
        release(&mut reader);
        assert_eq!(task.wakes(), 1);
        assert_eq!(task.poll(&mut held), Poll::Ready(true));
    }
}

#[test]
fn protection_ends_with_the_subscription_and_leaves_holding_as_it_is() {
    let (bus, scope) = start(Limits::default().events(2));
    let ended = scope.subscribe("x", 9).unwrap();
    let holding = scope.subscribe("h", Queue::new(1).overflow(Overflow::Hold)).unwrap();
    ended.set_priority(Priority::Protected).unwrap();
    publish(&bus, "x", 1..=2);
    assert_eq!(refusal(&bus, "h", 1), Some(Error::Held));

    ended.set_deadline(std::time::Duration::ZERO);
    assert_eq!(ended.set_priority(Priority::Protected), Err(Ended::TimedOut.into()));
    publish(&bus, "h", [1]);
    holding.set_priority(Priority::Normal).unwrap();
    assert_eq!(refusal(&bus, "h", 1), Some(Error::Held));
}

#[test]
fn a_peek_stops_at_its_weight_at_a_gap_and_before_history() {
    let (bus, scope) = start(Limits::default().history_events(9).step_budget(7));
    let mut reader = scope.subscribe("x", Queue::new(100).overflow(Overflow::DropNewest)).unwrap();
    publish(&bus, "x", 1..=101);
    assert_eq!(peek(&mut reader, 2, 1), [1, 2]);
    publish(&bus, "x", [102]);
    assert_eq!(peek(&mut reader, usize::MAX, usize::MAX), Vec::from_iter(2..=100));
    assert!(peek(&mut reader, usize::MAX, 1).is_empty());
    assert_eq!(drain(&mut reader), "Lost(1) 102");

    let mut late = scope.subscribe("x", Queue::SHARED.with_history()).unwrap();
    publish(&bus, "x", [103]);
    assert!(peek(&mut late, usize::MAX, 1).is_empty());
}

#[test]
fn an_event_that_is_evicted_between_peek_and_consume_is_not_lost() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("x", 3).unwrap();
    publish(&bus, "x", 1..=3);
    let peeked = reader.peek_many(&mut Vec::new(), usize::MAX);
    publish(&bus, "x", 4..=6);
    peeked.consume(2);
    assert_eq!(drain(&mut reader), "Lost(1) 4 5 6");
    assert_eq!(reader.stats().map(|stats| (stats.received, stats.lost)), Some((5, 1)));
}

#[test]
fn a_reservation_takes_room_until_it_is_dropped_or_its_scope_closes() {
    let (bus, scope) = start(Limits::default().event_bytes(10));
    let mut reader = scope.subscribe("x", Queue::SHARED).unwrap();
    publish(&bus, "x", 1..=4);
    let owner = bus.scope("owner").unwrap();
    let first = owner.reserve(8).block().unwrap();
    let full = Error::Full { pool: Pool::EventBytes, capacity: 10 };
    assert_eq!(owner.reserve(3).block().err(), Some(full));
    assert_eq!(bus.usage().label("owner").unwrap().unread_bytes, 8);
    assert_eq!(drain(&mut reader), "Lost(2) 3 4");

    drop(first);
    std::mem::forget(owner.reserve(10).block().unwrap());
    assert_eq!(refusal(&bus, "x", 1), Some(full));
    owner.close();
    assert_eq!(owner.reserve(1).block().err(), Some(Ended::Closed.into()));
    drop(scope);
    assert_eq!(in_use(&bus), []);
}

#[test]
fn an_event_in_many_hands_is_counted_once_and_one_that_has_left_is_counted_again() {
    let (bus, scope) = start(Limits::default());
    let mut readers = [(); 3].map(|()| scope.subscribe("x", 1).unwrap());
    bus.publish(heavy("x", 1, 100)).unwrap();
    let kept = readers.each_mut().map(|reader| {
        let delivery = reader.try_recv().unwrap().unwrap();
        (scope.reserve_for(&delivery).unwrap(), delivery)
    });
    assert_eq!(bus.gauge(Pool::EventBytes).used, 100);

    let [(_, delivery), ..] = kept.map(|(_, delivery)| ((), delivery));
    assert_eq!(bus.gauge(Pool::EventBytes).used, 0);
    bus.publish(heavy("x", 2, 5)).unwrap();
    let _again = scope.reserve_for(&delivery).unwrap();
    assert_eq!(bus.gauge(Pool::EventBytes).used, 105);
}

/// Readers come and go in and out of protection, and read in every way.
#[test]
fn whatever_happens_a_reader_loses_only_while_it_is_unprotected() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let limits = Limits::default().subscriptions(4).waits(8).scopes(1).timers(0).filters(0);
        let limits = limits.events(rng.usize(2..60)).queue_entries(rng.usize(4..150));
        let limits = limits.event_bytes(rng.usize(9..200)).history_events(rng.usize(..4));
        let (bus, scope) = start(limits.step_budget(rng.usize(1..9)));
        let mut readers = ["a", "b", "", ""].map(|prefix| {
            let subscription = scope.subscribe(Pattern::prefix(prefix), Queue::SHARED).unwrap();
            (subscription, false, 0, 0)
        });
        let mut kept = Vec::new();
        for number in 1..500 {
            let (subscription, is_protected, _, last) = &mut readers[rng.usize(..4)];
            let mut batch = Vec::new();
            match rng.usize(..12) {
                0 => {
                    let priority = [Priority::Normal, Priority::Protected, Priority::Expendable]
                        [rng.usize(..3)];
                    *is_protected = priority == Priority::Protected;
                    subscription.set_priority(priority).unwrap();
                }
                1 => batch.extend(subscription.try_recv().ok().flatten()),
                2 => {
                    let count = rng.usize(..50);
                    subscription.peek_many(&mut batch, rng.usize(..300)).consume(count);
                    batch.truncate(count);
                }
                3 => kept.clear(),
                _ => _ = bus.publish(heavy(["a", "b"][rng.usize(..2)], number, rng.usize(1..9))),
            }
            for note in &batch {
                assert!(std::mem::replace(last, note.number) < note.number, "seed {seed}");
            }
            kept.extend(batch.last().and_then(|note| scope.reserve_for(note).ok()));
            for (subscription, is_protected, lost, _) in &mut readers {
                let before = std::mem::replace(lost, subscription.stats().unwrap().lost);
                assert!(!*is_protected || before == *lost, "seed {seed}");
            }
        }
        drop(scope);
        let used = |pool| bus.gauge(pool).used;
        assert_eq!(used(Pool::EventBytes), used(Pool::HistoryBytes), "seed {seed}");
        assert_eq!(used(Pool::Waits) + used(Pool::QueueEntries), 0, "seed {seed}");
    }
}

#[test]
fn a_bound_in_bytes_can_be_set_for_the_events_to_come_and_lifted_again() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("x", Queue::SHARED).unwrap();
    let send = |numbers: std::ops::Range<u64>| {
        numbers.for_each(|it| _ = bus.publish(heavy("x", it, 100)).unwrap())
    };
    send(0..4);
    reader.set_bytes(250).unwrap();
    send(4..5);
    reader.set_bytes(usize::MAX).unwrap();
    send(5..7);
    assert_eq!(drain(&mut reader), "Lost(3) 3 4 5 6");
}
