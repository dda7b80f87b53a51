//! Deadlines that are cancelled, and deadlines that fire.

use std::future::poll_fn;
use std::time::Duration;

use tagbus_benches::{TIMEOUT, ready, router};
use tagbus_tokio::raw::Deferred;
use tagbus_tokio::{Instant, Limits};
use tokio_util::time::DelayQueue;

use crate::race::{Contest, Side, repeat};
use crate::runtime;

const PEER: &str = "DelayQueue";
const MILLISECOND: u64 = 1_000_000;

/// `size` times within `span` milliseconds, in no order.
fn scattered(size: usize, span: u64) -> &'static [u64] {
    let mut rng = fastrand::Rng::with_seed(1);
    Vec::from_iter((0..size).map(|_| rng.u64(1..=span))).leak()
}

/// One operation arms a deadline and cancels the oldest of `size`.
pub fn cancel(size: usize) -> Contest {
    fn in_turn<T: 'static, K: 'static>(
        times: &'static [u64],
        mut timers: T,
        arm: impl Fn(&mut T, u64) -> K + 'static,
        cancel: impl Fn(&mut T, K) -> bool + 'static,
    ) -> Side {
        let mut keys = Vec::from_iter(times.iter().map(|&time| arm(&mut timers, time)));
        let mut places = (0..times.len()).cycle();
        repeat(move || {
            let place = places.next().unwrap();
            let oldest = std::mem::replace(&mut keys[place], arm(&mut timers, times[place]));
            cancel(&mut timers, oldest).into()
        })
    }
    let times = scattered(size, 60_000);
    let (router, scope) = router(Limits::default().timers(size + 1));
    let start = Instant::from_elapsed(TIMEOUT, 1_000_000_000);
    let ours = in_turn(
        times,
        router,
        move |router, time| router.timer(scope, start.plus(time * MILLISECOND)).unwrap(),
        |router, key| router.cancel(key).is_ok(),
    );
    let start = tokio::time::Instant::now() + TIMEOUT;
    let peer = in_turn(
        times,
        DelayQueue::with_capacity(size + 1),
        move |queue, time| queue.insert_at((), start + Duration::from_millis(time)),
        |queue, key| queue.try_remove(&key).is_some(),
    );
    Contest::new(ours, PEER, peer)
}

/// A round arms `size` deadlines over a fifth of a second, and lets them fire. The router
/// is told each millisecond in turn, and the queue goes through them by itself.
pub fn expire(size: usize) -> Contest {
    const SPAN: u64 = 200;
    let times = scattered(size, SPAN);
    // The router does not list the timers that have fired, so each is asked when it is due.
    let mut due = vec![Vec::new(); 1 + SPAN as usize];
    (0..size).for_each(|place| due[times[place] as usize].push(place));

    let (mut router, scope) = router(Limits::default().timers(size));
    let (mut keys, mut deferred) = (Vec::with_capacity(size), Deferred::new());
    let ours: Side = Box::new(move |stopwatch| {
        stopwatch.time(size, || {
            let (start, mut sum) = (router.now(), 0);
            let at = |time| start.plus(time * MILLISECOND);
            keys.clear();
            keys.extend(times.iter().map(|&time| router.timer(scope, at(time)).unwrap()));
            for (time, due) in (0..).zip(&due) {
                router.advance(at(time));
                while router.step(&mut deferred) {}
                for &place in due {
                    ready(router.fired(keys[place])).unwrap();
                    router.cancel(keys[place]).unwrap();
                    sum += place as u64;
                }
            }
            sum
        })
    });

    let runtime = runtime();
    let peer: Side = Box::new(move |stopwatch| {
        // A queue's work depends on its age, which sets the level of its wheel that a deadline
        // starts on. A new one does the same work however busy the machine has been.
        let (_inside, mut queue) = (runtime.enter(), DelayQueue::with_capacity(size));
        let start = tokio::time::Instant::now();
        let at = |time| start + Duration::from_millis(time);
        // Its memory is warm, as the router's is.
        let keys = Vec::from_iter((0..size).map(|_| queue.insert_at(0, at(SPAN))));
        keys.iter().rev().for_each(|key| _ = queue.remove(key));
        stopwatch.time(size, || {
            (0..).zip(times).for_each(|(place, &time)| _ = queue.insert_at(place, at(time)));
            0
        });
        // It runs on the real clock. The waiting is not timed.
        runtime.block_on(tokio::time::sleep_until(at(SPAN + 2)));
        stopwatch.time(0, || {
            runtime.block_on(async {
                let mut sum = 0;
                while let Some(expired) = poll_fn(|cx| queue.poll_expired(cx)).await {
                    sum += expired.into_inner();
                }
                sum
            })
        })
    });
    Contest::new(ours, PEER, peer)
}
