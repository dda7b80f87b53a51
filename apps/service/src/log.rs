//! The log: lines on standard error, which can neither flood it nor hold the process up.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tracing::callsite::Identifier;
use tracing::{Level, Metadata, warn};
use tracing_appender::non_blocking::NonBlockingBuilder;
use tracing_subscriber::filter::{LevelFilter, dynamic_filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

use crate::sync::lock;
use crate::window::Window;

/// Each kind of line is written at most this often in a window.
const LINES_MAX: usize = 20;
const WINDOW: Duration = Duration::from_secs(10);

/// The target of lines whose writer limits them in its own way.
pub const SELF_LIMITED: &str = "self_limited";

/// Lines that may wait for a stuck standard error. Further ones are dropped.
const QUEUED_MAX: usize = 1024;

/// The lines of each kind.
static WINDOWS: LazyLock<Mutex<HashMap<Identifier, Window>>> = LazyLock::new(Mutex::default);

static LEVEL: OnceLock<reload::Handle<LevelFilter, Registry>> = OnceLock::new();

/// Starts logging for the whole process. Dropping the result flushes the log.
pub fn start(level: Level, as_json: bool) -> impl Sized {
    let (out, flusher) =
        NonBlockingBuilder::default().buffered_lines_limit(QUEUED_MAX).finish(std::io::stderr());
    let lines = tracing_subscriber::fmt::layer().with_writer(out).with_target(false);
    let lines = if as_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    let lines = lines.with_filter(dynamic_filter_fn(|kind, _| {
        // That client repeats itself at each attempt, and the bridge says what matters of it.
        !kind.target().starts_with("async_nats")
            && (kind.target() == SELF_LIMITED || is_allowed(kind))
    }));
    let (filter, handle) = reload::Layer::new(LevelFilter::from_level(level));
    _ = LEVEL.set(handle);
    _ = tracing_subscriber::registry().with(filter).with(lines).try_init();
    flusher
}

/// Changes the least important level that is logged.
pub fn set_level(level: Level) {
    _ = LEVEL.get().map(|handle| handle.reload(LevelFilter::from_level(level)));
}

/// Tells an operator who has sent SIGHUP what became of it.
pub fn note_hangup() {
    warn!("ignoring SIGHUP; the settings are read only at the start");
}

fn is_allowed(kind: &Metadata<'_>) -> bool {
    lock(&WINDOWS).entry(kind.callsite()).or_default().add(1, WINDOW, Instant::now()) <= LINES_MAX
}

/// Ends the windows that are over, and says how much they left out.
pub fn report_suppressed() {
    let is_over = |_: &_, window: &mut Window| window.time_left(WINDOW, Instant::now()).is_none();
    let ended = Vec::from_iter(lock(&WINDOWS).extract_if(is_over));
    let lines: usize = ended.iter().map(|(_, it)| it.count().saturating_sub(LINES_MAX)).sum();
    if lines > 0 {
        warn!(lines, "left repeated lines out of the log");
    }
}
