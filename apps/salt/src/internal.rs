//! What the other crates of the `tagbus` command need of Salt.
//!
//! None of this is part of the API, and nor are the methods that are hidden from the docs. Those
//! crates depend on this exact version.

pub use crate::acl::Acl;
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
pub use crate::job::{
    Board, BoardLimits, BoardTotals, Ending, Job, JobData, JobTag, Syndics, Tracker,
};
pub use crate::json::read::parse_plain;
pub use crate::json::write::Plain;
pub use crate::origin::Origin;
pub use crate::release::{Release, UnknownRelease};
pub use crate::tag::{TagError, check_publishable};
pub use crate::traffic::{TagCount, Traffic};

pub mod loss {
    pub use crate::loss::*;
}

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
