use std::future::pending;
use std::task::Poll;

use tagbus_std::{Ended, Error, Limits, Pool, Quota, Usage};
use tagbus_tests::{Task, in_use, secs};

use crate::{at, drain, heavy, publish, run_to, start};

#[test]
fn closing_frees_all_that_is_inside_and_tells_each_future() {
    let (bus, connection) = start(Limits::default().step_budget(1));
    let request = connection.scope("request").unwrap();
    let task = Task::default();
    let mut wait = request.wait("a", secs(9)).unwrap();
    let mut timer = request.timer(secs(9)).unwrap();
    let mut work = request.run(pending::<()>()).unwrap();
    let mut reader = connection.subscribe("b", 9).unwrap();
    assert!(
        task.poll(&mut wait).is_pending()
            && task.poll(&mut timer).is_pending()
            && task.poll(&mut work).is_pending()
    );
    std::mem::forget(request.scope("forgotten").unwrap());
    std::mem::forget(request.wait("b", None).unwrap());
    publish(&bus, "b", 1..=3);

    drop(connection);
    assert_eq!((in_use(&bus), task.wakes()), (vec![], 3));
    assert_eq!(wait.try_take(), Err(Ended::Closed));
    assert_eq!(task.poll(&mut timer), Poll::Ready(Err(Ended::Closed)));
    assert_eq!(task.poll(&mut work), Poll::Ready(Err(Ended::Closed)));
    assert_eq!(drain(&mut reader), "Closed");
    assert_eq!(request.wait("a", None).unwrap_err(), Error::Ended(Ended::Closed));
    assert_eq!(request.ended(), Some(Ended::Closed));
}

#[test]
fn handles_that_outlive_their_scope_leave_the_slots_new_owners_alone() {
    let (bus, old) = start(Limits::default().scopes(1).waits(1));
    let stale = old.wait("a", None).unwrap();
    old.close();
    let new = bus.scope("new").unwrap();
    let mut wait = new.wait("a", None).unwrap();
    assert!(!stale.set_deadline(at(0)));
    drop((stale, old));
    publish(&bus, "a", [1]);
    assert_eq!(wait.try_take().unwrap().unwrap().number, 1);
}

#[test]
fn a_deadline_ends_what_is_inside_and_keeps_what_had_arrived() {
    let (bus, root) = start(Limits::default());
    let outer = root.scope_with("outer", Quota::UNLIMITED, at(100)).unwrap();
    let inner = outer.scope_with("inner", Quota::UNLIMITED, at(500)).unwrap();
    let (mut sooner, mut later) =
        (inner.wait("a", at(50)).unwrap(), inner.wait("a", at(200)).unwrap());
    let (mut timer, mut reader) = (inner.timer(at(200)).unwrap(), inner.subscribe("b", 9).unwrap());
    assert!(later.set_deadline(None));
    publish(&bus, "b", [1]);
    run_to(&bus, 99);
    assert_eq!((later.try_take(), inner.ended()), (Ok(None), None));
    run_to(&bus, 100);
    assert_eq!(sooner.try_take(), Err(Ended::TimedOut));
    assert_eq!(later.try_take(), Err(Ended::ScopeTimedOut));
    assert_eq!(timer.has_fired(), Err(Ended::ScopeTimedOut));
    assert_eq!(drain(&mut reader), "1 ScopeTimedOut");
    assert_eq!(timer.reset(secs(1)), Err(Error::Ended(Ended::ScopeTimedOut)));
    assert_eq!(inner.wait("a", None).unwrap_err(), Error::Ended(Ended::ScopeTimedOut));
    assert_eq!(root.ended(), None);
}

#[test]
fn a_quota_covers_the_scopes_inside_and_nobody_else() {
    let (bus, other) = start(Limits::default());
    let quota = Quota::UNLIMITED
        .scopes(2)
        .waits(2)
        .subscriptions(1)
        .timers(0)
        .patterns(4)
        .pattern_bytes(48);
    let tenant = bus.scope_with("tenant", quota, None).unwrap();
    let middle = tenant.scope("middle").unwrap();
    let inner = middle.scope_with("inner", Quota::UNLIMITED.waits(9), None).unwrap();
    let _waits = [&tenant, &inner].map(|scope| scope.wait("a", None).unwrap());
    let reader = inner.subscribe("a", 1).unwrap();

    let over = |pool, quota| Error::OverQuota { pool, quota };
    assert_eq!(inner.scope("third").unwrap_err(), over(Pool::Scopes, 2));
    assert_eq!(inner.wait("a", None).unwrap_err(), over(Pool::Waits, 2));
    assert_eq!(middle.subscribe("a", 1).unwrap_err(), over(Pool::Subscriptions, 1));
    assert_eq!(inner.timer(None).unwrap_err(), over(Pool::Timers, 0));
    assert_eq!(reader.add_pattern("b".repeat(97)), Err(over(Pool::PatternBytes, 48)));
    assert_eq!(
        (reader.add_pattern("b"), reader.add_pattern("c")),
        (Ok(true), Err(over(Pool::Patterns, 4)))
    );
    assert!(other.wait("a", None).is_ok());

    drop(middle);
    assert!(tenant.scope("again").unwrap().wait(["a", "b", "c"], None).is_ok());
}

#[test]
fn scopes_nest_to_a_stated_depth() {
    let (_bus, root) = start(Limits::default());
    let mut scopes = vec![root];
    while let Ok(inner) = scopes.last().unwrap().scope("inner") {
        scopes.push(inner);
    }
    assert!(matches!(scopes[31].scope("inner"), Err(Error::TooLarge { size: 33, max: 32, .. })));
}

#[test]
fn a_forgotten_scope_shows_in_the_report_and_can_be_closed_from_it() {
    let (bus, tidy) = start(Limits::default());
    let forgotten = bus.scope(format!("client {}", 7)).unwrap();
    std::mem::forget((
        forgotten.wait("a".repeat(100), None),
        forgotten.subscribe("b", 9),
        forgotten.timer(None),
    ));
    std::mem::forget(forgotten);
    bus.host().advance(secs(90));
    let _young = tidy.wait("c", None).unwrap();
    bus.publish(heavy("b", 1, 5000)).unwrap();
    bus.host().advance(secs(10));

    let json = serde_json::to_value(bus.usage()).unwrap();
    assert_eq!(
        json["pools"]["waits"],
        serde_json::json!({"used": 2, "peak": 2, "capacity": 65_536})
    );
    let usage: Usage = serde_json::from_value(json).unwrap();
    assert_eq!(usage, bus.usage());
    let [worst, rest] = &usage.labels[..] else { panic!("{usage:?}") };
    assert_eq!(
        (worst.label.as_str(), worst.waits, worst.subscriptions, worst.timers),
        ("client 7", 1, 1, 1)
    );
    assert_eq!(
        (worst.patterns, worst.pattern_bytes, worst.unread_events, worst.unread_bytes),
        (2, 96, 1, 5000)
    );
    assert_eq!((usage.oldest_wait, rest.oldest_wait), (Some(secs(100)), Some(secs(10))));

    assert!(bus.close_scope(worst.oldest_scopes[0]));
    assert!(!bus.close_scope(worst.oldest_scopes[0]));
    assert_eq!(bus.usage().labels.len(), 1);
}

#[test]
fn scopes_with_one_label_are_added_up() {
    let (bus, _root) = start(Limits::default().step_budget(1));
    let requests: Vec<_> = (0..100).map(|_| bus.scope("request").unwrap()).collect();
    let _waits: Vec<_> = requests.iter().map(|request| request.wait("a", None).unwrap()).collect();
    let usage = bus.usage();
    let total = usage.label("request").unwrap();
    assert_eq!((total.scopes, total.waits), (100, 100));
    assert!(
        total.oldest_scopes.iter().copied().eq(requests[..8].iter().map(|request| request.id()))
    );
}

#[test]
fn pools_are_serialised_under_their_names() {
    for pool in Pool::ALL {
        assert_eq!(serde_json::to_value(pool).unwrap(), pool.name());
    }
}
