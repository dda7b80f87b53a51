//! What the other crates of the `tagbus` command need of Salt.
//!
//! None of this is part of the API, and nor are the methods that are hidden from the docs. Those
//! crates depend on this exact version.

pub use crate::arguments::Arguments;
#[cfg(feature = "client")]
pub use crate::client::{
    coverage::{Coverage, Mark},
    login::{Credentials, Login},
    lowstate::Lowstate,
    outbox::Outbox,
    redact::without_credentials,
    runner::{Call, Started},
};
pub use crate::config::MasterConfig;
pub use crate::data::{DEPTH_MAX, Entries, Place};
pub use crate::decoder::FRAME_LEN_DEFAULT;
pub use crate::frame::{check_tag, encode_head, has_frame};
pub use crate::job::{Job, JobData, JobTag, Watch};
pub use crate::json::read::parse_plain;
pub use crate::json::write::Plain;
pub use crate::origin::Origin;
pub use crate::release::{Release, UnknownRelease};
pub use crate::traffic::{TagCount, Traffic};

pub mod native {
    pub use crate::native::*;
}

pub mod yaml {
    pub use crate::yaml::*;
}

/// The socket that a master's readers connect to.
pub const PUB_SOCKET: &str = "master_event_pub.ipc";

/// The socket that its writers connect to.
pub const PULL_SOCKET: &str = "master_event_pull.ipc";

/// A publisher keeps the events whose tags start with this from its readers.
pub const CLUSTER_PREFIX: &str = "cluster/peer";
