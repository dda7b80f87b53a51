//! Judges a reader that is behind: whether it may hold writers back, and what to log of it.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use crate::Subscription;
use crate::clients::{Connection, Standing};

/// A reader's record since its socket last filled.
pub(super) struct Conduct {
    last_progress: Instant,
    /// How long writers had been held before.
    held_before: Duration,
    lost_before: u64,
    is_named: bool,
    pub(super) standing: Standing,
}

impl Conduct {
    pub(super) fn begin(connection: &Connection, lost_before: u64) -> Self {
        Self {
            last_progress: Instant::now(),
            held_before: connection.hub.admission.held(),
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
        if has_progressed {
            self.last_progress = Instant::now();
        }
        let standing = if self.last_progress.elapsed() >= policy.silence {
            Standing::Silent
        } else if hub.admission.held().saturating_sub(self.held_before) >= policy.hold {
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

    /// It has caught up. Returns how many events it has lost in all.
    pub(super) fn end(self, connection: &Connection, events: &Subscription) -> u64 {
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
    // It fails only once the subscription has ended.
    _ = events.protect(standing == Standing::Live && !connection.policy.hold.is_zero());
}
