//! What a listener wants: its patterns in the index, and its filter.
//!
//! Patterns are filed while their listener is open, and stored until it is released.

use super::records::listener::Interest;
use super::state::Stepped;
use crate::arena::{Budget, Id, MaybeId, Storage};
use crate::index::Owner;
use crate::pattern::{Filter, Kind, Pattern, Patterns};
use crate::router::demand::Demand;
use crate::router::key::RawKey;
use crate::types::{Ended, Error, Pool, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn add_interest(
        &mut self,
        owner: Owner,
        patterns: &impl Patterns,
        filter: Option<&Filter<E>>,
    ) -> Interest {
        let mut first = MaybeId::NONE;
        for pattern in patterns.patterns() {
            first = self.store_pattern(owner, pattern, first);
        }
        Interest { patterns: first, filter: self.filters.add_filter(filter) }
    }

    /// For a subscription that shares a log, whose leader's patterns stand for its own.
    pub(super) fn add_unfiled_interest(
        &mut self,
        owner: Owner,
        patterns: &impl Patterns,
        filter: Option<&Filter<E>>,
    ) -> Interest {
        let first = patterns.patterns().fold(MaybeId::NONE, |sibling, pattern| {
            let regex = self.filters.add_for(pattern);
            self.index.store_unfiled(pattern, owner, sibling, regex).some()
        });
        Interest { patterns: first, filter: self.filters.add_filter(filter) }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn store_pattern(
        &mut self,
        owner: Owner,
        pattern: Pattern<'_>,
        sibling: MaybeId,
    ) -> MaybeId {
        let regex = self.filters.add_for(pattern);
        let filters = &self.filters;
        let has_same_regex = move |stored| filters.is_for(stored, pattern);
        let id = self.index.insert(pattern, owner, sibling, regex, has_same_regex);
        // The demand has counted those with no anchor, but a crowd shows only in the filing.
        if S::PARTS.hashing
            && pattern.kind != Kind::Exact
            && self.index.entries[id].is_unanchored()
            && !pattern.is_unanchored()
        {
            self.meters.unanchored.used += 1;
        }
        self.tell_watchers(id);
        id.some()
    }

    /// Fails if patterns that have just been stored have joined crowds, and there is no room for
    /// that. The caller then takes them out again.
    #[inline]
    pub(super) fn check_crowding(&mut self) -> Result<(), Error> {
        let meter = self.meters.unanchored;
        if S::PARTS.hashing && meter.used > meter.peak {
            if meter.used as usize > self.limits().unanchored_patterns {
                return Err(self.busy_or(self.full(Pool::UnanchoredPatterns)));
            }
            self.meters.unanchored.peak = meter.used;
        }
        Ok(())
    }

    /// Releases a new listener again if its patterns fail [`Self::check_crowding`].
    #[inline]
    pub(super) fn keep_unless_crowding(&mut self, key: RawKey) -> Result<RawKey, Error> {
        self.check_crowding().map(|()| key).inspect_err(|_| self.undo_join(key.id))
    }

    #[cold]
    fn undo_join(&mut self, id: Id) {
        self.release(id, self.listeners[id].role);
    }

    /// Returns the number of patterns.
    #[inline]
    pub(super) fn unfile_interest(&mut self, interest: Interest) -> usize {
        let (mut next, mut count) = (interest.patterns, 0);
        while let Some(id) = next.get() {
            self.tell_watchers(id);
            next = self.index.unfile(id);
            count += 1;
        }
        count
    }

    /// Frees an interest that has been unfiled. Returns what is to be refunded.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn remove_interest(&mut self, interest: Interest) -> Demand {
        let mut demand = Demand::default();
        let mut next = interest.patterns;
        while let Some(id) = next.get() {
            let entry = &self.index.entries[id];
            let (is_unanchored, regex) = (entry.is_unanchored(), entry.regex);
            next = entry.sibling;
            demand.patterns += 1;
            demand.chunks += self.index.remove(id);
            demand.unanchored += usize::from(S::PARTS.hashing && is_unanchored);
            self.filters.release(regex);
        }
        self.filters.release(interest.filter);
        demand
    }

    pub(super) fn patterns_of(&self, interest: Interest) -> impl Iterator<Item = Id> {
        core::iter::successors(interest.patterns.get(), |&id| self.index.entries[id].sibling.get())
    }

    /// Whether a listener may want an event with this tag. Its filter is not asked.
    pub(super) fn may_want(&self, interest: Interest, tag: &str) -> bool {
        self.patterns_of(interest).map(|id| &self.index.entries[id]).any(|entry| {
            self.index.verify(entry, tag.as_bytes(), &mut Budget::new(0))
                && self.filters.regex_matches(entry.regex, tag)
        })
    }

    /// Tries an event against one listener, without the index. It runs over its budget
    /// rather than stop halfway.
    pub(super) fn wants(
        &self,
        interest: Interest,
        event: &E,
        budget: &mut Budget,
    ) -> Result<bool, Ended> {
        let tag = event.tag().as_bytes();
        for id in self.patterns_of(interest) {
            let entry = &self.index.entries[id];
            budget.spend(1);
            if self.index.verify(entry, tag, budget)
                && self.filters.passes(entry.regex, event, budget)?
            {
                return self.filters.passes(interest.filter, event, budget);
            }
        }
        Ok(false)
    }
}
