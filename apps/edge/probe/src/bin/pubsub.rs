//! The nearest job on embassy's `PubSubChannel`. It has no patterns, so every subscriber reads
//! every event and compares the tag, and a wait is a subscriber under `with_timeout`.

#![no_std]
#![no_main]

use board::interrupt;
use embassy_executor::Spawner;
use embassy_futures::join::{join, join_array};
use embassy_futures::select::select;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::pubsub::PubSubChannel;
use embassy_time::{Duration, Ticker, Timer, with_timeout};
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

/// Waits for a return, and says whether one came in time.
async fn wait() -> bool {
    let mut events = must(BUS.subscriber());
    let is_return = |tag: &str| tag.starts_with("job/") && tag.ends_with("/ret");
    let matched = async { while !is_return(events.next_message_pure().await.tag()) {} };
    with_timeout(Duration::from_millis(TIMEOUT_MS), matched).await.is_ok()
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    probe::start();
    spawner.spawn(must(follow_pulses()));
    let mut rounds = Ticker::every(Duration::from_millis(TIMEOUT_MS));

    for round in ["served", "timed out", "cancelled"] {
        rounds.next().await;
        let waits = join_array([(); WAITS].map(|()| wait()));
        let answer = async {
            if round == "served" {
                BUS.immediate_publisher().publish_immediate(event("job/1/ret"));
            }
        };
        let cancel = Timer::after_millis(if round == "cancelled" { 1 } else { 100 * TIMEOUT_MS });
        match select(join(waits, answer), cancel).await {
            embassy_futures::select::Either::First((served, ())) => {
                assert!(served == [round == "served"; WAITS])
            }
            embassy_futures::select::Either::Second(()) => assert!(round == "cancelled"),
        }
    }
    probe::finish()
}
