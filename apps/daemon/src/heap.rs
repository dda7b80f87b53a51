//! Keeps resident memory close to what is in use.
//!
//! The budget counts what is allocated, but glibc keeps the pages of what has been freed. When
//! the sizes of events change, the holes that the old ones leave may not fit the new.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use crate::hub::lock;

pub(crate) struct Heap {
    /// Kept open, since file descriptors may run out.
    statm: Option<File>,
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
        let statm = File::open("/proc/self/statm").ok();
        let heap = Self { statm, step: budget / 64, mark: 0, state: Mutex::default() };
        Self { mark: heap.resident().unwrap_or(0) + budget - budget / 16, ..heap }
    }

    pub(crate) fn resident(&self) -> Option<usize> {
        let mut line = [0; 128];
        let len = self.statm.as_ref()?.read_at(&mut line, 0).ok()?;
        let pages: usize = str::from_utf8(&line[..len]).ok()?.split(' ').nth(1)?.parse().ok()?;
        Some(pages * rustix::param::page_size())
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

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn trim() {
    // SAFETY: this is glibc's signature. It takes no pointer, and locks what it changes.
    #[expect(unsafe_code)]
    unsafe extern "C" {
        safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
    }
    malloc_trim(0);
}

/// Other allocators return free pages by themselves.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn trim() {}
