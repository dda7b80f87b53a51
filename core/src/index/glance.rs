//! A probe that cannot pause, and so keeps its place in registers. It gives up on long searches.

use super::anchor::{Class, Site};
use super::entry::{Entry, Flags};
use super::probe::Probe;
use super::table::Index;
use crate::arena::{Budget, Id, MaybeId, Storage};
use crate::pattern::Kind;
use crate::types::Words;
use crate::types::sizes::{AFFIX_LEN_MAX, ClassSet, Count};

/// What a glance carries from chain to chain.
struct Glance<'a, F> {
    budget: &'a mut Budget,
    go_on: F,
}

impl<S: Storage> Index<S> {
    /// Calls `go_on` with each pattern that matches `tag`, perhaps more than once, until it returns
    /// false or the budget is spent. Returns whether it has seen them all.
    #[inline(always)]
    pub(crate) fn glance(
        &self,
        tag: &[u8],
        budget: &mut Budget,
        go_on: impl FnMut(&Entry) -> bool,
    ) -> bool {
        let [totals] = self.totals.as_ref() else { return false };
        let glance = &mut Glance { budget, go_on };
        if totals.in_use & 1 != 0 && !self.try_site(Site::Whole, tag, tag, glance) {
            return false;
        }
        // Bit `n` is for the affixes of `n + 1` bytes.
        let lengths = (1 << tag.len().min(AFFIX_LEN_MAX)) - 1;
        for len in Lengths((totals.in_use as u64 >> 1) & lengths) {
            if !self.try_site(Site::Prefix(len), &tag[..len], tag, glance) {
                return false;
            }
        }
        for len in Lengths((totals.in_use >> (AFFIX_LEN_MAX + 1)) as u64 & lengths) {
            if !self.try_site(Site::Suffix(len), &tag[tag.len() - len..], tag, glance) {
                return false;
            }
        }
        let inner = totals.in_use & ClassSet::MAX << Site::Segment.class().0;
        (inner == 0 || self.try_inner_sites(inner, tag, glance))
            && (!self.everywhere.is_some() || self.walk(self.everywhere, 0, tag, glance))
    }

    /// Segments and runs, which can be anywhere in the tag.
    #[inline(never)]
    fn try_inner_sites(
        &self,
        classes: ClassSet,
        tag: &[u8],
        glance: &mut Glance<'_, impl FnMut(&Entry) -> bool>,
    ) -> bool {
        let mut probe = Probe::over(classes);
        while probe.classes != 0 {
            let site = Class(probe.classes.trailing_zeros() as u8).site();
            let anchor = probe.advance(site, tag).and_then(|place| tag.get(place));
            glance.budget.spend(1);
            if glance.budget.is_spent()
                || anchor.is_some_and(|it| !self.try_site(site, it, tag, glance))
            {
                return false;
            }
        }
        true
    }

    #[inline]
    fn try_site(
        &self,
        site: Site,
        anchor: &[u8],
        tag: &[u8],
        glance: &mut Glance<'_, impl FnMut(&Entry) -> bool>,
    ) -> bool {
        !self.totals.as_ref()[0].may_have(site.class(), site.edge(anchor))
            || self.try_chain(site.class(), anchor, tag, glance)
    }

    /// Most chains are one pattern, whose text is its anchor.
    #[inline(never)]
    fn try_chain(
        &self,
        class: Class,
        anchor: &[u8],
        tag: &[u8],
        glance: &mut Glance<'_, impl FnMut(&Entry) -> bool>,
    ) -> bool {
        let hash = self.hash(class, anchor);
        let head = self.chain(hash);
        let Some(entry) = self.entries.at(head) else { return true };
        let is_anchor = entry.class == class
            && matches!(entry.kind, Kind::Exact | Kind::Prefix | Kind::Suffix)
            && usize::from(entry.len) == anchor.len();
        match entry.text.whole(anchor.len()) {
            _ if entry.chain.next.is_some() => self.walk(head, hash, tag, glance),
            _ if entry.hash != hash => true,
            Some(text) if is_anchor => !Words::are_equal(anchor, text) || (glance.go_on)(entry),
            _ => entry.ends_unlike(tag) || self.walk(head, hash, tag, glance),
        }
    }

    #[inline(never)]
    fn walk(
        &self,
        mut next: MaybeId,
        hash: Count,
        tag: &[u8],
        glance: &mut Glance<'_, impl FnMut(&Entry) -> bool>,
    ) -> bool {
        while !glance.budget.is_spent() {
            let Some(entry) = self.entries.at(next) else { return true };
            glance.budget.spend(1);
            // A twin is reached only after the first of its run has matched.
            if entry.flags.has(Flags::TWIN_BEFORE)
                || (entry.hash == hash && self.verify(entry, tag, glance.budget))
            {
                if !(glance.go_on)(entry) {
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
