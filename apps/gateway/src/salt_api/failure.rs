//! Why a command has no result.

use tagbus_salt::client::Error;

use crate::refusal::Refusal;

pub(super) enum Failure {
    Salt(Error),
    Refusal(Refusal),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Salt(error)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refusal(refusal)
    }
}

impl From<tagbus_tokio::Error> for Failure {
    fn from(error: tagbus_tokio::Error) -> Self {
        Self::Refusal(error.into())
    }
}
