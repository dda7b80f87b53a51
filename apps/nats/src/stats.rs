//! What the bridge counts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The bridge's usage. Its fields are the JSON format, and its counts run from the start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Stats {
    /// This site's name.
    pub site: String,
    /// Whether it has a connection to a server.
    pub connected: bool,
    /// What is in its way now, by what it is in the way of.
    pub problems: BTreeMap<String, String>,
    /// Events that the stream has taken.
    pub exported: u64,
    /// Events that it has yet to take.
    pub backlog_events: usize,
    /// Their weight.
    pub backlog_bytes: usize,
    /// Events that the backlog had no room for.
    pub dropped: u64,
    /// Events that NATS cannot carry.
    pub refused: u64,
    /// The sites that it imports from.
    pub sites: BTreeMap<String, SiteStats>,
}

/// What has come from one site.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SiteStats {
    /// Its events that have been published here.
    pub imported: u64,
    /// Those that came, and match no pattern.
    pub unwanted: u64,
    /// Those that were reported as lost.
    pub lost: u64,
    /// The reports, with those that have no count.
    pub gaps: u64,
    /// Messages that were not in the format.
    pub bad_messages: u64,
    /// Messages that the stream had still to deliver, when it last delivered one.
    pub behind: u64,
    /// How long ago it last said that it is there, which it does every two seconds.
    pub silent_s: Option<f64>,
}
