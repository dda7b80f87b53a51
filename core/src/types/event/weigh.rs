//! How much memory a payload keeps alive.

use alloc::borrow::{Cow, ToOwned};
use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, BinaryHeap, LinkedList, VecDeque};
use alloc::rc::Rc;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

/// A payload that can say how much memory it keeps alive.
///
/// For maps and sets, whose layout is private, it is an estimate. With the features of those names,
/// it is also implemented for `bytes`' buffers and for `serde_json`'s values.
///
/// For a type that cannot implement this, there is [`Event::with_weight`](crate::Event::with_weight).
#[diagnostic::on_unimplemented(
    message = "the bus cannot tell how much memory a `{Self}` keeps alive",
    note = "implement `Weigh` for it, or give its size to `Event::with_weight`"
)]
pub trait Weigh {
    /// The bytes that it keeps alive beyond `size_of_val(self)`.
    fn heap_bytes(&self) -> usize;
}

macro_rules! weightless {
    ($($type:ty),*) => {$(
        impl Weigh for $type {
            fn heap_bytes(&self) -> usize {
                0
            }
        }
    )*};
}

#[cfg(feature = "std")]
pub(super) use weightless;

weightless!((), bool, char, f32, f64, str, core::time::Duration);
weightless!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

impl<T: ?Sized> Weigh for &'static T {
    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Weigh for String {
    fn heap_bytes(&self) -> usize {
        self.capacity()
    }
}

impl<T: Weigh> Weigh for [T] {
    fn heap_bytes(&self) -> usize {
        kept_by(self)
    }
}

pub(super) fn kept_by<'a, T: Weigh + 'a>(items: impl IntoIterator<Item = &'a T>) -> usize {
    // What needs no drop owns nothing, and a large buffer of bytes is not walked.
    if !core::mem::needs_drop::<T>() {
        return 0;
    }
    items.into_iter().map(T::heap_bytes).sum()
}

impl<T: Weigh, const N: usize> Weigh for [T; N] {
    fn heap_bytes(&self) -> usize {
        self.as_slice().heap_bytes()
    }
}

macro_rules! in_one_block {
    ($($collection:ident),*) => {$(
        impl<T: Weigh> Weigh for $collection<T> {
            fn heap_bytes(&self) -> usize {
                self.capacity() * size_of::<T>() + kept_by(self)
            }
        }
    )*};
}

in_one_block!(Vec, VecDeque, BinaryHeap);

impl<T: Weigh> Weigh for LinkedList<T> {
    fn heap_bytes(&self) -> usize {
        self.len() * size_of::<(T, [usize; 2])>() + kept_by(self)
    }
}

/// A node has room for 11 entries, and after it has split it has about half of that.
fn tree_bytes<Entry>(len: usize) -> usize {
    let (node, link) = (size_of::<([Entry; 11], [usize; 2])>(), size_of::<usize>());
    if len <= 11 { len.min(1) * node } else { (len / 6 + 1) * (node + 2 * link) }
}

impl<K: Weigh, V: Weigh> Weigh for BTreeMap<K, V> {
    fn heap_bytes(&self) -> usize {
        tree_bytes::<(K, V)>(self.len()) + kept_by(self.keys()) + kept_by(self.values())
    }
}

impl<T: Weigh> Weigh for BTreeSet<T> {
    fn heap_bytes(&self) -> usize {
        tree_bytes::<T>(self.len()) + kept_by(self)
    }
}

impl<T: ToOwned<Owned: Weigh> + ?Sized> Weigh for Cow<'static, T> {
    fn heap_bytes(&self) -> usize {
        if let Cow::Owned(owned) = self { owned.heap_bytes() } else { 0 }
    }
}

impl<T: Weigh> Weigh for Option<T> {
    fn heap_bytes(&self) -> usize {
        self.as_slice().heap_bytes()
    }
}

impl<T: Weigh, E: Weigh> Weigh for Result<T, E> {
    fn heap_bytes(&self) -> usize {
        self.as_ref().map_or_else(E::heap_bytes, T::heap_bytes)
    }
}

impl<A: Weigh, B: Weigh> Weigh for (A, B) {
    fn heap_bytes(&self) -> usize {
        self.0.heap_bytes() + self.1.heap_bytes()
    }
}

impl<A: Weigh, B: Weigh, C: Weigh> Weigh for (A, B, C) {
    fn heap_bytes(&self) -> usize {
        self.0.heap_bytes() + self.1.heap_bytes() + self.2.heap_bytes()
    }
}

macro_rules! behind_a_pointer {
    ($($pointer:ident),*) => {$(
        impl<T: Weigh + ?Sized> Weigh for $pointer<T> {
            fn heap_bytes(&self) -> usize {
                size_of_val::<T>(self) + T::heap_bytes(self)
            }
        }
    )*};
}

behind_a_pointer!(Box, Rc, Arc);

#[cfg(feature = "bytes")]
impl Weigh for bytes::Bytes {
    /// Its length. It cannot tell if it is a slice that keeps a larger buffer alive.
    fn heap_bytes(&self) -> usize {
        self.len()
    }
}

#[cfg(feature = "bytes")]
impl Weigh for bytes::BytesMut {
    fn heap_bytes(&self) -> usize {
        self.capacity()
    }
}

#[cfg(feature = "serde_json")]
impl Weigh for serde_json::Value {
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Null | Self::Bool(_) | Self::Number(_) => 0,
            Self::String(text) => text.heap_bytes(),
            Self::Array(items) => items.heap_bytes(),
            Self::Object(fields) => fields.heap_bytes(),
        }
    }
}

#[cfg(feature = "serde_json")]
impl Weigh for serde_json::Map<String, serde_json::Value> {
    fn heap_bytes(&self) -> usize {
        tree_bytes::<(String, serde_json::Value)>(self.len())
            + kept_by(self.keys())
            + kept_by(self.values())
    }
}
