//! The commonest calls, tried in one hold of the lock with no steps and no retries.
//!
//! Each gives up at anything out of the ordinary, and its caller then goes through `locking`, which
//! has the errors too. Without `alloc` that is the only way, since flash counts for more than time.

use core::task::{Poll, Waker};

use super::handle::Bus;
use super::host::Host;
use super::locking::RouterOf;
use crate::arena::Budget;
use crate::router::{Aim, Deferred, Goal, Parking, Read};
use crate::types::Position;

impl<H: Host> Bus<H> {
    /// One attempt at publishing directly. `publish` returns whether it has left any work, or `None`
    /// if it has not published, and this returns the position of the newest event.
    #[inline]
    pub(super) fn try_publishing(
        &self,
        publish: impl FnOnce(&mut RouterOf<H>, &mut Deferred<H::Event>, &mut Budget) -> Option<bool>,
    ) -> Option<Position> {
        if !cfg!(feature = "alloc") {
            return None;
        }
        let mut deferred = Deferred::new();
        let outcome = self.host.lock(
            #[inline(always)]
            |state| {
                let discarded = state.router.goal().discarded;
                state.has_stepped = true;
                (state.router.allows_direct_delivery() && !state.reentry.is_too_deep())
                    .then_some(())?;
                let budget = &mut Budget::new(state.router.limits().step_budget);
                let has_left_work = publish(&mut state.router, &mut deferred, budget)?;
                Some((state.router.position(), has_left_work.then_some(discarded)))
            },
        );
        deferred.run_inline();
        let (position, unfinished) = outcome?;
        if let Some(discarded) = unfinished {
            self.catch_up(Goal { aim: Aim::Delivered(position.sequence), discarded });
        }
        Some(position)
    }

    /// One attempt at a read, which causes no work but small chores.
    #[inline(always)]
    pub(super) fn try_reading(
        &self,
        waker: Option<&Waker>,
        read: impl FnOnce(&mut RouterOf<H>, Parking<'_>) -> Read,
    ) -> Poll<Read> {
        if !cfg!(feature = "alloc") {
            return Poll::Ready(Read::Other);
        }
        let mut replaced = None;
        let (read, has_chores) = self.host.lock(
            #[inline(always)]
            |state| {
                let read = read(&mut state.router, (waker, &mut replaced));
                (read, read == Read::Taken && state.router.has_chores_of_readers())
            },
        );
        if has_chores {
            self.catch_up(Goal::NOTHING);
        }
        if read == Read::Parked { Poll::Pending } else { Poll::Ready(read) }
    }

    /// One attempt at a call that causes no work, unless it is to wake the driver for a deadline.
    #[inline]
    pub(super) fn try_adding<R>(
        &self,
        add: impl FnOnce(&mut RouterOf<H>) -> Option<R>,
    ) -> Option<R> {
        let (added, needs_driver) = self.host.lock(
            #[inline(always)]
            |state| (add(&mut state.router), state.needs_driver()),
        );
        if needs_driver {
            self.catch_up(Goal::NOTHING);
        }
        added
    }
}
