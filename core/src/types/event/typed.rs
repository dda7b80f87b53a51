//! Typed payloads: serde values as postcard bytes, the same on hosts and devices.

use core::fmt;

use serde::{Deserialize, Serialize};

use super::inline::InlineEvent;
use crate::types::error::{Error, Quantity};

impl<const TAG: usize, const PAYLOAD: usize> InlineEvent<TAG, PAYLOAD> {
    /// An event whose payload is `value`.
    ///
    /// # Errors
    /// If the tag or the value does not fit, or the value cannot be serialised.
    pub fn encode(tag: &str, value: &(impl Serialize + ?Sized)) -> Result<Self, PayloadError> {
        let mut buffer = [0; PAYLOAD];
        match postcard::to_slice(value, &mut buffer) {
            Ok(payload) => Self::new(tag, payload).map_err(PayloadError::DoesNotFit),
            Err(_) => {
                let size =
                    postcard::serialize_with_flavor(value, postcard::ser_flavors::Size::default())
                        .map_err(|_| PayloadError::Unserializable)?;
                let (what, max) = (Quantity::PayloadLen, PAYLOAD);
                Err(PayloadError::DoesNotFit(Error::TooLarge { what, size, max }))
            }
        }
    }

    /// Reads the payload as a `T`, which may borrow from it.
    ///
    /// # Errors
    /// [`PayloadError::WrongType`] unless the payload is exactly one `T`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, PayloadError> {
        decode(self.payload())
    }
}

#[cfg(feature = "alloc")]
impl super::shared::Event {
    /// An event whose payload is `value`.
    ///
    /// ```
    /// # use tagbus_core::Event;
    /// let event = Event::encode("reading", &("kitchen", 21u8))?;
    /// assert_eq!(event.decode::<(&str, u8)>()?, ("kitchen", 21));
    /// # Ok::<(), tagbus_core::PayloadError>(())
    /// ```
    ///
    /// # Errors
    /// If the value cannot be serialised.
    pub fn encode(
        tag: impl Into<alloc::string::String>,
        value: &(impl Serialize + ?Sized),
    ) -> Result<Self, PayloadError> {
        let payload = postcard::to_allocvec(value).map_err(|_| PayloadError::Unserializable)?;
        Ok(Self::new(tag, payload))
    }

    /// Reads the payload as a `T`, which may borrow from it.
    ///
    /// # Errors
    /// [`PayloadError::WrongType`] unless the payload is exactly one `T`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, PayloadError> {
        decode(self.payload())
    }
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(payload: &'a [u8]) -> Result<T, PayloadError> {
    match postcard::take_from_bytes(payload) {
        Ok((value, [])) => Ok(value),
        _ => Err(PayloadError::WrongType { expected: core::any::type_name::<T>() }),
    }
}

/// Why a typed payload could not be written or read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PayloadError {
    /// The tag or the payload is too large for the inline event.
    DoesNotFit(Error),
    /// The value's `Serialize` failed, or it is a sequence or map of unknown length.
    Unserializable,
    /// The bytes are not one value of the type. Postcard does not describe its data, so
    /// another type of the same shape is not noticed.
    WrongType {
        /// The name of the type that was asked for.
        expected: &'static str,
    },
}

impl fmt::Display for PayloadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DoesNotFit(error) => write!(f, "{error}; use a larger `InlineEvent`"),
            Self::Unserializable => f.write_str(
                "postcard cannot serialise the value; sequences and maps must know their length, which rules out `flatten`",
            ),
            Self::WrongType { expected } => {
                write!(f, "the payload is not a `{expected}`; decode it as the type that it was encoded from")
            }
        }
    }
}

impl core::error::Error for PayloadError {}
