//! An edge minion: a bus on a Cortex-M0, linked to a host over its UART.

#![no_std]
#![no_main]

mod jobs;
mod sensors;
mod state;

use board::clock::Micros;
use board::interrupt;
use embassy_executor::Spawner;
use embassy_futures::select::select5;
use embassy_time::{Instant, Timer};
use protocol::Start;
use tagbus_core::link::{Link, Notice, Options};
use tagbus_core::{Bus, Error, Gap, InlineEvent, Pattern, Queue, StaticBus, inline_storage};

type Event = InlineEvent<28, 68>;

inline_storage! {
    struct Pools { scopes: 6, waits: 4, subscriptions: 4, timers: 4, holding_patterns: 1, events: 12 }
}

static STATE: StaticBus<Event, Pools, Micros> = StaticBus::new();
const BUS: Bus<&StaticBus<Event, Pools, Micros>> = STATE.bus();

const FRAME_LEN: usize = 128;
const WINDOW: usize = 4;
const _: () = assert!(board::uart::RECEIVE_BUFFER_LEN >= (WINDOW + 1) * FRAME_LEN);

#[interrupt]
fn UART0() {
    board::uart::handle_interrupt();
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    board::stack::paint();
    // A short epoch keeps reply tags within the event's 28 bytes.
    STATE.seed(board::random() >> 32, board::random());
    board::uart::start();
    board::clock::start();
    board::pulse::start(100);
    if let Ok(driver) = drive() {
        spawner.spawn(driver);
        // None of these ends unless something is badly wrong.
        select5(
            link(),
            jobs::serve(),
            jobs::serve_clock_jobs(),
            jobs::work_off_data(),
            sensors::report(),
        )
        .await;
    }
    board::reset();
}

#[embassy_executor::task]
async fn drive() {
    BUS.drive_with(|at| Timer::at(Instant::from_ticks(at.ticks()))).await;
}

async fn link() -> Result<(), Error> {
    let replies = BUS.reply_prefix();
    let wants = [protocol::JOB, protocol::DATA, &replies].map(Pattern::prefix);
    let options = Options::DEFAULT.queue(Queue::new(6));
    let mut link = Link::<_, _, FRAME_LEN, WINDOW>::new(BUS.scope("link")?, wants, options)?;
    let (reader, writer) = board::uart::split();
    link.run(reader, writer, |notice| match notice {
        Notice::Up => publish(protocol::START, &Start { boot_id: BUS.position().epoch as u32 }),
        Notice::Gap(Gap::Lost(events)) => {
            state::update(|state| add(&mut state.traffic.link_lost, events))
        }
        Notice::Gap(_) => state::update(|state| add(&mut state.traffic.restarts, 1)),
        _ => {}
    })
    .await;
    Ok(())
}

/// Every payload here fits an event, and the store has room for all that cannot be evicted.
fn publish(tag: &str, payload: &impl serde::Serialize) {
    if let Ok(event) = Event::encode(tag, payload) {
        _ = BUS.publish(event);
    }
}

fn add(counter: &mut u32, amount: u64) {
    *counter = counter.wrapping_add(amount as u32);
}
