//! What the other crates of the `tagbus` command need of Salt.
//!
//! None of this is part of the API. Those crates depend on this exact version.

pub use crate::acl::Acl;
pub use crate::arguments::Arguments;
#[cfg(feature = "client")]
pub use crate::client::{
    batch::{BatchSize, BatchStep, in_batches},
    call::{Call, Running, Started},
    connect::{attached_stats, daemon_stats, greet_daemon},
    coverage::{Coverage, Mark},
    login::{Credentials, Login},
    lowstate::Lowstate,
    order::with_options,
    outbox::Outbox,
    redact::without_credentials,
    request::publish,
    subset::for_subset,
};
pub use crate::config::{MasterConfig, MinionConfig};
pub use crate::data::{Bounded, DEPTH_MAX, Entries, Place, encode_within};
pub use crate::decoder::FRAME_LEN_DEFAULT;
pub use crate::frame::{check_tag, encode_head, has_frame};
pub use crate::job::{
    Board, BoardLimits, BoardTotals, Ending, Job, JobData, JobTag, Syndics, Tracker,
};
pub use crate::json::read::parse_plain;
pub use crate::json::write::Plain;
pub use crate::native::{PUB_SOCKET, PULL_SOCKET};
pub use crate::origin::Origin;
pub use crate::release::{Release, UnknownRelease};
#[cfg(feature = "client")]
pub use crate::stamp::new_jid;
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
