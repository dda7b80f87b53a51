//! Walks the anchors of one tag, and the chain under each, a little at a time.

use core::ops::Range;

use super::anchor::{Class, Site, next_segment};
use super::{Entry, Index, Owner};
use crate::budget::Budget;
use crate::pattern::contains;
use crate::slots::{Id, Link};
use crate::storage::Storage;
use crate::width::{ClassSet, Count};

/// How far the walk has come.
pub(super) struct Probe {
    has_started: bool,
    /// The classes that were in use at the start, and have not been tried to the end.
    classes: ClassSet,
    /// Where in the tag the first of them goes on.
    from: u16,
    /// What is left of the last anchor's chain, and its hash.
    pub(super) next: Link,
    pub(super) hash: Count,
}

impl Probe {
    pub(super) const IDLE: Self =
        Self { has_started: false, classes: 0, from: 0, next: Link::NONE, hash: 0 };

    #[inline]
    pub(super) fn skip(&mut self, unfiled: Id, entry: &Entry) {
        if self.next == unfiled.link() {
            self.next = entry.chain.next;
        }
    }

    /// Moves on to the next place where the tag may have an anchor at `site`, or else to the
    /// next class. The place may run past the tag's end.
    #[cfg_attr(feature = "alloc", inline(always))]
    fn advance(&mut self, site: Site, tag: &[u8]) -> Option<Range<usize>> {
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

/// Whether an anchor has occurred before in the tag, so that its chain was walked. Without
/// this, a tag like `aaaa…` would have one chain verified once for each byte.
#[inline]
fn is_repeat(tag: &[u8], site: Site, Range { start, end }: Range<usize>) -> bool {
    match site {
        Site::Segment => contains(&tag[..end], &tag[start - 1..=end]),
        Site::Run(_) => contains(&tag[..end - 1], &tag[start..end]),
        _ => false,
    }
}

impl<S: Storage> Index<S> {
    /// Starts a probe, unless one is paused.
    #[inline]
    pub(crate) fn start_probe(&mut self) {
        if !self.probe.has_started {
            self.probe.has_started = true;
            self.probe.classes = self.census.as_ref().first().map_or(0, |census| census.in_use);
            (self.probe.next, self.probe.hash) = (self.everywhere, 0);
        }
    }

    /// Ends the probe if it has nothing left to try. Returns whether it did.
    #[inline]
    pub(crate) fn finish_probe(&mut self) -> bool {
        let is_over = !self.probe.next.is_some() && (!S::PARTS.hashing || self.probe.classes == 0);
        if is_over {
            self.probe.has_started = false;
        }
        is_over
    }

    /// Probes on, until a pattern matches, the budget is spent or nothing is left to try.
    /// Returns that pattern's owner and test.
    ///
    /// The tag is the same for all of a probe, and at most `u16::MAX` bytes long. A pattern may
    /// be found more than once.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn next_match(&mut self, tag: &[u8], budget: &mut Budget) -> Option<(Owner, Link)> {
        loop {
            if let Some(entry) = self.entries.at(self.probe.next) {
                self.probe.next = entry.chain.next;
                budget.spend(1);
                if (!S::PARTS.hashing || entry.hash == self.probe.hash)
                    && self.verify(entry, tag, budget)
                {
                    return Some((entry.owner, entry.test));
                }
            } else if S::PARTS.hashing && self.probe.classes != 0 {
                self.try_next_anchor(tag, budget);
            } else {
                return None;
            }
            if budget.is_spent() {
                return None;
            }
        }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn try_next_anchor(&mut self, tag: &[u8], budget: &mut Budget) {
        budget.spend(1);
        match Class(self.probe.classes.trailing_zeros() as u8).site() {
            // Apart, so that the commonest case is compiled for itself.
            Site::Whole => self.try_anchor(Site::Whole, tag, budget),
            site => self.try_anchor(site, tag, budget),
        }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn try_anchor(&mut self, site: Site, tag: &[u8], budget: &mut Budget) {
        let Some(place) = self.probe.advance(site, tag) else { return };
        let Some(anchor) = tag.get(place.clone()) else { return };
        if self.census.as_ref()[0].edges[usize::from(site.class().0)] & site.edge(anchor) == 0 {
            return;
        }
        self.probe.hash = self.hash(site, anchor);
        let chain = self.chain(self.probe.hash);
        if chain.is_some() {
            budget.spend(place.start / 32);
            if !is_repeat(tag, site, place) {
                self.probe.next = chain;
            }
        }
    }
}
