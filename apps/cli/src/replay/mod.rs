//! `tagbus replay`: routes a recording by its own clock, and follows each job with a gather.

mod clock;
mod dry_run;
mod job;
mod table;
mod tracker;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tagbus_salt::Event;
use tagbus_salt::internal::JobData;
use tagbus_std::simulated::Bus;

use self::clock::Clock;
use self::tracker::Tracker;
use crate::recording::{self, Place, Recording};
use crate::{Status, flags, output};

#[derive(clap::Args)]
pub struct Args {
    /// A raw capture, or JSON Lines of {"tag", "data"}; - is standard input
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
    let bus = Bus::try_new(args.recording.bus_limits().subscriptions(max_jobs))?;
    let mut tracker = Tracker::new(bus.scope("replay")?, args.timeout, max_jobs);
    let mut clock = Clock::new(args.timeout);

    let mut out = output::stdout();
    if !args.json {
        table::write_heading(&mut out)?;
    }
    let print_finished = |tracker: &mut Tracker, out: &mut BufWriter<_>| {
        tracker.take_finished().try_for_each(|job| match args.json {
            true => output::json_line(out, &job),
            false => table::write_job(out, &job),
        })
    };

    // An event whose stamp leaps is held back until the next shows whether time really did.
    let mut held = None::<Leap>;
    loop {
        while let Some(event) = recording.next_buffered() {
            let place = recording.place();
            let data = match JobData::read(event.payload()) {
                Ok(data) => data,
                Err(error) => {
                    recording.reject(place, error);
                    continue;
                }
            };
            let stamp = data.stamp();
            if let Some(mut leap) = held.take() {
                leap.stamp.take_if(|leap| stamp.is_some_and(|next| clock.is_stray(*leap, next)));
                leap.route(&mut recording, &mut clock, &mut tracker)?;
            }
            if stamp.is_some_and(|stamp| clock.is_leap(stamp)) {
                held = Some(Leap { event, stamp, place });
            } else if let Err(error) = route(&event, &data, stamp, &mut clock, &mut tracker) {
                recording.reject(place, format_args!("{error:#}"));
            }
            print_finished(&mut tracker, &mut out)?;
        }
        out.flush()?;
        if !recording.fill()? {
            break;
        }
    }
    if let Some(leap) = held {
        leap.route(&mut recording, &mut clock, &mut tracker)?;
    }
    // Whoever has not answered by the end of the recording is missing.
    bus.shutdown();
    tracker.read_returns();
    print_finished(&mut tracker, &mut out)?;

    let totals = tracker.into_totals();
    let pools: Vec<_> = bus.gauges().collect();
    if args.json {
        out.flush()?;
        _ = table::write_summary(&mut io::stderr(), &totals, &pools);
    } else {
        writeln!(out)?;
        table::write_summary(&mut out, &totals, &pools)?;
        out.flush()?;
    }
    if totals.gaps > 0 {
        output::warn(format_args!(
            "gaps in the recording: {}; jobs that span one have nobody missing",
            totals.gaps
        ));
    }
    if totals.given_up > 0 {
        output::warn(format_args!(
            "{} jobs were given up because more than {max_jobs} were open; raise --max-jobs or lower --timeout",
            totals.given_up
        ));
    }
    Ok(recording.finish(if totals.given_up > 0 { Status::Incomplete } else { Status::Done }))
}

struct Leap {
    event: Event,
    stamp: Option<SystemTime>,
    place: Place,
}

impl Leap {
    fn route(
        self,
        recording: &mut Recording,
        clock: &mut Clock,
        tracker: &mut Tracker,
    ) -> Result<()> {
        let data = JobData::read(self.event.payload())?;
        if let Err(error) = route(&self.event, &data, self.stamp, clock, tracker) {
            recording.reject(self.place, format_args!("{error:#}"));
        }
        Ok(())
    }
}

fn route(
    event: &Event,
    data: &JobData<'_>,
    stamp: Option<SystemTime>,
    clock: &mut Clock,
    tracker: &mut Tracker,
) -> Result<()> {
    if let Some(elapsed) = stamp.and_then(|stamp| clock.observe(stamp)) {
        tracker.advance(elapsed);
    }
    tracker.publish(event, data, stamp)
}
