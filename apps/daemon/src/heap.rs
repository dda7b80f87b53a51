//! Keeps resident memory close to what is in use.
//!
//! The budget counts what is allocated, but glibc keeps the pages of what has been freed. When
//! the sizes of events change, the holes that the old ones leave may not fit the new.

use std::sync::Mutex;

use tagbus_service::lock;
use tagbus_service::process::{Memory, trim};

pub(crate) struct Heap {
    memory: Memory,
    /// How much is read from writers between two looks at the memory.
    step: usize,
    /// Below this much resident memory, free pages are worth keeping while there is traffic.
    mark: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    read_since_look: usize,
    has_read_lately: bool,
    has_read_since_rest: bool,
    /// The least that has been resident since the last trim.
    floor: usize,
}

impl Heap {
    pub(crate) fn new(budget: usize) -> Self {
        let heap =
            Self { memory: Memory::default(), step: budget / 64, mark: 0, state: Mutex::default() };
        Self { mark: heap.resident().unwrap_or(0) + budget - budget / 16, ..heap }
    }

    pub(crate) fn resident(&self) -> Option<usize> {
        self.memory.resident()
    }

    pub(crate) fn note_read(&self, bytes: usize) {
        let mut state = lock(&self.state);
        (state.has_read_lately, state.has_read_since_rest) = (true, true);
        state.read_since_look += bytes;
        if state.read_since_look >= self.step {
            state.read_since_look = 0;
            let resident = self.resident().unwrap_or(0);
            state.floor = state.floor.min(resident);
            if resident > self.mark.max(state.floor + self.step) {
                trim();
                state.floor = self.resident().unwrap_or(0);
            }
        }
    }

    /// Called before `bytes` are copied at once, into room that an eviction has just made.
    pub(crate) fn make_way(&self, bytes: usize) {
        if bytes >= self.step && self.resident().unwrap_or(0) + bytes > self.mark {
            trim();
        }
    }

    /// Called each second. It gives back what a burst has left, once the writers have paused and
    /// `is_delivered`.
    pub(crate) fn rest(&self, is_delivered: bool) {
        let mut state = lock(&self.state);
        if !std::mem::take(&mut state.has_read_lately)
            && is_delivered
            && std::mem::take(&mut state.has_read_since_rest)
        {
            trim();
        }
    }
}
