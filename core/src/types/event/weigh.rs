//! How much memory a payload keeps alive.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

/// A payload that can say how much memory it keeps alive.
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
