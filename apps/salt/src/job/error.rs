//! Why a job cannot be followed.

use super::tracker::{TooManyUnannounced, UNNAMED_MAX};

/// Why a job cannot be followed further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// The bus refused.
    #[error(transparent)]
    Bus(#[from] tagbus_core::Error),
    /// The roster has reached its limit.
    #[error("more than {UNNAMED_MAX} minions have returned, and none was announced")]
    TooManyUnannounced,
}

impl From<TooManyUnannounced> for JobError {
    fn from(_: TooManyUnannounced) -> Self {
        Self::TooManyUnannounced
    }
}
