//! A hardware interrupt at a steady rate, standing in for a flow meter's pulses.
//!
//! The firmware supplies the `TIMER1` handler, which must call [`acknowledge`].

use nrf51_pac::Interrupt;

use crate::registers::{peripherals, set};

/// Starts the pulses, `period_ms` apart. The timer has room for two seconds.
pub fn start(period_ms: u16) {
    let timer = peripherals().TIMER1;
    timer.bitmode.write(|mode| mode.bitmode()._16bit());
    // 16 MHz / 2^9 is 31.25 ticks a millisecond.
    set!(timer.prescaler, 9);
    set!(timer.cc[0], (u32::from(period_ms) * 125 / 4).min(u16::MAX.into()));
    timer.shorts.write(|shorts| shorts.compare0_clear().enabled());
    timer.intenset.write(|enabled| enabled.compare0().set());
    set!(timer.tasks_start, 1);
    crate::registers::enable(Interrupt::TIMER1);
}

pub fn acknowledge() {
    set!(peripherals().TIMER1.events_compare[0], 0);
}
