//! The events that can cross a link, and how their types are told apart.

use postcard_schema::Schema;
use postcard_schema::key::Key;
use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(feature = "alloc")]
use crate::types::{Event, Weigh};
use crate::types::{InlineEvent, Tagged, decode};

/// A hash of a type's shape, with the names of its fields and variants.
pub(super) type TypeKey = [u8; 8];

pub(super) const fn key_of<T: Schema>(purpose: &str) -> TypeKey {
    Key::for_path::<T>(purpose).to_bytes()
}

/// An event that can cross a link: a tag and bytes, or else a [`Typed`] value.
pub trait Portable: Tagged {
    /// The longest tag that it can hold.
    const TAG_LEN_MAX: usize = usize::MAX;
    /// The longest payload that it can hold.
    const PAYLOAD_LEN_MAX: usize = usize::MAX;

    /// The payload. It is empty for a typed event, which has no bytes until it is sent.
    fn bytes(&self) -> &[u8];

    /// Builds an event that has arrived. `None` refuses it, and it is counted as lost.
    fn from_parts(tag: &str, payload: &[u8]) -> Option<Self>;

    /// What the payloads are, if they are more than bytes.
    #[doc(hidden)]
    const __TYPE: Option<TypeKey> = None;

    /// The tag and the payload to send, unless they have to be written to `buffer` and do not fit.
    #[doc(hidden)]
    fn __parts<'a>(&'a self, _buffer: &'a mut [u8]) -> Option<(&'a str, &'a [u8])> {
        Some((self.tag(), self.bytes()))
    }
}

impl<const TAG: usize, const PAYLOAD: usize> Portable for InlineEvent<TAG, PAYLOAD> {
    const TAG_LEN_MAX: usize = TAG;
    const PAYLOAD_LEN_MAX: usize = PAYLOAD;

    fn bytes(&self) -> &[u8] {
        self.payload()
    }

    fn from_parts(tag: &str, payload: &[u8]) -> Option<Self> {
        Self::new(tag, payload).ok()
    }
}

#[cfg(feature = "alloc")]
impl Portable for Event {
    fn bytes(&self) -> &[u8] {
        self.payload()
    }

    fn from_parts(tag: &str, payload: &[u8]) -> Option<Self> {
        Some(Self::new(tag, payload.to_vec()))
    }
}

/// A type that crosses a link as postcard, either as the payload of an `Event` or, if it is
/// [`Tagged`], as the event itself.
///
/// The two ends compare their types before any event crosses. If a field or a variant differs in name,
/// type or place, both get [`Notice::WrongEvents`](super::Notice::WrongEvents).
///
/// ```
/// use postcard_schema::Schema;
/// use serde::{Deserialize, Serialize};
/// use tagbus_core::link::Typed;
///
/// #[derive(Clone, Serialize, Deserialize, Schema)]
/// enum Message {
///     Celsius(f32),
///     Led { is_on: bool },
/// }
///
/// impl Typed for Message {}
///
/// impl tagbus_core::Tagged for Message {
///     fn tag(&self) -> &str {
///         match self {
///             Self::Celsius(_) => "up/celsius",
///             Self::Led { .. } => "down/led",
///         }
///     }
/// }
/// ```
pub trait Typed: Serialize + DeserializeOwned + Schema {}

macro_rules! typed {
    ($($type:ty),*) => { $(impl Typed for $type {})* };
}

typed!((), bool, char, f32, f64, u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);
#[cfg(feature = "alloc")]
typed!(alloc::string::String);

/// The tag follows from the value, and so is not sent.
impl<E: Typed + Tagged> Portable for E {
    const __TYPE: Option<TypeKey> = Some(key_of::<E>("event"));

    fn bytes(&self) -> &[u8] {
        &[]
    }

    fn from_parts(_tag: &str, payload: &[u8]) -> Option<Self> {
        decode(payload).ok()
    }

    fn __parts<'a>(&'a self, buffer: &'a mut [u8]) -> Option<(&'a str, &'a [u8])> {
        Some(("", postcard::to_slice(self, buffer).ok()?))
    }
}

#[cfg(feature = "alloc")]
impl<T: Typed + Weigh> Portable for Event<T> {
    const __TYPE: Option<TypeKey> = Some(key_of::<T>("payload"));

    fn bytes(&self) -> &[u8] {
        &[]
    }

    fn from_parts(tag: &str, payload: &[u8]) -> Option<Self> {
        Some(Self::new(tag, decode::<T>(payload).ok()?))
    }

    fn __parts<'a>(&'a self, buffer: &'a mut [u8]) -> Option<(&'a str, &'a [u8])> {
        Some((self.tag(), postcard::to_slice(self.payload(), buffer).ok()?))
    }
}
