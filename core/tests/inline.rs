//! The router in inline storage. These also run with no features, where its indices are narrow.

use core::task::Poll;
use std::sync::Mutex;

use tagbus_core::raw::{Deferred, Received, Router};
use tagbus_core::{Ended, Error, Filter, Instant, Pattern, Pool, Queue, Quota, inline_storage};

inline_storage! {
    struct Tiny { scopes: 1, waits: 2, subscriptions: 1, timers: 1, patterns: 3, pattern_bytes: 144, filters: 1, events: 2 }
}

inline_storage! {
    struct Roomy { waits: 64, pattern_bytes: 8192, unanchored_patterns: 64, step_budget: 1 }
}

const NEVER: Instant = Instant::NEVER;

#[test]
fn a_full_arena_is_an_error_that_leaves_the_rest_working() {
    static ROUTER: Mutex<Router<&str, Tiny>> = Mutex::new(Router::new());
    let router = &mut *ROUTER.lock().unwrap();
    let settle = |router: &mut Router<_, _>| while router.step(&mut Deferred::new()) {};
    let full = |error| match error {
        Error::Full { pool, .. } => pool,
        other => panic!("{other}"),
    };
    let (filter, long) = (Filter::from_fn(|_| true), "a".repeat(100));

    let scope = router.open_scope(None, "only".into(), Quota::UNLIMITED, NEVER).unwrap();
    assert_eq!(
        full(router.open_scope(None, "more".into(), Quota::UNLIMITED, NEVER).unwrap_err()),
        Pool::Scopes
    );
    let timer = router.timer(scope, Instant::from_ticks(5)).unwrap();
    assert_eq!(full(router.timer(scope, NEVER).unwrap_err()), Pool::Timers);
    let all = router
        .subscribe(scope, Pattern::glob("[ab]*"), Some(&filter), Queue::new(9), NEVER)
        .unwrap();
    assert_eq!(
        full(router.subscribe(scope, "a", None, Queue::new(9), NEVER).unwrap_err()),
        Pool::Subscriptions
    );
    assert_eq!(full(router.wait(scope, "a", Some(&filter), NEVER).unwrap_err()), Pool::Filters);
    assert_eq!(full(router.wait(scope, ["a", "b", "c"], None, NEVER).unwrap_err()), Pool::Patterns);
    assert_eq!(
        full(router.wait(scope, [long.as_str(); 2], None, NEVER).unwrap_err()),
        Pool::PatternBytes
    );
    let waits = ["a", "b"].map(|tag| router.wait(scope, tag, None, NEVER).unwrap());
    assert_eq!(full(router.wait(scope, "c", None, NEVER).unwrap_err()), Pool::Waits);
    for tag in ["a", "b"] {
        router.publish(tag, &mut Deferred::new()).unwrap();
        settle(router);
    }
    assert_eq!(full(router.publish("c", &mut Deferred::new()).unwrap_err().error), Pool::Events);

    router.advance(Instant::from_ticks(5));
    settle(router);
    assert_eq!(router.fired(timer), Poll::Ready(Ok(())));
    for (wait, tag) in waits.into_iter().zip(["a", "b"]) {
        assert!(matches!(router.take(wait), Poll::Ready(Ok(delivery)) if delivery.event == tag));
        assert!(matches!(router.recv(all), Received::Event(delivery) if delivery.event == tag));
    }
    router.close_scope(scope);
    settle(router);
    assert!(Pool::ALL.iter().all(|&pool| router.gauge(pool).used == 0));
}

#[test]
fn the_index_and_the_wheel_agree_with_a_scan() {
    const PIECES: &[&str] = &["a", "b", "/", "job/", "0123456789abcdef", "*", "*", "?"];
    let mut rng = fastrand::Rng::with_seed(11);
    let mut router = Router::<&str, Roomy>::new();
    let scope = router.open_scope(None, "only".into(), Quota::UNLIMITED, NEVER).unwrap();
    let (mut waits, mut served, mut timed_out) = (Vec::new(), 0, 0);
    for _ in 0..5000 {
        let mut text = |pieces: usize| -> &'static str {
            (0..rng.usize(..6)).map(|_| PIECES[rng.usize(..pieces)]).collect::<String>().leak()
        };
        let (glob, tag) = (Pattern::glob(text(8)), text(5));
        let deadline = router.now().plus(rng.u64(..5000));
        if waits.len() < 64 {
            waits.push((router.wait(scope, glob, None, deadline).unwrap(), glob, deadline));
        }
        router.advance(router.now().plus(rng.u64(..100)));
        router.publish(tag, &mut Deferred::new()).unwrap();
        while router.step(&mut Deferred::new()) {}

        waits.retain(|&(key, glob, deadline)| {
            let outcome = router.take(key).map_ok(|delivery| delivery.event);
            if deadline <= router.now() {
                assert_eq!(outcome, Poll::Ready(Err(Ended::TimedOut)));
                timed_out += 1;
            } else if glob.matches(tag) {
                assert_eq!(outcome, Poll::Ready(Ok(tag)), "{glob:?}");
                served += 1;
            } else {
                assert_eq!(outcome, Poll::Pending, "{glob:?} on {tag}");
            }
            outcome.is_pending()
        });
    }
    assert!(served > 1000 && timed_out > 1000, "{served} served, {timed_out} timed out");
}
