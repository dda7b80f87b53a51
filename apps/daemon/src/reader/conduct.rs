//! Judges a reader that is behind: whether it may hold writers back, and what to log of it.

use std::time::{Duration, Instant};

use tagbus_tokio::Priority;
use tracing::{info, warn};

use super::unread::unread_bytes;
use crate::Subscription;
use crate::clients::{Connection, Standing};

/// A reader's record since its socket last filled.
pub(super) struct Conduct {
    last_progress: Instant,
    /// What lay in its socket at the first look since then.
    unread: Option<Option<u32>>,
    /// How long writers had been held before.
    held_before: Duration,
    lost_before: u64,
    is_named: bool,
    pub(super) standing: Standing,
}

impl Conduct {
    pub(super) fn begin(connection: &Connection, events: &Subscription, lost_before: u64) -> Self {
        _ = events.set_bytes(connection.policy.backlog);
        Self {
            last_progress: Instant::now(),
            unread: None,
            held_before: connection.hub.held.total(),
            lost_before,
            is_named: false,
            standing: Standing::Live,
        }
    }

    /// Returns how many events it has lost in all.
    pub(super) fn review(
        &mut self,
        has_progressed: bool,
        connection: &Connection,
        events: &Subscription,
    ) -> u64 {
        let Connection { hub, client, policy, .. } = connection;
        if has_progressed || self.has_read_a_little(connection) {
            (self.last_progress, self.unread) = (Instant::now(), None);
        }
        let standing = if self.last_progress.elapsed() >= policy.silence {
            Standing::Silent
        } else if hub.held.total().saturating_sub(self.held_before) >= policy.hold
            || hub.hurrying.is_cancelled()
        {
            Standing::TooSlow
        } else {
            Standing::Live
        };
        if std::mem::replace(&mut self.standing, standing) != standing {
            set_standing(standing, connection, events);
        }
        let lost = events.stats().map_or(0, |stats| stats.lost);
        if lost > self.lost_before && !std::mem::replace(&mut self.is_named, true) {
            let reason = match standing {
                Standing::Silent => "it has stopped reading",
                Standing::TooSlow => "it may hold writers back no longer",
                Standing::Live => "it has fallen too far behind",
            };
            warn!(reader = %client.peer, "a reader is losing events: {reason}");
        }
        lost
    }

    /// The asking is slow among many sockets, so it is done only twice for each silence.
    fn has_read_a_little(&mut self, Connection { socket, policy, .. }: &Connection) -> bool {
        let quiet = self.last_progress.elapsed();
        match self.unread {
            None if quiet >= policy.tick() => self.unread = Some(unread_bytes(socket)),
            Some(Some(before)) if quiet >= policy.silence && self.standing != Standing::Silent => {
                return unread_bytes(socket).is_some_and(|now| now < before);
            }
            _ => {}
        }
        false
    }

    /// It has caught up. Returns how many events it has lost in all.
    pub(super) fn end(self, connection: &Connection, events: &Subscription) -> u64 {
        _ = events.set_bytes(usize::MAX);
        if self.standing != Standing::Live {
            set_standing(Standing::Live, connection, events);
        }
        let lost = events.stats().map_or(0, |stats| stats.lost);
        if lost > self.lost_before {
            info!(reader = %connection.client.peer, lost = lost - self.lost_before, "a reader has caught up");
        }
        lost
    }
}

pub(super) fn set_standing(standing: Standing, connection: &Connection, events: &Subscription) {
    connection.client.status().standing = standing;
    let priority = match standing {
        Standing::Live if connection.policy.hold.is_zero() => Priority::Normal,
        Standing::Live => Priority::Protected,
        Standing::Silent | Standing::TooSlow => Priority::Expendable,
    };
    // It fails only once the subscription has ended.
    _ = events.set_priority(priority);
}
