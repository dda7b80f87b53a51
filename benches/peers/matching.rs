//! One tag against `size` patterns, of which one matches; and patterns that come and go.
//!
//! Tags come in an order that is too long for the processor to learn.

use globset::{Candidate, Glob, GlobSet};
use tagbus_benches::{Answer, HISTORY, answers, jid, minion, router};
use tagbus_tokio::raw::{Deferred, Heap, Received, Router, SubscriptionKey};
use tagbus_tokio::{Bus, Instant, Limits, Pattern, Queue, Scope, ScopeId, Subscription};
use tokio::sync::mpsc;

use crate::race::{Contest, OPERATIONS_PER_ROUND, Side, digest, repeat};

const BURST: usize = 100;
/// The least number of tags before their order repeats.
const ORDER_LEN_MIN: usize = 100_000;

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
        router
            .subscribe(scope, Pattern::glob(&glob), None, Queue::new(BURST), Instant::NEVER)
            .unwrap()
    };
    let keys = (0..size).map(subscribe).collect();
    (router, scope, keys)
}

fn routed(route: fn(usize) -> String, size: usize) -> matchit::Router<u64> {
    let mut routes = matchit::Router::new();
    (0..size).for_each(|n| routes.insert(route(n), n as u64).unwrap());
    routes
}

/// A tag for each pattern, whose number is its value. Each comes equally often.
fn scattered_tags(size: usize) -> &'static [Answer] {
    let mut order = Vec::from_iter(0..size);
    let mut rng = fastrand::Rng::with_seed(1);
    rng.shuffle(&mut order);
    let tags = answers(size, |n| format!("salt/job/{}/ret/{}", jid(order[n]), minion(order[n])));
    let tags =
        Vec::from_iter(tags.iter().zip(order).map(|(it, n)| Answer { value: n as u64, ..*it }));
    let mut stream = tags.repeat(ORDER_LEN_MIN.div_ceil(size));
    rng.shuffle(&mut stream[size..]);
    // A tag that has just come off the wire is in the cache, so they lie in the order of their use.
    answers(stream.len(), |n| stream[n].tag.into())
        .iter()
        .zip(&stream)
        .map(|(copy, original)| Answer { tag: copy.tag, ..*original })
        .collect::<Vec<_>>()
        .leak()
}

fn on_bus(size: usize, limits: Limits) -> (Scope<Answer>, Vec<Subscription<Answer>>) {
    let scope = Bus::new(limits.subscriptions(size)).scope("readers").unwrap();
    let subscribe = |n| scope.subscribe(Pattern::glob(&(PREFIX.glob)(n)), BURST).unwrap();
    let readers = (0..size).map(subscribe).collect();
    (scope, readers)
}

/// Only whether anyone matches.
pub fn lookup(size: usize) -> Contest {
    let (tags, listening) = (scattered_tags(size), on_bus(size, Limits::default()));
    let ours = for_each_tag(tags, move |it| {
        let (scope, _readers) = &listening;
        scope.bus().would_hear(it.tag).into()
    });
    let routes = routed(PREFIX.route.unwrap(), size);
    Contest::new(ours, "matchit", for_each_tag(tags, move |it| routes.at(it.tag).is_ok().into()))
}

/// Has `send` deliver a burst, and then `read` take each event from the reader that should have it.
fn in_bursts<T: 'static>(
    tags: &'static [Answer],
    burst: usize,
    mut ends: T,
    mut send: impl FnMut(&T, &[Answer]) + 'static,
    read: impl Fn(&mut T, usize) -> u64 + 'static,
) -> Side {
    let mut bursts = tags.chunks(burst).cycle();
    Box::new(move |stopwatch| {
        stopwatch.time(OPERATIONS_PER_ROUND, || {
            digest(bursts.by_ref().take(OPERATIONS_PER_ROUND / burst).map(|burst| {
                send(&ends, burst);
                digest(burst.iter().map(|answer| read(&mut ends, answer.value as usize)))
            }))
        })
    })
}

/// The event reaches its reader, and is read. The peer has a channel for each route.
fn deliver(size: usize, burst: usize, limits: Limits) -> Contest {
    let (tags, mut batch) = (scattered_tags(size), Vec::with_capacity(burst));
    let ours = in_bursts(
        tags,
        burst,
        on_bus(size, limits),
        move |(scope, _), answers| match answers {
            &[answer] => _ = scope.bus().publish(answer).unwrap(),
            _ => {
                batch.extend_from_slice(answers);
                scope.bus().publish_many(&mut batch).unwrap();
            }
        },
        |(_, readers), n| readers[n].try_recv().unwrap().unwrap().value,
    );
    let (mut routes, mut receivers) = (matchit::Router::new(), Vec::new());
    for n in 0..size {
        let (sender, receiver) = mpsc::channel(BURST);
        routes.insert(PREFIX.route.unwrap()(n), sender).unwrap();
        receivers.push(receiver);
    }
    let peer = in_bursts(
        tags,
        burst,
        (routes, receivers),
        |(routes, _), answers| {
            answers.iter().for_each(|it| routes.at(it.tag).unwrap().value.try_send(*it).unwrap());
        },
        |(_, receivers), n| receivers[n].try_recv().unwrap().value,
    );
    Contest::new(ours, "matchit + mpsc", peer)
}

pub fn delivered(size: usize) -> Contest {
    deliver(size, 1, Limits::default())
}

pub fn delivered_with_history(size: usize) -> Contest {
    deliver(size, 1, Limits::default().history_events(HISTORY))
}

pub fn delivered_in_batches(size: usize) -> Contest {
    deliver(size, BURST, Limits::default())
}

/// The peers only name the pattern. The router also stores the event and queues it for the pattern's
/// subscription. Reading it from there is not timed.
pub fn queued(shape: Shape, size: usize) -> Contest {
    let tags = scattered_tags(size);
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

/// As [`delivered`], among topic patterns. The peer tries each with rumqtt's matcher. With `caches`, it
/// remembers the outcome for each tag, as rumqttd does, in a table that grows with the number of tags.
pub fn topics(size: usize, caches: bool) -> Contest {
    let filters = Vec::from_iter((0..size).map(|n| format!("salt/job/+/ret/{}", minion(n))));
    let (bus, tags) = (Bus::new(Limits::default()), scattered_tags(size));
    let subscribe =
        |filter: &String| bus.subscribe(Pattern::topic(filter).unwrap(), BURST).unwrap();
    let readers = Vec::from_iter(filters.iter().map(subscribe));
    let ours = in_bursts(
        tags,
        1,
        (bus, readers),
        |(bus, _), answers| _ = bus.publish(answers[0]).unwrap(),
        |(_, readers), n| readers[n].try_recv().unwrap().unwrap().value,
    );
    let channels: (Vec<_>, Vec<_>) = (0..size).map(|_| mpsc::channel(BURST)).unzip();
    let mut cache = hashbrown::HashMap::<&str, Vec<usize>>::new();
    let peer = in_bursts(
        tags,
        1,
        channels,
        move |(senders, _), answers| {
            let (answer, send) = (answers[0], |n: usize| senders[n].try_send(answers[0]).unwrap());
            let matches = (0..size).filter(|&n| rumqttc::matches(answer.tag, &filters[n]));
            if caches {
                cache
                    .entry(answer.tag)
                    .or_insert_with(|| matches.collect())
                    .iter()
                    .copied()
                    .for_each(send);
            } else {
                matches.for_each(send);
            }
        },
        |(_, receivers), n| receivers[n].try_recv().unwrap().value,
    );
    Contest::new(
        ours,
        if caches { "rumqtt's matcher, cached + mpsc" } else { "rumqtt's matcher + mpsc" },
        peer,
    )
}
