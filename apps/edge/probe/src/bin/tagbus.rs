//! The job on tagbus: scopes, waits, a subscription, a timer, and globs.

#![no_std]
#![no_main]

use core::hint::black_box;
use core::time::Duration;

use board::clock::Micros;
use board::interrupt;
use embassy_executor::Spawner;
use embassy_time::{Instant, Timer};
use probe::{Event, TIMEOUT_MS, WAITS, event, must};
use tagbus_core::{Ended, Pattern, StaticBus, inline_storage};

inline_storage! {
    struct Pools {
        scopes: 4,
        waits: WAITS,
        subscriptions: 4,
        timers: 4,
        patterns: WAITS + 4,
        // With the 16 bytes in each of 20 patterns, that makes 512.
        pattern_bytes: 192,
        events: 8, queue_entries: 12,
        endpoints: if cfg!(feature = "calls") { 2 } else { 0 },
    }
}

const TIMEOUT: Duration = Duration::from_millis(TIMEOUT_MS);

static BUS: StaticBus<Event, Pools, Micros> = StaticBus::new();

#[interrupt]
fn TIMER1() {
    board::pulse::acknowledge();
    _ = BUS.bus().publish_from_interrupt(event("meter/1/pulse"));
}

#[embassy_executor::task]
async fn drive() {
    BUS.bus().drive_with(|at| Timer::at(Instant::from_ticks(at.ticks()))).await;
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    probe::start();
    spawner.spawn(must(drive()));
    let device = must(BUS.bus().scope("device"));
    let mut pulses = must(device.subscribe(Pattern::glob(black_box("meter/?/pulse")), 4));

    for expected in [None, Some(Ended::TimedOut), Some(Ended::Closed)] {
        must(must(device.timer(TIMEOUT)).await);
        let round = must(device.scope("round"));
        let mut waits = [const { None }; WAITS];
        for wait in &mut waits {
            *wait = Some(must(round.wait(Pattern::glob(black_box("job/*/ret")), TIMEOUT)));
        }
        match expected {
            None => _ = must(BUS.bus().publish(event("job/1/ret"))),
            Some(Ended::Closed) => round.close(),
            Some(_) => {}
        }
        for wait in waits.iter_mut().flatten() {
            assert!(wait.await.err() == expected);
        }
        while pulses.recv().await.is_err() {}
    }
    #[cfg(any(feature = "calls", feature = "gathers", feature = "link", feature = "topics"))]
    if black_box(false) {
        must(probe::parts::use_them(&BUS.bus()).await);
    }
    probe::finish()
}
