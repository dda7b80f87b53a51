//! Quotas that cover the bytes of unread events and of reservations.

use tagbus_std::{Ended, Error, Gauge, Limits, Overflow, Pool, Queue, Quota};

use crate::{Bus, Scope, drain, heavy, publish, start};

const OVER: Error = Error::OverQuota { pool: Pool::EventBytes, quota: 4 };

fn tenant() -> (Bus, Scope) {
    let (bus, _) = start(Limits::default());
    let scope = bus.scope_with("tenant", Quota::UNLIMITED.event_bytes(4), None).unwrap();
    (bus, scope)
}

#[test]
fn a_tenant_past_its_quota_loses_only_its_own_events() {
    let (bus, scope) = tenant();
    let (inner, outside) = (scope.scope("inner").unwrap(), bus.scope("other").unwrap());
    let [mut own, mut other] =
        [&inner, &outside].map(|it| it.subscribe("x", Queue::SHARED).unwrap());
    let _room = scope.try_reserve(1).unwrap();
    publish(&bus, "x", 1..=5);
    assert_eq!(scope.gauge(Pool::EventBytes), Some(Gauge { used: 4, peak: 4, capacity: 4 }));
    assert_eq!((inner.try_reserve(1).err(), inner.gauge(Pool::EventBytes)), (Some(OVER), None));
    assert_eq!((drain(&mut own), drain(&mut other)), ("Lost(2) 3 4 5".into(), "1 2 3 4 5".into()));
    assert!(inner.try_reserve(3).is_ok());
}

#[test]
fn a_wait_whose_event_would_pass_the_quota_is_told() {
    let (bus, scope) = tenant();
    let mut wait = scope.wait("x", None).unwrap();
    bus.publish(heavy("x", 0, 5)).unwrap();
    assert_eq!(wait.try_take(), Err(Ended::Overflowed));
}

#[test]
fn a_holding_queue_is_charged_for_its_bound_from_the_start() {
    let (_bus, scope) = tenant();
    let queue = Queue::new(9).overflow(Overflow::Hold);
    assert_eq!(scope.subscribe("x", queue.bytes(5)).err(), Some(OVER));
    let first = scope.subscribe("x", queue.bytes(3)).unwrap();
    let _takes_the_rest = scope.subscribe("x", queue).unwrap();
    assert_eq!(scope.try_reserve(1).err(), Some(OVER));
    drop(first);
    assert!(scope.try_reserve(3).is_ok());
}
