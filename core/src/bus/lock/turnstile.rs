//! The queue in which threads sleep until it is their turn at the lock.

use std::sync::PoisonError;

use super::system::{Condvar, Mutex, MutexGuard, Slice};

/// Threads sleep on a condition variable each, up to this many, so that a turn wakes only one.
const BEDS: usize = if cfg!(loom) { 2 } else { 64 };

/// Lets threads through one at a time, in the order in which they came. It does not allocate.
#[derive(Debug)]
pub(super) struct Turnstile {
    tickets: Mutex<Tickets>,
    beds: [Condvar; BEDS],
}

#[derive(Debug)]
struct Tickets {
    next: usize,
    serving: usize,
    /// That of the thread that has last gone through.
    slice: Slice,
}

impl Turnstile {
    pub(super) fn new() -> Self {
        let tickets = Mutex::new(Tickets { next: 0, serving: 0, slice: Slice::OVER });
        Self { tickets, beds: core::array::from_fn(|_| Condvar::new()) }
    }

    /// Waits for this thread's turn, and calls `enter`, which must not panic.
    pub(super) fn pass<T>(&self, enter: impl FnOnce() -> T) -> T {
        let mut tickets = self.tickets();
        let ticket = tickets.next;
        tickets.next = ticket.wrapping_add(1);
        while tickets.serving != ticket {
            tickets =
                self.beds[ticket % BEDS].wait(tickets).unwrap_or_else(PoisonError::into_inner);
        }
        let slice = tickets.slice;
        drop(tickets);
        // Busy threads that took turns call by call would spend their time on waking each other,
        // and on moving the router between their caches.
        slice.wait_out();

        let entered = enter();
        let mut tickets = self.tickets();
        (tickets.serving, tickets.slice) = (ticket.wrapping_add(1), Slice::begin());
        let (next, is_waiting) = (tickets.serving, tickets.serving != tickets.next);
        drop(tickets);
        if is_waiting {
            self.beds[next % BEDS].notify_all();
        }
        entered
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        let tickets = self.tickets();
        tickets.next - tickets.serving
    }

    fn tickets(&self) -> MutexGuard<'_, Tickets> {
        self.tickets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
