use tagbus_std::{Filter, Limits, Pattern, Pool, Position, Queue};
use tagbus_tests::in_use;

use crate::{Note, drain, heavy, publish, start};

#[test]
fn a_reader_resumes_where_it_left_off() {
    let (bus, scope) = start(Limits::default().history_events(10).step_budget(1));
    let mut first = scope.subscribe("x", 9).unwrap();
    publish(&bus, "x", 1..=3);
    let last = std::iter::from_fn(|| first.try_recv().unwrap()).last().unwrap();
    drop(first);
    publish(&bus, "x", 4..=5);
    publish(&bus, "other", [0, 0, 0]);
    publish(&bus, "x", [6]);

    let token: Position = last.position.to_string().parse().unwrap();
    let mut second = scope.subscribe("x", Queue::new(1).after(token)).unwrap();
    publish(&bus, "x", [7]);
    assert_eq!(drain(&mut second), "4 5 6 7");
}

#[test]
fn what_history_no_longer_has_is_a_gap() {
    let (bus, scope) = start(Limits::default().history_events(3));
    let beginning = bus.position();
    publish(&bus, "x", 1..=2);
    let just_in_reach = bus.position();
    publish(&bus, "x", 3..=5);
    let read = |queue| drain(&mut scope.subscribe("x", queue).unwrap());
    assert_eq!(read(Queue::new(9).after(beginning)), "Evicted 3 4 5");
    assert_eq!(read(Queue::new(9).with_history()), "Evicted 3 4 5");
    assert_eq!(read(Queue::new(9).after(just_in_reach)), "3 4 5");
    assert_eq!(read(Queue::new(9).after(bus.position())), "");
}

#[test]
fn history_that_goes_while_it_is_being_read_is_a_gap_in_place() {
    let (bus, scope) = start(Limits::default().history_events(3));
    publish(&bus, "x", 1..=3);
    let mut reader = scope.subscribe("x", Queue::new(9).with_history()).unwrap();
    assert_eq!(reader.try_recv().unwrap().unwrap().number, 1);
    publish(&bus, "x", 4..=5);
    assert_eq!(drain(&mut reader), "Evicted 3 4 5");
}

#[test]
fn a_position_from_another_life_is_a_gap_and_never_the_wrong_events() {
    let (before, _) = start(Limits::default());
    publish(&before, "x", 1..=2);
    let (bus, scope) = start(Limits::default().history_events(9));
    let mut early = scope.subscribe("x", Queue::new(9).after(before.position())).unwrap();
    publish(&bus, "x", 11..=13);
    assert_eq!(drain(&mut early), "Restarted 11 12 13");
    for position in [before.position(), Position { sequence: 99, ..bus.position() }] {
        assert_eq!(
            drain(&mut scope.subscribe("x", Queue::new(9).after(position)).unwrap()),
            "Restarted 11 12 13"
        );
    }
}

#[test]
fn history_has_its_own_budget_in_bytes() {
    let (bus, scope) =
        start(Limits::default().history_events(99).history_bytes(100).step_budget(1));
    for (number, weight) in [(1, 10), (2, 10), (3, 10), (4, 85)] {
        bus.publish(heavy("x", number, weight)).unwrap();
    }
    let gauge = bus.gauge(Pool::HistoryBytes);
    assert_eq!((gauge.used, gauge.peak, bus.gauge(Pool::Events).used), (95, 95, 2));
    assert_eq!(
        drain(&mut scope.subscribe("x", Queue::new(9).with_history()).unwrap()),
        "Evicted 3 4"
    );
    bus.shutdown();
    assert_eq!(in_use(&bus), [(Pool::Scopes, 1)]);
}

#[test]
fn history_is_filtered_like_live_events() {
    let (bus, scope) = start(Limits::default().history_events(99));
    publish(&bus, "app/x", 1..=4);
    publish(&bus, "salt/x", [6]);
    let even = Filter::from_fn(|note: &Note| note.number.is_multiple_of(2));
    let mut reader =
        scope.subscribe_where(Pattern::glob("app/*"), &even, Queue::new(9).with_history()).unwrap();
    assert_eq!(drain(&mut reader), "2 4");

    let broken = Filter::from_fn(|note: &Note| note.number < 2 || panic!("planted"));
    let mut reader =
        scope.subscribe_where(Pattern::ALL, &broken, Queue::new(9).with_history()).unwrap();
    assert_eq!(drain(&mut reader), "1 FilterPanicked");
}
