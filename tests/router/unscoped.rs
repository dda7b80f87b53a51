//! Handles that own their scope.

use tagbus_std::{Ended, Limits, Outcome, Pool, Quota};
use tagbus_tests::{in_use, secs};

use crate::{Bus, drain, publish};

#[test]
fn the_short_ways_need_nothing_kept_alive_and_leave_nothing_behind() {
    let bus = Bus::new(Limits::default());
    let (mut wait, mut reader) = (bus.wait("a", None).unwrap(), bus.subscribe("a", 10).unwrap());
    let mut job =
        bus.gather("", ["a"], tagbus_std::GatherOptions::new(None).stall(secs(1))).unwrap();
    assert_eq!(bus.usage().label(file!()).unwrap().scopes, 3);
    publish(&bus, "a", [1]);
    assert!(wait.try_take().unwrap().is_some() && drain(&mut reader) == "1");
    assert!(job.try_next().unwrap().is_some() && job.try_next() == Ok(None));
    assert_eq!((job.outcome(), bus.gauge(Pool::Scopes).used), (Some(Outcome::Complete), 1));
    drop(reader);
    assert!(bus.subscribe("a", 0).is_err());
    assert_eq!(in_use(&bus), []);
}

#[test]
fn a_detached_scope_keeps_its_quota_and_goes_with_the_last_thing_in_it() {
    let bus = Bus::new(Limits::default());
    let outer = bus.scope_with("outer", Quota::UNLIMITED.event_bytes(1), None).unwrap();
    let (inner, kept) = (outer.scope("inner").unwrap(), outer.scope("kept").unwrap());
    let mut reader = inner.subscribe("a", 10).unwrap();
    [inner, outer].into_iter().for_each(|scope| _ = scope.detach());
    publish(&bus, "a", 1..3);
    assert_eq!(drain(&mut reader), "Lost(1) 2");
    drop(reader);
    assert_eq!(bus.gauge(Pool::Scopes).used, 2);
    drop(kept);
    bus.scope("empty").unwrap().detach();
    assert_eq!(in_use(&bus), []);
}

#[test]
fn a_detached_scope_can_still_be_closed_by_its_id_or_from_outside() {
    let bus = Bus::new(Limits::default());
    let outer = bus.scope("outer").unwrap();
    let scopes = [bus.scope("alone"), outer.scope("inner")].map(Result::unwrap);
    let mut waits = scopes.each_ref().map(|scope| scope.wait("a", None).unwrap());
    assert!(bus.close_scope(scopes.map(|scope| scope.detach())[0]));
    drop(outer);
    assert!(waits.iter_mut().all(|wait| wait.try_take() == Err(Ended::Closed)));
    assert_eq!(in_use(&bus), []);
}
