//! How the naive router changes a scope that is in use.

use tagbus_core::{Ended, Error, Instant};

use crate::naive::{Kind, Naive};

impl Naive {
    pub fn change_scope(
        &mut self,
        root: usize,
        deadline: Instant,
        drains: bool,
    ) -> Result<(), Error> {
        self.scope_ended(root).map_or(Ok(()), Err)?;
        let is_draining = drains || self.scopes[root].is_draining;
        let own = &mut self.scopes[root].own_deadline;
        *own = if is_draining { deadline.min(*own) } else { deadline };
        // A scope comes after the one around it.
        for scope in Vec::from_iter((0..self.scopes.len()).filter(|&it| self.is_within(it, root))) {
            let cap =
                self.scopes[scope].parent.map_or(Instant::NEVER, |it| self.scopes[it].deadline);
            // One whose deadline has been lifted since an earlier drain ends now.
            let drains = drains || self.scopes[scope].is_draining;
            for listener in
                self.listeners.iter_mut().flatten().filter(|it| drains && it.scope == scope)
            {
                if matches!(listener.kind, Kind::Subscription(_))
                    && listener.deadline == Instant::NEVER
                {
                    listener.ended.get_or_insert(Ended::Drained);
                }
            }
            let scope = &mut self.scopes[scope];
            scope.deadline = scope.own_deadline.min(cap);
            scope.is_draining |= drains;
        }
        self.expire();
        Ok(())
    }

    /// Closes the detached scopes that have nothing left in them.
    pub fn free_abandoned(&mut self) {
        for scope in (0..self.scopes.len()).rev() {
            let has_listener = self.listeners.iter().flatten().any(|it| it.scope == scope);
            let has_child = self.scopes.iter().any(|it| it.is_open && it.parent == Some(scope));
            if self.scopes[scope].is_detached && !has_listener && !has_child {
                self.scopes[scope].is_open = false;
            }
        }
    }
}
