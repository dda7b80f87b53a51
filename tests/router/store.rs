use tagbus_std::{Error, Limits, LimitsError, Overflow, Pattern, Pool, Queue};
use tagbus_tests::in_use;

use crate::{Bus, drain, heavy, note, publish, start};

#[test]
fn a_stalled_reader_costs_only_itself() {
    let (bus, scope) = start(Limits::default().event_bytes(1 << 20));
    let mut reader = scope.subscribe(Pattern::ALL, Queue::SHARED).unwrap();
    let stalled = scope.subscribe(Pattern::ALL, Queue::SHARED).unwrap();
    for number in 0..200_000 {
        bus.publish(heavy("x", number, 1024)).unwrap();
        assert_eq!(reader.try_recv().unwrap().unwrap().number, number);
    }
    assert_eq!(bus.gauge(Pool::EventBytes).peak, 1 << 20);
    assert_eq!(stalled.stats().unwrap().lost, 200_000 - 1024);
}

#[test]
fn nothing_is_queued_for_one_who_only_publishes() {
    let (bus, _publisher) = start(Limits::default());
    publish(&bus, "x", 0..100_000);
    assert_eq!((bus.gauge(Pool::Events).peak, bus.gauge(Pool::QueueEntries).peak), (1, 0));
}

#[test]
fn each_limit_takes_effect_and_is_named() {
    let limits = Limits::default();
    let hold = Queue::new(1).overflow(Overflow::Hold);
    let cases = [
        (Pool::Scopes, limits.scopes(2)),
        (Pool::Waits, limits.waits(1)),
        (Pool::Subscriptions, limits.subscriptions(1)),
        (Pool::Timers, limits.timers(1)),
        (Pool::Patterns, limits.patterns(3)),
        (Pool::PatternBytes, limits.pattern_bytes(48)),
        (Pool::UnanchoredPatterns, limits.unanchored_patterns(1)),
        (Pool::HoldingPatterns, limits.holding_patterns(1)),
        (Pool::HoldingEntries, limits.queue_entries(1)),
        (Pool::Filters, limits.filters(1)),
        (Pool::Events, limits.events(1)),
        (Pool::EventBytes, limits.event_bytes(1)),
    ];
    for (pool, limits) in cases {
        let (bus, scope) = start(limits);
        let take_some_of_each = |tag| -> Result<_, Error> {
            let wait = scope.wait_where(
                [Pattern::exact(tag), Pattern::glob(&"[a-z]".repeat(12))],
                &tagbus_std::Filter::from_fn(|_| true),
                None,
            )?;
            let held =
                (wait, scope.subscribe("held", hold)?, scope.timer(None)?, bus.scope("other")?);
            bus.publish(note(tag, 0))?;
            Ok(held)
        };
        let _first = take_some_of_each("first").unwrap();
        let before = in_use(&bus);
        assert_eq!(
            take_some_of_each("second").unwrap_err(),
            Error::Full { pool, capacity: limits.capacity(pool) }
        );
        assert_eq!(in_use(&bus), before, "{pool}");
    }
}

#[test]
fn limits_that_cannot_be_met_are_an_error() {
    let error = Bus::try_new(Limits::default().waits(usize::MAX)).unwrap_err();
    assert_eq!(error, LimitsError::TooLarge { pool: Pool::Waits });
}

/// The limit on the address space is for a whole process, so the test runs itself under one.
#[test]
fn memory_that_cannot_be_had_is_an_error() {
    if std::env::var_os("IS_CONFINED").is_none() {
        let status = std::process::Command::new("sh")
            .args(["-c", r#"ulimit -v 1000000 && exec "$0" memory_that_cannot_be_had"#])
            .arg(std::env::current_exe().unwrap())
            .env("IS_CONFINED", "")
            .status();
        return assert!(status.unwrap().success());
    }
    let sizes =
        [Limits::waits, Limits::patterns, Limits::events, Limits::queue_entries, Limits::scopes];
    for count in [1 << 27, 1 << 30] {
        for size in sizes {
            let error = Bus::try_new(size(Limits::default(), count)).unwrap_err();
            assert!(matches!(error, LimitsError::OutOfMemory { .. }), "{error}");
        }
    }
}

#[test]
fn a_bus_with_no_room_at_all_refuses_cleanly() {
    let (bus, scope) = start(Limits::default().patterns(0).events(0).queue_entries(0));
    assert!(matches!(scope.wait("x", None), Err(Error::Full { pool: Pool::Patterns, .. })));
    assert!(matches!(
        bus.publish(note("x", 1)).unwrap_err().error,
        Error::Full { pool: Pool::Events, .. }
    ));
}

#[test]
fn an_event_may_be_as_large_as_the_store_and_no_larger() {
    let (bus, scope) = start(Limits::default().event_bytes(4 << 20));
    let mut reader = scope.subscribe("x", 9).unwrap();
    bus.publish(heavy("x", 1, 3 << 20)).unwrap();
    let refused = bus.publish(heavy("x", 2, (4 << 20) + 1)).unwrap_err();
    assert!(matches!(refused.error, Error::TooLarge { max: 0x40_0000, .. }));
    assert_eq!(drain(&mut reader), "1");
}

#[test]
fn history_goes_first_and_then_the_largest_backlog() {
    let (bus, scope) = start(Limits::default().events(8).history_events(8).step_budget(1));
    let mut small = scope.subscribe("small", 99).unwrap();
    let mut large = scope.subscribe("large", 99).unwrap();
    publish(&bus, "unheard", 1..=3);
    publish(&bus, "small", 4..=5);
    publish(&bus, "large", 6..=11);
    assert_eq!(large.stats().unwrap().lost, 0);
    publish(&bus, "small", [12]);
    assert_eq!(
        (drain(&mut small), drain(&mut large)),
        ("4 5 12".into(), "Lost(1) 7 8 9 10 11".into())
    );
}

#[test]
fn the_largest_backlog_is_measured_in_what_ran_out() {
    for (limits, expected) in [
        (Limits::default().event_bytes(103), ("1 2 3 5", "Lost(1)")),
        (Limits::default().events(4), ("Lost(1) 2 3 5", "4")),
        (Limits::default().queue_entries(4), ("Lost(1) 2 3 5", "4")),
    ] {
        let (bus, scope) = start(limits);
        let mut many = scope.subscribe("many", 99).unwrap();
        let mut bulky = scope.subscribe("bulky", 99).unwrap();
        publish(&bus, "many", 1..=3);
        bus.publish(heavy("bulky", 4, 100)).unwrap();
        publish(&bus, "many", [5]);
        assert_eq!((drain(&mut many).as_str(), drain(&mut bulky).as_str()), expected);
    }
}

#[test]
fn a_reader_that_was_once_the_largest_is_not_blamed_later() {
    let (bus, scope) = start(Limits::default().events(6));
    let mut recovered = scope.subscribe("a", 99).unwrap();
    let mut stalled = scope.subscribe("b", 99).unwrap();
    publish(&bus, "a", 1..=6);
    assert_eq!(drain(&mut recovered), "1 2 3 4 5 6");
    publish(&bus, "a", 7..=8);
    publish(&bus, "b", 9..=13);
    assert_eq!(
        (drain(&mut recovered), drain(&mut stalled)),
        ("7 8".into(), "Lost(1) 10 11 12 13".into())
    );
}

#[test]
fn eviction_closes_a_reader_that_must_not_see_past_a_gap() {
    let (bus, scope) = start(Limits::default().events(3));
    let mut reader = scope.subscribe("x", Queue::SHARED.overflow(Overflow::Close)).unwrap();
    publish(&bus, "x", 1..=4);
    assert_eq!(drain(&mut reader), "Lost(3) Overflowed");
}

#[test]
fn what_cannot_be_evicted_refuses_an_event_before_anyone_loses_one() {
    let (bus, scope) = start(Limits::default().event_bytes(100));
    let mut wait = scope.wait("wait", None).unwrap();
    let mut holder = scope.subscribe("hold", Queue::new(9).overflow(Overflow::Hold)).unwrap();
    let mut reader = scope.subscribe("read", 9).unwrap();
    for (number, tag) in (1..).zip(["wait", "hold", "read"]) {
        bus.publish(heavy(tag, number, 30)).unwrap();
    }
    let refused = bus.publish(heavy("read", 4, 41)).unwrap_err();
    assert_eq!(refused.error, Error::Full { pool: Pool::EventBytes, capacity: 100 });
    assert_eq!(reader.stats().unwrap().lost, 0);

    bus.publish(heavy("read", 5, 40)).unwrap();
    assert_eq!((drain(&mut reader), drain(&mut holder)), ("Lost(1) 5".into(), "2".into()));
    assert_eq!(wait.try_take().unwrap().unwrap().number, 1);
}

#[test]
fn a_holder_gets_its_reserved_entries_from_others_and_a_gap_needs_none() {
    let (bus, scope) = start(Limits::default().queue_entries(2));
    let mut reader = scope.subscribe("read", 9).unwrap();
    let mut holder = scope.subscribe("hold", Queue::new(2).overflow(Overflow::Hold)).unwrap();
    publish(&bus, "read", 1..=2);
    publish(&bus, "hold", 3..=4);
    publish(&bus, "read", [5]);
    assert_eq!((drain(&mut reader), drain(&mut holder)), ("Lost(3)".into(), "3 4".into()));
}
