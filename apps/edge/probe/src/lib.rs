//! What the probes share. Each is the same embassy firmware around a different router.
//!
//! The job: an interrupt publishes pulses and a task follows them. `WAITS` waits with a
//! deadline are served by one event, then left to time out, then cancelled. A timer paces it all.

#![no_std]

mod event;
#[cfg(feature = "gauge")]
mod gauge;
#[cfg(any(feature = "calls", feature = "gathers", feature = "link", feature = "topics"))]
pub mod parts;

use core::hint::black_box;

pub use self::event::Event;

/// 16, unless the build sets the variable of this name.
pub const WAITS: usize = match option_env!("WAITS") {
    Some(waits) => match usize::from_str_radix(waits, 10) {
        Ok(waits) => waits,
        Err(_) => panic!("WAITS must be a number"),
    },
    None => 16,
};

/// Long, because the gauge slows the processor to a million instructions a second.
pub const TIMEOUT_MS: u64 = 2000;

pub fn event(tag: &str) -> Event {
    must(Event::new(black_box(tag), black_box(&[1, 2, 3])))
}

/// `unwrap`, without the `Debug`.
pub fn must<T, E>(result: Result<T, E>) -> T {
    result.unwrap_or_else(|_| panic!())
}

pub fn start() {
    #[cfg(feature = "gauge")]
    board::stack::paint();
    board::uart::start();
    board::clock::start();
    board::pulse::start(100);
}

pub fn finish() -> ! {
    #[cfg(feature = "gauge")]
    gauge::print();
    board::uart::write_blocking(b"done\n");
    board::reset()
}
