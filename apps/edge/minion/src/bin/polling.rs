//! The bus in a plain loop, with no executor. It sleeps between an interrupt's events and its
//! own deadline, and prints a line for each.

#![no_std]
#![no_main]

use core::time::Duration;

use board::clock::{self, Micros};
use board::interrupt;
use board::uart::write_blocking as print;
use tagbus_core::{Error, StaticBus, inline_storage};

inline_storage!(
    struct Pools {}
);

static STATE: StaticBus<&str, Pools, Micros> = StaticBus::new();

#[interrupt]
fn TIMER1() {
    board::pulse::acknowledge();
    _ = STATE.bus().publish_from_interrupt("pulse");
}

fn run() -> Result<(), Error> {
    let bus = STATE.bus();
    let scope = bus.scope("main")?;
    let mut pulses = scope.subscribe("pulse", 4)?;
    let end = scope.timer(Duration::from_millis(1750))?;
    while end.has_fired() == Ok(false) {
        while let Ok(Some(_)) = pulses.try_recv() {
            print(b"pulse\n");
        }
        bus.idle(|until| {
            if clock::set_alarm(until.ticks()) {
                print(b"sleep\n");
                cortex_m::asm::wfi();
            }
        });
    }
    Ok(())
}

#[cortex_m_rt::entry]
fn main() -> ! {
    board::uart::start();
    clock::start();
    board::pulse::start(500);
    print(if run().is_ok() { b"done\n" } else { b"failed\n" });
    board::reset()
}
