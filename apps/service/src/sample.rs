//! What can be said of a stock master, which reports nothing: its traffic, as a reader sees it.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::Serialize;
use tagbus_core::{Gauge, Pool, Tagged};
use tagbus_salt::Event;
use tagbus_salt::internal::{TagCount, Traffic};

/// The daemon's budget for events, unless one is set.
pub const BUDGET_DEFAULT: usize = 128 << 20;

/// Twice the time for which a stalled reader can hold the daemon's writers back.
const SECONDS_OF_ROOM: u64 = 10;

/// The daemon has a slot for each KiB of its budget, so no event counts for less.
const WEIGHT_MIN: u64 = 1024;

const TAGS_SHOWN: usize = 20;

/// A master's traffic over some time. Its fields are the JSON format.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Sample {
    /// How long it was watched.
    pub sample_s: f64,
    /// The events in that time.
    pub events: u64,
    /// The size of their tags and data.
    pub bytes: u64,
    /// The weight of the heaviest.
    pub largest_event_bytes: u64,
    /// The budget that the daemon would need.
    pub recommended_budget_bytes: u64,
    /// The busiest kinds of tag.
    pub tags: Vec<TagCount>,
    /// Those of the bus that the sample went through. Salt has none to show.
    pub pools: BTreeMap<Pool, Gauge>,
}

/// Counts events from its making on.
#[derive(Debug)]
pub struct Sampler {
    started: Instant,
    traffic: Traffic,
    largest: u64,
    /// The present second, and the weight that it has had.
    second: (u64, u64),
    busiest_second: u64,
}

impl Default for Sampler {
    fn default() -> Self {
        let (traffic, largest, second, busiest_second) = Default::default();
        Self { started: Instant::now(), traffic, largest, second, busiest_second }
    }
}

impl Sampler {
    /// Counts an event.
    pub fn count(&mut self, event: &Event) {
        self.traffic.count(event);
        let (second, weight) = (self.started.elapsed().as_secs(), event.weight() as u64);
        let before = if self.second.0 == second { self.second.1 } else { 0 };
        self.second = (second, before + weight.max(WEIGHT_MIN));
        self.largest = self.largest.max(weight);
        self.busiest_second = self.busiest_second.max(self.second.1);
    }

    /// All events so far.
    pub fn events(&self) -> u64 {
        self.traffic.events()
    }

    /// What it has counted.
    pub fn sample(&self, pools: BTreeMap<Pool, Gauge>) -> Sample {
        let needed = (self.busiest_second * SECONDS_OF_ROOM).next_power_of_two();
        Sample {
            sample_s: self.started.elapsed().as_secs_f64(),
            events: self.traffic.events(),
            bytes: self.traffic.bytes(),
            largest_event_bytes: self.largest,
            // A short sample may miss the bursts, so it never advises less than the default.
            recommended_budget_bytes: needed.max(BUDGET_DEFAULT as u64),
            tags: self.traffic.busiest(TAGS_SHOWN),
            pools,
        }
    }
}
