//! What a listener wants: its patterns in the index, and its filter.
//!
//! Patterns are filed while their listener is open, and stored until it is released.

use super::Router;
use super::claim::Claim;
use crate::budget::Budget;
use crate::index::{Owner, extra_chunks};
use crate::slots::{Id, Link};
use crate::storage::Storage;
use crate::{Ended, Error, Filter, Pattern, Patterns, Quantity, Tagged};

/// A listener's patterns all go in one step, which this bounds.
const PATTERNS_MAX: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Interest {
    /// The first of a chain, linked by `sibling`.
    pub(super) patterns: Link,
    pub(super) filter: Link,
}

impl Interest {
    pub(super) const NONE: Self = Self { patterns: Link::NONE, filter: Link::NONE };
}

impl Claim {
    /// Adds what it takes to store `patterns`, beside `others` that the listener already has.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn add_patterns<S: Storage>(
        &mut self,
        patterns: &impl Patterns,
        others: usize,
    ) -> Result<(), Error> {
        let count = others.saturating_add(patterns.patterns().size_hint().0);
        Error::check_size(Quantity::Patterns, count, PATTERNS_MAX)?;
        for pattern in patterns.patterns() {
            Error::check_size(Quantity::PatternLen, pattern.text.len(), Pattern::LEN_MAX)?;
            self.patterns += 1;
            self.chunks += extra_chunks(pattern.text.len());
            self.unanchored += usize::from(S::PARTS.hashing && pattern.is_unanchored());
            self.filters += usize::from(pattern.as_regex().is_some());
        }
        Ok(())
    }
}

impl<E: Tagged, S: Storage> Router<E, S> {
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn add_interest(
        &mut self,
        owner: Owner,
        patterns: &impl Patterns,
        filter: Option<&Filter<E>>,
    ) -> Interest {
        let mut first = Link::NONE;
        for pattern in patterns.patterns() {
            first = self.store_pattern(owner, pattern, first);
        }
        Interest { patterns: first, filter: self.tests.add_filter(filter) }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn store_pattern(
        &mut self,
        owner: Owner,
        pattern: Pattern<'_>,
        sibling: Link,
    ) -> Link {
        let test = self.tests.add_for(pattern);
        self.index.insert(pattern, owner, sibling, test).link()
    }

    /// Returns the number of patterns.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn unfile_interest(&mut self, interest: Interest) -> usize {
        let (mut next, mut count) = (interest.patterns, 0);
        while let Some(id) = next.get() {
            next = self.index.unfile(id);
            count += 1;
        }
        count
    }

    /// Frees an interest that has been unfiled. Returns what is to be refunded.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn remove_interest(&mut self, interest: Interest) -> Claim {
        let mut claim = Claim::default();
        let mut next = interest.patterns;
        while let Some(id) = next.get() {
            let entry = &self.index.entries[id];
            let (is_unanchored, test) = (entry.is_unanchored(), entry.test);
            next = entry.sibling;
            claim.patterns += 1;
            claim.chunks += self.index.remove(id);
            claim.unanchored += usize::from(is_unanchored);
            self.tests.release(test);
        }
        self.tests.release(interest.filter);
        claim
    }

    pub(super) fn patterns_of(&self, interest: Interest) -> impl Iterator<Item = Id> {
        core::iter::successors(interest.patterns.get(), |&id| self.index.entries[id].sibling.get())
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
                && self.tests.passes(entry.test, event, budget)?
            {
                return self.tests.passes(interest.filter, event, budget);
            }
        }
        Ok(false)
    }
}
