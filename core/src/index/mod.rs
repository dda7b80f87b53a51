//! Finds the patterns that match a tag, at a cost that follows the matches.
//!
//! Each pattern is filed in one chained hash table under the least crowded of its anchors.
//! A probe hashes the pieces of a tag that could be anchors and verifies what it finds.
//!
//! There is one probe, and it can pause. Unfiling a pattern moves the probe past it, so a
//! pattern that is filed for the whole of a probe is found whatever else comes and goes.

mod anchor;
#[cfg(feature = "audit")]
mod audit;
mod probe;
mod text;

use core::hash::Hasher;

use self::anchor::{Census, Site};
pub(crate) use self::probe::Found;
use self::probe::Probe;
use self::text::{Chunk, Scratch};
use crate::list::{self, Links};
use crate::pattern::{Kind, Pattern};
use crate::slots::{Chained, Id, Link, Slots};
use crate::storage::{Arena, Blank, Storage};
use crate::width::{CHUNK_LEN, Count};

/// A stored pattern.
pub(crate) struct Entry {
    /// These three are the caller's.
    pub(crate) owner: Id,
    pub(crate) sibling: Link,
    pub(crate) test: Link,
    chain: Links,
    hash: Count,
    text: Link,
    len: u16,
    kind: Kind,
    site: Site,
    anchor_len: u8,
    /// As [`Pattern::is_unanchored`] said.
    pub(crate) is_unanchored: bool,
}

impl Blank for Entry {
    const BLANK: Self = Self {
        owner: Id::BLANK,
        sibling: Link::NONE,
        test: Link::NONE,
        chain: Links::NONE,
        hash: 0,
        text: Link::NONE,
        len: 0,
        kind: Kind::Exact,
        site: Site::None,
        anchor_len: 0,
        is_unanchored: false,
    };
}

impl Chained for Entry {
    #[inline]
    fn next_mut(&mut self) -> &mut Link {
        &mut self.sibling
    }
}

impl Entry {
    #[inline]
    pub(crate) fn chunks(&self) -> usize {
        usize::from(self.len).div_ceil(CHUNK_LEN)
    }

    /// The most that verifying it against `tag` costs, in units of budget.
    #[inline]
    pub(crate) fn cost(&self, tag: &str) -> usize {
        match self.kind {
            Kind::Glob | Kind::Contains => 1 + usize::from(self.len) * tag.len() / 1024,
            Kind::Exact | Kind::Prefix | Kind::Suffix => 1,
        }
    }
}

/// The first link and the length of a chain. Plain integers, so that the allocator can hand
/// out a table as untouched zero pages.
type Bucket = (Count, Count);

impl Blank for Bucket {
    const BLANK: Self = (0, 0);
}

pub(crate) struct Index<S: Storage> {
    pub(crate) entries: Slots<S::Patterns<Entry>>,
    pub(crate) chunks: Slots<S::Chunks<Chunk>>,
    /// As many as there can be patterns, or none where those are few.
    pub(crate) buckets: S::Buckets<Bucket>,
    /// The chain of the patterns with no anchor.
    everywhere: Link,
    census: S::Census<Census>,
    probe: Probe,
    pub(crate) seed: u64,
}

impl<S: Storage> Index<S> {
    pub(crate) const EMPTY: Self = Self {
        entries: Slots::EMPTY,
        chunks: Slots::EMPTY,
        buckets: Arena::EMPTY,
        everywhere: Link::NONE,
        census: Arena::EMPTY,
        probe: Probe::START,
        seed: 0,
    };

    /// Stores and files a pattern. The caller has checked its length, and that there is room.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn insert(
        &mut self,
        pattern: Pattern<'_>,
        owner: Id,
        sibling: Link,
        test: Link,
    ) -> Id {
        let text = pattern.text.as_bytes();
        let (site, anchor_len, hash) = match pattern.kind {
            _ if !S::PARTS.hashing => (Site::None, 0, 0),
            Kind::Exact => (Site::Whole, 0, self.hash(Site::Whole, text)),
            _ => self.least_crowded_anchor(pattern),
        };
        let id = self.entries.insert(Entry {
            owner,
            sibling,
            test,
            chain: Links::NONE,
            hash,
            text: self.chunks.store(text),
            len: text.len() as u16,
            kind: pattern.kind,
            site,
            anchor_len,
            is_unanchored: S::PARTS.hashing && pattern.is_unanchored(),
        });
        self.relink(id, 1, |head, entries| list::push(head, entries, id, |entry| &mut entry.chain));
        id
    }

    /// Stops probes from finding a pattern. It can still be verified directly.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn unfile(&mut self, id: Id) {
        self.probe.skip(id, self.entries[id].chain.next);
        self.relink(id, -1, |head, entries| {
            list::unlink(head, entries, id, |entry| &mut entry.chain)
        });
    }

    /// Frees a pattern that has been unfiled.
    #[inline]
    pub(crate) fn remove(&mut self, id: Id) {
        self.chunks.free(self.entries[id].text);
        self.entries.remove(id);
    }

    /// Whether the entry was made from a pattern of this kind and text.
    pub(crate) fn is_same(&self, id: Id, pattern: Pattern<'_>) -> bool {
        let entry = &self.entries[id];
        (entry.kind, usize::from(entry.len)) == (pattern.kind, pattern.text.len())
            && self.chunks.equals(entry.text, pattern.text.as_bytes())
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn verify(&self, entry: &Entry, tag: &str) -> bool {
        let (tag, len) = (tag.as_bytes(), usize::from(entry.len));
        let part = match entry.kind {
            Kind::Exact => Some(tag).filter(|tag| tag.len() == len),
            Kind::Prefix => tag.get(..len),
            Kind::Suffix => tag.len().checked_sub(len).and_then(|start| tag.get(start..)),
            Kind::Contains | Kind::Glob => return self.search(entry, tag),
        };
        part.is_some_and(|part| self.chunks.equals(entry.text, part))
    }

    /// Apart from [`Self::verify`], so that only these kinds pay for the scratch's stack.
    #[inline(never)]
    fn search(&self, entry: &Entry, tag: &[u8]) -> bool {
        let mut scratch = Scratch::new();
        let text = self.chunks.load(entry.text, entry.len.into(), &mut scratch);
        entry.kind.search(text, tag)
    }

    fn least_crowded_anchor(&self, pattern: Pattern<'_>) -> (Site, u8, Count) {
        let mut best = (Site::None, 0, 0);
        // Among equal crowds, the longer anchor is met in fewer tags.
        let mut best_rank = (usize::MAX, 0);
        pattern.literals(|literal| {
            anchor::anchors(literal, |site, bytes| {
                let shortness = usize::MAX - bytes.len();
                if (site.handicap(), shortness) >= best_rank {
                    return;
                }
                let hash = self.hash(site, bytes);
                let rank = (self.bucket(hash).1 as usize + site.handicap(), shortness);
                if rank < best_rank {
                    // A segment's length is not used, so it does no harm that it may not fit.
                    (best, best_rank) = ((site, bytes.len() as u8, hash), rank);
                }
            });
        });
        best
    }

    /// Lets `edit` add an entry to its chain (`change` is 1) or take it out (-1).
    #[cfg_attr(feature = "alloc", inline(always))]
    fn relink(
        &mut self,
        id: Id,
        change: i8,
        edit: impl FnOnce(&mut Link, &mut Slots<S::Patterns<Entry>>),
    ) {
        let Entry { site, anchor_len, hash, .. } = self.entries[id];
        if !S::PARTS.hashing || site == Site::None {
            return edit(&mut self.everywhere, &mut self.entries);
        }
        self.census.as_mut()[0].count(site, anchor_len, change);
        let index = self.bucket_index(hash);
        let (first, len) = &mut self.buckets.as_mut()[index];
        let mut head = Link(*first);
        edit(&mut head, &mut self.entries);
        (*first, *len) = (head.0, len.wrapping_add_signed(change.into()));
    }

    #[inline]
    fn hash(&self, site: Site, bytes: &[u8]) -> Count {
        #[cfg(feature = "alloc")]
        let mut hasher =
            foldhash::fast::FoldHasher::with_seed(self.seed, foldhash::SharedSeed::global_random());
        // Foldhash multiplies in 128 bits, which takes a small core kilobytes of code.
        #[cfg(not(feature = "alloc"))]
        let mut hasher = hash32::Murmur3Hasher::default();
        #[cfg(not(feature = "alloc"))]
        hasher.write_u64(self.seed);
        hasher.write(bytes);
        // An integer goes through one more round of mixing, which similar tags need.
        hasher.write_u8(site as u8);
        hasher.finish() as Count
    }

    #[inline]
    fn bucket(&self, hash: Count) -> Bucket {
        self.buckets.as_ref()[self.bucket_index(hash)]
    }

    /// Scales the hash to the table, whose length need not be a power of two.
    #[inline]
    fn bucket_index(&self, hash: Count) -> usize {
        ((u64::from(hash) * self.buckets.as_ref().len() as u64) >> Count::BITS) as usize
    }
}
