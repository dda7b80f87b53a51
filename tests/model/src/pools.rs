//! What the naive router uses of each pool, counted afresh every time.

use std::collections::BTreeMap;

use tagbus_core::{Error, Limits, Overflow, Pool};

use crate::naive::{Backlog, Kind, Listener, Naive};

pub const CHUNK_LEN: usize = Limits::SMALL.pattern_bytes(1).capacity(Pool::PatternBytes);

/// The pools that a new scope, listener or pattern draws on, in the order that they are checked.
pub const CLAIMED: [Pool; 11] = [
    Pool::Scopes,
    Pool::Quotas,
    Pool::Waits,
    Pool::Subscriptions,
    Pool::Timers,
    Pool::Patterns,
    Pool::PatternBytes,
    Pool::Filters,
    Pool::UnanchoredPatterns,
    Pool::HoldingPatterns,
    Pool::HoldingEntries,
];

impl Naive {
    pub fn used(&self, pool: Pool) -> usize {
        self.used_within(pool, None)
    }

    /// Makes a change that uses up `serials`, unless it would pass a quota or a capacity.
    pub fn if_it_fits(
        &mut self,
        owner: Option<usize>,
        serials: u64,
        change: impl FnOnce(&mut Self),
    ) -> Result<(), Error> {
        let mut grown = self.clone();
        change(&mut grown);
        for scope in std::iter::successors(owner, |&scope| self.scopes[scope].parent) {
            for (&pool, &quota) in Pool::ALL.iter().zip(self.scopes[scope].caps.iter().flatten()) {
                if grown.used_within(pool, Some(scope)) > quota {
                    return Err(Error::OverQuota { pool, quota });
                }
            }
        }
        if let Some(&pool) =
            CLAIMED.iter().find(|&&pool| grown.used(pool) > self.limits.capacity(pool))
        {
            return Err(Error::Full { pool, capacity: self.limits.capacity(pool) });
        }
        grown.serial = self.serial.checked_add(serials).ok_or(Error::Exhausted)?;
        *self = grown;
        Ok(())
    }

    /// Of the quotas of bytes around a scope, the one with the least left: what is left, and its size.
    pub fn byte_quota(&self, scope: usize) -> Option<(usize, usize)> {
        let used = |outer| -> usize {
            let inside =
                self.listeners.iter().flatten().filter(|it| self.is_within(it.scope, outer));
            inside.map(charge_of).sum()
        };
        std::iter::successors(Some(scope), |&scope| self.scopes[scope].parent)
            .filter_map(|scope| self.scopes[scope].byte_cap.map(|cap| (cap - used(scope), cap)))
            .min()
    }

    pub fn check_byte_quota(&self, scope: usize, bytes: usize) -> Result<(), Error> {
        match self.byte_quota(scope) {
            Some((left, quota)) if bytes > left => {
                Err(Error::OverQuota { pool: Pool::EventBytes, quota })
            }
            _ => Ok(()),
        }
    }

    fn used_within(&self, pool: Pool, outer: Option<usize>) -> usize {
        let is_inside = |scope| outer.is_none_or(|outer| self.is_within(scope, outer));
        let scopes = (0..self.scopes.len()).filter(|&scope| {
            self.scopes[scope].is_open && is_inside(scope) && Some(scope) != outer
        });
        let listeners =
            self.listeners.iter().flatten().filter(|listener| is_inside(listener.scope));
        let wants = listeners.clone().flat_map(|listener| &listener.wants);
        let backlogs = listeners.clone().filter_map(backlog_of);
        let holds = |backlog: &&Backlog| backlog.overflow == Overflow::Hold;
        let stored = || -> BTreeMap<_, _> {
            let waited = listeners.clone().filter_map(|it| {
                if let Kind::Wait(note) = &it.kind { note.as_ref() } else { None }
            });
            let notes = backlogs
                .clone()
                .flat_map(Backlog::queued)
                .chain(waited)
                .chain(&self.retained)
                .chain(self.history.iter().flatten());
            notes.map(|note| (note.number, note.weight)).collect()
        };
        let reserved = listeners.clone().filter(|it| matches!(it.kind, Kind::Reservation(_)));
        match pool {
            Pool::Scopes => scopes.count(),
            Pool::Quotas => scopes.filter(|&scope| self.scopes[scope].caps.is_some()).count(),
            Pool::Waits => listeners
                .filter(|listener| matches!(listener.kind, Kind::Wait(_) | Kind::Reservation(_)))
                .count(),
            Pool::Subscriptions => backlogs.count(),
            Pool::Timers => {
                listeners.filter(|listener| matches!(listener.kind, Kind::Timer)).count()
            }
            Pool::Patterns => wants.count(),
            Pool::PatternBytes => wants
                .map(|want| want.len.next_multiple_of(CHUNK_LEN).saturating_sub(CHUNK_LEN))
                .sum(),
            Pool::UnanchoredPatterns => {
                wants.filter(|want| want.is_unanchored && self.is_indexed).count()
            }
            Pool::Filters => listeners.filter(|listener| listener.is_filtered).count(),
            Pool::HoldingPatterns => listeners
                .filter(|it| backlog_of(it).filter(holds).is_some())
                .map(|it| it.wants.len())
                .sum(),
            Pool::HoldingEntries => backlogs.filter(holds).map(|backlog| backlog.events_max).sum(),
            Pool::QueueEntries => backlogs.flat_map(Backlog::queued).count(),
            Pool::Events => stored().len() + reserved.count(),
            Pool::EventBytes => stored().into_values().chain(reserved.map(charge_of)).sum(),
            Pool::HistoryEvents => self.history.len(),
            Pool::HistoryBytes => self.history.iter().flatten().map(|note| note.weight).sum(),
            Pool::Retained => self.retained.len(),
            Pool::Endpoints => 0,
            _ => panic!("the model does not know the {pool} pool"),
        }
    }
}

pub fn backlog_of(listener: &Listener) -> Option<&Backlog> {
    if let Kind::Subscription(backlog) = &listener.kind { Some(backlog) } else { None }
}

/// What a listener counts for in a quota of bytes.
fn charge_of(listener: &Listener) -> usize {
    match &listener.kind {
        Kind::Timer | Kind::Wait(None) => 0,
        Kind::Wait(Some(note)) => note.weight,
        Kind::Reservation(bytes) => *bytes,
        Kind::Subscription(it) if it.overflow == Overflow::Hold => it.bytes_max,
        Kind::Subscription(it) => it.bytes(),
    }
}
