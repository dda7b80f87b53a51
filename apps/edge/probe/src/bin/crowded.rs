//! The most that a flat router has to try: a different glob in each of its slots.

#![no_std]
#![no_main]

use core::hint::black_box;
use core::time::Duration;

use board::clock::Micros;
use board::interrupt;
use embassy_executor::Spawner;
use embassy_time::{Instant, Timer};
use probe::{Event, TIMEOUT_MS, event, must};
use tagbus_core::{Pattern, StaticBus, inline_storage};

inline_storage!(struct Pools { waits: 24, subscriptions: 0, timers: 0 });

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

    let mut waits = [const { None }; 24];
    for (wait, letter) in waits.iter_mut().zip(b'a'..) {
        let glob = [b'j', b'o', b'b', b'/', letter, b'/', b'*', b'/', b'r', b'e', b't'];
        *wait =
            Some(must(device.wait(Pattern::glob(must(str::from_utf8(black_box(&glob)))), TIMEOUT)));
    }
    must(BUS.bus().publish(event("job/x/1/ret")));
    for (wait, letter) in waits.iter_mut().flatten().zip(b'a'..) {
        assert!(wait.await.is_ok() == (letter == b'x'));
    }
    probe::finish()
}
