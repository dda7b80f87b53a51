//! The reference-counted event of hosts.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use super::tagged::Tagged;
use super::weigh::Weigh;
use crate::types::cause::{Cause, Caused};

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
    head: Head,
    weight: usize,
    payload: T,
}

/// It is no larger than the tag alone, so only a reaction pays for having a cause.
#[derive(Clone)]
enum Head {
    Tag(String),
    Reaction(Box<(String, Cause)>),
}

const _: () = assert!(size_of::<Head>() == size_of::<String>());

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
        Self(Arc::new(Inner { head: Head::Tag(tag), weight, payload }))
    }

    /// The tag.
    pub fn tag(&self) -> &str {
        match &self.0.head {
            Head::Tag(tag) => tag,
            Head::Reaction(reaction) => &reaction.0,
        }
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
        Event::tag(self)
    }

    fn weight(&self) -> usize {
        self.0.weight
    }
}

impl<T: Clone> Caused for Event<T> {
    fn cause(&self) -> Option<Cause> {
        match &self.0.head {
            Head::Tag(_) => None,
            Head::Reaction(reaction) => Some(reaction.1),
        }
    }

    fn set_cause(&mut self, cause: Cause) {
        let inner = Arc::make_mut(&mut self.0);
        match &mut inner.head {
            Head::Reaction(reaction) => reaction.1 = cause,
            Head::Tag(tag) => {
                inner.head = Head::Reaction(Box::new((core::mem::take(tag), cause)));
                inner.weight = inner.weight.saturating_add(size_of::<(String, Cause)>());
            }
        }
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
