//! Scopes: the tree of owners, and its teardown.
//!
//! Closing marks a scope and queues it. From then on, it and everything under it count as
//! gone, while later steps release them from the leaves up.

use super::claim::Claim;
use super::{Router, ScopeId};
use crate::list::{self, Links};
use crate::slots::{Chained, Id, Link};
use crate::storage::{Blank, Place, Storage};
use crate::width::Count;
use crate::{Deferred, Ended, Error, Instant, Label, Quota, Tagged};

/// Bounds every walk towards the root.
const DEPTH_MAX: usize = 32;

pub(super) struct Scope {
    /// Zero while the slot is vacant.
    pub(super) serial: u64,
    /// The earliest of its own deadline and those around it. It caps its listeners' deadlines.
    pub(super) deadline: Instant,
    pub(super) label: Place<Label>,
    pub(super) parent: Link,
    children: Link,
    /// Its place among its parent's children or, once it is closed, in the closing queue.
    siblings: Links,
    pub(super) listeners: Link,
    /// Itself or the nearest scope around it that has a quota. Only those keep `used`.
    pub(super) nearest_quota: Link,
    pub(super) quota: Quota,
    pub(super) used: [Count; Quota::POOLS.len()],
    depth: u8,
    is_closed: bool,
}

impl Blank for Scope {
    const BLANK: Self = Self {
        serial: 0,
        deadline: Instant::ZERO,
        label: Place::Empty,
        parent: Link::NONE,
        children: Link::NONE,
        siblings: Links::NONE,
        listeners: Link::NONE,
        nearest_quota: Link::NONE,
        quota: Quota([0; Quota::POOLS.len()]),
        used: [0; Quota::POOLS.len()],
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
        Error::check_size("depth of nested scopes", depth.into(), DEPTH_MAX)?;
        self.check_claim(parent_link, &one_scope())?;
        let serial = self.next_serial()?.get();

        self.charge(parent_link, &one_scope());
        let id = self.scopes.insert(Scope {
            serial,
            deadline,
            label: Place::Full(label),
            parent: parent_link,
            nearest_quota: self.nearest_quota(parent_link).map_or(Link::NONE, Id::link),
            quota,
            depth,
            ..Scope::BLANK
        });
        if quota != Quota::UNLIMITED {
            self.scopes[id].nearest_quota = id.link();
        }
        if let Some(parent) = parent_link.get() {
            let mut children = self.scopes[parent].children;
            list::push(&mut children, &mut self.scopes, id, |scope| &mut scope.siblings);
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
        self.closing.push_back(&mut self.scopes, id);
        true
    }

    /// Why `scope` would refuse new work, if it would.
    pub fn scope_ended(&self, scope: ScopeId) -> Option<Ended> {
        self.check_scope(scope).err()
    }

    #[inline]
    pub(super) fn check_scope(&self, scope: ScopeId) -> Result<Id, Ended> {
        if let Some(reason) = self.stopped {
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
        let is_current = scope.serial != 0 && self.scopes.get(id)?.serial == scope.serial;
        (is_current && !self.is_closing(id)).then_some(id)
    }

    /// Whether a scope, or one around it, is closed and awaits teardown.
    #[inline]
    pub(super) fn is_closing(&self, id: Id) -> bool {
        !self.closing.is_empty()
            && core::iter::successors(Some(id), |&id| self.scopes[id].parent.get())
                .any(|id| self.scopes[id].is_closed)
    }

    /// Releases one listener, or one empty scope, of those that are closed.
    pub(super) fn tear_down_one(&mut self, deferred: &mut Deferred<E>) -> usize {
        let Some(id) = self.closing.front() else {
            return 1;
        };
        if let Some(child) = self.scopes[id].children.get() {
            self.detach(child);
            self.closing.push_front(&mut self.scopes, child);
        } else if let Some(listener) = self.scopes[id].listeners.get() {
            let (waker, cost) = self.release(listener);
            deferred.wake(waker);
            return cost;
        } else {
            self.closing.pop_front(&mut self.scopes);
            self.refund(self.scopes[id].parent, &one_scope());
            self.scopes[id].serial = 0;
            self.scopes[id].label = Place::Empty;
            self.scopes.remove(id);
        }
        1
    }

    fn detach(&mut self, id: Id) {
        self.scopes[id].is_closed = true;
        if let Some(parent) = self.scopes[id].parent.get() {
            let mut children = self.scopes[parent].children;
            list::unlink(&mut children, &mut self.scopes, id, |scope| &mut scope.siblings);
            self.scopes[parent].children = children;
        }
    }
}
