//! The commonest calls, tried in one hold of the lock with no steps and no retries.
//!
//! Each gives up at anything out of the ordinary, and its caller then goes through `locking`, which
//! has the errors too. Without `alloc` that is the only way, since flash counts for more than time. A
//! flat router has no fast paths either.

use core::task::{Poll, Waker};

use super::handle::Bus;
use super::host::Host;
use super::locking::{RouterOf, SteppedOf};
use super::ticked::Ticked;
use crate::arena::Budget;
use crate::router::{Aim, Deferred, Goal, Key, Parking, Read};
use crate::types::{Instant, Position};

/// A shorter duration than this many times the clock's slack is counted exactly.
const SLACKS_MIN: u64 = 100;

impl<H: Host> Bus<H> {
    /// One attempt at publishing directly. `publish` returns whether it has left any work, or `None`
    /// if it has not published, and this returns the position of the newest event.
    #[inline]
    pub(super) fn try_publishing(
        &self,
        publish: impl FnOnce(&mut RouterOf<H>, &mut Deferred<H::Event>, &mut Budget) -> Option<bool>,
    ) -> Option<Position> {
        if !Self::HAS_FAST_PATHS {
            return None;
        }
        let mut deferred = Deferred::new();
        let outcome = self.host.lock(
            #[inline(always)]
            |state| {
                let discarded = state.router.goal().discarded;
                *state.router.has_news() = true;
                (state.router.stepped()?.allows_direct_delivery() && !state.reentry.is_too_deep())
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
        read: impl FnOnce(&mut SteppedOf<H>, Parking<'_>) -> Read,
    ) -> Poll<Read> {
        if !Self::HAS_FAST_PATHS {
            return Poll::Ready(Read::Other);
        }
        let mut replaced = None;
        let (read, has_chores) = self.host.lock(
            #[inline(always)]
            |state| {
                let router = state.router.known_stepped();
                let read = read(router, (waker, &mut replaced));
                (read, read == Read::Taken && router.has_chores_of_readers())
            },
        );
        if has_chores {
            self.catch_up(Goal::NOTHING);
        }
        if read == Read::Parked { Poll::Pending } else { Poll::Ready(read) }
    }

    /// One attempt at starting a wait or a call whose deadline is still to come. On a busy bus, a long
    /// duration may be counted from a later reading of the clock.
    #[inline(always)]
    pub(super) fn try_starting<K: Key>(
        &self,
        deadline @ Ticked { ticks, is_duration }: Ticked,
        start: impl FnOnce(&mut SteppedOf<H>, Instant) -> Option<K>,
    ) -> Option<K> {
        if !Self::HAS_FAST_PATHS {
            return None;
        }
        let slack = self.host.clock_slack();
        let may_defer = is_duration && slack > 0 && ticks / SLACKS_MIN >= slack;
        let now = if may_defer { Instant::ZERO } else { self.host.now() };
        let (key, has_left_work) = self.host.lock(
            #[inline(always)]
            |state| {
                let router = state.router.known_stepped();
                let is_deferred = may_defer && router.defer_reading(slack, || self.host.now());
                router.advance(now);
                let at = deadline.counted_from(router.now());
                let key = match at {
                    _ if at <= router.now() => None,
                    _ => start(router, if is_deferred { Instant::NEVER } else { at }),
                };
                if let (true, Some(key)) = (is_deferred, key) {
                    router.stamp_later(key, ticks);
                }
                (key, router.has_watcher_to_wake() | state.needs_driver())
            },
        );
        if has_left_work {
            self.catch_up(Goal::NOTHING);
        }
        key
    }
}
