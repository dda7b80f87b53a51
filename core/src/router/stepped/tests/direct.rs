//! That common work takes the fast paths, and that nothing else does.

use std::format;
use std::task::Waker;
use std::vec::Vec;

use super::rig::Rig;
use crate::arena::{Budget, Id};
use crate::pattern::Filter;
use crate::router::deferred::Deferred;
use crate::router::mailbox::Mailbox;
use crate::router::stepped::parking::Read;
use crate::router::stepped::records::endpoint::Signature;
use crate::router::stepped::records::listener::Cap;
use crate::types::{Ended, Instant, Limits, Overflow, Priority, Queue, Quota};

#[test]
fn an_event_for_a_few_readers_is_delivered_in_one_pass_whatever_their_patterns() {
    let mut rig = Rig::new(Limits::default());
    let globs = ["job/7/ret", "job/*", "*/ret", "*/7/*", "*b/7*", "job/?/r*", "j*t", "*", "other"];
    for (count, glob) in globs.into_iter().enumerate() {
        let reader = rig.subscribe(glob, Queue::new(100));
        assert_eq!(rig.publish_directly("job/7/ret"), Some(false), "{glob}");
        assert_eq!(rig.router.queue_stats(reader).unwrap().queued, usize::from(count < 8));
        assert_eq!(rig.publish_directly("nobody's"), Some(false));
        let event = rig.accept("job/7/ret");
        let budget = &mut Budget::new(256);
        assert!(rig.engine().deliver_directly(event, &mut Deferred::new(), budget), "{glob}");
        rig.settle();
    }
    rig.subscribe("job/7*", Queue::new(100));
    assert_eq!(rig.publish_directly("job/7/ret"), Some(true), "nine matches are too many");
}

#[test]
fn so_it_is_with_a_filter_a_log_a_full_history_a_protected_reader_or_a_retained_event() {
    let (mut rig, readers) = Rig::with_log(Limits::default().events(4).history_events(4), 3);
    rig.engine().set_priority(readers[0], Priority::Protected).unwrap();
    let filter = Filter::from_fn(|_| true);
    let filtered =
        rig.router.subscribe(rig.scope, "y", Some(&filter), Queue::new(1), Instant::NEVER);
    for _ in 0..9 {
        for tag in ["x", "y"] {
            assert!(rig.publish_directly(tag).is_some());
            assert_eq!(rig.settle(), 1);
        }
        readers.iter().chain(&filtered).for_each(|&reader| rig.take(reader));
    }
    let (deferred, budget) = (&mut Deferred::new(), &mut Budget::new(256));
    let retained = rig.engine().publish_retained_directly(&mut Some("x"), deferred, budget);
    assert_eq!(retained, Some(false));
}

#[test]
fn a_direct_delivery_stops_when_its_budget_is_spent() {
    let mut rig = Rig::new(Limits::default());
    let lone = rig.subscribe("y", Queue::new(9));
    let (deferred, budget) = (&mut Deferred::new(), &mut Budget::new(4));
    assert_eq!(rig.engine().publish_directly(&mut Some("y"), deferred, budget), Some(true));
    assert_eq!(rig.router.queue_stats(lone).unwrap().queued, 0);
    rig.settle();
    rig.take(lone);
}

#[test]
fn a_calm_router_asks_for_none_of_the_slow_checks() {
    let mut rig = Rig::new(Limits::default());
    let tenant = rig.open(Quota::UNLIMITED.event_bytes(9));
    assert!(rig.engine().has_byte_quotas());
    rig.router.close_scope(tenant);
    rig.open(Quota::UNLIMITED.waits(9));
    rig.settle();
    let (reader, scope) = (rig.subscribe("x", Queue::new(9)), rig.scope);
    let wait = rig.router.wait(scope, "y", None, Instant::from_ticks(9)).unwrap();
    let event = rig.accept("x");
    let engine = rig.engine();
    assert!(engine.is_plain(event) && engine.is_timeless(scope));
    assert!(!engine.has_byte_quotas() && !engine.has_back_pressure());
    assert!(!engine.lacks_entries() && !engine.has_sender_to_wake());
    assert!(!engine.has_chores_of_readers() && !engine.has_chores_of_callers());
    assert!(engine.take_or_park(wait, (Some(Waker::noop()), &mut None), drop) == Read::Parked);
    assert!(engine.has_reached(engine.goal()));
    assert_eq!(engine.watched_bytes(engine.find_subscription(reader).unwrap().2), None);
    rig.subscribe("x", Queue::new(1).overflow(Overflow::Hold));
    assert!(rig.engine().has_back_pressure());
}

#[test]
fn a_glance_says_who_would_hear_only_while_nothing_can_change_the_answer() {
    let asked = |changes: &[fn(&mut Rig)], tag| {
        let mut rig = Rig::new(Limits::default().tag_len(4));
        rig.subscribe("x*", Queue::new(9));
        rig.router.timer(rig.scope, Instant::from_ticks(9)).unwrap();
        changes.iter().for_each(|change| change(&mut rig));
        rig.engine().would_hear_at_a_glance(tag)
    };
    assert_eq!(["xxxx", "y", "xxxxx"].map(|tag| asked(&[], tag)), [Some(true), Some(false), None]);
    let unsettling: [fn(&mut Rig); 3] = [
        |rig| rig.router.advance(Instant::from_ticks(9)),
        |rig| _ = rig.accept("y"),
        |rig| rig.router.shutdown(Ended::Shutdown),
    ];
    for changes in [0..1, 1..2, 2..3, 0..2, 1..3, 0..3].map(|range| &unsettling[range]) {
        assert_eq!([asked(changes, "x"), asked(changes, "xxxxx")], [None; 2]);
    }
}

#[test]
fn the_long_way_of_asking_agrees_on_tags_that_cannot_be_published() {
    let mut rig = Rig::new(Limits::default().tag_len(4));
    rig.subscribe("x*", Queue::new(9));
    assert_eq!(["xxxx", "xxxxx"].map(|tag| rig.engine().would_hear(tag)), [Ok(true), Ok(false)]);
    rig.router.shutdown(Ended::Shutdown);
    assert_eq!(rig.engine().would_hear("x"), Ok(false));
}

#[test]
fn only_a_pattern_that_may_be_for_its_tag_stirs_a_watcher() {
    let mut rig = Rig::new(Limits::default());
    let (tags, scope) = (Vec::from_iter((0..600).map(|number| format!("t/{number}"))), rig.scope);
    let (watched, others) = tags.split_at(300);
    let watch = |tag: &std::string::String| rig.engine().watch(scope, tag, Instant::NEVER).unwrap();
    let watchers = Vec::from_iter(watched.iter().map(watch));
    let stirred = |rig: &mut Rig| {
        rig.settle();
        watchers.iter().filter(|&&key| rig.engine().is_stirred(key).is_ready()).count()
    };
    others.iter().for_each(|tag| _ = rig.subscribe(tag, Queue::new(1)));
    assert_eq!(stirred(&mut rig), 0);
    // The last to start watching is behind the others of its line.
    rig.subscribe(&watched[299], Queue::new(1));
    assert!((1..30).contains(&stirred(&mut rig)));
    watched.iter().for_each(|tag| _ = rig.subscribe(tag, Queue::new(1)));
    assert_eq!((stirred(&mut rig), rig.engine().watchers.as_slice()[0].occupied), (300, 0));
    let last = rig.engine().watch(scope, "last", Instant::NEVER).unwrap();
    rig.router.cancel(last).unwrap();
    assert_eq!(rig.engine().watchers.as_slice()[0].occupied, 0);
}

#[test]
fn an_event_is_not_plain_for_one_reason_or_for_several() {
    let reasons: [fn(&mut Rig); 4] = [
        |rig| rig.engine().cursor.skipped = Id(0).some(),
        |rig| rig.engine().cursor.asker = Id(0).some(),
        |rig| _ = rig.open(Quota::UNLIMITED.event_bytes(9)),
        |rig| _ = rig.router.close_scope(rig.scope),
    ];
    for changes in [0..1, 1..2, 2..3, 3..4, 0..2, 1..3].map(|range| &reasons[range]) {
        let mut rig = Rig::new(Limits::default());
        rig.subscribe("x", Queue::new(1));
        let event = rig.accept("x");
        changes.iter().for_each(|change| change(&mut rig));
        assert!(!rig.engine().is_plain(event));
    }
}

#[test]
fn a_publish_is_not_direct_for_one_reason_or_for_several() {
    let reasons: [fn(&mut Rig); 4] = [
        |rig| _ = rig.publish("held"),
        |rig| _ = rig.accept("x"),
        |rig| _ = rig.router.close_scope(rig.scope),
        |rig| rig.router.advance(Instant::from_ticks(9)),
    ];
    for changes in [0..1, 1..2, 2..3, 3..4, 0..2, 1..3, 2..4].map(|range| &reasons[range]) {
        let mut rig = Rig::new(Limits::default());
        rig.subscribe("held", Queue::new(1).overflow(Overflow::Hold));
        rig.router.timer(rig.scope, Instant::from_ticks(9)).unwrap();
        assert_eq!(rig.publish_directly("x"), Some(false));
        changes.iter().for_each(|change| change(&mut rig));
        assert_eq!(rig.publish_directly("x"), None);
    }
}

#[test]
fn only_a_deadline_that_its_scopes_hides_is_kept_in_the_side_table() {
    let (mut rig, at) = (Rig::new(Limits::default()), Instant::from_ticks);
    let scope = rig.router.open_scope(None, "s".into(), Quota::UNLIMITED, at(5)).unwrap();
    let caps = [at(4), at(5), at(6), Instant::NEVER].map(|deadline| {
        let timer = rig.router.timer(scope, deadline).unwrap();
        rig.engine().listeners[timer.0.id].cap
    });
    assert!(caps == [Cap::None, Cap::OverOwn, Cap::OverOwn, Cap::OverNever]);
}

#[test]
fn a_direct_publish_tells_of_one_piece_of_leftover_work_or_of_several() {
    for changes in [0..1, 1..2, 2..3, 0..2, 1..3] {
        let (mut rig, never) = (Rig::new(Limits::default()), Instant::NEVER);
        let (scope, backlog) = (rig.scope, rig.subscribe("backlog", Queue::new(99)));
        let served = rig.router.wait(scope, "served", None, never).unwrap();
        ["served"].into_iter().chain(["backlog"; 99]).for_each(|tag| _ = rig.publish(tag));
        rig.engine().watch(scope, "watched", never).unwrap();
        for change in changes.clone() {
            match change {
                0 => _ = rig.router.cancel(served),
                1 => _ = rig.router.cancel(backlog),
                _ => _ = rig.subscribe("watched", Queue::new(1)),
            }
        }
        assert_eq!(rig.publish_directly("x"), Some(true), "{changes:?}");
        rig.router.cancel(served).ok();
        assert!(rig.engine().has_chores() || changes == (0..1) || changes == (0..2));
    }
}

#[test]
fn a_holding_queue_with_room_and_no_line_makes_no_chore() {
    let mut rig = Rig::new(Limits::default());
    rig.subscribe("x", Queue::new(9).overflow(Overflow::Hold));
    rig.publish("x");
    assert!(!rig.engine().pressure.has_eased);
}

#[test]
fn a_router_knows_of_one_chore_or_of_several() {
    let chores: [fn(&mut Rig); 3] = [
        |rig| {
            let (scope, filter) = (rig.scope, Filter::new(|_: &&str| true));
            let wait = rig.router.wait(scope, "x", Some(&filter), Instant::NEVER).unwrap();
            rig.router.cancel(wait).unwrap();
        },
        |rig| {
            let (scope, mailbox) = (rig.open(Quota::UNLIMITED), Mailbox::on_heap::<(), ()>(1));
            let signature = Signature { name: "x", hash: 0, types: core::any::TypeId::of::<()>() };
            rig.engine().serve_endpoint(scope, signature, &mut mailbox.ok()).unwrap();
            rig.router.close_scope(scope);
            rig.tear_down();
        },
        |rig| {
            let scope = rig.scope;
            rig.engine().watch(scope, "watched", Instant::NEVER).unwrap();
            rig.subscribe("watched", Queue::new(1));
        },
    ];
    for changes in [0..1, 1..2, 2..3, 0..2, 1..3].map(|range| &chores[range]) {
        let mut rig = Rig::new(Limits::default());
        changes.iter().for_each(|change| change(&mut rig));
        assert!(rig.engine().has_chores());
    }
}
