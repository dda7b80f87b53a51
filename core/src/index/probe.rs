//! How far the search for one tag's patterns has come.

use core::ops::Range;

use super::anchor::{Site, next_segment};
use crate::arena::MaybeId;
use crate::types::sizes::{ClassSet, Count};

pub(super) struct Probe {
    pub(super) has_started: bool,
    /// The classes that were in use at the start, and have not been tried to the end.
    pub(super) classes: ClassSet,
    /// Where in the tag the first of them goes on.
    from: u16,
    /// What is left of the last anchor's chain, and its hash.
    pub(super) next: MaybeId,
    pub(super) hash: Count,
    /// Every pattern in that chain is tried, whatever its hash.
    pub(super) tries_all: bool,
}

impl Probe {
    pub(super) const IDLE: Self = Self {
        has_started: false,
        classes: 0,
        from: 0,
        next: MaybeId::NONE,
        hash: 0,
        tries_all: false,
    };

    pub(super) fn over(classes: ClassSet) -> Self {
        Self { classes, ..Self::IDLE }
    }

    /// Moves on to the next place where the tag may have an anchor at `site`, or else to the
    /// next class. The place may run past the tag's end.
    #[inline]
    pub(super) fn advance(&mut self, site: Site, tag: &[u8]) -> Option<Range<usize>> {
        let from = usize::from(self.from);
        let (place, resume) = match site {
            Site::Whole => (Some(0..tag.len()), None),
            Site::Prefix(len) => (Some(0..len), None),
            Site::Suffix(len) => (tag.len().checked_sub(len).map(|start| start..tag.len()), None),
            Site::Segment => {
                let segment = next_segment(tag, from);
                (segment.clone(), segment.map(|segment| segment.end))
            }
            Site::Run(len) => (Some(from..from + len), (from + len < tag.len()).then(|| from + 1)),
        };
        self.from = resume.unwrap_or(0) as u16;
        if resume.is_none() {
            self.classes &= self.classes - 1;
        }
        place
    }
}
