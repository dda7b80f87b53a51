//! Puts patterns into the table under the best of their anchors, and takes them out.

use super::anchor::{Class, Site, anchors};
use super::entry::{Entry, Flags, Owner};
use super::table::Index;
use crate::arena::{Blank, Id, MaybeId, Storage, list};
use crate::pattern::{Kind, Literal, Pattern};
use crate::types::sizes::{AFFIX_LEN_MAX, Count, TextLen};

/// A longer chain does not come about by chance.
const COLLISIONS_MAX: Count = 6;

/// An anchor that this many different patterns have no longer singles one out.
const CROWD_MAX: usize = 32;

/// Where a pattern is filed.
struct Anchor {
    class: Class,
    hash: Count,
    edge: usize,
}

impl Anchor {
    const NONE: Self = Self { class: Class::EVERYWHERE, hash: 0, edge: 0 };
}

impl<S: Storage> Index<S> {
    /// Stores and files a pattern. The caller has checked its length, and that there is room.
    ///
    /// `has_same_regex` says whether a stored pattern's regex, or lack of one, is this pattern's.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn insert(
        &mut self,
        pattern: Pattern<'_>,
        owner: Owner,
        sibling: MaybeId,
        regex: MaybeId,
        has_same_regex: impl Fn(MaybeId) -> bool,
    ) -> Id {
        let text = pattern.text.as_bytes();
        let mut ends = (0, 0);
        self.searches.keep(pattern.kind, pattern.search);
        let Anchor { class, hash, edge } = match (pattern.kind, text.len()) {
            _ if !S::PARTS.hashing => Anchor::NONE,
            // These have only one anchor.
            (Kind::Exact, _) => self.anchor(Site::Whole, text),
            (Kind::Prefix, len @ 1..=AFFIX_LEN_MAX) => self.anchor(Site::Prefix(len), text),
            _ => self.least_crowded_anchor(pattern, &mut ends),
        };
        let (id, entry) = self.entries.occupy();
        (entry.owner, entry.sibling, entry.regex) = (owner, sibling, regex);
        (entry.hash, entry.class, entry.kind) = (hash, class, pattern.kind);
        (entry.flags, entry.len, entry.ends) = (Flags::NONE, text.len() as TextLen, ends);
        self.chunks.store(&mut entry.text, text);

        if !S::PARTS.hashing || !class.has_site() {
            entry.flags.set(Flags::UNANCHORED, S::PARTS.hashing && pattern.is_unanchored());
            list::push(&mut self.everywhere, self.entries.all_mut(), id, |entry| &mut entry.chain);
            return id;
        }
        self.totals.as_mut()[0].add(class, edge);
        let bucket = self.bucket_index(hash);
        if class != Site::Whole.class() {
            if self.crowd(hash) > 0 && self.join_crowd(id, pattern, has_same_regex) {
                return id;
            }
            self.crowds.as_mut()[bucket] += 1;
        }
        self.edit_chain(bucket, |head, entries| {
            list::push(head, entries, id, |entry| &mut entry.chain)
        });
        id
    }

    /// Stores a pattern that no probe is to find, since an equal one stands for it.
    pub(crate) fn store_unfiled(
        &mut self,
        pattern: Pattern<'_>,
        owner: Owner,
        sibling: MaybeId,
        regex: MaybeId,
    ) -> Id {
        let (kind, len) = (pattern.kind, pattern.text.len() as TextLen);
        let id = self.entries.insert(Entry { owner, sibling, regex, kind, len, ..Entry::BLANK });
        let entry = &mut self.entries[id];
        entry.flags.set(Flags::UNANCHORED, pattern.is_unanchored());
        self.chunks.store(&mut entry.text, pattern.text.as_bytes());
        id
    }

    /// Files such a pattern just after the equal one, so that a probe that has yet to find the one
    /// finds the other.
    pub(crate) fn file_beside(&mut self, filed: Id, id: Id) {
        let Entry { class, hash, ends, .. } = self.entries[filed];
        let entry = &mut self.entries[id];
        (entry.class, entry.hash, entry.ends) = (class, hash, ends);
        if class.has_site() {
            self.totals.as_mut()[0].add(class, 0);
        }
        if class.has_site() && class != Site::Whole.class() {
            self.add_twin(filed, id);
        } else {
            list::insert_after(self.entries.all_mut(), filed, id, |entry| &mut entry.chain);
        }
    }

    /// A hash that is the same for equal patterns.
    pub(crate) fn fingerprint(&self, pattern: Pattern<'_>) -> Count {
        self.hash(Site::Whole.class(), pattern.text.as_bytes()) ^ pattern.kind as Count
    }

    /// A hash of a tag, for tables beside the index.
    #[inline]
    pub(crate) fn hash_of_tag(&self, tag: &str) -> Count {
        self.hash(Site::Whole.class(), tag.as_bytes())
    }

    /// [`Self::hash_of_tag`] of the one tag that a stored pattern matches, if it is exact.
    pub(crate) fn hash_of_exact(&self, id: Id) -> Option<Count> {
        let (entry, mut hash) = (&self.entries[id], 0);
        let read = &mut |text: &[u8]| {
            hash = self.hash(Site::Whole.class(), text);
            true
        };
        let is_exact =
            entry.kind == Kind::Exact && self.chunks.load(&entry.text, entry.len.into(), read);
        is_exact.then_some(hash)
    }

    /// Files a pattern beside an equal one, if its chain has one, and returns true. Otherwise it
    /// marks the pattern if it would add to a crowd that has to be tried one by one.
    #[inline(never)]
    fn join_crowd(
        &mut self,
        id: Id,
        pattern: Pattern<'_>,
        has_same_regex: impl Fn(MaybeId) -> bool,
    ) -> bool {
        let Entry { class, hash, .. } = self.entries[id];
        let is_equal = |other: Id| {
            let entry = &self.entries[other];
            (entry.hash, entry.class) == (hash, class)
                && self.is_same(other, pattern)
                && has_same_regex(entry.regex)
        };
        let first = self.different_patterns(self.chain(hash)).find(|&other| is_equal(other));
        if let Some(first) = first {
            self.add_twin(first, id);
            return true;
        }
        // A tag that has all of a plain prefix or suffix matches it, so trying that is never in vain.
        let is_whole_affix = matches!(pattern.kind, Kind::Prefix | Kind::Suffix)
            && pattern.text.len() <= AFFIX_LEN_MAX
            && pattern.as_regex().is_none();
        let is_crowded = !is_whole_affix && self.crowd(hash) >= CROWD_MAX;
        self.entries[id].flags.set(Flags::UNANCHORED, is_crowded);
        false
    }

    /// Stops probes from finding a pattern. It can still be verified directly. Returns its sibling.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn unfile(&mut self, id: Id) -> MaybeId {
        let Entry { class, hash, sibling, chain, flags, .. } = self.entries[id];
        if self.probe.next == id.some() {
            self.probe.next = chain.next;
        }
        let unlink = |head: &mut MaybeId, entries: &mut [Entry]| {
            list::bypass(head, entries, chain, |entry| &mut entry.chain);
        };
        if !S::PARTS.hashing || !class.has_site() {
            unlink(&mut self.everywhere, self.entries.all_mut());
            return sibling;
        }
        self.totals.as_mut()[0].remove(class);
        let bucket = self.bucket_index(hash);
        if class != Site::Whole.class() {
            if flags.has(Flags::TWIN_BEFORE) || flags.has(Flags::TWIN_AFTER) {
                self.remove_twin(id);
            } else {
                self.crowds.as_mut()[bucket] -= 1;
            }
        }
        self.edit_chain(bucket, unlink);
        sibling
    }

    /// Frees a pattern that has been unfiled. Returns the number of its extra chunks.
    #[inline]
    pub(crate) fn remove(&mut self, id: Id) -> usize {
        let chunks = self.chunks.free(&self.entries[id].text);
        self.entries.remove(id);
        chunks
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn anchor(&self, site: Site, bytes: &[u8]) -> Anchor {
        Anchor { class: site.class(), hash: self.hash(site.class(), bytes), edge: site.edge(bytes) }
    }

    /// Also measures the plain `ends` of a glob or a topic pattern.
    fn least_crowded_anchor(&self, pattern: Pattern<'_>, ends: &mut (u8, u8)) -> Anchor {
        let mut best = Anchor::NONE;
        // Among equal crowds, the longer anchor is met in fewer tags.
        let mut best_rank = (usize::MAX, 0);
        pattern.literals(|literal @ Literal { bytes, starts_tag, ends_tag }| {
            match pattern.kind {
                Kind::Glob | Kind::Topic if starts_tag => {
                    ends.0 = bytes.len().try_into().unwrap_or(0);
                }
                Kind::Glob | Kind::Topic if ends_tag => {
                    ends.1 = bytes.len().try_into().unwrap_or(0)
                }
                _ => {}
            }
            anchors(literal, |site, bytes| {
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
        best
    }

    /// About how many patterns have an anchor. A short chain that starts with another anchor is
    /// taken for collisions, which cost a probe far less than patterns that it must verify.
    #[inline]
    pub(super) fn crowd(&self, hash: Count) -> usize {
        let len = self.crowds.as_ref()[self.bucket_index(hash)];
        let starts_with_it = || self.entries.at(self.chain(hash)).is_some_and(|it| it.hash == hash);
        if len > COLLISIONS_MAX || (len > 0 && starts_with_it()) { len as usize } else { 0 }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn edit_chain(&mut self, bucket: usize, edit: impl FnOnce(&mut MaybeId, &mut [Entry])) {
        let first = &mut self.buckets.as_mut()[bucket];
        let mut head = MaybeId(*first);
        edit(&mut head, self.entries.all_mut());
        *first = head.0;
    }
}
