//! The micro:bit's nRF51, as far as QEMU models it. All of the firmware's `unsafe` is here.

#![no_std]

pub mod clock;
pub mod pulse;
mod registers;
pub mod stack;
pub mod uart;

use cortex_m::peripheral::SCB;
pub use nrf51_pac::interrupt;

use self::registers::{peripherals, set};

/// 64 bits from the hardware's generator.
pub fn random() -> u64 {
    let rng = peripherals().RNG;
    set!(rng.tasks_start, 1);
    let bits = (0..8).fold(0, |bits, _| {
        while rng.events_valrdy.read().bits() == 0 {}
        set!(rng.events_valrdy, 0);
        bits << 8 | u64::from(rng.value.read().value().bits())
    });
    set!(rng.tasks_stop, 1);
    bits
}

/// Restarts the device. QEMU exits in place of that when it is given `-no-reboot`.
pub fn reset() -> ! {
    SCB::sys_reset()
}

/// It does not look at the message, so no formatting code is linked for it.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    uart::write_blocking(b"panic\n");
    reset()
}
