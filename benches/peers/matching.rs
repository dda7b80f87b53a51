//! One tag against `size` patterns, of which one matches; and patterns that come and go.
//!
//! The peers only name the pattern. The router has no call for that, so it also stores the
//! event and queues it for the pattern's subscription. Reading it from there is not timed.

use globset::{Candidate, Glob, GlobSet};
use tagbus_benches::{Answer, answers, jid, minion, router};
use tagbus_tokio::raw::{Deferred, Heap, Received, Router, SubscriptionKey};
use tagbus_tokio::{Instant, Limits, Pattern, Queue, ScopeId};

use crate::race::{Contest, OPERATIONS_PER_ROUND, Side, digest, repeat};

const BURST: usize = 100;

/// Pattern `n` in each spelling, if there is one.
pub struct Shape {
    glob: fn(usize) -> String,
    route: Option<fn(usize) -> String>,
    /// Globset makes one regex of globs with a star inside, which takes milliseconds for a tag
    /// among 10,000.
    globset_size_max: usize,
}

pub const PREFIX: Shape = Shape {
    glob: |n| format!("salt/job/{}/ret/*", jid(n)),
    route: Some(|n| format!("salt/job/{}/ret/{{*minion}}", jid(n))),
    globset_size_max: usize::MAX,
};

pub const GLOB: Shape = Shape {
    glob: |n| format!("salt/job/*/ret/{}", minion(n)),
    route: Some(|n| format!("salt/job/{{jid}}/ret/{}", minion(n))),
    globset_size_max: 100,
};

pub const SUFFIX: Shape =
    Shape { glob: |n| format!("*/ret/{}", minion(n)), route: None, globset_size_max: usize::MAX };

/// Looks up tags in a scattered order. The value of each is the number of its pattern.
fn for_each_tag(tags: &'static [Answer], mut find: impl FnMut(Answer) -> u64 + 'static) -> Side {
    let mut tags = tags.iter().cycle();
    repeat(move || find(*tags.next().unwrap()))
}

fn subscribed(shape: &Shape, size: usize) -> (Router<Answer, Heap>, ScopeId, Vec<SubscriptionKey>) {
    let (mut router, scope) = router(Limits::default().subscriptions(size).patterns(size + 1));
    let subscribe = |n| {
        let glob = (shape.glob)(n);
        router.subscribe(scope, Pattern::glob(&glob), None, Queue::new(16), Instant::NEVER).unwrap()
    };
    let keys = (0..size).map(subscribe).collect();
    (router, scope, keys)
}

fn routed(route: fn(usize) -> String, size: usize) -> matchit::Router<u64> {
    let mut routes = matchit::Router::new();
    (0..size).for_each(|n| routes.insert(route(n), n as u64).unwrap());
    routes
}

pub fn lookup(shape: Shape, size: usize) -> Contest {
    let mut order = Vec::from_iter(0..size);
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let tags = answers(size, |n| format!("salt/job/{}/ret/{}", jid(order[n]), minion(order[n])));
    let tags = tags.iter().zip(order).map(|(it, n)| Answer { value: n as u64, ..*it });
    let tags = &*Vec::from_iter(tags).leak();

    let ((mut router, _, keys), mut deferred) = (subscribed(&shape, size), Deferred::new());
    let mut bursts = tags.chunks(BURST).cycle();
    let ours: Side = Box::new(move |stopwatch| {
        let mut found = Vec::with_capacity(OPERATIONS_PER_ROUND);
        for burst in bursts.by_ref().take(OPERATIONS_PER_ROUND / BURST) {
            stopwatch.time(BURST, || {
                for &answer in burst {
                    router.publish(answer, &mut deferred).unwrap();
                    while router.step(&mut deferred) {}
                }
                0
            });
            found.extend(burst.iter().map(
                |answer| match router.recv(keys[answer.value as usize]) {
                    Received::Event(delivery) => delivery.value,
                    _ => panic!("no match"),
                },
            ));
        }
        digest(found.into_iter())
    });

    let mut peers = Vec::new();
    if let Some(routes) = shape.route.map(|route| routed(route, size)) {
        peers.push(("matchit", for_each_tag(tags, move |it| *routes.at(it.tag).unwrap().value)));
    }
    if size <= shape.globset_size_max {
        let set = GlobSet::new((0..size).map(|n| Glob::new(&(shape.glob)(n)).unwrap())).unwrap();
        let mut found = Vec::new();
        let find = move |answer: Answer| {
            set.matches_candidate_into(&Candidate::from_bytes(answer.tag), &mut found);
            found[0] as u64
        };
        peers.push(("globset", for_each_tag(tags, find)));
    }
    Contest { ours, peers }
}

/// Adds and removes one pattern beside `size` others.
pub fn churn(shape: Shape, size: usize) -> Contest {
    let (mut router, scope, _) = subscribed(&shape, size);
    let ours = for_each_tag(answers(1000, |n| (shape.glob)(size + n)), move |glob| {
        let wait = router.wait(scope, Pattern::glob(glob.tag), None, Instant::NEVER).unwrap();
        router.cancel(wait).map(|_| glob.value).unwrap()
    });
    let route = shape.route.unwrap();
    let mut routes = routed(route, size);
    let peer = for_each_tag(answers(1000, |n| route(size + n)), move |route| {
        routes.insert(route.tag, route.value).unwrap();
        routes.remove(route.tag).unwrap()
    });
    Contest::new(ours, "matchit", peer)
}
