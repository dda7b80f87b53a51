//! A critical section that times itself.
//!
//! Under QEMU's `-icount shift=10` an instruction takes 1,024 ns, so the clock counts them.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use board::clock::counter;
use board::uart::write_blocking;

static BEGAN: AtomicU32 = AtomicU32::new(0);
static LONGEST: AtomicU32 = AtomicU32::new(0);

struct Timed;

critical_section::set_impl!(Timed);

// SAFETY: there is one core, and interrupts are off from the outermost acquire to its release.
unsafe impl critical_section::Impl for Timed {
    unsafe fn acquire() -> bool {
        let is_outermost = cortex_m::register::primask::read().is_active();
        cortex_m::interrupt::disable();
        if is_outermost {
            BEGAN.store(counter(), Relaxed);
        }
        is_outermost
    }

    unsafe fn release(is_outermost: bool) {
        if is_outermost {
            let micros = counter().wrapping_sub(BEGAN.load(Relaxed));
            LONGEST.store(LONGEST.load(Relaxed).max(micros), Relaxed);
            // SAFETY: they were on when this section began.
            unsafe { cortex_m::interrupt::enable() }
        }
    }
}

/// Prints the stack's depth in bytes, and the longest critical section in instructions.
pub fn print() {
    for number in [board::stack::deepest(), LONGEST.load(Relaxed) * 1000 / 1024] {
        for place in (0..=number.checked_ilog10().unwrap_or(0)).rev() {
            write_blocking(&[b'0' + (number / 10u32.pow(place) % 10) as u8]);
        }
        write_blocking(b" ");
    }
}
