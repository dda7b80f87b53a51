//! SaltStack's event format. Nothing else in tagbus knows its bytes.
//!
//! A [`Decoder`] turns a byte stream into [`Event`]s, and [`encode`] does the reverse. An
//! event's [`Data`] stays as the msgpack that it came in, until [`Data::value`] is asked for.
//! A [`Job`] follows one job's returns. With the `client` feature, the `client` module attaches
//! a bus to a running master.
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

mod arguments;
#[cfg(feature = "client")]
pub mod client;
mod config;
mod data;
mod decoder;
mod frame;
mod job;
pub mod json;
mod matching;
pub mod native;
mod origin;
mod release;
mod stamp;
mod token;
mod traffic;
pub mod yaml;

pub use arguments::Arguments;
pub use config::{ConfigError, MasterConfig};
pub use data::{DEPTH_MAX, Data, DataError, Entries, Place, Value};
pub use decoder::{Decoder, FRAME_LEN_DEFAULT, FrameError};
pub use frame::{EncodeError, FrameProblem, Framing, check_tag, encode, encode_head, has_frame};
pub use job::{Job, JobData, JobError, JobTag, Names, Summary, Watch};
pub use matching::{MatchType, TagPattern, UnknownMatchType};
pub use origin::Origin;
pub use release::{Release, UnknownRelease};
pub use traffic::{TagCount, Traffic};

/// The socket that a master's readers connect to.
pub const PUB_SOCKET: &str = "master_event_pub.ipc";

/// The socket that its writers connect to.
pub const PULL_SOCKET: &str = "master_event_pull.ipc";

/// A publisher keeps the events whose tags start with this from its readers.
pub const CLUSTER_PREFIX: &str = "cluster/peer";

/// A Salt event, ready to be published on a bus.
pub type Event = tagbus_core::Event<Data>;
