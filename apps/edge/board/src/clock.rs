//! A 64-bit clock of microseconds from the 32-bit TIMER0, for tagbus and for embassy-time.

use core::cell::{Cell, RefCell};
use core::task::Waker;

use critical_section::{CriticalSection, Mutex};
use embassy_time_queue_utils::Queue;
use nrf51_pac::{Interrupt, interrupt};

use crate::registers::{peripherals, set};

const CAPTURE: usize = 0;
const ALARM: usize = 1;

/// No alarm is further away than half a wrap, so the counter is read at least that often.
const ALARM_DISTANCE_MAX: u64 = 1 << 31;

static LAST_READING: Mutex<Cell<u64>> = Mutex::new(Cell::new(0));

pub struct Micros;

impl tagbus_core::Clock for Micros {
    const TICKS_PER_SECOND: u32 = 1_000_000;

    fn ticks() -> u64 {
        critical_section::with(|section| {
            let last = LAST_READING.borrow(section);
            last.update(|last| last + u64::from(counter().wrapping_sub(last as u32)));
            last.get()
        })
    }
}

/// The counter itself, which wraps every 72 minutes. Call it with interrupts off.
#[inline(always)]
pub fn counter() -> u32 {
    let timer = peripherals().TIMER0;
    set!(timer.tasks_capture[CAPTURE], 1);
    timer.cc[CAPTURE].read().bits()
}

pub fn start() {
    let timer = peripherals().TIMER0;
    timer.bitmode.write(|mode| mode.bitmode()._32bit());
    // 16 MHz / 2^4
    set!(timer.prescaler, 4);
    timer.intenset.write(|enabled| enabled.compare1().set());
    set!(timer.tasks_start, 1);
    set_alarm(u64::MAX);
    crate::registers::enable(Interrupt::TIMER0);
}

/// Has an interrupt come no later than `at`. Returns false if that time has passed already.
///
/// There is one alarm, so this is for a firmware that does not use embassy-time's timers.
pub fn set_alarm(at: u64) -> bool {
    use tagbus_core::Clock;

    let at = at.min(Micros::ticks() + ALARM_DISTANCE_MAX);
    set!(peripherals().TIMER0.cc[ALARM], at as u32);
    Micros::ticks() < at
}

struct TimeDriver(Mutex<RefCell<Queue>>);

embassy_time_driver::time_driver_impl!(static DRIVER: TimeDriver = TimeDriver(Mutex::new(RefCell::new(Queue::new()))));

impl TimeDriver {
    fn wake_due(&self, section: CriticalSection<'_>) {
        let mut queue = self.0.borrow_ref_mut(section);
        while !set_alarm(queue.next_expiration(embassy_time_driver::Driver::now(self))) {}
    }
}

impl embassy_time_driver::Driver for TimeDriver {
    fn now(&self) -> u64 {
        <Micros as tagbus_core::Clock>::ticks()
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|section| {
            if self.0.borrow_ref_mut(section).schedule_wake(at, waker) {
                self.wake_due(section);
            }
        });
    }
}

#[interrupt]
fn TIMER0() {
    set!(peripherals().TIMER0.events_compare[ALARM], 0);
    critical_section::with(|section| DRIVER.wake_due(section));
}
