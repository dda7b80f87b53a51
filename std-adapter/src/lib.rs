//! tagbus for threads, and for any async executor.
//!
//! A [`Bus`] here has a mutex, the monotonic clock and one timer thread. Every future can be
//! awaited on any executor, or waited for on the spot with [`block`](Block::block).
//!
//! ```
//! use std::time::Duration;
//! use tagbus_std::{Block, Bus, Event, Limits};
//!
//! let bus = Bus::new(Limits::default());
//! let done = bus.wait("backup/done", Duration::from_secs(5))?;
//!
//! let worker = bus.clone();
//! std::thread::spawn(move || worker.publish(Event::new("backup/done", 42)));
//!
//! assert_eq!(*done.block()?.payload(), 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! All of [`tagbus_core`] is re-exported, so this is the only dependency that a program needs.

#![warn(missing_debug_implementations, clippy::missing_errors_doc, clippy::missing_panics_doc)]

mod block;
mod signal;
pub mod simulated;
mod system;
mod threaded;

pub use block::{Block, BlockingIter};
pub use tagbus_core::*;
pub use threaded::{StartError, Threaded};

tagbus_core::__host_aliases!(Threaded);
