//! Where the arenas live: in arrays inside the router, or in heap blocks reserved once.
//!
//! The router's algorithms see only slices. The items here that are hidden from the docs
//! are public for the sake of [`inline_storage!`](crate::inline_storage) and may change.

use crate::Limits;

/// The memory behind a [`Router`](crate::Router).
///
/// There are two kinds, `Heap` and those that [`inline_storage!`](crate::inline_storage)
/// declares. The trait cannot be implemented by hand:
///
/// ```compile_fail,E0277
/// struct Mine;
/// impl tagbus_core::raw::Storage for Mine {}
/// ```
pub trait Storage: Arenas {}

impl<S: Arenas> Storage for S {}

/// A [`Storage`] declared by [`inline_storage!`](crate::inline_storage).
pub trait InlineStorage: Storage + Constant {}

impl<S: Storage + Constant> InlineStorage for S {}

#[doc(hidden)]
pub trait Arenas {
    type Scopes<T: Blank>: Arena<Item = T>;
    type Listeners<T: Blank>: Arena<Item = T>;
    type Subscriptions<T: Blank>: Arena<Item = T>;
    type Patterns<T: Blank>: Arena<Item = T>;
    type Chunks<T: Blank>: Arena<Item = T>;
    type Filters<T: Blank>: Arena<Item = T>;
    type Events<T: Blank>: Arena<Item = T>;
    type Entries<T: Blank>: Arena<Item = T>;
    type History<T: Blank>: Arena<Item = T>;
    type Quotas<T: Blank>: Arena<Item = T>;
    type Buckets<T: Blank>: Arena<Item = T>;
    type Census<T: Blank>: Arena<Item = T>;
    type Ranks<T: Blank>: Arena<Item = T>;
    type Wheel<T: Blank>: Arena<Item = T>;

    const PARTS: Parts;

    fn limits(&self) -> &Limits;
}

/// The parts of the router that a storage has room for. The code of the others is left out.
#[doc(hidden)]
#[derive(Debug)]
pub struct Parts {
    pub quotas: bool,
    pub filters: bool,
    pub holding: bool,
    pub history: bool,
    /// Without these two, the few patterns and the few backlogs are simply searched.
    pub hashing: bool,
    pub ranking: bool,
}

#[doc(hidden)]
pub trait Constant {
    const VALUE: Self;
}

/// The unused state of a slot. It is all zeroes, so that a `static` router lands in `.bss`.
#[doc(hidden)]
pub trait Blank {
    const BLANK: Self;
}

#[doc(hidden)]
pub trait Arena: AsRef<[Self::Item]> + AsMut<[Self::Item]> {
    type Item;
    const EMPTY: Self;

    /// Makes the first `len` items usable. `len` is within the capacity.
    fn touch(&mut self, len: usize);
}

impl<T: Blank, const N: usize> Arena for [T; N] {
    type Item = T;
    const EMPTY: Self = [const { T::BLANK }; N];

    fn touch(&mut self, _len: usize) {}
}

/// An `Option` whose empty case is known to be zero, which `None` is not.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Place<T> {
    Empty = 0,
    Full(T),
}

impl<T> Place<T> {
    pub(crate) fn get(&self) -> Option<&T> {
        match self {
            Self::Empty => None,
            Self::Full(value) => Some(value),
        }
    }

    #[inline]
    pub(crate) fn full(&self) -> &T {
        match self {
            Self::Empty => panic!("a place that is referred to has its value"),
            Self::Full(value) => value,
        }
    }

    /// Inlined, it makes a device link `memmove` to shift the value past the tag.
    #[cfg_attr(not(feature = "alloc"), inline(never))]
    pub(crate) fn take(&mut self) -> Option<T> {
        match core::mem::replace(self, Self::Empty) {
            Self::Empty => None,
            Self::Full(value) => Some(value),
        }
    }
}

/// Declares a storage type whose arenas are arrays inside the router.
///
/// Each line names a method of [`Limits`]; what is left out keeps its value from
/// [`Limits::SMALL`]. A limit that is out of range fails the build. The code for quotas,
/// filters, holding subscriptions and history is linked only if they are given room.
///
/// ```
/// use tagbus_core::raw::Router;
/// use tagbus_core::{InlineEvent, inline_storage};
///
/// inline_storage! {
///     /// Room for one sensor's traffic.
///     struct Pools { waits: 8, subscriptions: 2, events: 4 }
/// }
///
/// let router = const { Router::<InlineEvent<24, 32>, Pools>::new() };
/// assert_eq!(router.gauge(tagbus_core::Pool::Waits).capacity, 8);
/// ```
#[macro_export]
macro_rules! inline_storage {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($limit:ident: $value:expr),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug)]
        $vis struct $name;

        impl $name {
            #[doc(hidden)]
            pub const __LIMITS: $crate::Limits = $crate::Limits::SMALL$(.$limit($value))*;
            #[doc(hidden)]
            pub const __LENS: $crate::__private::Lens = $crate::__private::Lens::inline(&$name::__LIMITS);
        }

        impl $crate::__private::Constant for $name {
            const VALUE: Self = $name;
        }

        impl $crate::__private::Arenas for $name {
            type Scopes<T: $crate::__private::Blank> = [T; $name::__LENS.scopes];
            type Listeners<T: $crate::__private::Blank> = [T; $name::__LENS.listeners];
            type Subscriptions<T: $crate::__private::Blank> = [T; $name::__LENS.subscriptions];
            type Patterns<T: $crate::__private::Blank> = [T; $name::__LENS.patterns];
            type Chunks<T: $crate::__private::Blank> = [T; $name::__LENS.chunks];
            type Filters<T: $crate::__private::Blank> = [T; $name::__LENS.filters];
            type Events<T: $crate::__private::Blank> = [T; $name::__LENS.events];
            type Entries<T: $crate::__private::Blank> = [T; $name::__LENS.entries];
            type History<T: $crate::__private::Blank> = [T; $name::__LENS.history];
            type Quotas<T: $crate::__private::Blank> = [T; $name::__LENS.quotas];
            type Buckets<T: $crate::__private::Blank> = [T; $name::__LENS.buckets];
            type Census<T: $crate::__private::Blank> = [T; ($name::__LENS.buckets > 0) as usize];
            type Ranks<T: $crate::__private::Blank> = [T; $name::__LENS.ranks];
            type Wheel<T: $crate::__private::Blank> = [T; $name::__LENS.wheels];

            const PARTS: $crate::__private::Parts = $name::__LENS.parts(&$name::__LIMITS);

            fn limits(&self) -> &$crate::Limits {
                &$name::__LIMITS
            }
        }
    };
}

#[cfg(feature = "alloc")]
pub use heap::Heap;
#[cfg(feature = "alloc")]
pub(crate) use heap::reserve;

#[cfg(feature = "alloc")]
mod heap {
    use alloc::vec::Vec;

    use super::{Arena, Arenas, Blank, Parts};
    use crate::{Limits, LimitsError, Pool};

    /// Storage sized at run time.
    ///
    /// Each arena is reserved once and written only up to its peak use, so the operating
    /// system backs only the part that has been needed.
    #[derive(Debug)]
    pub struct Heap(pub(crate) Limits);

    impl Arenas for Heap {
        type Scopes<T: Blank> = Vec<T>;
        type Listeners<T: Blank> = Vec<T>;
        type Subscriptions<T: Blank> = Vec<T>;
        type Patterns<T: Blank> = Vec<T>;
        type Chunks<T: Blank> = Vec<T>;
        type Filters<T: Blank> = Vec<T>;
        type Events<T: Blank> = Vec<T>;
        type Entries<T: Blank> = Vec<T>;
        type History<T: Blank> = Vec<T>;
        type Quotas<T: Blank> = Vec<T>;
        type Buckets<T: Blank> = Vec<T>;
        type Census<T: Blank> = [T; 1];
        type Ranks<T: Blank> = Vec<T>;
        type Wheel<T: Blank> = [T; 1];

        const PARTS: Parts = Parts {
            quotas: true,
            filters: true,
            holding: true,
            history: true,
            hashing: true,
            ranking: true,
        };

        #[inline]
        fn limits(&self) -> &Limits {
            &self.0
        }
    }

    impl<T: Blank> Arena for Vec<T> {
        type Item = T;
        const EMPTY: Self = Vec::new();

        #[cold]
        fn touch(&mut self, len: usize) {
            debug_assert!(len <= self.capacity(), "an arena must not grow");
            if len > self.len() {
                self.resize_with(len, || T::BLANK);
            }
        }
    }

    pub(crate) fn reserve<T>(
        arena: &mut Vec<T>,
        len: usize,
        pool: Pool,
    ) -> Result<(), LimitsError> {
        arena.try_reserve_exact(len).map_err(|_| LimitsError::OutOfMemory { pool })
    }
}
