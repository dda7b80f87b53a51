//! Names for slots: an index, and the serial number of its occupant.
//!
//! Serials are never reused, so a key never comes back to life. A key from another router may
//! happen to name something of its own kind here, but cannot cause a panic or break a list.

use core::num::NonZeroU64;

use crate::arena::{Id, Serial};
use crate::types::Error;
use crate::types::sizes::Count;

/// Counts on from the `last` serial. At a billion a second, the numbers last 584 years; after that
/// they are refused, and never wrap.
#[inline]
pub(super) fn next_serial(last: &mut u64) -> Result<NonZeroU64, Error> {
    let serial = NonZeroU64::new(last.wrapping_add(1)).ok_or(Error::Exhausted)?;
    *last = serial.get();
    Ok(serial)
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RawKey {
    pub(super) id: Id,
    pub(super) serial: NonZeroU64,
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    Wait,
    Subscription,
    Timer,
    Ticket,
    Reservation,
}

pub(crate) mod sealed {
    use crate::router::key::{KeyKind, RawKey};

    pub trait Sealed: Copy {
        const KIND: KeyKind;
        fn raw(self) -> RawKey;
    }
}

/// The key of a listener: a [`WaitKey`], [`SubscriptionKey`] or [`TimerKey`].
pub trait Key: sealed::Sealed {}

macro_rules! key {
    ($(#[$doc:meta])* $vis:vis $name:ident, $kind:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $vis struct $name(pub(super) RawKey);

        impl Key for $name {}

        impl sealed::Sealed for $name {
            const KIND: KeyKind = KeyKind::$kind;

            #[inline]
            fn raw(self) -> RawKey {
                self.0
            }
        }
    };
}

key! {
    /// Names a wait in a [`Router`](crate::raw::Router).
    pub WaitKey, Wait
}
key! {
    /// Names a subscription in a [`Router`](crate::raw::Router).
    pub SubscriptionKey, Subscription
}
key! {
    /// Names a timer in a [`Router`](crate::raw::Router).
    pub TimerKey, Timer
}
key! {
    /// Names a sender's place in a line.
    pub(crate) TicketKey, Ticket
}
key! {
    /// Names a reservation.
    pub(crate) ReservationKey, Reservation
}

impl WaitKey {
    /// A number that no other scope or listener of its router has had.
    #[inline]
    pub(crate) fn serial(self) -> u64 {
        self.0.serial.get()
    }
}

/// Names a scope, for as long as it is open. Older scopes sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ScopeId {
    pub(super) serial: u64,
    slot: u32,
}

impl ScopeId {
    /// No scope has the serial 0.
    pub(crate) const NOWHERE: Self = Self { serial: 0, slot: 0 };

    #[allow(clippy::useless_conversion, reason = "`Count` is narrower without `alloc`")]
    pub(super) fn new(id: Id, serial: u64) -> Self {
        Self { serial, slot: id.0.into() }
    }

    /// An id from outside may be out of range. Its serial then matches nothing.
    #[inline]
    pub(super) fn id(self) -> Id {
        Id(self.slot as Count)
    }
}

/// Names a server or a call. Its endpoint is there for as long as its listener is.
#[derive(Clone, Copy)]
pub(crate) struct CallKey {
    serial: NonZeroU64,
    /// The listener, and the endpoint above it. As two words, the key stays in registers.
    ids: u64,
}

impl CallKey {
    #[inline]
    pub(super) fn new(listener: Id, serial: Serial, endpoint: Id) -> Self {
        let serial = NonZeroU64::new(serial.0).unwrap_or(NonZeroU64::MAX);
        Self { serial, ids: u64::from(endpoint.0) << 32 | u64::from(listener.0) }
    }

    #[inline]
    pub(super) fn endpoint(self) -> Id {
        Id((self.ids >> 32) as Count)
    }
}

impl Key for CallKey {}

impl sealed::Sealed for CallKey {
    const KIND: KeyKind = KeyKind::Wait;

    #[inline]
    fn raw(self) -> RawKey {
        RawKey { id: Id(self.ids as Count), serial: self.serial }
    }
}
