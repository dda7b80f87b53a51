//! What the reactor counts. The fields are the JSON format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tagbus_core::Gauge;

/// The reactor's usage. Its counts run from the start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Stats {
    /// Its process.
    pub pid: u32,
    /// Reactions that are in force.
    pub reactions: usize,
    /// Schedules that are in force.
    pub schedules: usize,
    /// The sums over all of them, with no name.
    pub totals: RuleStats,
    /// Up to 100 of them: those that hold the most, then those in trouble, then the busiest.
    pub rules: Vec<RuleStats>,
    /// Each pool of workers.
    pub workers: Vec<PoolStats>,
    /// Chains of reactions that were stopped.
    pub loops: u64,
    /// Storms that were reported.
    pub storms: u64,
    /// Events that a `[[limit]]` has dropped.
    pub limited: u64,
    /// Reloads that took effect.
    pub reloads: u64,
    /// Reloads that were refused.
    pub bad_reloads: u64,
    /// Why the last was, until one takes effect.
    pub reload_error: Option<String>,
    /// The pools of its bus, and `held_bytes` for the events in the rules' hands.
    pub pools: BTreeMap<String, Gauge>,
}

/// One reaction or schedule.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RuleStats {
    /// `reaction` or `schedule`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// Its name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Events that wait for their turn.
    pub queued: usize,
    /// Runs in flight.
    pub running: usize,
    /// The most that there have been.
    pub peak_running: usize,
    /// The weight of the events of both.
    pub held_bytes: usize,
    /// How long it has held some, to the second.
    pub held_s: f64,
    /// Runs that went well.
    pub done: u64,
    /// Runs that did not.
    pub failed: u64,
    /// Runs that reached the timeout.
    pub timeout: u64,
    /// Runs that a reload or the shutdown has cut short.
    pub cancelled: u64,
    /// Events that found no room.
    pub dropped: u64,
    /// Runs of a schedule that were left out.
    pub skipped: u64,
    /// Events whose place a later one took.
    pub debounced: u64,
    /// Events of chains that had been stopped.
    pub stopped: u64,
}

impl RuleStats {
    /// How many events or runs have come to something other than `done` or `debounced`.
    pub fn troubles(&self) -> u64 {
        self.failed + self.timeout + self.cancelled + self.dropped + self.skipped + self.stopped
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.queued += other.queued;
        self.running += other.running;
        self.peak_running = self.peak_running.max(other.peak_running);
        self.held_bytes += other.held_bytes;
        self.done += other.done;
        self.failed += other.failed;
        self.timeout += other.timeout;
        self.cancelled += other.cancelled;
        self.dropped += other.dropped;
        self.skipped += other.skipped;
        self.debounced += other.debounced;
        self.stopped += other.stopped;
    }
}

/// One pool of workers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PoolStats {
    /// Its name.
    pub name: String,
    /// Workers that are running.
    pub processes: usize,
    /// Those of them that have a request.
    pub busy: usize,
    /// What they and their children have resident or swapped out.
    pub memory_bytes: usize,
    /// The most that has been measured.
    pub peak_memory_bytes: usize,
    /// Its limit.
    pub max_memory_bytes: usize,
    /// Requests that were answered.
    pub requests: u64,
    /// Workers that were replaced between requests.
    pub replaced: u64,
    /// Workers that hung, crashed or flooded.
    pub faults: u64,
}
