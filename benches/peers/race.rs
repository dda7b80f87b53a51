//! Timing several ways of doing the same work, on a machine that may be noisy.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

pub const OPERATIONS_PER_ROUND: usize = 30_000;

/// Does one round of the work, times what counts, and returns a digest of its results.
pub type Side = Box<dyn FnMut(&mut Stopwatch) -> u64>;

/// Tagbus, and the peers of which the fastest is reported.
pub struct Contest {
    pub ours: Side,
    pub peers: Vec<(&'static str, Side)>,
}

#[derive(Default)]
pub struct Stopwatch {
    elapsed: Duration,
    operations: usize,
}

impl Stopwatch {
    /// Times `work`, which completes this many operations.
    pub fn time(&mut self, operations: usize, mut work: impl FnMut() -> u64) -> u64 {
        let start = Instant::now();
        let digest = counted(&mut work);
        self.elapsed += start.elapsed();
        self.operations += operations;
        digest
    }
}

/// Callgrind counts what happens inside this function.
#[inline(never)]
fn counted(work: &mut dyn FnMut() -> u64) -> u64 {
    black_box(work())
}

/// Callgrind writes its counts after each call of this one.
#[inline(never)]
fn end_round(stopwatch: &Stopwatch) -> f64 {
    black_box(stopwatch.elapsed.as_nanos() as f64 / stopwatch.operations as f64)
}

/// A digest of results whose order matters.
pub fn digest(results: impl Iterator<Item = u64>) -> u64 {
    results.fold(0, |digest, result| digest.rotate_left(1).wrapping_add(result))
}

/// The side that does one operation for each call of `operation`.
pub fn repeat(mut operation: impl FnMut() -> u64 + 'static) -> Side {
    Box::new(move |stopwatch| {
        let results = || digest((0..OPERATIONS_PER_ROUND).map(|_| operation()));
        stopwatch.time(OPERATIONS_PER_ROUND, results)
    })
}

/// The side that repeats each of two operations on a thread of its own, in one runtime.
pub fn together(operations: [impl FnMut() -> u64 + Send + 'static; 2]) -> Side {
    on_threads(operations.map(|operation| (Handle::current(), operation)))
}

/// The same with a runtime for each, so that the threads share nothing.
pub fn apart<T, F: FnMut() -> u64 + Send + 'static>(
    halves: [T; 2],
    set_up: impl Fn(T) -> F,
) -> Side {
    on_threads(halves.map(|half| {
        let runtime = Box::leak(Box::new(crate::runtime()));
        let _inside = runtime.enter();
        (runtime.handle().clone(), set_up(half))
    }))
}

fn on_threads(operations: [(Handle, impl FnMut() -> u64 + Send + 'static); 2]) -> Side {
    #[repr(align(128))]
    struct OwnCacheLines<T>(T);

    let mut operations = operations.map(OwnCacheLines);
    Box::new(move |stopwatch| {
        stopwatch.time(2 * OPERATIONS_PER_ROUND, || {
            thread::scope(|threads| {
                let running = operations.each_mut().map(|OwnCacheLines((runtime, operation))| {
                    threads.spawn(|| {
                        let _inside = runtime.enter();
                        digest((0..OPERATIONS_PER_ROUND).map(|_| operation()))
                    })
                });
                digest(running.into_iter().map(|thread| thread.join().unwrap()))
            })
        })
    })
}

impl Contest {
    pub fn new(ours: Side, name: &'static str, peer: Side) -> Self {
        Self { ours, peers: vec![(name, peer)] }
    }

    /// The sides take turns, so that all meet the same noise. Returns our median time for an
    /// operation, and the name and median of the fastest peer.
    pub fn run(mut self, rounds: usize) -> (f64, &'static str, f64) {
        let mut times = vec![Vec::new(); 1 + self.peers.len()];
        for _ in 0..rounds {
            let sides =
                [&mut self.ours].into_iter().chain(self.peers.iter_mut().map(|it| &mut it.1));
            let mut expected = None;
            for (side, times) in sides.zip(&mut times) {
                let mut stopwatch = Stopwatch::default();
                let digest = side(&mut stopwatch);
                times.push(end_round(&stopwatch));
                assert_eq!(digest, *expected.get_or_insert(digest), "the sides' results differ");
            }
        }
        let mut medians = times.into_iter().map(median);
        let ours = medians.next().unwrap();
        let peers = self.peers.iter().map(|peer| peer.0).zip(medians);
        let (name, fastest) = peers.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        (ours, name, fastest)
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
