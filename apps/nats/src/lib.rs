//! Joins tagbus daemons at several sites through NATS JetStream.
//!
//! Each site writes a stream of its own, and reads those of the others. Each message names the slot
//! of the stream that it is to follow, and the server refuses it anywhere else. So a stream has
//! its site's events once and in order, whatever is lost or sent again on the way, and a reader's
//! whole state is a slot.
//!
//! [`wire`] has the subjects and headers. The `Bridge` needs the feature of that name.
//!
//! This is a part of the `tagbus` command, and has no API: anything here may change.

#![doc(hidden)]

#[cfg(feature = "bridge")]
mod bridge;
mod config;
mod stats;
pub mod wire;

#[cfg(feature = "bridge")]
pub use self::bridge::{Bridge, Daemon, Home};
pub use self::config::Config;
pub use self::stats::{SiteStats, Stats};
