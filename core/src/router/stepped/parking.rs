//! A reader that finds nothing leaves its waker, under the same hold of the lock.

use core::task::Waker;

use super::state::Stepped;
use crate::arena::{Id, Storage};
use crate::types::Tagged;

/// The waker to leave, if any, and a place for one that it replaces, to be dropped outside the lock.
pub(crate) type Parking<'a> = (Option<&'a Waker>, &'a mut Option<Waker>);

/// What has come of a read that deals only with the common cases.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Read {
    Taken,
    Parked,
    /// A gap, history or the end. Nothing has changed.
    Other,
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    #[inline(always)]
    pub(super) fn park(&mut self, id: Id, (waker, replaced): Parking<'_>) -> Read {
        if let Some(waker) = waker {
            *replaced = self.replace_waker(id, waker);
        }
        Read::Parked
    }
}
