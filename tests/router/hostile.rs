//! Shapes that would make a careless router slow. Work is counted in steps of a fixed budget.

use tagbus_std::raw::{Deferred, Heap, Router};
use tagbus_std::{Error, Instant, Limits, Pattern, Pool, Quota, Regex};

use crate::{Note, at, note, start};

/// The steps that it takes to deliver `tag` among `count` waits, and then to expire the rest.
fn steps(count: usize, glob: impl Fn(usize) -> String, tag: &str) -> [usize; 2] {
    let limits = Limits::default().waits(count).pattern_bytes(count * 200).step_budget(100);
    let limits = limits.unanchored_patterns(count).tag_len(u16::MAX);
    let mut router = Router::<Note, Heap>::with_limits(limits).unwrap();
    let scope = router.open_scope(None, "test".into(), Quota::UNLIMITED, Instant::NEVER).unwrap();
    for number in 0..count {
        router.wait(scope, Pattern::glob(&glob(number)), None, at(1 << 50)).unwrap();
    }
    let settle =
        |router: &mut Router<_, _>| (1..).find(|_| !router.step(&mut Deferred::new())).unwrap();
    router.publish(note(tag, 0), &mut Deferred::new()).unwrap();
    let delivering = settle(&mut router);
    router.advance(at(1 << 50));
    [delivering, settle(&mut router)]
}

/// Ten times the size takes about ten times the steps: no fewer, which would mean longer ones.
fn assert_linear(steps: impl Fn(usize) -> usize, size: usize) {
    let (few, many) = (steps(size / 10), steps(size));
    assert!(few >= 10 && (8 * few..=12 * few).contains(&many), "{few} steps, then {many}");
}

#[test]
fn patterns_that_share_a_long_prefix_are_still_told_apart() {
    for shared in [10, 150] {
        let prefix = "x".repeat(shared);
        let [delivering, _] = steps(
            100_000,
            |number| format!("{prefix}{number:06}/*"),
            &format!("{prefix}054321/ret"),
        );
        assert!(delivering <= 5, "{delivering} steps with {shared} bytes shared");
    }
}

#[test]
fn many_waits_for_each_ending_do_not_pile_up_under_the_prefix_that_all_share() {
    let glob = |number| format!("salt/job/2026*/{:04}", number % 2000);
    let [delivering, _] = steps(100_000, glob, "salt/job/20261225/ret/0777");
    assert!(delivering <= 10, "{delivering} steps");
}

#[test]
fn waits_on_one_tag_take_linear_time_in_bounded_steps() {
    assert_linear(|count| steps(count, |_| "x".into(), "x")[0], 100_000);
}

#[test]
fn deadlines_on_one_tick_take_linear_time_in_bounded_steps() {
    assert_linear(|count| steps(count, |number| number.to_string(), "x")[1], 100_000);
}

#[test]
fn starry_globs_on_a_long_tag_are_each_tried_once_and_paid_for() {
    let tag = "a".repeat(1024);
    let trying = |count| steps(count, |number| format!("*a*a*a*a*[b{number}]"), &tag)[0];
    let probing = trying(1);
    assert_linear(|count| trying(count) - probing, 10_000);
    let [delivering, _] = steps(10_000, |_| "*a*a*a*a*b".into(), &tag);
    assert!(delivering <= 10_000 * 12 / 100, "{delivering} steps");
}

#[test]
fn a_segment_that_a_tag_repeats_is_looked_up_in_linear_time() {
    let glob = |number| format!("*/ret/*/{number}?");
    let steps = |repeats| steps(200, glob, &"/ret".repeat(repeats))[0];
    assert!(steps(16_000) <= 12 * steps(1600));
}

#[test]
fn patterns_that_the_index_cannot_tell_apart_have_a_cap() {
    let (_bus, scope) = start(Limits::default());
    let wait = |pattern: Pattern<'_>| scope.wait(pattern, None).map(std::mem::forget);
    let full = Err(Error::Full { pool: Pool::UnanchoredPatterns, capacity: 256 });
    assert!((0..10_000).all(|_| wait(Pattern::glob("*a*b*")).is_ok()));
    let different = |number| wait(Pattern::glob(&format!("*a*[{number}]*")));
    assert_eq!((0..10_000).try_for_each(different), full);
}

#[test]
fn regexes_that_differ_only_in_their_alternatives_are_told_apart() {
    let (bus, scope) = start(Limits::default());
    let waits = Vec::from_iter((0..1000).map(|number| {
        let regex = Regex::new(&format!(r"salt/job/\d+/ret/(web-{number}|db-{number})$")).unwrap();
        scope.wait(&regex, None).unwrap()
    }));
    assert_eq!(bus.gauge(Pool::UnanchoredPatterns).used, 0);
    bus.publish(note("salt/job/1/ret/db-77", 0)).unwrap();
    let served = waits.into_iter().map(|mut wait| wait.try_take().unwrap().is_some());
    assert_eq!(Vec::from_iter(served.enumerate().filter(|it| it.1)), [(77, true)]);
}
