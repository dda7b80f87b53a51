//! How a command ends.

pub const EXIT_CODES: &str = "Exit codes: 0 done; 1 timed out, or some minion failed or is missing; 2 could not run, or some records were bad; 130 interrupted.";

/// How a command went, as its exit code.
#[derive(Clone, Copy)]
pub enum Status {
    Done = 0,
    Incomplete = 1,
    Failed = 2,
    Interrupted = 130,
}
