//! The hash table, and how one of its patterns is compared with a tag.

use core::hash::Hasher;

use super::anchor::{Class, Totals};
use super::entry::Entry;
use super::probe::Probe;
use super::text::{Chunk, Scratch};
use crate::arena::{Arena, Budget, Id, MaybeId, Slots, Storage, bucket_of};
use crate::pattern::{Pattern, Searches};
use crate::types::Words;
use crate::types::sizes::Count;

/// The tables of plain integers come from the allocator as untouched zero pages. Where patterns
/// are few, there are no tables, and all patterns are in the chain `everywhere`.
pub(crate) struct Index<S: Storage> {
    pub(crate) entries: Slots<S::Patterns<Entry>>,
    pub(crate) chunks: Slots<S::Chunks<Chunk>>,
    /// The head of each chain.
    pub(super) buckets: S::Buckets<Count>,
    /// The different patterns in each chain, but for whole tags, which have no other anchor to take.
    pub(super) crowds: S::Buckets<Count>,
    /// For the first and the last of a run of twins, the id of the other.
    pub(super) far_ends: S::PatternNotes<Count>,
    /// For the head of a chain, the number of the last probe that has walked all of that chain.
    pub(super) walked_by: S::PatternNotes<u64>,
    /// The chain of the patterns with no anchor.
    pub(super) everywhere: MaybeId,
    pub(super) totals: S::IndexTotals<Totals>,
    pub(super) probe: Probe,
    pub(super) searches: Searches,
    pub(crate) seed: u64,
}

#[cfg(feature = "alloc")]
impl Index<crate::arena::Heap> {
    pub(crate) fn reserve(
        &mut self,
        lengths: &crate::arena::ArenaLengths,
    ) -> Result<(), crate::types::LimitsError> {
        use crate::arena::{reserve, zeroed};
        use crate::types::Pool;

        reserve(&mut self.entries.arena, lengths.patterns, Pool::Patterns)?;
        reserve(&mut self.chunks.arena, lengths.chunks, Pool::PatternBytes)?;
        self.buckets = zeroed(lengths.buckets, Pool::Patterns)?;
        self.crowds = zeroed(lengths.buckets, Pool::Patterns)?;
        self.far_ends = zeroed(lengths.pattern_notes, Pool::Patterns)?;
        self.walked_by = zeroed(lengths.pattern_notes, Pool::Patterns)?;
        Ok(())
    }
}

impl<S: Storage> Index<S> {
    pub(crate) const EMPTY: Self = Self {
        entries: Slots::EMPTY,
        chunks: Slots::EMPTY,
        buckets: Arena::EMPTY,
        crowds: Arena::EMPTY,
        far_ends: Arena::EMPTY,
        walked_by: Arena::EMPTY,
        everywhere: MaybeId::NONE,
        totals: Arena::EMPTY,
        probe: Probe::IDLE,
        searches: Searches::NONE,
        seed: 0,
    };

    /// Writes to every page of the tables that are filled at random.
    #[cfg(feature = "alloc")]
    pub(crate) fn prefault(&mut self) {
        crate::arena::prefault(self.buckets.as_mut());
        crate::arena::prefault(self.crowds.as_mut());
    }

    /// Whether the entry was made from a pattern of this kind and text.
    pub(crate) fn is_same(&self, id: Id, pattern: Pattern<'_>) -> bool {
        let (entry, wanted) = (&self.entries[id], pattern.text.as_bytes());
        entry.kind == pattern.kind
            && self.chunks.load(&entry.text, entry.len.into(), &mut |text| text == wanted)
    }

    /// Whether `tag` matches. A search that takes more than a glance is paid for.
    #[inline]
    pub(crate) fn verify(&self, entry: &Entry, tag: &[u8], budget: &mut Budget) -> bool {
        let len = entry.len.into();
        // A host keeps the scratch off the stack of the common case. A device has the code once.
        match entry.text.whole(len).filter(|_| cfg!(feature = "alloc")) {
            Some(text) => self.matches(entry, text, tag, budget),
            None => self.verify_long(entry, tag, budget),
        }
    }

    #[cfg_attr(feature = "alloc", inline(never))]
    fn verify_long(&self, entry: &Entry, tag: &[u8], budget: &mut Budget) -> bool {
        self.matches(
            entry,
            self.chunks.read(&entry.text, entry.len.into(), &mut Scratch::new()),
            tag,
            budget,
        )
    }

    #[inline]
    fn matches(&self, entry: &Entry, text: &[u8], tag: &[u8], budget: &mut Budget) -> bool {
        entry.kind.matches(text, tag, |text, tag| self.search(entry, text, tag, budget))
    }

    #[inline(never)]
    fn search(&self, entry: &Entry, mut text: &[u8], mut tag: &[u8], budget: &mut Budget) -> bool {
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
        self.searches.run(entry.kind, text, tag, !S::PARTS.hashing || entry.ends.0 == 0)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn hash(&self, class: Class, bytes: &[u8]) -> Count {
        #[cfg(feature = "alloc")]
        let mut hasher =
            foldhash::fast::FoldHasher::with_seed(self.seed, foldhash::SharedSeed::global_random());
        // Foldhash multiplies in 128 bits, which takes a small core kilobytes of code.
        #[cfg(not(feature = "alloc"))]
        let mut hasher = hash32::Murmur3Hasher::default();
        // Its state is 32 bits, so a wider key would add nothing.
        #[cfg(not(feature = "alloc"))]
        hasher.write_u32((self.seed ^ self.seed >> 32) as u32);
        match Words::of(bytes) {
            Some(Words(words)) => {
                words.iter().for_each(|it| hasher.write_u128(u128::from_ne_bytes(**it)))
            }
            None => hasher.write(bytes),
        }
        // An integer goes through one more round of mixing, which similar tags need.
        hasher.write_u32(u32::from(class.0) | (bytes.len() as u32) << 8);
        hasher.finish() as Count
    }

    #[inline]
    pub(super) fn chain(&self, hash: Count) -> MaybeId {
        MaybeId(self.buckets.as_ref()[self.bucket_index(hash)])
    }

    #[inline]
    pub(super) fn bucket_index(&self, hash: Count) -> usize {
        bucket_of(hash, self.buckets.as_ref().len())
    }
}
