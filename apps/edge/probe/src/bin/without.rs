//! The firmware with no router: the executor, its timers, the interrupt and the events.

#![no_std]
#![no_main]

use core::hint::black_box;

use board::interrupt;
use embassy_executor::Spawner;
use embassy_time::Timer;
use probe::{TIMEOUT_MS, event, must};

#[interrupt]
fn TIMER1() {
    board::pulse::acknowledge();
    black_box(event("meter/1/pulse"));
}

#[embassy_executor::task]
async fn second_task() {
    Timer::after_millis(TIMEOUT_MS).await;
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    probe::start();
    spawner.spawn(must(second_task()));
    Timer::after_millis(TIMEOUT_MS).await;
    black_box(event("job/1/ret"));
    probe::finish()
}
