//! `tagbus replay`: follows the jobs of a recording by its own clock.

mod clock;
mod dry_run;
mod events;
mod table;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tagbus_salt::Event;
use tagbus_salt::internal::{Board, BoardLimits, JobData, JobTag, Syndics, loss};

use self::events::Player;
use self::table::Totals;
use crate::recording::{self, Recording};
use crate::status::Status;
use crate::{flags, output};

/// Over all open jobs.
const MINIONS_MAX: usize = 20_000_000;

/// A syndic forwards twice a second, so a pipe that is quiet for this long has none behind it.
const QUIET: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// A recording, such as a raw capture or JSON Lines of {"tag", "data"}; - is standard input
    file: PathBuf,

    /// In place of the jobs, show what the rules in this daemon's config would have done
    #[arg(long, value_name = "FILE", conflicts_with_all = ["timeout", "max_jobs"])]
    config: Option<PathBuf>,

    /// How long a job waits for its minions, by the events' timestamps
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = flags::duration)]
    timeout: Duration,

    /// Print one line of JSON for each job or action, and the summary on standard error
    #[arg(long)]
    json: bool,

    /// Follow at most this many jobs at once; past that, the oldest is given up
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    max_jobs: u32,

    #[command(flatten)]
    recording: recording::Args,
}

pub fn run(args: &Args) -> Result<Status> {
    let mut recording = Recording::open(&args.file, &args.recording)?;
    if let Some(config) = &args.config {
        return dry_run::run(recording, config, args.json);
    }
    let max_jobs = args.max_jobs as usize;
    let limits = BoardLimits { timeout: args.timeout, jobs: max_jobs, minions: MINIONS_MAX };
    let board = Board::new(limits, Syndics::Maybe(Syndics::WAIT));
    let mut jobs =
        Jobs { board, totals: Totals::default(), out: output::stdout(), as_json: args.json };
    if !args.json {
        table::write_heading(&mut jobs.out)?;
    }
    events::play(&mut recording, args.timeout.max(Syndics::WAIT), &mut jobs)?;
    jobs.board.finish_all();
    jobs.print_finished()?;

    let Jobs { board, totals, mut out, .. } = jobs;
    let given_up = board.totals().given_up;
    if args.json {
        out.flush()?;
        _ = table::write_summary(&mut io::stderr(), &totals, &board.totals());
    } else {
        writeln!(out)?;
        table::write_summary(&mut out, &totals, &board.totals())?;
        out.flush()?;
    }
    if totals.gaps > 0 {
        output::warn(format_args!(
            "gaps in the recording: {}; jobs that span one have nobody missing",
            totals.gaps
        ));
    }
    if given_up > 0 {
        output::warn(format_args!(
            "{given_up} jobs were given up because more than {max_jobs} were open; raise --max-jobs or lower --timeout"
        ));
    }
    Ok(recording.finish(if given_up > 0 { Status::Incomplete } else { Status::Done }))
}

struct Jobs {
    board: Board,
    totals: Totals,
    out: output::Stdout,
    as_json: bool,
}

impl Jobs {
    fn print_finished(&mut self) -> Result<()> {
        while let Some((_, job)) = self.board.take_finished() {
            self.totals.jobs += 1;
            self.totals.with_failures += u64::from(!job.failed.is_empty());
            self.totals.with_missing += u64::from(!job.missing.is_empty());
            match self.as_json {
                true => output::json_line(&mut self.out, &job)?,
                false => table::write_job(&mut self.out, &job)?,
            }
        }
        Ok(())
    }
}

impl Player for Jobs {
    fn advance(&mut self, elapsed: Duration, _: SystemTime, _: bool) -> Result<()> {
        self.board.advance(self.board.now().saturating_add(elapsed));
        Ok(())
    }

    fn play(
        &mut self,
        event: &Event,
        data: &JobData<'_>,
        stamp: Option<SystemTime>,
    ) -> Result<Result<(), String>> {
        self.totals.events += 1;
        if event.tag() == loss::TAG {
            self.totals.gaps += 1;
            self.board.miss();
        }
        let seen =
            JobTag::parse(event.tag()).map_or(Ok(()), |tag| self.board.see(tag, data, stamp));
        self.print_finished()?;
        Ok(seen.map_err(|error| format!("cannot follow the job: {error}")))
    }

    fn pause(&mut self, recording: &Recording) -> Result<()> {
        self.out.flush()?;
        if recording.stays_quiet_for(QUIET) {
            self.board.settle();
            self.print_finished()?;
            self.out.flush()?;
        }
        Ok(())
    }
}
