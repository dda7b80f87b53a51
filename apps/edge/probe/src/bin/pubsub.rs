//! The nearest job on embassy's `PubSubChannel`. It has no patterns, so every subscriber reads
//! every event and compares the tag, and a wait is a task with a subscriber under `with_timeout`.

#![no_std]
#![no_main]

use board::interrupt;
use embassy_executor::Spawner;

use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::pubsub::PubSubChannel;
use embassy_time::{Duration, Timer, with_timeout};
use probe::{Event, TIMEOUT_MS, WAITS, event, must};

static BUS: PubSubChannel<CriticalSectionRawMutex, Event, 8, { WAITS + 4 }, 1> =
    PubSubChannel::new();

#[interrupt]
fn TIMER1() {
    board::pulse::acknowledge();
    BUS.immediate_publisher().publish_immediate(event("meter/1/pulse"));
}

#[embassy_executor::task]
async fn follow_pulses() {
    let mut pulses = must(BUS.subscriber());
    loop {
        core::hint::black_box(pulses.next_message_pure().await.tag().starts_with("meter/"));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Round {
    Served,
    TimedOut,
    Cancelled,
}

#[embassy_executor::task(pool_size = WAITS)]
async fn wait(round: Round) {
    let mut events = must(BUS.subscriber());
    let is_return = |tag: &str| tag.starts_with("job/") && tag.ends_with("/ret");
    let matched = async { while !is_return(events.next_message_pure().await.tag()) {} };
    // There is no scope to close, so a wait that is cancelled gives up at once.
    let timeout = Duration::from_millis(if round == Round::Cancelled { 0 } else { TIMEOUT_MS });
    assert!(with_timeout(timeout, matched).await.is_ok() == (round == Round::Served));
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    probe::start();
    spawner.spawn(must(follow_pulses()));
    for round in [Round::Served, Round::TimedOut, Round::Cancelled] {
        (0..WAITS).for_each(|_| spawner.spawn(must(wait(round))));
        Timer::after_millis(TIMEOUT_MS / 4).await;
        if round == Round::Served {
            BUS.immediate_publisher().publish_immediate(event("job/1/ret"));
        }
        Timer::after_millis(2 * TIMEOUT_MS).await;
    }
    probe::finish()
}
