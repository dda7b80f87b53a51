//! `tagbus replay --config`: what each rule would have done with a recording.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tagbus_reactor::{DryRun, Step};
use tagbus_salt::Event;
use tagbus_salt::internal::{JobData, loss};

use super::events::{self, Player};
use crate::output::{self, Inert};
use crate::recording::Recording;
use crate::stats;
use crate::status::Status;

/// The schedules run through this much of a silence. The rest is like a suspend.
const SILENCE_MAX: Duration = Duration::from_secs(366 * 24 * 3600);

const DETAILS_LEN_MAX: usize = 200;

pub fn run(mut recording: Recording, config: &Path, as_json: bool) -> Result<Status> {
    let (mut config, _) = crate::settings::read_config(config)?;
    config.add_salt_reactor().map_err(anyhow::Error::msg)?;
    let mut player = Rules { config, dry_run: None, out: output::stdout(), as_json };
    events::play(&mut recording, SILENCE_MAX, &mut player)?;
    _ = player.begin(SystemTime::now())?;
    let Rules { dry_run, mut out, .. } = player;
    let counts =
        dry_run.expect("it has begun").finish(&mut |step| show(&mut out, &step, as_json))?;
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

struct Rules {
    config: tagbus_daemon::Config,
    /// It begins at the first event.
    dry_run: Option<DryRun>,
    out: output::Stdout,
    as_json: bool,
}

impl Rules {
    fn begin(
        &mut self,
        time: SystemTime,
    ) -> Result<(&mut DryRun, impl FnMut(Step) -> io::Result<()>)> {
        let dry_run = match &mut self.dry_run {
            Some(dry_run) => dry_run,
            none => none.insert(DryRun::new(&self.config.rules(), time)?),
        };
        Ok((dry_run, |step| show(&mut self.out, &step, self.as_json)))
    }
}

impl Player for Rules {
    fn advance(&mut self, elapsed: Duration, stamp: SystemTime, is_leap: bool) -> Result<()> {
        if elapsed == SILENCE_MAX {
            output::warn("the recording has a silence of over a year; the rest of it is left out");
        }
        let (rules, mut show) = self.begin(stamp)?;
        rules.advance(elapsed, &mut show)?;
        if is_leap {
            rules.set_time(stamp);
        }
        Ok(())
    }

    fn play(
        &mut self,
        event: &Event,
        _: &JobData<'_>,
        _: Option<SystemTime>,
    ) -> Result<Result<(), String>> {
        if event.tag() == loss::TAG {
            output::warn("the recording has a gap, so the rules may have done more");
        }
        let (rules, mut show) = self.begin(SystemTime::now())?;
        Ok(Ok(rules.offer(event.clone(), &mut show)?))
    }
}

fn show(out: &mut impl Write, step: &Step, as_json: bool) -> io::Result<()> {
    if as_json { output::json_line(out, step) } else { write_step(out, step) }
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
