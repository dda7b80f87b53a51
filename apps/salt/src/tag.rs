//! Which tags may be published. Every way onto a bus asks here.

use crate::frame::{EncodeError, check_tag};
use crate::loss;

/// Salt's publisher keeps the events whose tags start with this from its readers.
const CLUSTER_PREFIX: &str = "cluster/peer";

/// Why a tag may not be published.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TagError {
    /// A frame cannot carry it.
    #[error(transparent)]
    Frame(EncodeError),
    /// No bus would take it.
    #[error("the tag is longer than the limit of {} bytes", u16::MAX)]
    TooLong,
    /// It is for a master's cluster.
    #[error("tags under {CLUSTER_PREFIX} are kept from readers; choose another")]
    Cluster,
    /// It would pass for a loss.
    #[error("{} is how the bus tells its readers of a gap; choose another tag", loss::TAG)]
    Loss,
}

/// Checks a tag that a client, a rule, a device or another site wants to publish.
///
/// # Errors
/// If readers would not get it, or would take it for the bus's own word.
pub fn check_publishable(tag: &str) -> Result<(), TagError> {
    check_tag(tag).map_err(TagError::Frame)?;
    match tag {
        loss::TAG => Err(TagError::Loss),
        _ if tag.len() > u16::MAX.into() => Err(TagError::TooLong),
        _ if tag.starts_with(CLUSTER_PREFIX) => Err(TagError::Cluster),
        _ => Ok(()),
    }
}
