//! SaltStack's event format. Nothing else in tagbus knows its bytes.
//!
//! A [`Decoder`] turns a byte stream into [`Event`]s, and [`encode`] does the reverse. An
//! event's [`Data`] stays as the msgpack that it came in, until [`Data::value`] is asked for.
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

mod data;
mod decoder;
mod frame;
mod job;
pub mod json;
mod matching;
mod stamp;
mod token;

pub use data::{DEPTH_MAX, Data, DataError, Value};
pub use decoder::{Decoder, FRAME_LEN_DEFAULT, FrameError};
pub use frame::{EncodeError, FrameProblem, Framing, encode, has_frame};
pub use job::{JobData, JobTag};
pub use matching::{MatchType, TagPattern, UnknownMatchType};

/// A Salt event, ready to be published on a bus.
pub type Event = tagbus_core::Event<Data>;
