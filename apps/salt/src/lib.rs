//! SaltStack's event format. Nothing else in tagbus knows its bytes.
//!
//! A [`Decoder`] turns a byte stream into [`Event`]s, and [`encode`] does the reverse. An
//! event's [`Data`] stays as the msgpack that it came in, until [`Data::value`] is asked for.
//! With the `client` feature, the `client` module attaches a bus to a running master, fires events
//! and runs jobs.
//!
//! ```
//! use bytes::BytesMut;
//! use tagbus_salt::{Decoder, Framing, encode, json};
//!
//! let sent = json::parse_event(br#"{"tag": "app/deploy", "data": {"version": 7}}"#)?;
//! let mut wire = BytesMut::new();
//! encode(&sent, Framing::Prefixed, &mut wire)?;
//!
//! let event = Decoder::default().decode(&mut wire)?.expect("a whole frame");
//! let version = event.payload().value()?.get("version").and_then(|version| version.as_i64());
//! assert_eq!((event.tag(), version), ("app/deploy", Some(7)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_debug_implementations, clippy::missing_errors_doc, clippy::missing_panics_doc)]

mod acl;
mod arguments;
#[cfg(feature = "client")]
pub mod client;
mod config;
mod data;
mod decoder;
mod frame;
#[doc(hidden)]
pub mod internal;
mod job;
pub mod json;
mod loss;
mod matching;
mod msgpack;
mod native;
mod origin;
mod release;
mod stamp;
mod tag;
mod traffic;
mod yaml;

pub use config::ConfigError;
pub use data::{Data, DataError, Event, Value};
pub use decoder::{Decoder, FrameError};
pub use frame::{EncodeError, FrameProblem, Framing, encode};
pub use job::{JobError, Names, Summary};
pub use matching::{MatchType, TagPattern, UnknownMatchType};
