//! What a caller has to see done before it returns.

use super::key::ScopeId;
use crate::types::sizes::Count;

/// What a caller has to see done, beside the chores.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    pub(crate) aim: Aim,
    /// Discarded entries up to this many are someone else's to free.
    pub(crate) discarded: Count,
}

#[derive(Clone, Copy)]
pub(crate) enum Aim {
    Nothing,
    /// The events up to this sequence number are delivered. Later ones have their own publishers.
    Delivered(u64),
    TornDown(ScopeId),
    /// Whatever has made a call [`Error::Busy`] is done. Undelivered events are the usual cause.
    Unblocked,
    Everything,
}

impl Goal {
    pub(crate) const EVERYTHING: Self = Self { aim: Aim::Everything, discarded: 0 };
    pub(crate) const NOTHING: Self = Self { aim: Aim::Nothing, discarded: Count::MAX };
}
