//! A hundred million mixed operations on each adapter, from several threads. It needs Linux.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::time::Duration;

use futures::FutureExt;
use tagbus_core::adapter::Launch;
use tagbus_core::{Bus, Event, Limits, Overflow, Pattern, Queue};
use tagbus_tests::{in_use, millis};

const OPERATIONS: u64 = 100_000_000;
const THREADS: u64 = 3;
const TAGS: [&str; 8] = ["a/0", "a/1", "a/2", "a/3", "b/0", "b/1", "b/2", "b/3"];

struct Payload(Arc<AtomicU64>);

impl Drop for Payload {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}

fn resident_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok())
        .unwrap()
}

/// Returns how many payloads it made.
fn work<H: Launch<Event = Event<Payload>>>(
    bus: &Bus<H>,
    seed: u64,
    operations: u64,
    drops: &Arc<AtomicU64>,
) -> u64 {
    let (mut rng, mut made) = (fastrand::Rng::with_seed(seed), 0);
    let mut scope = bus.scope("soak").unwrap();
    let (mut waits, mut readers, mut timers) =
        ([const { None }; 16], [const { None }; 4], [const { None }; 4]);
    for _ in 0..operations {
        let (tag, soon) = (TAGS[rng.usize(..8)], Duration::from_micros(rng.u64(..3000)));
        match rng.u16(..1000) {
            0 => scope = bus.scope("soak").unwrap(),
            1..20 => {
                let overflow =
                    [Overflow::DropOldest, Overflow::DropNewest, Overflow::Close, Overflow::Hold]
                        [rng.usize(..4)];
                let queue = Queue::new(rng.usize(1..40)).overflow(overflow);
                let queue = if rng.bool() { queue.with_history() } else { queue };
                readers[rng.usize(..4)] =
                    Some(scope.subscribe(Pattern::prefix(&tag[..rng.usize(2..4)]), queue).unwrap());
            }
            20..60 => timers[rng.usize(..4)] = Some(scope.timer(soon).unwrap()),
            60..260 => waits[rng.usize(..16)] = Some(scope.wait(tag, soon).unwrap()),
            260..450 => {
                _ = waits[rng.usize(..16)]
                    .as_mut()
                    .map(|wait| wait.poll_unpin(&mut Context::from_waker(Waker::noop())))
            }
            450..750 => _ = readers[rng.usize(..4)].as_mut().map(|reader| reader.try_recv()),
            _ => {
                made += 1;
                _ = bus.publish(Event::with_weight(tag, Payload(drops.clone()), rng.usize(..2000)));
            }
        }
    }
    drop(timers);
    made
}

fn soak<H: Launch<Event = Event<Payload>> + Sync>(adapter: &str) {
    let bus = Bus::<H>::new(Limits::default().events(128).event_bytes(100_000).history_events(32));
    let (drops, mut made, mut samples) = (Arc::new(AtomicU64::new(0)), 0, Vec::new());
    for tenth in 0..10 {
        let (bus, drops, operations) = (&bus, &drops, (OPERATIONS / 10).div_ceil(THREADS));
        made += std::thread::scope(|threads| {
            let spawn = |thread| {
                threads.spawn(move || work(bus, tenth * THREADS + thread, operations, drops))
            };
            (0..THREADS)
                .map(spawn)
                .collect::<Vec<_>>()
                .into_iter()
                .map(|worker| worker.join().unwrap())
                .sum::<u64>()
        });
        samples.push(resident_kib());
    }
    bus.shutdown();
    // The driver may be dropping a last batch.
    std::thread::sleep(millis(200));
    println!("{adapter}: {made} payloads; resident KiB after each tenth: {samples:?}");
    assert_eq!((in_use(&bus), drops.load(Relaxed)), (vec![], made));
    assert!(samples[9] <= samples[1] + 512, "memory grows");
}

#[test]
fn memory_stays_level_and_every_payload_is_dropped_once() {
    soak::<tagbus_std::Threaded<_>>("std");
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_time()
        .build()
        .unwrap();
    let _inside = runtime.enter();
    soak::<tagbus_tokio::Tokio<_>>("tokio");
}
