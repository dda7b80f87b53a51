//! A waker for a thread.

use std::sync::{Arc, PoisonError};
use std::task::Wake;
use std::time::Duration;

use crate::system::{Condvar, Mutex, wait_for};

/// Remembers a wake-up until its thread sleeps. The thread's park token would not do: user
/// code that runs in between may use it up.
#[derive(Default)]
pub(crate) struct Signal {
    is_raised: Mutex<bool>,
    raised: Condvar,
}

impl Signal {
    /// Sleeps until it is woken.
    pub(crate) fn wait(&self) {
        let mut is_raised = self.is_raised.lock().unwrap_or_else(PoisonError::into_inner);
        while !std::mem::take(&mut *is_raised) {
            is_raised = self.raised.wait(is_raised).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Sleeps for at most `timeout`, and less if it is woken.
    pub(crate) fn nap(&self, timeout: Duration) {
        let mut is_raised = self.is_raised.lock().unwrap_or_else(PoisonError::into_inner);
        if !*is_raised {
            is_raised = wait_for(&self.raised, is_raised, timeout);
        }
        *is_raised = false;
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        *self.is_raised.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.raised.notify_one();
    }
}
