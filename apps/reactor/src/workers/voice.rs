//! A pool's standard error in the log. Each pool has its own allowance, so none hides another's.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tagbus_service::{lock, log};
use tracing::info;

const LINES_MAX: u32 = 100;
const WINDOW: Duration = Duration::from_secs(10);

/// When the window began, and how many lines it has had.
#[derive(Default)]
pub(super) struct Voice(Mutex<Option<(Instant, u32)>>);

impl Voice {
    pub(super) fn say(&self, pool: &str, line: &str) {
        let mut window = lock(&self.0);
        window.take_if(|(start, _)| start.elapsed() >= WINDOW);
        let (_, lines) = window.get_or_insert_with(|| (Instant::now(), 0));
        *lines = lines.saturating_add(1);
        if *lines <= LINES_MAX {
            info!(target: log::SELF_LIMITED, pool, line, "a worker says");
        } else if *lines == LINES_MAX + 1 {
            info!(target: log::SELF_LIMITED, pool, "a pool has said {LINES_MAX} lines in {WINDOW:?}; leaving out the rest");
        }
    }
}
