//! The types that can stand for one pattern, or for several.
//!
//! Both traits are sealed, because they are called under the lock.

#[cfg(feature = "alloc")]
use alloc::{string::String, vec::Vec};

use super::one::Pattern;

/// One pattern: a [`Pattern`], a `PatternBuf`, a `Regex`, or a string, which is an exact tag.
pub trait AsPattern: sealed::One {}

impl<T: sealed::One + ?Sized> AsPattern for T {}

/// One [`AsPattern`], or an array, slice or `Vec` of them. A listener can have 1,024.
pub trait Patterns: sealed::Many {}

impl<T: sealed::Many + ?Sized> Patterns for T {}

pub(crate) mod sealed {
    use crate::pattern::one::Pattern;

    pub trait One {
        fn pattern(&self) -> Pattern<'_>;
    }

    pub trait Many {
        fn patterns(&self) -> impl Iterator<Item = Pattern<'_>>;
    }
}

use sealed::{Many, One};

macro_rules! one {
    ($type:ty, |$value:ident| $pattern:expr) => {
        impl One for $type {
            #[inline]
            fn pattern(&self) -> Pattern<'_> {
                let $value = self;
                $pattern
            }
        }

        impl Many for $type {
            #[inline]
            fn patterns(&self) -> impl Iterator<Item = Pattern<'_>> {
                core::iter::once(self).map(One::pattern)
            }
        }
    };
}

one!(Pattern<'_>, |pattern| *pattern);
one!(str, |tag| Pattern::exact(tag));
#[cfg(feature = "alloc")]
one!(String, |tag| Pattern::exact(tag));
#[cfg(feature = "alloc")]
one!(super::owned::PatternBuf, |pattern| pattern.as_pattern());
#[cfg(feature = "regex")]
one!(super::regex::Regex, |regex| Pattern::regex(regex));

impl<T: One + ?Sized> One for &T {
    fn pattern(&self) -> Pattern<'_> {
        (**self).pattern()
    }
}

impl<T: Many + ?Sized> Many for &T {
    fn patterns(&self) -> impl Iterator<Item = Pattern<'_>> {
        (**self).patterns()
    }
}

impl<T: One> Many for [T] {
    fn patterns(&self) -> impl Iterator<Item = Pattern<'_>> {
        self.iter().map(One::pattern)
    }
}

impl<T: One, const N: usize> Many for [T; N] {
    fn patterns(&self) -> impl Iterator<Item = Pattern<'_>> {
        self.as_slice().patterns()
    }
}

#[cfg(feature = "alloc")]
impl<T: One> Many for Vec<T> {
    fn patterns(&self) -> impl Iterator<Item = Pattern<'_>> {
        self.as_slice().patterns()
    }
}
