//! tagbus for tokio.
//!
//! A [`Bus`] here reads tokio's clock, so it follows `tokio::time::pause`, and has one task
//! that runs all its deadlines. No wait has a task or a tokio timer of its own.
//!
//! ```
//! use std::time::Duration;
//! use tagbus_tokio::{Bus, Event, Limits, Pattern};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let bus = Bus::new(Limits::default());
//! let mut readings = bus.subscribe(Pattern::glob("sensor/*/celsius"), 100)?;
//!
//! bus.publish(Event::new("sensor/7/celsius", 21.5))?;
//!
//! assert_eq!(*readings.recv().await?.payload(), 21.5);
//! # Ok(()) }
//! ```
//!
//! The five calls to know are `publish`, `wait`, `subscribe`, `call` and `gather`, all on
//! [`Bus`](tagbus_core::Bus).
//!
//! Start the bus inside a runtime that has timers enabled; tokio panics if it has none. The bus
//! can then be used from any thread. When that runtime stops, everything on the bus ends with
//! [`Ended::DriverGone`].
//!
//! All of [`tagbus_core`] is re-exported, so this is the only dependency that a program needs.

#![warn(missing_debug_implementations, clippy::missing_errors_doc, clippy::missing_panics_doc)]

mod driver;
mod host;
#[cfg(feature = "link")]
pub mod link;

pub use driver::StartError;
pub use host::Tokio;
pub use tagbus_core::*;

tagbus_core::__host_aliases!(Tokio);
