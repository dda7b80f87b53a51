//! What the handles of waits, subscriptions, timers and held publishers have in common.

use core::fmt;
use core::task::{Poll, Waker};

use super::locking::RouterOf;
use super::{Bus, Host};
use crate::router::{KeyKind, RawKey};
use crate::{Deadline, Key};

/// Owns a listener's slot, and frees it when dropped.
pub(crate) struct Listening<H: Host, K: Key> {
    pub(crate) bus: Bus<H>,
    /// `None` once the slot has been given back.
    pub(crate) key: Option<K>,
}

impl<H: Host, K: Key> Listening<H, K> {
    #[inline]
    pub(super) fn new(bus: &Bus<H>, key: Option<K>) -> Self {
        Self { bus: bus.clone(), key }
    }

    /// Looks at the listener, and leaves `waker` in the same hold if there is nothing to see.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn poll<T>(
        &self,
        waker: Option<&Waker>,
        mut look: impl FnMut(&mut RouterOf<H>, K) -> Poll<T>,
    ) -> Poll<T> {
        let Some(key) = self.key else {
            return Poll::Pending;
        };
        let (mut poll, mut replaced) = (Poll::Pending, None);
        let has_chores = self.bus.host.lock(
            #[cfg_attr(feature = "alloc", inline(always))]
            |state| {
                poll = look(&mut state.router, key);
                if let (Poll::Pending, Some(waker)) = (&poll, waker) {
                    replaced = state.router.set_waker(key, waker);
                }
                // Finding nothing changes nothing, and few other looks leave any work.
                poll.is_ready() && state.router.has_chores()
            },
        );
        if has_chores {
            self.bus.do_chores();
        }
        drop(replaced);
        poll
    }

    /// Gives the slot back, unless that has been done.
    #[inline]
    pub(crate) fn release(&mut self) {
        if let Some(key) = self.key.take() {
            self.bus.cancel(key.raw(), K::KIND);
        }
    }

    pub(super) fn set_deadline(&self, deadline: Deadline) -> bool {
        let Some(key) = self.key else {
            return false;
        };
        let mut is_past = false;
        let moved = self.bus.after_earlier_events(|router| {
            let deadline = Bus::<H>::resolve(deadline, router.now());
            is_past = deadline <= router.now();
            Ok(router.set_deadline_now(key, deadline))
        });
        if is_past {
            self.bus.run_due();
        }
        moved == Ok(true)
    }
}

impl<H: Host> Bus<H> {
    #[cold]
    fn do_chores(&self) {
        self.run(|_| ());
    }

    #[inline(never)]
    fn cancel(&self, key: RawKey, kind: KeyKind) {
        let _waker = self.run(|router| router.cancel_raw(key, kind).ok().flatten());
    }
}

impl<H: Host, K: Key> Drop for Listening<H, K> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

/// Nothing points into a handle, so it may move however it is pinned.
impl<H: Host, K: Key> Unpin for Listening<H, K> {}

impl<H: Host, K: Key + fmt::Debug> fmt::Debug for Listening<H, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key.fmt(f)
    }
}
