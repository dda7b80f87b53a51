//! Those who wait for a change in who listens for a tag.

use super::line::Line;
use crate::arena::Blank;
use crate::types::sizes::WATCHER_LINES;

pub(crate) struct Watchers {
    /// By the hash of the tag.
    pub(crate) lines: [Line; WATCHER_LINES],
    /// A bit for each of those that is not empty.
    pub(crate) occupied: u64,
    /// Those who are to be woken.
    pub(crate) stirred: Line,
}

impl Blank for Watchers {
    const BLANK: Self =
        Self { lines: [Line::EMPTY; WATCHER_LINES], occupied: 0, stirred: Line::EMPTY };
}
