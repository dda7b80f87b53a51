//! Finds the patterns that match a tag, at a cost that follows the matches.
//!
//! Each pattern is filed in one chained hash table under the least crowded of its anchors.
//! A probe hashes the pieces of a tag that could be anchors and verifies what it finds.
//!
//! There is one probe, and it can pause. Unfiling a pattern moves the probe past it, so a
//! pattern that is filed for the whole of a probe is found whatever else comes and goes.

mod anchor;
#[cfg(feature = "_audit")]
mod audit;
mod probe;
#[cfg(test)]
mod tests;
mod text;

use core::hash::Hasher;

use self::anchor::{Census, Class, Site};
use self::probe::Probe;
use self::text::Chunk;
pub(crate) use self::text::extra_chunks;
use crate::budget::Budget;
use crate::list::{self, Links};
use crate::pattern::{Kind, Literal, Pattern};
use crate::slots::{Chained, Id, Link, Slots};
use crate::storage::{Arena, Blank, Storage};
use crate::width::{AFFIX_LEN_MAX, Count, TextLen};

/// A longer chain does not come about by chance.
const COLLISIONS_MAX: Count = 6;

/// Whose a pattern is. The queue is named too, so that fetching it need not wait for the listener.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub(crate) listener: Id,
    pub(crate) queue: Link,
}

/// A stored pattern.
pub(crate) struct Entry {
    /// These three are the caller's.
    pub(crate) owner: Owner,
    pub(crate) sibling: Link,
    pub(crate) test: Link,
    chain: Links,
    hash: Count,
    class: Class,
    kind: Kind,
    len: TextLen,
    /// How much plain text a glob starts and ends with. Only the rest has to be interpreted.
    ends: (TextLen, TextLen),
    text: Chunk,
}

impl Blank for Entry {
    const BLANK: Self = Self {
        owner: Owner { listener: Id::BLANK, queue: Link::NONE },
        sibling: Link::NONE,
        test: Link::NONE,
        chain: Links::NONE,
        hash: 0,
        class: Class(0),
        kind: Kind::Exact,
        len: 0,
        ends: (0, 0),
        text: Chunk::BLANK,
    };
}

impl Chained for Entry {
    #[inline]
    fn next_mut(&mut self) -> &mut Link {
        &mut self.sibling
    }
}

impl Entry {
    pub(crate) fn chunks(&self) -> usize {
        extra_chunks(self.len.into())
    }

    /// As [`Pattern::is_unanchored`] said.
    #[inline]
    pub(crate) fn is_unanchored(&self) -> bool {
        self.class == Class::UNANCHORED
    }
}

/// Where a pattern is filed.
struct Anchor {
    class: Class,
    hash: Count,
    edge: usize,
}

impl Anchor {
    const NONE: Self = Self { class: Class::EVERYWHERE, hash: 0, edge: 0 };
}

impl Blank for Count {
    const BLANK: Self = 0;
}

pub(crate) struct Index<S: Storage> {
    pub(crate) entries: Slots<S::Patterns<Entry>>,
    pub(crate) chunks: Slots<S::Chunks<Chunk>>,
    /// The first link of each chain; there are none where patterns are few. These two tables
    /// have plain integers, so that the allocator can hand them out as untouched zero pages.
    pub(crate) buckets: S::Buckets<Count>,
    /// The length of each chain, not counting whole tags, which have no other anchor to take.
    pub(crate) crowds: S::Buckets<Count>,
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
        crowds: Arena::EMPTY,
        everywhere: Link::NONE,
        census: Arena::EMPTY,
        probe: Probe::IDLE,
        seed: 0,
    };

    /// Stores and files a pattern. The caller has checked its length, and that there is room.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn insert(
        &mut self,
        pattern: Pattern<'_>,
        owner: Owner,
        sibling: Link,
        test: Link,
    ) -> Id {
        let text = pattern.text.as_bytes();
        let mut ends = (0, 0);
        let Anchor { class, hash, edge } = match (pattern.kind, text.len()) {
            _ if !S::PARTS.hashing => Anchor::NONE,
            // These have only one anchor.
            (Kind::Exact, _) => self.anchor(Site::Whole, text),
            (Kind::Prefix, len @ 1..=AFFIX_LEN_MAX) => self.anchor(Site::Prefix(len), text),
            _ => self.least_crowded_anchor(pattern, &mut ends),
        };
        let (id, entry) = self.entries.claim();
        (entry.owner, entry.sibling, entry.test) = (owner, sibling, test);
        (entry.hash, entry.class, entry.kind) = (hash, class, pattern.kind);
        (entry.len, entry.ends) = (text.len() as TextLen, ends);
        self.chunks.store(&mut entry.text, text);

        let push = |head: &mut Link, entries: &mut [Entry]| {
            list::push(head, entries, id, |entry| &mut entry.chain);
        };
        if S::PARTS.hashing && class.has_site() {
            self.census.as_mut()[0].add(class, edge);
            self.relink(class, hash, 1, push);
        } else {
            push(&mut self.everywhere, self.entries.all_mut());
        }
        id
    }

    /// Stops probes from finding a pattern. It can still be verified directly. Returns its sibling.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn unfile(&mut self, id: Id) -> Link {
        let entry = &self.entries[id];
        let Entry { class, hash, sibling, chain, .. } = *entry;
        self.probe.skip(id, entry);
        let unlink = |head: &mut Link, entries: &mut [Entry]| {
            list::bypass(head, entries, chain, |entry| &mut entry.chain);
        };
        if S::PARTS.hashing && class.has_site() {
            self.census.as_mut()[0].remove(class);
            self.relink(class, hash, -1, unlink);
        } else {
            unlink(&mut self.everywhere, self.entries.all_mut());
        }
        sibling
    }

    /// Frees a pattern that has been unfiled. Returns the number of its extra chunks.
    #[inline]
    pub(crate) fn remove(&mut self, id: Id) -> usize {
        let chunks = self.chunks.free(&self.entries[id].text);
        self.entries.remove(id);
        chunks
    }

    /// Whether the entry was made from a pattern of this kind and text.
    pub(crate) fn is_same(&self, id: Id, pattern: Pattern<'_>) -> bool {
        let (entry, wanted) = (&self.entries[id], pattern.text.as_bytes());
        entry.kind == pattern.kind
            && self.chunks.load(&entry.text, entry.len.into(), &mut |text| text == wanted)
    }

    /// Whether `tag` matches. A search that takes more than a glance is paid for.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn verify(&self, entry: &Entry, tag: &[u8], budget: &mut Budget) -> bool {
        let len = entry.len.into();
        // A device would sooner copy a few bytes than have the code twice.
        match entry.text.whole(len).filter(|_| cfg!(feature = "alloc")) {
            Some(text) => Self::matches(entry, text, tag, budget),
            None => self
                .chunks
                .load(&entry.text, len, &mut |text| Self::matches(entry, text, tag, budget)),
        }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn matches(entry: &Entry, text: &[u8], tag: &[u8], budget: &mut Budget) -> bool {
        entry.kind.matches(text, tag, |text, tag| Self::search(entry, text, tag, budget))
    }

    #[inline(never)]
    fn search(entry: &Entry, mut text: &[u8], mut tag: &[u8], budget: &mut Budget) -> bool {
        if S::PARTS.hashing {
            let (head, rest) = text.split_at(entry.ends.0.into());
            let (middle, tail) = rest.split_at(rest.len() - usize::from(entry.ends.1));
            // The tail first: tags differ more at that end.
            let Some(rest) = tag.strip_suffix(tail).and_then(|tag| tag.strip_prefix(head)) else {
                return false;
            };
            (text, tag) = (middle, rest);
        }
        budget.spend(text.len() * tag.len() / 1024);
        entry.kind.search(text, tag)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn anchor(&self, site: Site, bytes: &[u8]) -> Anchor {
        Anchor { class: site.class(), hash: self.hash(site, bytes), edge: site.edge(bytes) }
    }

    /// Also measures the plain `ends` of a glob.
    fn least_crowded_anchor(&self, pattern: Pattern<'_>, ends: &mut (TextLen, TextLen)) -> Anchor {
        let mut best = Anchor::NONE;
        // Among equal crowds, the longer anchor is met in fewer tags.
        let mut best_rank = (usize::MAX, 0);
        pattern.literals(|literal @ Literal { bytes, starts_tag, ends_tag }| {
            match pattern.kind {
                Kind::Glob if starts_tag => ends.0 = bytes.len() as TextLen,
                Kind::Glob if ends_tag => ends.1 = bytes.len() as TextLen,
                _ => {}
            }
            anchor::anchors(literal, |site, bytes| {
                let shortness = usize::MAX - bytes.len();
                if (site.handicap(), shortness) < best_rank {
                    let anchor = self.anchor(site, bytes);
                    let rank = (self.crowd(anchor.hash) + site.handicap(), shortness);
                    if rank < best_rank {
                        (best, best_rank) = (anchor, rank);
                    }
                }
            });
        });
        if best.class == Class::EVERYWHERE && pattern.is_unanchored() {
            best.class = Class::UNANCHORED;
        }
        best
    }

    /// About how many patterns have an anchor. A short chain that starts with another anchor is
    /// taken for collisions, which cost a probe far less than patterns that it must verify.
    fn crowd(&self, hash: Count) -> usize {
        let len = self.crowds.as_ref()[self.bucket_index(hash)];
        let starts_with_it = || self.entries.at(self.chain(hash)).is_some_and(|it| it.hash == hash);
        if len > COLLISIONS_MAX || (len > 0 && starts_with_it()) { len as usize } else { 0 }
    }

    /// Lets `edit` add an entry to a bucket's chain (`change` is 1) or take one out (-1).
    #[cfg_attr(feature = "alloc", inline(always))]
    fn relink(
        &mut self,
        class: Class,
        hash: Count,
        change: i8,
        edit: impl FnOnce(&mut Link, &mut [Entry]),
    ) {
        let index = self.bucket_index(hash);
        if class != Site::Whole.class() {
            let crowd = &mut self.crowds.as_mut()[index];
            *crowd = crowd.wrapping_add_signed(change.into());
        }
        let first = &mut self.buckets.as_mut()[index];
        let mut head = Link(*first);
        edit(&mut head, self.entries.all_mut());
        *first = head.0;
    }

    #[cfg_attr(feature = "alloc", inline(always))]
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
        hasher.write_u8(site.class().0);
        hasher.finish() as Count
    }

    #[inline]
    fn chain(&self, hash: Count) -> Link {
        Link(self.buckets.as_ref()[self.bucket_index(hash)])
    }

    /// Scales the hash to the table, whose length need not be a power of two.
    #[inline]
    fn bucket_index(&self, hash: Count) -> usize {
        (u64::from(hash).wrapping_mul(self.buckets.as_ref().len() as u64) >> Count::BITS) as usize
    }
}
