//! The router with no lock or executor, where a test can act between any two steps.

use std::task::Poll;

use tagbus_std::raw::{Deferred, Heap, OccupantCursor, Received};
use tagbus_std::{Ended, Error, Instant, Limits, Pattern, Queue, Quota, ScopeId, Tagged};

use crate::{Note, at, note};

type Router = tagbus_std::raw::Router<Note, Heap>;

fn start(limits: Limits) -> (Router, ScopeId) {
    let mut router = Router::with_limits(limits).unwrap();
    let scope = open(&mut router, None);
    (router, scope)
}

fn open(router: &mut Router, parent: Option<ScopeId>) -> ScopeId {
    router.open_scope(parent, "test".into(), Quota::UNLIMITED, Instant::NEVER).unwrap()
}

fn publish(router: &mut Router, tag: &str) {
    router.publish(note(tag, 0), &mut Deferred::new()).unwrap();
}

/// Returns the number of steps.
fn settle(router: &mut Router) -> usize {
    (1..).find(|_| !router.step(&mut Deferred::new())).unwrap()
}

#[test]
fn a_stale_key_leaves_its_slots_new_owner_alone() {
    let (mut router, scope) = start(Limits::default().waits(1));
    let old = router.wait(scope, "x", None, at(1)).unwrap();
    router.advance(at(1));
    settle(&mut router);
    assert_eq!(router.take(old), Poll::Ready(Err(Ended::TimedOut)));
    let new = router.wait(scope, "x", None, Instant::NEVER).unwrap();
    assert!(router.cancel(old).is_err());
    assert_eq!(
        (router.set_deadline(old, at(0)), router.take(old)),
        (Ok(false), Poll::Ready(Err(Ended::Closed)))
    );
    publish(&mut router, "x");
    settle(&mut router);
    assert!(matches!(router.take(new), Poll::Ready(Ok(_))));
}

#[test]
fn unsubscribing_twice_is_harmless() {
    let (mut router, scope) = start(Limits::default());
    let key = router.subscribe(scope, "x", None, Queue::new(1), Instant::NEVER).unwrap();
    assert!(router.cancel(key).is_ok() && router.cancel(key).is_err());
    assert_eq!(router.recv(key), Received::Ended(Ended::Closed));
    assert_eq!(router.gauge(tagbus_std::Pool::Subscriptions).used, 0);
}

#[test]
fn keys_from_another_router_cannot_hurt() {
    let (mut foreign, foreign_scope) = start(Limits::default());
    let waits: Vec<_> =
        (0..9).map(|_| foreign.wait(foreign_scope, "x", None, at(5)).unwrap()).collect();
    let inner = open(&mut foreign, Some(foreign_scope));

    let (mut router, scope) = start(Limits::default());
    let timer = router.timer(scope, at(5)).unwrap();
    for wait in waits {
        assert!(
            router.cancel(wait).is_err() && router.take(wait) == Poll::Ready(Err(Ended::Closed))
        );
    }
    assert!(!router.close_scope(inner));
    assert_eq!(router.fired(timer), Poll::Pending);
}

#[test]
fn events_and_deadlines_take_effect_in_the_order_of_their_times() {
    let (mut router, scope) = start(Limits::default().step_budget(1));
    let [in_time, too_late, cut_off] =
        ["a", "b", "c"].map(|tag| router.wait(scope, tag, None, at(10)).unwrap());
    assert_eq!(router.set_deadline(cut_off, at(99)), Ok(true));
    router.advance(at(9));
    publish(&mut router, "a");
    let joined_after = router.wait(scope, "a", None, at(99)).unwrap();
    router.advance(at(10));
    publish(&mut router, "b");
    router.advance(at(50));
    router.shutdown(Ended::Shutdown);
    router.advance(at(500));
    settle(&mut router);

    assert!(matches!(router.take(in_time), Poll::Ready(Ok(event)) if event.tag() == "a" ));
    assert_eq!(router.take(too_late), Poll::Ready(Err(Ended::TimedOut)));
    assert_eq!(
        [cut_off, joined_after].map(|key| router.take(key)),
        [const { Poll::Ready(Err(Ended::Shutdown)) }; 2]
    );
}

#[test]
fn a_clock_that_goes_back_is_ignored() {
    let (mut router, scope) = start(Limits::default());
    router.advance(at(3600));
    let timer = router.timer(scope, at(3630)).unwrap();
    for (now, expected) in [(0, Poll::Pending), (3629, Poll::Pending), (3630, Poll::Ready(Ok(())))]
    {
        router.advance(at(now));
        settle(&mut router);
        assert_eq!((router.now(), router.fired(timer)), (at(now.max(3600)), expected));
    }
}

#[test]
fn a_pool_that_teardown_would_free_is_busy_and_not_full() {
    let (mut router, scope) = start(Limits::default().waits(1).step_budget(1));
    let outer = open(&mut router, None);
    let inner = open(&mut router, Some(outer));
    let wait = router.wait(inner, "x", None, Instant::NEVER).unwrap();
    assert!(router.close_scope(outer));
    assert_eq!(router.take(wait), Poll::Ready(Err(Ended::Closed)));
    assert_eq!(router.wait(scope, "x", None, Instant::NEVER), Err(Error::Busy));
    settle(&mut router);
    assert!(router.wait(scope, "x", None, Instant::NEVER).is_ok());
}

#[test]
fn fan_out_expiry_and_teardown_each_keep_to_the_budget() {
    for way in ["fan-out", "expiry", "teardown", "shutdown"] {
        let (mut router, scope) = start(Limits::default().step_budget(100));
        let waits: Vec<_> =
            (0..10_000).map(|_| router.wait(scope, "x", None, at(1 << 40)).unwrap()).collect();
        match way {
            "fan-out" => publish(&mut router, "x"),
            "expiry" => router.advance(at(1 << 40)),
            "teardown" => assert!(router.close_scope(scope)),
            _ => router.shutdown(Ended::Shutdown),
        }
        assert!((100..1000).contains(&settle(&mut router)), "{way}");
        assert!(waits.into_iter().all(|wait| router.take(wait).is_ready()), "{way}");
    }
}

#[test]
fn the_work_of_matching_does_not_follow_the_number_of_patterns() {
    let shapes = [
        "salt/job/{}/ret/*",
        "salt/job/*/ret/web-{}",
        "*/web-{}",
        "salt/*/{}/*",
        "*b/{}/r*",
        "salt/job/{}/ret/web-{}",
    ];
    for shape in shapes {
        let units_of_work = |patterns: usize| {
            let (mut router, scope) = start(Limits::default().step_budget(1));
            for number in 0..patterns {
                let glob = shape.replace("{}", &format!("{number:05}"));
                router.wait(scope, Pattern::glob(&glob), None, Instant::NEVER).unwrap();
            }
            settle(&mut router);
            publish(&mut router, "salt/job/00007/ret/web-00007");
            settle(&mut router)
        };
        let (few, many) = (units_of_work(10), units_of_work(50_000));
        assert!(many < few + 100, "{shape}: {few} units among 10 patterns, {many} among 50,000");
    }
}

#[test]
fn a_costly_regex_uses_up_a_step() {
    let (mut router, scope) = start(Limits::default());
    let regex = tagbus_std::Regex::new(r"j/.*\w{20}\d").unwrap();
    (0..20).for_each(|_| assert!(router.wait(scope, &regex, None, Instant::NEVER).is_ok()));
    publish(&mut router, &format!("j/{}", "a".repeat(200)));
    assert!(settle(&mut router) >= 20);
}

#[test]
fn a_report_finds_each_survivor_once_whatever_happens_under_its_cursor() {
    for doomed in 0..6 {
        for pause in 0..10 {
            let (mut router, _) = start(Limits::default().step_budget(1));
            let scopes = [(); 6].map(|()| open(&mut router, None));
            scopes.iter().for_each(|&scope| assert!(router.wait(scope, "x", None, at(9)).is_ok()));
            let (mut cursor, mut found) = (OccupantCursor::default(), Vec::new());
            for step in 0.. {
                if step == pause + doomed {
                    router.close_scope(scopes[doomed]);
                    settle(&mut router);
                    let heir = open(&mut router, None);
                    router.timer(heir, at(9)).unwrap();
                }
                found.extend(router.next_occupant(&mut cursor).map(|occupant| occupant.scope));
                if cursor.is_finished() {
                    break;
                }
            }
            for survivor in scopes.iter().filter(|&&scope| scope != scopes[doomed]) {
                assert_eq!(found.iter().filter(|&scope| scope == survivor).count(), 2);
            }
        }
    }
}
