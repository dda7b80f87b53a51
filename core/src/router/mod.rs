//! The state machine: scopes, listeners, deadlines and the store, with no lock and no clock.
//!
//! [`Router`] is in `front`, and passes each call to the engine that its storage has. `flat` is for a
//! few dozen listeners, and does each call at once. `stepped` is for any number, and can pause
//! anywhere. The other files have what both engines use.

mod deferred;
mod demand;
mod flat;
mod front;
mod goal;
mod key;
pub(crate) mod mailbox;
#[cfg(feature = "_audit")]
mod model_calls;
mod outcome;
mod received;
mod reentry;
mod report;
mod sender;
#[cfg(feature = "link")]
mod sessions;
mod stepped;
mod unwind;

pub use self::deferred::Deferred;
pub(crate) use self::deferred::wake;
pub use self::front::Router;
pub(crate) use self::goal::{Aim, Goal};
pub(crate) use self::key::{CallKey, KeyKind, RawKey, ReservationKey};
pub use self::key::{Key, ScopeId, SubscriptionKey, TimerKey, WaitKey};
pub use self::received::Received;
pub(crate) use self::reentry::Reentry;
#[cfg(all(test, feature = "std"))]
pub(crate) use self::reentry::descend;
pub use self::report::{Gauge, Occupant, OccupantCursor, OccupantKind};
pub(crate) use self::sender::{Ask, Patience, Sender};
#[cfg(feature = "link")]
pub(crate) use self::sessions::EARLY_SERIAL_BITS;
#[cfg(feature = "link")]
pub(crate) use self::stepped::RetainedEvent;
pub(crate) use self::stepped::{Aftermath, Handover, Incoming, Parking, Read, Signature, Stepped};
pub(crate) use self::unwind::catch_panic;
