//! Watches a stock master's traffic for a time.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use tagbus_salt::client::{Master, Start};
use tagbus_salt::internal::TagCount;
use tagbus_service::sample::{Sample, Sampler};
use tagbus_service::units::show_size;
use tagbus_tokio::{Bus, Limits, Pattern, Priority, Queue, RecvError};

use crate::live;
use crate::output::Inert;

/// More are in the JSON.
pub const ROWS_MAX: usize = 10;

pub async fn take(master: &Master, time: Duration) -> Result<Sample> {
    let bus = Bus::try_new(Limits::default().tag_len(u16::MAX))?;
    let scope = bus.scope("sample")?;
    let mut events = scope.subscribe(Pattern::ALL, Queue::SHARED)?;
    events.set_priority(Priority::Protected)?;
    live::mirror(master.feed(&[], Start::Now).await?, &bus)?;
    events.set_deadline(time);

    let mut sampler = Sampler::default();
    loop {
        match events.recv().await {
            Ok(event) => sampler.count(&event),
            Err(RecvError::Gap(_)) => {}
            Err(RecvError::Ended(_)) => break,
        }
    }
    let mut sample = sampler.sample(bus.gauges().collect());
    sample.sample_s = time.as_secs_f64();
    Ok(sample)
}

pub fn write(out: &mut impl Write, sample: &Sample) -> io::Result<()> {
    let [bytes, largest, budget] =
        [sample.bytes, sample.largest_event_bytes, sample.recommended_budget_bytes].map(show_size);
    writeln!(
        out,
        "publisher: Salt's own, or another user's daemon; sampled for {}s",
        sample.sample_s
    )?;
    writeln!(out, "events: {} ({bytes}), the largest: {largest}", sample.events)?;
    writeln!(out, "recommended budget: {budget}; sample your largest job to be sure")?;
    write_tags(out, &sample.tags)
}

pub fn write_tags(out: &mut impl Write, tags: &[TagCount]) -> io::Result<()> {
    if !tags.is_empty() {
        writeln!(out, "\n{:>10}  {:>10}  TAG", "EVENTS", "SIZE")?;
    }
    (tags.iter().take(ROWS_MAX)).try_for_each(|it| {
        writeln!(out, "{:>10}  {:>10}  {}", it.events, show_size(it.bytes), Inert(&it.tag))
    })
}
