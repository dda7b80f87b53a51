//! Typed calls: a request goes to the one server of an endpoint, and its reply comes back.
//!
//! Neither is an event. They pass through slots that the server reserves, under the bus's own lock.

mod call;
mod endpoint;
mod server;
#[cfg(feature = "critical-section")]
mod static_slots;

pub use self::call::CallError;
#[cfg(feature = "link")]
pub(crate) use self::call::OwnedCall;
pub use self::endpoint::Endpoint;
#[cfg(feature = "link")]
pub(crate) use self::endpoint::hash_of_name;
pub use self::server::{Caller, Server};
#[cfg(feature = "critical-section")]
pub use self::static_slots::CallSlots;
