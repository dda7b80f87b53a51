//! A waker for a thread.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::Wake;
use std::time::Duration;

/// Remembers a wake-up until its thread sleeps. The thread's park token would not do: user
/// code that runs in between may use it up.
#[derive(Default)]
pub(crate) struct Signal {
    is_raised: Mutex<bool>,
    raised: Condvar,
}

impl Signal {
    /// Sleeps until it is woken, or for at most `timeout`.
    pub(crate) fn wait(&self, timeout: Option<Duration>) {
        let is_raised = self.is_raised.lock().unwrap_or_else(PoisonError::into_inner);
        let is_lowered = |is_raised: &mut bool| !*is_raised;
        let mut is_raised = match timeout {
            None => self
                .raised
                .wait_while(is_raised, is_lowered)
                .unwrap_or_else(PoisonError::into_inner),
            Some(timeout) => {
                self.raised
                    .wait_timeout_while(is_raised, timeout, is_lowered)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0
            }
        };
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
