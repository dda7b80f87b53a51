//! `tagbus replay --config`: what each rule would have done with a recording.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tagbus_reactor::{DryRun, Step};
use tagbus_salt::Event;
use tagbus_salt::internal::{JobData, native};

use super::clock::Clock;
use crate::output::{self, Inert};
use crate::recording::Recording;
use crate::{Status, daemon, stats};

/// The schedules run through this much of a silence. The rest is like a suspend.
const SILENCE_MAX: Duration = Duration::from_secs(366 * 24 * 3600);

const DETAILS_LEN_MAX: usize = 200;

pub fn run(mut recording: Recording, config: &Path, as_json: bool) -> Result<Status> {
    let (config, _) = daemon::read_config(config)?;
    let (mut out, mut clock) = (output::stdout(), Clock::new(SILENCE_MAX));
    let mut show = |step: Step| match as_json {
        true => output::json_line(&mut out, &step),
        false => write_step(&mut out, &step),
    };
    let mut next = read(&mut recording)?;
    let start = next.as_ref().and_then(|first| first.1).unwrap_or_else(SystemTime::now);
    let mut rules = DryRun::new(&config.rules(), start)?;
    while let Some((event, stamp)) = next {
        next = read(&mut recording)?;
        let following = next.as_ref().and_then(|next| next.1);
        let is_stray = |&stamp: &_| {
            clock.is_leap(stamp) && following.is_some_and(|next| clock.is_stray(stamp, next))
        };
        if let Some(stamp) = stamp.filter(|it| !is_stray(it)) {
            let is_leap = clock.is_leap(stamp);
            let elapsed = clock.observe(stamp).unwrap_or_default();
            if elapsed == SILENCE_MAX {
                output::warn(
                    "the recording has a silence of over a year; the rest of it is left out",
                );
            }
            rules.advance(elapsed, &mut show)?;
            if is_leap {
                rules.set_time(stamp);
            }
        }
        if event.tag() == native::LOST_TAG {
            output::warn("the recording has a gap, so the rules may have done more");
        }
        rules.offer(event, &mut show)?;
    }
    let counts = rules.finish(&mut show)?;
    match as_json {
        true => _ = stats::reactor::write_rules(&mut io::stderr(), &counts),
        false => stats::reactor::write_rules(&mut out, &counts)?,
    }
    out.flush()?;
    if counts.is_empty() {
        output::warn("the config has no reactions or schedules");
    }
    let has_trouble = counts.iter().any(|rule| rule.troubles() > 0);
    Ok(recording.finish(if has_trouble { Status::Incomplete } else { Status::Done }))
}

fn read(recording: &mut Recording) -> Result<Option<(Event, Option<SystemTime>)>> {
    loop {
        while let Some(event) = recording.next_buffered() {
            match JobData::read(event.payload()).map(|data| data.stamp()) {
                Ok(stamp) => return Ok(Some((event, stamp))),
                Err(error) => recording.reject(recording.place(), error),
            }
        }
        if !recording.fill()? {
            return Ok(None);
        }
    }
}

fn write_step(out: &mut impl Write, step: &Step) -> io::Result<()> {
    let [rule, trigger] = [&step.rule, &step.trigger].map(|it| Inert(it.as_deref().unwrap_or("-")));
    let details = format!("{:?}", step.details);
    let start = tagbus_service::excerpt(&details, DETAILS_LEN_MAX);
    let more = if start.len() < details.len() { "..." } else { "" };
    writeln!(
        out,
        "{:>10.3}s  {rule}  {trigger}  ->  {} {}{more}",
        step.at_s,
        Inert(&step.what),
        Inert(start)
    )
}
