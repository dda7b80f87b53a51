//! What the handles of waits, subscriptions, timers and reservations have in common.

use core::fmt;
use core::task::{Poll, Waker};

use super::handle::Bus;
use super::host::Host;
use super::locking::RouterOf;
use super::ticked::Ticked;
use super::trace::trace;
use crate::arena::Arenas;
use crate::router::{Aim, Goal, Key, KeyKind, RawKey, Received};
use crate::types::{Deadline, Error, Instant};

/// What a look at a listener finds.
pub(super) trait Finding {
    const NOTHING: Self;

    fn is_nothing(&self) -> bool;
}

impl<T> Finding for Poll<T> {
    const NOTHING: Self = Self::Pending;

    fn is_nothing(&self) -> bool {
        self.is_pending()
    }
}

impl<E> Finding for Received<E> {
    const NOTHING: Self = Self::Empty;

    fn is_nothing(&self) -> bool {
        matches!(self, Self::Empty)
    }
}

/// Owns a listener's slot, and frees it when dropped.
pub(super) struct Listening<H: Host, K: Key> {
    pub(super) bus: Bus<H>,
    /// `None` once the slot has been given back.
    pub(super) key: Option<K>,
}

impl<H: Host, K: Key> Listening<H, K> {
    #[inline]
    pub(super) fn new(bus: &Bus<H>, key: Option<K>) -> Self {
        Self { bus: bus.clone(), key }
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn poll<T: Finding>(
        &self,
        waker: Option<&Waker>,
        look: impl FnOnce(&mut RouterOf<H>, K) -> T,
    ) -> T {
        match self.key {
            Some(key) => self.bus.poll(key, waker, look),
            None => T::NOTHING,
        }
    }

    /// Gives the slot back, unless that has been done.
    #[inline]
    pub(super) fn release(&mut self) {
        if let Some(key) = self.key.take() {
            self.bus.release(key);
        }
    }

    pub(super) fn set_deadline(&self, deadline: Deadline) -> bool {
        let Some(key) = self.key else {
            return false;
        };
        let moved = self.bus.after_earlier_events(|router, deferred| {
            Ok(router.set_deadline_now(key, Bus::<H>::resolve(deadline, router.now()), deferred))
        });
        moved == Ok(true)
    }
}

impl<H: Host> Bus<H> {
    /// Looks at a listener. If there is nothing to see, it leaves `waker` before it releases the
    /// lock, so that no news can come in between.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn poll<K: Key, T: Finding>(
        &self,
        key: K,
        waker: Option<&Waker>,
        look: impl FnOnce(&mut RouterOf<H>, K) -> T,
    ) -> T {
        let (mut replaced, mut unfinished) = (None, None);
        let found = self.host.lock(
            #[cfg_attr(feature = "alloc", inline(always))]
            |state| {
                let goal = state.router.goal();
                let found = look(&mut state.router, key);
                if found.is_nothing() {
                    replaced = waker.and_then(|waker| state.router.set_waker(key, waker));
                } else if H::Storage::PARTS.flat || !state.router.has_reached(goal) {
                    unfinished = Some(goal.discarded);
                }
                found
            },
        );
        if let Some(discarded) = unfinished {
            self.catch_up(Goal { aim: Aim::Nothing, discarded });
        }
        found
    }

    /// Starts a listener, or arms one anew. If its deadline has passed, it has ended on return.
    #[inline]
    pub(super) fn register<K: Key>(
        &self,
        deadline: Ticked,
        mut add: impl FnMut(&mut RouterOf<H>, Instant) -> Result<K, Error>,
    ) -> Result<K, Error> {
        let now = self.host.now();
        let registered = self.retry(|router, deferred| {
            let deadline = Self::start_clock(router, now, deadline);
            let key = add(router, deadline)?;
            if let Some(router) = router.stepped() {
                router.expire_at_once(key.raw(), deadline, deferred);
            }
            Ok(key)
        });
        if let Err(_error @ (Error::Full { .. } | Error::OverQuota { .. })) = registered {
            trace!(warn, error = %_error, "a listener was refused");
        }
        registered
    }

    /// Tells the router the time, and returns the instant of a deadline that counts from then.
    #[cfg_attr(feature = "alloc", inline)]
    #[cfg_attr(not(feature = "alloc"), inline(never))]
    pub(super) fn start_clock(router: &mut RouterOf<H>, now: Instant, deadline: Ticked) -> Instant {
        router.advance(now);
        deadline.counted_from(router.now())
    }

    #[inline]
    pub(super) fn release<K: Key>(&self, key: K) {
        self.cancel(key.raw(), K::KIND);
    }

    /// There is one copy of this for all kinds of key.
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

/// What every call that never waits returns.
#[inline]
pub(super) fn ready_now<T, E>(poll: Poll<Result<T, E>>) -> Result<Option<T>, E> {
    match poll {
        Poll::Ready(outcome) => outcome.map(Some),
        Poll::Pending => Ok(None),
    }
}
