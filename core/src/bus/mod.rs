//! The shared router, with handles that clean up after themselves and can be awaited.
//!
//! All of it is written once, over [`Host`]. Calls reach the router through `locking`, and the
//! commonest try `at_once` first.

mod at_once;
mod audience;
mod calls;
mod drain;
mod driver;
#[cfg(feature = "embassy")]
mod embassy;
mod guarded;
mod handle;
mod host;
#[cfg(feature = "link")]
mod linking;
mod listening;
#[cfg(feature = "std")]
mod lock;
mod locking;
mod peek;
mod publish;
mod request;
mod requests;
mod reservation;
mod retained;
mod scope;
mod send;
#[cfg(feature = "critical-section")]
mod static_bus;
mod subscription;
#[cfg(all(test, feature = "alloc"))]
mod tests;
mod ticked;
mod timer;
mod trace;
mod unscoped;
mod wait;
mod waiting;
mod worker;

#[cfg(feature = "critical-section")]
pub use self::calls::CallSlots;
pub use self::calls::{CallError, Caller, Endpoint, Server};
#[cfg(feature = "link")]
pub(crate) use self::calls::{OwnedCall, hash_of_name};
pub use self::driver::Drive;
#[cfg(feature = "embassy")]
pub use self::embassy::Embassy;
pub use self::handle::Bus;
pub use self::host::{BusState, Host, Launch};
#[cfg(feature = "std")]
pub use self::lock::Lock;
pub use self::peek::Peeked;
#[cfg(feature = "link")]
pub(crate) use self::request::is_early_reply;
pub use self::requests::{Requests, Response, Unexpected};
pub use self::reservation::Reservation;
pub use self::scope::Scope;
pub use self::send::Sending;
#[cfg(feature = "critical-section")]
pub use self::static_bus::{Clock, StaticBus};
pub use self::subscription::Subscription;
pub use self::timer::{Timer, Within};
pub use self::wait::Wait;
pub use self::worker::Worker;
