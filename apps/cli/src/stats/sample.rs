//! Watches a stock master's traffic, and works out the budget that the daemon would need.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use tagbus_daemon::Config;
use tagbus_daemon::units::show_size;
use tagbus_salt::client::Master;
use tagbus_salt::native::Start;
use tagbus_salt::{TagCount, Traffic};
use tagbus_tokio::{Gauge, Limits, Pattern, Pool, Priority, Queue, RecvError, Tagged};

use crate::live::Attached;

/// Twice the time for which a stalled reader can hold writers back.
const SECONDS_OF_ROOM: u64 = 10;

/// The daemon has a slot for each KiB of its budget, so no event counts for less.
const WEIGHT_MIN: u64 = 1024;

const TAGS_SHOWN: usize = 20;

#[derive(Serialize)]
pub struct Sample {
    sample_s: f64,
    events: u64,
    bytes: u64,
    largest_event_bytes: u64,
    recommended_budget: u64,
    tags: Vec<TagCount>,
    /// Those of the bus that the sample went through. Salt has none to show.
    pools: BTreeMap<Pool, Gauge>,
}

pub async fn take(master: &Master, time: Duration) -> Result<Sample> {
    let attached = Attached::new(Limits::default().tag_len(u16::MAX))?;
    let scope = attached.bus.scope("sample")?;
    let mut events = scope.subscribe(Pattern::ALL, Queue::SHARED)?;
    events.set_priority(Priority::Protected)?;
    attached.start(master.feed(&[], Start::Now).await?)?;
    events.set_deadline(time);

    let (mut traffic, started) = (Traffic::default(), Instant::now());
    let (mut largest, mut busiest_second, mut this_second) = (0, 0, (0, 0));
    loop {
        let event = match events.recv().await {
            Ok(event) => event,
            Err(RecvError::Gap(_)) => continue,
            Err(RecvError::Ended(_)) => break,
        };
        traffic.count(&event);
        let (second, weight) = (started.elapsed().as_secs(), event.weight() as u64);
        let before = if this_second.0 == second { this_second.1 } else { 0 };
        this_second = (second, before + weight.max(WEIGHT_MIN));
        (largest, busiest_second) = (weight.max(largest), this_second.1.max(busiest_second));
    }
    let needed = (busiest_second * SECONDS_OF_ROOM).next_power_of_two();
    Ok(Sample {
        sample_s: time.as_secs_f64(),
        events: traffic.events(),
        bytes: traffic.bytes(),
        largest_event_bytes: largest,
        // A short sample may miss the bursts, so it never advises less than the default.
        recommended_budget: needed.max(Config::default().budget as u64),
        tags: traffic.busiest(TAGS_SHOWN),
        pools: attached.bus.usage().pools,
    })
}

impl Sample {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let [bytes, largest, budget] =
            [self.bytes, self.largest_event_bytes, self.recommended_budget].map(show_size);
        writeln!(
            out,
            "publisher: Salt's own, or another user's daemon; sampled for {}s",
            self.sample_s
        )?;
        writeln!(out, "events: {} ({bytes}), the largest: {largest}", self.events)?;
        writeln!(out, "recommended budget: {budget}; sample your largest job to be sure")?;
        super::write_tags(out, &self.tags)
    }
}
