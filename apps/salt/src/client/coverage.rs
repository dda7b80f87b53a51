//! Whether a master's feeds have seen everything, which decides if a silent minion is missing.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use crate::job::JobTag;

/// What is known of the events that were missed. A master's clones and feeds share one.
#[derive(Debug, Default)]
pub struct Coverage(Mutex<State>);

#[derive(Debug, Default)]
pub(super) struct State {
    /// Places where events may be missing.
    pub(super) breaks: u64,
    /// `None` if it has never had one, as when the events reach its user some other way.
    pub(super) feeds: Option<usize>,
    pub(super) feeds_down: usize,
    pub(super) lacks_history: bool,
    pub(super) daemon_started_at: Option<SystemTime>,
}

/// A moment, from [`Coverage::mark`].
#[derive(Clone, Copy, Debug)]
pub struct Mark(u64);

impl Coverage {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Events are missing at this point.
    pub fn note_gap(&self) {
        self.state().breaks += 1;
    }

    /// The present moment.
    pub fn mark(&self) -> Mark {
        Mark(self.state().breaks)
    }

    /// Whether every event since then has been seen.
    pub fn is_whole_since(&self, mark: Mark) -> bool {
        let state = self.state();
        state.feeds != Some(0) && state.feeds_down == 0 && state.breaks == mark.0
    }

    /// Whether the history that a feed started with may lack the beginning of a job.
    pub fn may_lack_start_of(&self, jid: &str) -> bool {
        let state = self.state();
        state.lacks_history
            || state.daemon_started_at.is_some_and(|start| JobTag::is_from_before(jid, start))
    }

    /// Whether the publisher was the daemon when a feed last connected.
    pub fn is_daemon(&self) -> bool {
        self.state().daemon_started_at.is_some()
    }
}
