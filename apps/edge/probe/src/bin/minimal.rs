//! The job with no more than exact tags, waits and timers.

#![no_std]
#![no_main]

use core::hint::black_box;
use core::time::Duration;

use board::clock::Micros;
use board::interrupt;
use embassy_executor::Spawner;
use embassy_time::{Instant, Timer};
use probe::{Event, TIMEOUT_MS, WAITS, event, must};
use tagbus_core::{Ended, StaticBus, inline_storage};

inline_storage! {
    struct Pools {
        scopes: 1,
        waits: WAITS,
        subscriptions: 0,
        timers: 4,
        patterns: WAITS,
        pattern_bytes: 0,
        events: 2,
        queue_entries: 0,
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

    for expected in [None, Some(Ended::TimedOut)] {
        must(must(device.timer(TIMEOUT)).await);
        let mut waits = [const { None }; WAITS];
        for wait in &mut waits {
            *wait = Some(must(device.wait(black_box("job/1/ret"), TIMEOUT)));
        }
        if expected.is_none() {
            must(BUS.bus().publish(event("job/1/ret")));
        }
        for wait in waits.iter_mut().flatten() {
            assert!(wait.await.err() == expected);
        }
    }
    probe::finish()
}
