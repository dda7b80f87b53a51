//! A pool's standard error in the log. Each pool has its own allowance, so none hides another's.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tagbus_service::window::Window;
use tagbus_service::{lock, log};
use tracing::info;

const LINES_MAX: usize = 100;
const WINDOW: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Voice(Mutex<Window>);

impl Voice {
    pub(super) fn say(&self, pool: &str, line: &str) {
        let lines = lock(&self.0).add(1, WINDOW, Instant::now());
        if lines <= LINES_MAX {
            info!(target: log::SELF_LIMITED, pool, line, "a worker says");
        } else if lines == LINES_MAX + 1 {
            info!(target: log::SELF_LIMITED, pool, "a pool has said {LINES_MAX} lines in {WINDOW:?}; leaving out the rest");
        }
    }
}
