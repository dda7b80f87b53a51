//! An optional value that keeps a `static` router all zeroes.

/// An `Option` whose empty case is known to be zero. That of a real `Option` may be any bits.
#[derive(Clone, Copy)]
// With padding after the tag, a host would copy the value in unaligned pieces.
#[cfg_attr(feature = "alloc", repr(usize))]
#[cfg_attr(not(feature = "alloc"), repr(u8))]
pub(crate) enum ZeroOption<T> {
    None = 0,
    Some(T),
}

impl<T> ZeroOption<T> {
    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        match self {
            Self::None => None,
            Self::Some(value) => Some(value),
        }
    }

    #[inline]
    pub(crate) fn get_mut(&mut self) -> Option<&mut T> {
        match self {
            Self::None => None,
            Self::Some(value) => Some(value),
        }
    }

    #[inline]
    pub(crate) fn unwrap(&self) -> &T {
        match self {
            Self::None => panic!("a slot that is referred to has its value"),
            Self::Some(value) => value,
        }
    }

    /// Inlined, it makes a device link `memmove` to shift the value past the tag.
    #[cfg_attr(not(feature = "alloc"), inline(never))]
    pub(crate) fn take(&mut self) -> Option<T> {
        match core::mem::replace(self, Self::None) {
            Self::None => None,
            Self::Some(value) => Some(value),
        }
    }
}

/// Fills an empty place. Unlike an assignment, it has no code for dropping what was there.
#[inline]
pub(crate) fn fill<T>(place: &mut Option<T>, value: T) {
    debug_assert!(place.is_none());
    core::mem::forget(place.replace(value));
}
