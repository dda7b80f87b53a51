//! Walks the anchors of one tag, and the chain under each, a little at a time.

use super::anchor::{Class, Site};
use super::entry::{Flags, Owner};
use super::probe::Probe;
use super::table::Index;
use crate::arena::{Budget, Id, MaybeId, Storage};

impl<S: Storage> Index<S> {
    /// Starts a probe, unless one is paused.
    #[inline]
    pub(crate) fn start_probe(&mut self) {
        if !self.probe.has_started {
            (self.probe.has_started, self.probe.next) = (true, self.everywhere);
            if let [totals] = self.totals.as_mut() {
                totals.probes += 1;
                (self.probe.classes, self.probe.hash) = (totals.in_use, 0);
            }
        }
    }

    #[inline]
    pub(crate) fn is_probing(&self) -> bool {
        self.probe.has_started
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

    /// Passes over the patterns equal to the one just found, which is the first of them.
    pub(crate) fn pass_over_twins(&mut self) {
        let twin = self.entries.at(self.probe.next).filter(|it| it.flags.has(Flags::TWIN_BEFORE));
        if let Some(first) = twin.and_then(|twin| twin.chain.prev.get()) {
            self.probe.next = self.after_run(first);
        }
    }

    #[inline]
    pub(crate) fn abandon_probe(&mut self) {
        self.probe = Probe::IDLE;
    }

    /// Probes on, until a pattern matches, the budget is spent or nothing is left to try.
    /// Returns that pattern's owner and regex.
    ///
    /// The tag is the same for all of a probe, and at most `u16::MAX` bytes long. A pattern may
    /// be found more than once.
    #[inline]
    pub(crate) fn next_match(
        &mut self,
        tag: &[u8],
        budget: &mut Budget,
    ) -> Option<(Owner, MaybeId)> {
        loop {
            let next = self.probe.next;
            if let Some(entry) = self.entries.at(next) {
                self.probe.next = entry.chain.next;
                budget.spend(1);
                // A twin is reached only after the first of its run has matched.
                let is_twin = S::PARTS.hashing && entry.flags.has(Flags::TWIN_BEFORE);
                let may_match =
                    !S::PARTS.hashing || entry.hash == self.probe.hash || self.probe.tries_all;
                if is_twin || (may_match && self.verify(entry, tag, budget)) {
                    return Some((entry.owner, entry.regex));
                }
                if let (true, Some(first)) = (S::PARTS.hashing, next.get()) {
                    self.probe.next = self.after_run(first);
                }
            } else if S::PARTS.hashing && self.probe.classes != 0 {
                budget.spend(1);
                match Class(self.probe.classes.trailing_zeros() as u8).site() {
                    // Apart, so that the commonest case is compiled for itself.
                    Site::Whole => self.try_anchor(Site::Whole, tag),
                    site => self.try_anchor(site, tag),
                }
            } else {
                return None;
            }
            if budget.is_spent() {
                return None;
            }
        }
    }

    #[inline]
    fn try_anchor(&mut self, site: Site, tag: &[u8]) {
        let Some(anchor) = self.probe.advance(site, tag).and_then(|place| tag.get(place)) else {
            return;
        };
        if !self.totals.as_ref()[0].may_have(site.class(), site.edge(anchor)) {
            return;
        }
        self.probe.hash = self.hash(site.class(), anchor);
        self.probe.next = self.chain(self.probe.hash);
        // These anchors can recur, and a tag like `aaaa…` must not have one chain verified for each
        // byte. So the first visit tries the whole chain, and later ones pass it over.
        self.probe.tries_all = matches!(site, Site::Segment | Site::Run(_));
        if let (true, Some(head)) = (self.probe.tries_all, self.probe.next.get())
            && self.note_walk(head)
        {
            self.probe.next = MaybeId::NONE;
        }
    }

    /// Returns whether this probe has walked the chain before.
    fn note_walk(&mut self, head: Id) -> bool {
        let (probe, flags) = (self.totals.as_ref()[0].probes, &mut self.entries[head].flags);
        let last_probe = core::mem::replace(&mut self.walked_by.as_mut()[head.index()], probe);
        let was_walked = flags.has(Flags::WALKED) && last_probe == probe;
        flags.set(Flags::WALKED, true);
        was_walked
    }
}
