//! Walks the anchors of one tag, and the chain under each, a little at a time.

use super::Index;
use super::anchor::{Census, Site, next_segment};
use crate::budget::Budget;
use crate::pattern::find;
use crate::slots::{Id, Link};
use crate::storage::Storage;
use crate::width::Count;

pub(crate) enum Found {
    /// A pattern that matches. The same one may be found again.
    Match(Id),
    /// The budget is spent. Call again with the same tag.
    Paused,
    /// There are no more, and the next call starts on a new tag.
    Done,
}

/// How far the walk has come.
pub(super) struct Probe {
    /// Where the next anchor is looked for.
    site: Site,
    /// The last anchor tried there is `tag[start..start + len]`.
    start: u16,
    len: u16,
    /// What is left of its chain, and its hash.
    pub(super) next: Link,
    hash: Count,
}

impl Probe {
    pub(super) const START: Self =
        Self { site: Site::None, start: 0, len: 0, next: Link::NONE, hash: 0 };

    #[inline]
    pub(super) fn skip(&mut self, unfiled: Id, after: Link) {
        if self.next == unfiled.link() {
            self.next = after;
        }
    }

    /// Moves on to the tag's next anchor of a site and length that is in use.
    #[inline]
    fn advance<'t>(&mut self, tag: &'t [u8], census: &Census) -> Option<(Site, &'t [u8])> {
        if self.site == Site::Whole {
            self.site = Site::Prefix;
            if census.has(Site::Whole) {
                return Some((Site::Whole, tag));
            }
        }
        if !census.has_parts() {
            return None;
        }
        loop {
            if census.has(self.site)
                && let Some((start, len)) = self.next_at_site(tag, census)
            {
                (self.start, self.len) = (start as u16, len as u16);
                return Some((self.site, &tag[start..start + len]));
            }
            (self.start, self.len) = (0, 0);
            self.site = match self.site {
                Site::Prefix => Site::Suffix,
                Site::Suffix => Site::Segment,
                Site::Segment => Site::Run,
                _ => return None,
            };
        }
    }

    fn next_at_site(&self, tag: &[u8], census: &Census) -> Option<(usize, usize)> {
        let (start, len) = (usize::from(self.start), usize::from(self.len));
        let longer = || census.len_after(self.site, len).filter(|&len| len <= tag.len());
        match self.site {
            Site::Segment => {
                next_segment(tag, start + len).map(|segment| (segment.start, segment.len()))
            }
            Site::Suffix => longer().map(|len| (tag.len() - len, len)),
            Site::Run if len > 0 && start + len < tag.len() => Some((start + 1, len)),
            _ => longer().map(|len| (0, len)),
        }
    }

    /// Whether the last anchor has occurred before in the tag, so that its chain was walked.
    /// Without this, a tag like `aaaa…` would have one chain verified once for each byte.
    #[inline]
    fn is_repeat(&self, tag: &[u8], site: Site) -> bool {
        let (start, end) = (usize::from(self.start), usize::from(self.start + self.len));
        match site {
            Site::Segment => find(&tag[..end], &tag[start - 1..=end]).is_some(),
            Site::Run => find(&tag[..end - 1], &tag[start..end]).is_some(),
            _ => false,
        }
    }
}

impl<S: Storage> Index<S> {
    /// Finds the next filed pattern that matches `tag`, which is at most `u16::MAX` bytes long.
    #[inline]
    pub(crate) fn next_match(&mut self, tag: &str, budget: &mut Budget) -> Found {
        if self.probe.site == Site::None {
            self.probe.site = Site::Whole;
            self.probe.next = self.everywhere;
        }
        while !budget.is_spent() {
            if let Some(id) = self.probe.next.get() {
                let entry = &self.entries[id];
                self.probe.next = entry.chain.next;
                budget.spend(entry.cost(tag));
                if (!S::PARTS.hashing || entry.hash == self.probe.hash) && self.verify(entry, tag) {
                    return Found::Match(id);
                }
                continue;
            }
            budget.spend(1);
            let census = self.census.as_ref().first();
            let Some((site, anchor)) =
                census.and_then(|census| self.probe.advance(tag.as_bytes(), census))
            else {
                self.probe = Probe::START;
                return Found::Done;
            };
            self.probe.hash = self.hash(site, anchor);
            let chain = Link(self.bucket(self.probe.hash).0);
            if chain.is_some() {
                budget.spend(usize::from(self.probe.start) / 32);
                if !self.probe.is_repeat(tag.as_bytes(), site) {
                    self.probe.next = chain;
                }
            }
        }
        Found::Paused
    }
}
