//! The filters and regexes that listeners are using.

use crate::arena::{Blank, Budget, Chained, Id, MaybeId, Slots, Storage, ZeroOption};
use crate::pattern::{Filter, Pattern, Predicate};
use crate::router::deferred::Deferred;
use crate::router::unwind::catch_panic;
use crate::types::{Ended, Tagged};

pub(crate) struct FilterSlot<E> {
    predicate: ZeroOption<Predicate<E>>,
    next: MaybeId,
}

impl<E> Blank for FilterSlot<E> {
    const BLANK: Self = Self { predicate: ZeroOption::None, next: MaybeId::NONE };
}

impl<E> Chained for FilterSlot<E> {
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.next
    }
}

/// The filters and regexes in use. A released one keeps its slot until a step hands it over to be dropped.
pub(crate) struct Filters<E, S: Storage> {
    pub(crate) slots: Slots<S::Filters<FilterSlot<E>>>,
    released: MaybeId,
}

impl<E, S: Storage> Filters<E, S> {
    pub(crate) const EMPTY: Self = Self { slots: Slots::EMPTY, released: MaybeId::NONE };
}

impl<E: Tagged, S: Storage> Filters<E, S> {
    #[inline]
    pub(crate) fn add_filter(&mut self, filter: Option<&Filter<E>>) -> MaybeId {
        match filter {
            Some(filter) if S::PARTS.filters => self.add(filter.clone().0),
            _ => MaybeId::NONE,
        }
    }

    /// Whether `stored` is this filter, or a clone of it.
    pub(crate) fn is_filter(&self, stored: MaybeId, filter: Option<&Filter<E>>) -> bool {
        let known = self.slots.at(stored).and_then(|slot| slot.predicate.get());
        known.map(Predicate::identity) == filter.map(|filter| filter.0.identity())
    }

    /// Adds what a pattern needs beyond the index's own check, if anything.
    #[inline]
    pub(crate) fn add_for(&mut self, pattern: Pattern<'_>) -> MaybeId {
        match pattern.as_regex() {
            #[cfg(feature = "regex")]
            Some(regex) => self.add(Predicate::Regex(regex.clone())),
            _ => MaybeId::NONE,
        }
    }

    /// Whether `stored` has what [`Self::add_for`] would add.
    pub(crate) fn is_for(&self, stored: MaybeId, pattern: Pattern<'_>) -> bool {
        match (stored.get().and_then(|id| self.slots[id].predicate.get()), pattern.as_regex()) {
            #[cfg(feature = "regex")]
            (Some(Predicate::Regex(known)), Some(regex)) => known.as_str() == regex.as_str(),
            (known, regex) => known.is_none() && regex.is_none(),
        }
    }

    /// Whether `tag` passes what [`Self::add_for`] has added.
    #[cfg_attr(not(feature = "regex"), expect(unused_variables))]
    #[inline]
    pub(crate) fn regex_matches(&self, stored: MaybeId, tag: &str) -> bool {
        match stored.get().and_then(|id| self.slots[id].predicate.get()) {
            #[cfg(feature = "regex")]
            Some(Predicate::Regex(regex)) => regex.is_match(tag),
            _ => true,
        }
    }

    fn add(&mut self, predicate: Predicate<E>) -> MaybeId {
        let (predicate, next) = (ZeroOption::Some(predicate), MaybeId::NONE);
        self.slots.insert(FilterSlot { predicate, next }).some()
    }

    #[inline]
    pub(crate) fn passes(
        &self,
        stored: MaybeId,
        event: &E,
        budget: &mut Budget,
    ) -> Result<bool, Ended> {
        match stored.get() {
            Some(id) if S::PARTS.filters => self.run(id, event, budget),
            _ => Ok(true),
        }
    }

    /// Whether an event passes a pattern's regex, and then a listener's filter.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn pass(
        &self,
        [regex, filter]: [MaybeId; 2],
        event: &E,
        budget: &mut Budget,
    ) -> Result<bool, Ended> {
        if !regex.is_some() & !filter.is_some() {
            return Ok(true);
        }
        Ok(self.passes(regex, event, budget)? && self.passes(filter, event, budget)?)
    }

    #[inline(never)]
    fn run(&self, id: Id, event: &E, budget: &mut Budget) -> Result<bool, Ended> {
        budget.spend(1);
        catch_panic(|| match self.slots[id].predicate.get() {
            Some(Predicate::Function(predicate)) => predicate(event),
            #[cfg(feature = "alloc")]
            Some(Predicate::Closure(predicate)) => predicate(event),
            #[cfg(feature = "regex")]
            Some(Predicate::Regex(regex)) => {
                budget.spend(regex.cost(event.tag()));
                regex.is_match(event.tag())
            }
            None => true,
        })
        .ok_or(Ended::FilterPanicked)
    }

    #[inline]
    pub(crate) fn release(&mut self, stored: MaybeId) {
        if S::PARTS.filters
            && let Some(id) = stored.get()
        {
            self.slots[id].next = core::mem::replace(&mut self.released, stored);
        }
    }

    #[inline]
    pub(crate) fn has_released(&self) -> bool {
        S::PARTS.filters && self.released.is_some()
    }

    pub(crate) fn drop_one(&mut self, deferred: &mut Deferred<E>) {
        if let Some(id) = self.released.get() {
            self.released = self.slots[id].next;
            if let Some(predicate) = self.slots[id].predicate.take() {
                deferred.drop_filter(predicate);
            }
            self.slots.remove(id);
        }
    }
}

#[cfg(feature = "_audit")]
impl<E, S: Storage> Filters<E, S> {
    /// The predicates that are in use.
    pub(crate) fn audit(&mut self) -> std::collections::BTreeSet<Id> {
        let mut live = self.slots.audit();
        for id in core::iter::successors(self.released.get(), |&id| self.slots[id].next.get()) {
            assert!(live.remove(&id), "a predicate is released twice");
        }
        live
    }
}
