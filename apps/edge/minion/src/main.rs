//! An edge minion: a bus on a Cortex-M0, linked to a host over its UART.

#![no_std]
#![no_main]

mod bus;
mod job_events;
mod jobs;
mod sensors;
mod state;

use board::interrupt;
use embassy_executor::Spawner;
use embassy_futures::select::select5;
use protocol::Start;
use tagbus_core::link::{Link, Notice, Options};
use tagbus_core::{CallSlots, Error, Gap, Host, Pattern, Patterns, Queue};

use self::bus::{BUS, Event, STATE, publish};
use self::state::add;

const FRAME_LEN: usize = 128;
const WINDOW: usize = 4;
const _: () = assert!(board::uart::RECEIVE_BUFFER_LEN >= (WINDOW + 2) * FRAME_LEN);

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
            job_events::serve(),
            jobs::work_off_data(),
            sensors::report(),
        )
        .await;
    }
    board::reset();
}

#[embassy_executor::task]
async fn drive() {
    BUS.run_deadlines().await;
}

/// Out of line, or the copies that it makes would take stack for as long as the link runs.
#[inline(never)]
fn open_link(
    wants: impl Patterns,
) -> Link<impl Host<Event = Event>, impl Patterns, FRAME_LEN, WINDOW> {
    static ASKS: CallSlots<(), u64, 2> = CallSlots::new();
    let link = Link::builder(must(BUS.scope("link")), wants)
        .expose(protocol::RUN)
        .forward(must(BUS.serve_in(protocol::TIME, &ASKS)));
    must(link.build(Options::DEFAULT.queue(Queue::new(6))))
}

fn must<T>(result: Result<T, Error>) -> T {
    result.unwrap_or_else(|_| panic!("the pools have room for the link"))
}

async fn link() {
    let replies = BUS.reply_prefix();
    let mut link = open_link([protocol::JOB, protocol::DATA, &replies].map(Pattern::prefix));
    let (reader, writer) = board::uart::split();
    link.run(reader, writer, |notice| match notice {
        Notice::Up => publish(protocol::START, &Start { boot_id: BUS.position().epoch as u32 }),
        Notice::Gap(Gap::Lost(events)) => {
            state::update(|state| add(&mut state.traffic.link_lost, events))
        }
        Notice::Gap(Gap::Restarted) => state::update(|state| add(&mut state.traffic.restarts, 1)),
        _ => {}
    })
    .await;
}
