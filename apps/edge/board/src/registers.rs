//! The way to the peripherals.

use cortex_m::peripheral::NVIC;
use nrf51_pac::{Interrupt, Peripherals};

/// Each module keeps to its own peripheral, and shares it with a handler only through
/// critical sections or single writes.
pub(crate) fn peripherals() -> Peripherals {
    // SAFETY: see above.
    unsafe { Peripherals::steal() }
}

pub(crate) fn enable(interrupt: Interrupt) {
    // SAFETY: no critical section here relies on a masked interrupt line.
    unsafe { NVIC::unmask(interrupt) }
}

/// Writes a plain number to a register that the PAC gives no fields.
macro_rules! set {
    ($register:expr, $value:expr) => {{
        let value: u32 = $value;
        // SAFETY: any value is allowed in a task, an event, a pin choice or a compare register.
        $register.write(|register| unsafe { register.bits(value) })
    }};
}
pub(crate) use set;
