//! A probe that cannot pause, and so keeps its place in registers. It gives up on long searches.

use super::anchor::{Class, Site};
use super::entry::{Entry, Flags};
use super::table::Index;
use crate::arena::{Budget, Id, MaybeId, Storage};
use crate::pattern::Kind;
use crate::types::Words;
use crate::types::sizes::{AFFIX_LEN_MAX, Count};

/// The patterns that a glance may try under one anchor.
const TRIED_MAX: usize = 16;
/// Trying a glob may take the product of its length and the tag's.
const TAG_LEN_MAX: usize = 256;

impl<S: Storage> Index<S> {
    /// Calls `go_on` with each pattern that matches `tag`, perhaps more than once, until it returns
    /// false. Returns whether it has seen them all.
    #[inline(always)]
    pub(crate) fn glance(&self, tag: &[u8], mut go_on: impl FnMut(&Entry) -> bool) -> bool {
        let ([totals], 1..=TAG_LEN_MAX) = (self.totals.as_ref(), tag.len()) else { return false };
        // Segments and runs can be anywhere in the tag, which makes for a long search.
        if totals.in_use >> Site::Segment.class().0 != 0 {
            return false;
        }
        let go_on = &mut go_on;
        if totals.in_use & 1 != 0 && !self.try_site(Site::Whole, tag, tag, go_on) {
            return false;
        }
        // Bit `n` is for the affixes of `n + 1` bytes.
        let lengths = (1 << tag.len().min(AFFIX_LEN_MAX)) - 1;
        for len in Lengths((totals.in_use as u64 >> 1) & lengths) {
            if !self.try_site(Site::Prefix(len), &tag[..len], tag, go_on) {
                return false;
            }
        }
        for len in Lengths((totals.in_use >> (AFFIX_LEN_MAX + 1)) as u64 & lengths) {
            if !self.try_site(Site::Suffix(len), &tag[tag.len() - len..], tag, go_on) {
                return false;
            }
        }
        !self.everywhere.is_some() || self.walk(self.everywhere, 0, tag, go_on)
    }

    #[inline(always)]
    fn try_site(
        &self,
        site: Site,
        anchor: &[u8],
        tag: &[u8],
        go_on: &mut impl FnMut(&Entry) -> bool,
    ) -> bool {
        !self.totals.as_ref()[0].may_have(site.class(), site.edge(anchor))
            || self.try_chain(site.class(), anchor, tag, go_on)
    }

    /// Most chains are one pattern, whose text is its anchor.
    #[inline(never)]
    fn try_chain(
        &self,
        class: Class,
        anchor: &[u8],
        tag: &[u8],
        go_on: &mut impl FnMut(&Entry) -> bool,
    ) -> bool {
        let hash = self.hash(class, anchor);
        let head = self.chain(hash);
        let Some(entry) = self.entries.at(head) else { return true };
        let is_anchor = entry.class == class
            && matches!(entry.kind, Kind::Exact | Kind::Prefix | Kind::Suffix)
            && usize::from(entry.len) == anchor.len();
        match entry.text.whole(anchor.len()) {
            _ if entry.chain.next.is_some() => self.walk(head, hash, tag, go_on),
            _ if entry.hash != hash => true,
            Some(text) if is_anchor => !Words::are_equal(anchor, text) || go_on(entry),
            _ => entry.ends_unlike(tag) || self.walk(head, hash, tag, go_on),
        }
    }

    #[inline(never)]
    fn walk(
        &self,
        mut next: MaybeId,
        hash: Count,
        tag: &[u8],
        go_on: &mut impl FnMut(&Entry) -> bool,
    ) -> bool {
        for _ in 0..TRIED_MAX {
            let Some(entry) = self.entries.at(next) else { return true };
            // A twin is reached only after the first of its run has matched.
            if entry.flags.has(Flags::TWIN_BEFORE)
                || (entry.hash == hash && self.verify_apart(entry, tag))
            {
                if !go_on(entry) {
                    return false;
                }
            } else if entry.flags.has(Flags::TWIN_AFTER) {
                next = self.after_run(Id(next.index() as Count));
                continue;
            }
            next = entry.chain.next;
        }
        false
    }

    #[inline(never)]
    fn verify_apart(&self, entry: &Entry, tag: &[u8]) -> bool {
        self.verify(entry, tag, &mut Budget::endless())
    }
}

/// The numbers of the bits that are set, counted from 1.
struct Lengths(u64);

impl Iterator for Lengths {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let lowest = core::num::NonZeroU64::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(lowest as usize + 1)
    }
}
