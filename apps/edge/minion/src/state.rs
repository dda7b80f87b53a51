//! The little that the tasks and the interrupt share beside the bus.

use core::cell::Cell;

use critical_section::Mutex;
use protocol::Traffic;

#[derive(Clone, Copy)]
pub struct State {
    pub pulses: u32,
    /// The Unix time at which the uptime was zero.
    pub boot_unix_ms: Option<u64>,
    pub traffic: Traffic,
}

static STATE: Mutex<Cell<State>> = Mutex::new(Cell::new(State {
    pulses: 0,
    boot_unix_ms: None,
    traffic: Traffic { data_received: 0, data_lost: 0, link_lost: 0, restarts: 0 },
}));

pub fn get() -> State {
    critical_section::with(|section| STATE.borrow(section).get())
}

pub fn update(change: impl FnOnce(&mut State)) {
    critical_section::with(|section| {
        let mut state = STATE.borrow(section).get();
        change(&mut state);
        STATE.borrow(section).set(state);
    });
}

pub fn add(counter: &mut u32, amount: u64) {
    *counter = counter.wrapping_add(amount as u32);
}
