//! Quotas of event bytes, and the books that are kept as a watched queue grows and shrinks.
//!
//! A listener is charged for its unread events, or its reservation. A holding queue cannot refuse
//! an event, so it is charged for its whole bound from the start.

use crate::arena::{Id, Meter, Storage};
use crate::router::key::ScopeId;
use crate::router::stepped::records::listener::Role;
use crate::router::stepped::state::Stepped;
use crate::store::{Backlog, Queues, Store};
use crate::types::{Error, Pool, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    #[inline]
    pub(crate) fn has_byte_quotas(&self) -> bool {
        S::PARTS.quotas && self.meters.byte_quotas > 0
    }

    /// Of the quotas of bytes around a scope, the one with the least left: what is left, and its size.
    #[inline]
    pub(crate) fn byte_quota(&self, scope: Id) -> Option<(usize, usize)> {
        if !self.has_byte_quotas() {
            return None;
        }
        let innermost = self.accounts.at(self.account_of(scope.some()));
        core::iter::successors(innermost, |account| self.accounts.at(account.outer))
            .filter(|account| account.caps_bytes())
            .map(|it| (it.quota.0.event_bytes - it.event_bytes.used, it.quota.0.event_bytes))
            .min()
    }

    pub(super) fn check_byte_quota(&self, scope: Id, bytes: usize) -> Result<(), Error> {
        match self.byte_quota(scope) {
            Some((left, quota)) if bytes > left => {
                Err(self.busy_or(Error::OverQuota { pool: Pool::EventBytes, quota }))
            }
            _ => Ok(()),
        }
    }

    /// The bound in bytes of a new holding queue, which has asked for `bytes`.
    pub(crate) fn bytes_to_promise(&self, scope: ScopeId, bytes: usize) -> Result<usize, Error> {
        let scope = self.check_scope(scope)?;
        let bytes = match self.byte_quota(scope) {
            // What is left is not known while a teardown may add to it.
            Some(_) if bytes == usize::MAX && self.closing.is_some() => return Err(Error::Busy),
            Some((left, _)) if bytes == usize::MAX => left.max(1),
            _ => bytes,
        };
        self.check_byte_quota(scope, bytes).map(|()| bytes)
    }

    /// The weight that a listener's quotas let it take.
    pub(crate) fn bytes_left_for(&self, id: Id) -> usize {
        match (self.byte_quota(self.listeners[id].scope), self.listeners[id].role) {
            (Some(_), Role::Subscription { queue, .. })
                if self.queues.backlogs[queue].holds_publishers() =>
            {
                usize::MAX
            }
            (Some((left, _)), _) => left,
            (None, _) => usize::MAX,
        }
    }

    #[inline]
    pub(crate) fn charge_bytes(&mut self, id: Id, bytes: usize) {
        if self.has_byte_quotas() {
            self.book_bytes(id, |meter| meter.add(bytes));
        }
    }

    #[inline]
    pub(crate) fn refund_bytes(&mut self, id: Id, bytes: usize) {
        if self.has_byte_quotas() {
            self.book_bytes(id, move |meter| meter.used -= bytes);
        }
    }

    #[inline(never)]
    fn book_bytes(&mut self, id: Id, change: impl Fn(&mut Meter<usize>)) {
        let mut next = self.account_of(self.listeners[id].scope.some());
        while let Some(account) = self.accounts.at_mut(next) {
            if account.caps_bytes() {
                change(&mut account.event_bytes);
            }
            next = account.outer;
        }
    }

    /// To be called when a queue that may be watched has taken an event.
    pub(crate) fn after_growing(&mut self, queue: Id, weight: usize) {
        let backlog = &self.queues.backlogs[queue];
        if S::PARTS.pressure && backlog.holds_publishers() {
            self.review_gate(queue);
        } else {
            self.charge_bytes(backlog.owner(), weight);
        }
    }

    /// Takes events off a subscription's queue, and keeps the books.
    pub(crate) fn shrink(
        &mut self,
        queue: Id,
        change: impl FnOnce(&mut Queues<S>, &mut Store<E, S>),
    ) {
        let bytes_before = self.watched_bytes(queue);
        change(&mut self.queues, &mut self.store);
        self.after_shrinking(queue, bytes_before);
    }

    /// The weight of a queue, if it is watched.
    #[inline]
    pub(crate) fn watched_bytes(&self, queue: Id) -> Option<usize> {
        let Backlog { is_watched, bytes, .. } = self.queues.backlogs[queue];
        ((S::PARTS.pressure || S::PARTS.quotas) && is_watched).then_some(bytes)
    }

    #[inline]
    pub(crate) fn after_shrinking(&mut self, queue: Id, watched_bytes: Option<usize>) {
        let Some(bytes_before) = watched_bytes else { return };
        let backlog = &self.queues.backlogs[queue];
        if S::PARTS.pressure && backlog.holds_publishers() {
            self.review_gate(queue);
        } else {
            self.refund_bytes(backlog.owner(), bytes_before - backlog.bytes);
        }
    }
}
