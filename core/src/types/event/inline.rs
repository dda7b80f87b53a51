//! The event of devices, which needs no heap.

use core::fmt;

use heapless::{String, Vec};

use super::tagged::Tagged;
use crate::types::error::{Error, Quantity};

/// A tag of up to `TAG` bytes (at most 255) and a payload of up to `PAYLOAD`, held inline.
///
/// ```
/// # use tagbus_core::InlineEvent;
/// let event = InlineEvent::<24, 36>::new("button/a", &[1])?;
/// assert_eq!((event.tag(), event.payload()), ("button/a", &[1][..]));
/// assert!(size_of_val(&event) <= 64);
/// # Ok::<(), tagbus_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
// A small core copies whole words several times as fast as it does bytes.
#[repr(align(4))]
pub struct InlineEvent<const TAG: usize, const PAYLOAD: usize> {
    tag: String<TAG, u8>,
    payload: Vec<u8, PAYLOAD, u16>,
}

impl<const TAG: usize, const PAYLOAD: usize> InlineEvent<TAG, PAYLOAD> {
    /// Copies a tag and a payload into an event.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if either does not fit. Nothing is ever truncated.
    pub fn new(tag: &str, payload: &[u8]) -> Result<Self, Error> {
        let too_large = |what, size, max| Error::TooLarge { what, size, max };
        Ok(Self {
            tag: tag.try_into().map_err(|_| too_large(Quantity::TagLen, tag.len(), TAG))?,
            payload: Vec::from_slice(payload)
                .map_err(|_| too_large(Quantity::PayloadLen, payload.len(), PAYLOAD))?,
        })
    }

    /// The tag.
    pub fn tag(&self) -> &str {
        &self.tag
    }

    /// The payload.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }
}

impl<const TAG: usize, const PAYLOAD: usize> Tagged for InlineEvent<TAG, PAYLOAD> {
    fn tag(&self) -> &str {
        &self.tag
    }
}

impl<const TAG: usize, const PAYLOAD: usize> fmt::Debug for InlineEvent<TAG, PAYLOAD> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InlineEvent")
            .field("tag", &self.tag())
            .field("payload", &self.payload())
            .finish()
    }
}
