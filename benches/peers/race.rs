//! Timing two ways of doing the same work, on a machine that may be noisy.

use std::time::Instant;

use serde::Serialize;

const ROUNDS: usize = 41;
const OPERATIONS_PER_ROUND: usize = 50_000;

#[derive(Serialize)]
pub struct Row {
    pub case: &'static str,
    pub size: usize,
    pub peer: &'static str,
    pub ours_ns: f64,
    pub peer_ns: f64,
}

/// Each side does one operation per call and returns its result. They take turns, so that
/// both meet the same noise. Returns the median time of an operation for each.
pub fn race(mut ours: impl FnMut() -> u64, mut peer: impl FnMut() -> u64) -> (f64, f64) {
    let (mut our_times, mut peer_times) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let results = (round(&mut ours, &mut our_times), round(&mut peer, &mut peer_times));
        assert_eq!(results.0, results.1, "the two sides must produce the same results");
    }
    (median(our_times), median(peer_times))
}

#[inline(never)]
fn round(operation: &mut impl FnMut() -> u64, times: &mut Vec<f64>) -> u64 {
    let start = Instant::now();
    let digest =
        (0..OPERATIONS_PER_ROUND).fold(0u64, |digest, _| digest.rotate_left(1) ^ operation());
    times.push(start.elapsed().as_nanos() as f64 / OPERATIONS_PER_ROUND as f64);
    digest
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
