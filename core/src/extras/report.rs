//! The usage report: every pool, and what the scopes of each label use.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::fmt;
use core::time::Duration;

use foldhash::fast::RandomState;
use hashbrown::HashMap;

use crate::bus::{Bus, Host};
use crate::router::{Gauge, Occupant, OccupantKind, ScopeId};
use crate::types::Pool;

const OLDEST_SCOPES_LEN: usize = 8;

/// About what a slot takes, to weigh slots against bytes when ranking labels.
const SLOT_BYTES: usize = 96;

/// Who uses what. It comes from [`Bus::usage`], and prints as two tables for people.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Usage {
    /// Used, peak and capacity for each pool, all taken at one moment.
    pub pools: BTreeMap<Pool, Gauge>,
    /// One entry for each scope label, the one that uses the most memory first.
    pub labels: Vec<LabelUsage>,
    /// The age of the oldest wait.
    pub oldest_wait: Option<Duration>,
}

/// What the scopes with one label use themselves, leaving out the scopes inside them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct LabelUsage {
    /// The label.
    pub label: String,
    /// Open scopes.
    pub scopes: usize,
    /// The ids of the eight oldest, oldest first, for [`Bus::close_scope`].
    pub oldest_scopes: Vec<ScopeId>,
    /// Waits, senders that wait for room, and reservations.
    pub waits: usize,
    /// The age of the oldest of those.
    pub oldest_wait: Option<Duration>,
    /// Subscriptions and gathers.
    pub subscriptions: usize,
    /// Timers.
    pub timers: usize,
    /// Patterns.
    pub patterns: usize,
    /// Their text.
    pub pattern_bytes: usize,
    /// Events that were delivered and not yet read. One with two readers counts twice.
    pub unread_events: usize,
    /// Their weight.
    pub unread_bytes: usize,
    /// Events that its present subscriptions have lost.
    pub lost_events: u64,
}

impl<H: Host> Bus<H> {
    /// Reports the use of each pool, and by each label.
    ///
    /// It takes time in proportion to the peak number of listeners, and releases the lock between steps. The
    /// report is the caller's allocation. For one number, [`gauge`](Self::gauge) is quicker.
    pub fn usage(&self) -> Usage {
        let pools = self.gauges().collect();
        let now = self.now();
        let mut by_label = HashMap::<String, LabelUsage, RandomState>::default();
        self.for_each_occupant(|occupant| {
            let usage = by_label.entry_ref(&*occupant.label).or_default();
            usage.add(&occupant);
            if let OccupantKind::Wait { since, .. } = occupant.kind {
                usage.oldest_wait = usage.oldest_wait.max(Some(self.between(since, now)));
            }
        });
        let mut labels: Vec<_> =
            by_label.into_iter().map(|(label, usage)| LabelUsage { label, ..usage }).collect();
        labels.sort_unstable_by(|a, b| a.rank().cmp(&b.rank()));

        Usage {
            pools,
            oldest_wait: labels.iter().filter_map(|usage| usage.oldest_wait).max(),
            labels,
        }
    }
}

impl Usage {
    /// The entry for `label`, if any scope has it.
    pub fn label(&self, label: &str) -> Option<&LabelUsage> {
        self.labels.iter().find(|usage| usage.label == label)
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:20}{:>12}{:>12}{:>12}", "POOL", "USED", "PEAK", "CAPACITY")?;
        for (pool, Gauge { used, peak, capacity }) in self.pools.iter().filter(|it| it.1.peak > 0) {
            writeln!(f, "{pool:20}{used:>12}{peak:>12}{capacity:>12}")?;
        }
        f.write_str("\nSCOPES   WAITS  SUBSCRIPTIONS  TIMERS  UNREAD BYTES  LABEL")?;
        self.labels.iter().try_for_each(|usage| {
            let LabelUsage { label, scopes, waits, subscriptions, timers, unread_bytes, .. } =
                usage;
            write!(
                f,
                "\n{scopes:6}{waits:8}{subscriptions:15}{timers:8}{unread_bytes:14}  {label:?}"
            )
        })
    }
}

impl LabelUsage {
    fn add(&mut self, occupant: &Occupant) {
        self.patterns += occupant.patterns;
        self.pattern_bytes += occupant.pattern_bytes;
        let (events, bytes) = match occupant.kind {
            OccupantKind::Scope => {
                self.scopes += 1;
                let place = self.oldest_scopes.partition_point(|&older| older < occupant.scope);
                self.oldest_scopes.insert(place, occupant.scope);
                self.oldest_scopes.truncate(OLDEST_SCOPES_LEN);
                (0, 0)
            }
            OccupantKind::Timer => {
                self.timers += 1;
                (0, 0)
            }
            OccupantKind::Wait { event_bytes, .. } => {
                self.waits += 1;
                event_bytes.map_or((0, 0), |bytes| (1, bytes))
            }
            OccupantKind::Subscription(stats) => {
                self.subscriptions += 1;
                self.lost_events += stats.lost;
                (stats.queued, stats.queued_bytes)
            }
        };
        self.unread_events += events;
        self.unread_bytes = self.unread_bytes.saturating_add(bytes);
    }

    fn rank(&self) -> (Reverse<usize>, &str) {
        let slots = self.scopes + self.waits + self.subscriptions + self.timers + self.patterns;
        let bytes = (slots * SLOT_BYTES + self.pattern_bytes).saturating_add(self.unread_bytes);
        (Reverse(bytes), &self.label)
    }
}
