//! Waiting for a change in who listens for a tag.
//!
//! A watcher keeps only its tag's hash. It is woken whenever a pattern that may match comes or goes,
//! and its owner then asks again. An exact pattern stirs one line of watchers, and any other all.

use core::task::Poll;

use super::records::listener::{Purpose, Role};
use super::state::Stepped;
use crate::arena::{Id, Storage};
use crate::router::deferred::Deferred;
use crate::router::key::{ScopeId, WaitKey};
use crate::router::outcome::State;
use crate::types::sizes::{Count, WATCHER_LINES};
use crate::types::{Ended, Error, Instant, Pool, Tagged};

/// A longer line is stirred without a look at whose it is.
const SEARCHED_MAX: usize = 32;

fn line_of(hash: Count) -> usize {
    usize::from(hash as u8).checked_rem(WATCHER_LINES).unwrap_or(0)
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    pub(crate) fn watch(
        &mut self,
        scope: ScopeId,
        tag: &str,
        deadline: Instant,
    ) -> Result<WaitKey, Error> {
        if !S::PARTS.pressure {
            return Err(self.full(Pool::HoldingPatterns));
        }
        let hash = self.index.hash_of_tag(tag);
        let key = self.join_as_waiter(scope, (Purpose::Watcher, hash), deadline)?;
        let watchers = &mut self.watchers.as_mut()[0];
        watchers.lines[line_of(hash)].append(self.listeners.all_mut(), key.0.id);
        watchers.occupied |= 1 << line_of(hash);
        Ok(key)
    }

    /// Whether a watcher has been stirred, or why it never will be.
    pub(crate) fn is_stirred(&self, key: WaitKey) -> Poll<Result<(), Ended>> {
        match self.find(key).map_or(State::ended(Ended::Closed), |id| self.listeners[id].state) {
            State::OPEN => Poll::Pending,
            state => Poll::Ready(state.reason().map_or(Ok(()), Err)),
        }
    }

    /// For a watcher that is ending.
    #[cold]
    pub(super) fn stop_watching(&mut self, id: Id, hash: Count) {
        let [watchers] = self.watchers.as_mut() else { return };
        if watchers.stirred.first == id.some() {
            return watchers.stirred.remove(self.listeners.all_mut(), id);
        }
        let line = &mut watchers.lines[line_of(hash)];
        line.remove(self.listeners.all_mut(), id);
        if !line.first.is_some() {
            watchers.occupied &= !(1 << line_of(hash));
        }
    }

    /// To be called when a pattern has been filed, or is about to be unfiled.
    #[inline]
    pub(super) fn tell_watchers(&mut self, pattern: Id) {
        if self.watchers.as_ref().first().is_some_and(|it| it.occupied != 0) {
            self.stir(pattern);
        }
    }

    #[cold]
    fn stir(&mut self, pattern: Id) {
        let mut lines = match self.index.hash_of_exact(pattern) {
            Some(hash) => u64::from(self.may_be_watched(hash)) << line_of(hash),
            None => u64::MAX,
        };
        let [watchers] = self.watchers.as_mut() else { return };
        lines &= watchers.occupied;
        watchers.occupied &= !lines;
        while lines != 0 {
            if let Some(first) = watchers.lines[lines.trailing_zeros() as usize].first.take() {
                watchers.stirred.append(self.listeners.all_mut(), first);
            }
            lines &= lines - 1;
        }
    }

    fn may_be_watched(&self, hash: Count) -> bool {
        let first = self.watchers.as_ref()[0].lines[line_of(hash)].first;
        let mut next = first;
        for _ in 0..SEARCHED_MAX {
            match self.listeners.at(next).map(|listener| listener.role) {
                Some(Role::Waiter { note, .. }) if note == hash => break,
                Some(Role::Waiter { next: after, .. }) if after.some() != first => {
                    next = after.some()
                }
                _ => return false,
            }
        }
        true
    }

    #[inline]
    pub(crate) fn has_watcher_to_wake(&self) -> bool {
        self.watchers.as_ref().first().is_some_and(|it| it.stirred.first.is_some())
    }

    /// The chore for [`Self::has_watcher_to_wake`].
    pub(super) fn wake_a_watcher(&mut self, deferred: &mut Deferred<E>) {
        if let Some(id) = self.watchers.as_ref().first().and_then(|it| it.stirred.first.get()) {
            self.end_and_wake(id, State::SERVED, deferred);
        }
    }
}
