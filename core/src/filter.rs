//! Tests that narrow a match: a caller's filter on the event, or a regex on its tag.

#[cfg(feature = "alloc")]
use alloc::sync::Arc;
use core::fmt;

use crate::budget::Budget;
use crate::contain::contain;
use crate::slots::{Chained, Id, Link, Slots};
use crate::storage::{Blank, Place, Storage};
use crate::{Deferred, Ended, Pattern, Tagged};

/// A test that an event must pass, after its tag has matched, to be delivered.
///
/// It runs under the bus's lock, so it must be quick and must not call the bus. It may run
/// more than once for an event and must give the same answer. With `std`, a panic in it ends
/// its own listener with [`Ended::FilterPanicked`] and disturbs nobody else.
pub struct Filter<E>(Test<E>);

impl<E> Filter<E> {
    /// A filter from a function, or from a closure that captures nothing.
    pub const fn from_fn(test: fn(&E) -> bool) -> Self {
        Self(Test::Function(test))
    }

    /// A filter from any closure. Listeners that use it share this one allocation.
    #[cfg(feature = "alloc")]
    pub fn new(test: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        Self(Test::Closure(Arc::new(test)))
    }
}

impl<E> Clone for Filter<E> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Test::Function(test) => Test::Function(*test),
            #[cfg(feature = "alloc")]
            Test::Closure(test) => Test::Closure(test.clone()),
            #[cfg(feature = "regex")]
            Test::Regex(regex) => Test::Regex(regex.clone()),
        })
    }
}

impl<E> fmt::Debug for Filter<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").finish_non_exhaustive()
    }
}

pub(crate) enum Test<E> {
    Function(fn(&E) -> bool),
    #[cfg(feature = "alloc")]
    Closure(Arc<dyn Fn(&E) -> bool + Send + Sync>),
    #[cfg(feature = "regex")]
    Regex(crate::Regex),
}

pub(crate) struct TestSlot<E> {
    test: Place<Test<E>>,
    next: Link,
}

impl<E> Blank for TestSlot<E> {
    const BLANK: Self = Self { test: Place::Empty, next: Link::NONE };
}

impl<E> Chained for TestSlot<E> {
    fn next_mut(&mut self) -> &mut Link {
        &mut self.next
    }
}

/// The tests in use. A released one keeps its slot until a step hands it over to be dropped.
pub(crate) struct Tests<E, S: Storage> {
    pub(crate) slots: Slots<S::Filters<TestSlot<E>>>,
    released: Link,
}

impl<E: Tagged, S: Storage> Tests<E, S> {
    pub(crate) const EMPTY: Self = Self { slots: Slots::EMPTY, released: Link::NONE };

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn add_filter(&mut self, filter: Option<&Filter<E>>) -> Link {
        filter.filter(|_| S::PARTS.filters).map_or(Link::NONE, |filter| self.add(filter.clone().0))
    }

    /// Adds what a pattern needs beyond the index's own check, if anything.
    #[inline]
    pub(crate) fn add_for(&mut self, pattern: Pattern<'_>) -> Link {
        match pattern.as_regex() {
            #[cfg(feature = "regex")]
            Some(regex) => self.add(Test::Regex(regex.clone())),
            _ => Link::NONE,
        }
    }

    /// Whether `link` holds what [`Self::add_for`] would add.
    pub(crate) fn is_for(&self, link: Link, pattern: Pattern<'_>) -> bool {
        match (link.get().and_then(|id| self.slots[id].test.get()), pattern.as_regex()) {
            #[cfg(feature = "regex")]
            (Some(Test::Regex(stored)), Some(regex)) => stored.as_str() == regex.as_str(),
            (stored, regex) => stored.is_none() && regex.is_none(),
        }
    }

    fn add(&mut self, test: Test<E>) -> Link {
        let (test, next) = (Place::Full(test), Link::NONE);
        self.slots.insert(TestSlot { test, next }).link()
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn passes(&self, link: Link, event: &E, budget: &mut Budget) -> Result<bool, Ended> {
        match link.get() {
            Some(id) if S::PARTS.filters => self.run(id, event, budget),
            _ => Ok(true),
        }
    }

    /// Whether an event passes a pattern's test, and then a listener's filter.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn pass(
        &self,
        [test, filter]: [Link; 2],
        event: &E,
        budget: &mut Budget,
    ) -> Result<bool, Ended> {
        if !test.is_some() & !filter.is_some() {
            return Ok(true);
        }
        Ok(self.passes(test, event, budget)? && self.passes(filter, event, budget)?)
    }

    #[inline(never)]
    fn run(&self, id: Id, event: &E, budget: &mut Budget) -> Result<bool, Ended> {
        budget.spend(1);
        contain(|| match self.slots[id].test.get() {
            Some(Test::Function(test)) => test(event),
            #[cfg(feature = "alloc")]
            Some(Test::Closure(test)) => test(event),
            #[cfg(feature = "regex")]
            Some(Test::Regex(regex)) => {
                budget.spend(regex.cost(event.tag()));
                regex.is_match(event.tag())
            }
            None => true,
        })
        .ok_or(Ended::FilterPanicked)
    }

    #[inline]
    pub(crate) fn release(&mut self, link: Link) {
        if S::PARTS.filters
            && let Some(id) = link.get()
        {
            self.slots[id].next = core::mem::replace(&mut self.released, link);
        }
    }

    #[inline]
    pub(crate) fn has_released(&self) -> bool {
        S::PARTS.filters && self.released.is_some()
    }

    pub(crate) fn drop_one(&mut self, deferred: &mut Deferred<E>) {
        if let Some(id) = self.released.get() {
            self.released = self.slots[id].next;
            if let Some(test) = self.slots[id].test.take() {
                deferred.drop_filter(test);
            }
            self.slots.remove(id);
        }
    }
}

#[cfg(feature = "_audit")]
impl<E, S: Storage> Tests<E, S> {
    /// The tests that are in use.
    pub(crate) fn audit(&mut self) -> std::collections::BTreeSet<Id> {
        let mut live = self.slots.audit();
        for id in core::iter::successors(self.released.get(), |&id| self.slots[id].next.get()) {
            assert!(live.remove(&id), "a test is released twice");
        }
        live
    }
}
