//! Scopes: the tree of owners, and its teardown.
//!
//! Closing marks a scope and queues it. From then on, it and everything under it count as
//! gone, while later steps release them from the leaves up.

use super::claim::{Account, Claim};
use super::{Router, ScopeId};
use crate::list::{self, Links};
use crate::slots::{Chained, Id, Link, Serial};
use crate::storage::{Blank, Place, Storage};
use crate::{Deferred, Ended, Error, Instant, Label, Quantity, Quota, Tagged};

/// Bounds every walk towards the root.
const DEPTH_MAX: usize = 32;

pub(super) struct Scope {
    pub(super) serial: Serial,
    /// The earliest of its own deadline and those around it. It caps its listeners' deadlines.
    pub(super) deadline: Instant,
    pub(super) label: Place<Label>,
    pub(super) parent: Link,
    pub(super) children: Link,
    /// Its place among its parent's children or, once it is closed, in the closing queue.
    pub(super) siblings: Links,
    pub(super) listeners: Link,
    /// The account of the nearest scope that has a quota, from this one outwards.
    pub(super) account: Link,
    depth: u8,
    pub(super) is_closed: bool,
}

impl Blank for Scope {
    const BLANK: Self = Self {
        serial: Serial::VACANT,
        deadline: Instant::ZERO,
        label: Place::Empty,
        parent: Link::NONE,
        children: Link::NONE,
        siblings: Links::NONE,
        listeners: Link::NONE,
        account: Link::NONE,
        depth: 0,
        is_closed: false,
    };
}

impl Chained for Scope {
    fn next_mut(&mut self) -> &mut Link {
        &mut self.siblings.next
    }
}

fn one_scope() -> Claim {
    Claim { scopes: 1, ..Claim::default() }
}

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Opens a scope, inside `parent` if there is one. Scopes nest 32 deep.
    ///
    /// # Errors
    /// If there is no room, or the parent or the router has ended.
    pub fn open_scope(
        &mut self,
        parent: Option<ScopeId>,
        label: Label,
        quota: Quota,
        mut deadline: Instant,
    ) -> Result<ScopeId, Error> {
        self.check_running()?;
        let (mut parent_link, mut depth) = (Link::NONE, 1);
        if let Some(parent) = parent {
            let parent = self.check_scope(parent)?;
            parent_link = parent.link();
            depth += self.scopes[parent].depth;
            deadline = deadline.min(self.scopes[parent].deadline);
        }
        Error::check_size(Quantity::ScopeDepth, depth.into(), DEPTH_MAX)?;
        let has_quota = quota != Quota::UNLIMITED;
        self.check_claim(parent_link, &Claim { quotas: has_quota.into(), ..one_scope() })?;
        let serial = self.next_serial()?.get();

        self.charge(parent_link, &one_scope());
        let mut account = self.account_of(parent_link);
        if S::PARTS.quotas && has_quota {
            account =
                self.accounts.insert(Account { quota, outer: account, ..Account::BLANK }).link();
        }
        let id = self.scopes.insert(Scope {
            serial: Serial(serial),
            deadline,
            label: Place::Full(label),
            parent: parent_link,
            account,
            depth,
            ..Scope::BLANK
        });
        if let Some(parent) = parent_link.get() {
            let mut children = self.scopes[parent].children;
            list::push(&mut children, self.scopes.all_mut(), id, |scope| &mut scope.siblings);
            self.scopes[parent].children = children;
        }
        Ok(ScopeId::new(id, serial))
    }

    /// Closes a scope and those inside it. Returns whether it was open.
    ///
    /// All their keys are stale at once, and outcomes and events that were not taken are
    /// dropped. Later steps wake their tasks and reclaim the memory.
    pub fn close_scope(&mut self, scope: ScopeId) -> bool {
        let Some(id) = self.find_scope(scope) else {
            return false;
        };
        self.detach(id);
        // At the back, so that a scope inside it that was closed earlier still has a parent.
        self.scopes[id].siblings = Links::NONE;
        self.closing.push_back(self.scopes.all_mut(), id);
        true
    }

    /// Why `scope` would refuse new work, if it would.
    pub fn scope_ended(&self, scope: ScopeId) -> Option<Ended> {
        self.check_scope(scope).err()
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn check_scope(&self, scope: ScopeId) -> Result<Id, Ended> {
        if let Some(reason) = self.shutdown_reason() {
            return Err(reason);
        }
        let id = self.find_scope(scope).ok_or(Ended::Closed)?;
        if self.scopes[id].deadline <= self.now {
            return Err(Ended::ScopeTimedOut);
        }
        Ok(id)
    }

    #[inline]
    fn find_scope(&self, scope: ScopeId) -> Option<Id> {
        let id = scope.id();
        let is_current = scope.serial != 0 && self.scopes.get(id)?.serial == Serial(scope.serial);
        (is_current && !self.is_closing(id)).then_some(id)
    }

    /// Whether a scope, or one around it, is closed and awaits teardown.
    #[inline]
    pub(super) fn is_closing(&self, id: Id) -> bool {
        !self.closing.is_empty() && self.is_within_closed(id)
    }

    #[cfg_attr(feature = "alloc", cold)]
    fn is_within_closed(&self, id: Id) -> bool {
        core::iter::successors(self.scopes.get(id), |scope| self.scopes.at(scope.parent))
            .any(|scope| scope.is_closed)
    }

    /// Releases one listener, or one empty scope, of those that are closed.
    pub(super) fn tear_down_one(&mut self, deferred: &mut Deferred<E>) -> usize {
        let Some(id) = self.closing.front() else {
            return 1;
        };
        if let Some(child) = self.scopes[id].children.get() {
            self.detach(child);
            self.closing.push_front(self.scopes.all_mut(), child);
        } else if let Some(listener) = self.scopes[id].listeners.get() {
            let (waker, cost) = self.release(listener, self.listeners[listener].role);
            deferred.wake(waker);
            return cost;
        } else {
            self.closing.pop_front(self.scopes.all_mut());
            let (parent, account) = (self.scopes[id].parent, self.account_of(id.link()));
            self.refund(parent, &one_scope());
            if let Some(own) = account.get().filter(|_| account != self.account_of(parent)) {
                self.accounts.remove(own);
            }
            self.scopes[id].serial = Serial::VACANT;
            self.scopes[id].label = Place::Empty;
            self.scopes.remove(id);
        }
        1
    }

    fn detach(&mut self, id: Id) {
        self.scopes[id].is_closed = true;
        if let Some(parent) = self.scopes[id].parent.get() {
            let mut children = self.scopes[parent].children;
            list::unlink(&mut children, self.scopes.all_mut(), id, |scope| &mut scope.siblings);
            self.scopes[parent].children = children;
        }
    }
}
