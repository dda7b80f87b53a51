//! Filters, which narrow what a pattern has matched.

#[cfg(feature = "alloc")]
use alloc::sync::Arc;
use core::fmt;

/// A test that an event must pass, after its tag has matched, to be delivered.
///
/// It runs under the bus's lock, so it must be quick and must not call the bus. It may run
/// more than once for an event and must give the same answer. With `std`, a panic in it ends
/// its own listener with [`Ended::FilterPanicked`](crate::Ended::FilterPanicked) and disturbs nobody else.
pub struct Filter<E>(pub(crate) Predicate<E>);

impl<E> Filter<E> {
    /// A filter from a function, or from a closure that captures nothing.
    pub const fn from_fn(test: fn(&E) -> bool) -> Self {
        Self(Predicate::Function(test))
    }

    /// A filter from any closure. Listeners that use it share this one allocation.
    #[cfg(feature = "alloc")]
    pub fn new(test: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        Self(Predicate::Closure(Arc::new(test)))
    }
}

impl<E> Clone for Filter<E> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Predicate::Function(test) => Predicate::Function(*test),
            #[cfg(feature = "alloc")]
            Predicate::Closure(test) => Predicate::Closure(test.clone()),
            #[cfg(feature = "regex")]
            Predicate::Regex(regex) => Predicate::Regex(regex.clone()),
        })
    }
}

impl<E> fmt::Debug for Filter<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").finish_non_exhaustive()
    }
}

/// A caller's filter on the event, or a pattern's regex on its tag.
pub(crate) enum Predicate<E> {
    Function(fn(&E) -> bool),
    #[cfg(feature = "alloc")]
    Closure(Arc<dyn Fn(&E) -> bool + Send + Sync>),
    #[cfg(feature = "regex")]
    Regex(super::regex::Regex),
}

impl<E> Predicate<E> {
    /// An address that all clones of a filter have, and no filter that behaves otherwise.
    pub(crate) fn identity(&self) -> usize {
        match self {
            Self::Function(test) => *test as usize,
            #[cfg(feature = "alloc")]
            Self::Closure(test) => Arc::as_ptr(test).addr(),
            #[cfg(feature = "regex")]
            Self::Regex(_) => 0,
        }
    }
}
