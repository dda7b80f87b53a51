//! Where the arenas live: in arrays inside the router, or in heap blocks reserved once.
//!
//! The router's algorithms see only slices. The items here that are hidden from the docs
//! are public for the sake of [`inline_storage!`](crate::inline_storage) and may change.

use crate::types::Limits;
use crate::types::sizes::Count;

/// The memory behind a [`Router`](crate::raw::Router).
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
    type Flat<T: Blank>: Arena<Item = T>;
    type Stepped<T: Blank>: Arena<Item = T>;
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
    type IndexTotals<T: Blank>: Arena<Item = T>;
    type Ranks<T: Blank>: Arena<Item = T>;
    type Wheel<T: Blank>: Arena<Item = T>;
    type PatternNotes<T: Blank>: Arena<Item = T>;
    type Gates<T: Blank>: Arena<Item = T>;
    type Endpoints<T: Blank>: Arena<Item = T>;
    type Retained<T: Blank>: Arena<Item = T>;
    type LatestQueues<T: Blank>: Arena<Item = T>;
    type LatestEntries<T: Blank>: Arena<Item = T>;
    type Uncapped<T: Blank>: Arena<Item = T>;
    type Sweeps<T: Blank>: Arena<Item = T>;
    type Watchers<T: Blank>: Arena<Item = T>;
    type HeapOnly<T: Blank>: Arena<Item = T>;
    type Logs<T: Blank>: Arena<Item = T>;

    const PARTS: Parts;
    /// What a blank router has. On the heap, the real limits take its place.
    const UNSET: Self;

    fn limits(&self) -> &Limits;
}

/// The parts of the router that a storage has room for. The code of the others is left out.
#[doc(hidden)]
#[derive(Debug)]
pub struct Parts {
    /// It is small, and has none of the parts below but queues.
    pub flat: bool,
    pub queues: bool,
    pub quotas: bool,
    pub filters: bool,
    pub pressure: bool,
    pub history: bool,
    pub last_values: bool,
    pub endpoints: bool,
    /// Without these two, the few patterns and the few backlogs are simply searched.
    pub hashing: bool,
    pub ranking: bool,
}

#[doc(hidden)]
pub trait Constant {}

/// The unused state of a slot. It is all zeroes, so that a `static` router lands in `.bss`.
#[doc(hidden)]
pub trait Blank {
    const BLANK: Self;
}

impl Blank for Count {
    const BLANK: Self = 0;
}

impl Blank for u64 {
    const BLANK: Self = 0;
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
