//! The reference-counted event of hosts.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use crate::{Cause, Caused, Tagged};

/// A tag and a payload behind one reference count, so that a clone copies neither.
///
/// ```
/// # use tagbus_core::Event;
/// let event = Event::new("sensor/7/celsius", 21.5);
/// assert_eq!((event.tag(), *event.payload()), ("sensor/7/celsius", 21.5));
/// ```
pub struct Event<T = Vec<u8>>(Arc<Inner<T>>);

#[derive(Clone)]
struct Inner<T> {
    tag: String,
    weight: usize,
    cause: Option<Cause>,
    payload: T,
}

impl<T> Event<T> {
    /// An event whose payload knows its own weight.
    pub fn new(tag: impl Into<String>, payload: T) -> Self
    where
        T: Weigh,
    {
        let heap_bytes = payload.heap_bytes();
        Self::with_weight(tag, payload, heap_bytes)
    }

    /// An event with any payload, which keeps `heap_bytes` alive beyond its own size.
    pub fn with_weight(tag: impl Into<String>, payload: T, heap_bytes: usize) -> Self {
        let tag = tag.into();
        let reference_counts = 2 * size_of::<usize>();
        let weight =
            (reference_counts + size_of::<Inner<T>>() + tag.capacity()).saturating_add(heap_bytes);
        Self(Arc::new(Inner { tag, weight, cause: None, payload }))
    }

    /// The tag.
    pub fn tag(&self) -> &str {
        &self.0.tag
    }

    /// The payload.
    pub fn payload(&self) -> &T {
        &self.0.payload
    }

    /// The payload by value. It is cloned only if the event is still shared.
    pub fn into_payload(self) -> T
    where
        T: Clone,
    {
        Arc::try_unwrap(self.0).map_or_else(|shared| shared.payload.clone(), |inner| inner.payload)
    }
}

impl<T> Clone for Event<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Tagged for Event<T> {
    fn tag(&self) -> &str {
        &self.0.tag
    }

    fn weight(&self) -> usize {
        self.0.weight
    }
}

impl<T: Clone> Caused for Event<T> {
    fn cause(&self) -> Option<Cause> {
        self.0.cause
    }

    fn set_cause(&mut self, cause: Cause) {
        Arc::make_mut(&mut self.0).cause = Some(cause);
    }
}

impl<T: PartialEq> PartialEq for Event<T> {
    /// Compares tags and payloads.
    fn eq(&self, other: &Self) -> bool {
        self.tag() == other.tag() && self.payload() == other.payload()
    }
}

impl<T: Eq> Eq for Event<T> {}

impl<T: fmt::Debug> fmt::Debug for Event<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("tag", &self.tag()).field("payload", self.payload()).finish()
    }
}

/// A payload that can say how much memory it keeps alive.
///
/// For a type that cannot implement this, there is [`Event::with_weight`].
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
        // What needs no drop owns nothing, and a large buffer of bytes is not walked.
        if !core::mem::needs_drop::<T>() {
            return 0;
        }
        self.iter().map(T::heap_bytes).sum()
    }
}

impl<T: Weigh, const N: usize> Weigh for [T; N] {
    fn heap_bytes(&self) -> usize {
        self.as_slice().heap_bytes()
    }
}

impl<T: Weigh> Weigh for Vec<T> {
    fn heap_bytes(&self) -> usize {
        self.capacity() * size_of::<T>() + self.as_slice().heap_bytes()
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

impl<T: Weigh + ?Sized> Weigh for Box<T> {
    fn heap_bytes(&self) -> usize {
        size_of_val::<T>(self) + T::heap_bytes(self)
    }
}

impl<T: Weigh + ?Sized> Weigh for Arc<T> {
    fn heap_bytes(&self) -> usize {
        size_of_val::<T>(self) + T::heap_bytes(self)
    }
}
