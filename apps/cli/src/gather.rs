//! `tagbus gather`: collects a job that someone else started.

use std::time::Duration;

use anyhow::Result;
use tagbus_daemon::Stats;
use tagbus_salt::client::{Master, Start};
use tagbus_salt::internal::{Coverage, Job, JobTag, MasterConfig, Syndics, Tracker, daemon_stats};
use tagbus_tokio::{Bus, Queue};

use crate::returns::Returns;
use crate::status::Status;
use crate::{flags, live, output, signals};

/// With no config to say whether there are syndics, their events in history have this long to arrive.
const HISTORY_TIME: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// The job's id
    #[arg(value_parser = jid)]
    jid: String,

    /// Who is to answer [default: those that the job's `new` event names]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    minions: Vec<String>,

    /// How long to wait for them
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = flags::duration)]
    timeout: Duration,

    /// Print each return as a line of {"tag", "data"}, and then the job as `replay` does
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    bus: live::Args,
}

fn jid(text: &str) -> Result<String, &'static str> {
    let jid = Some(text.trim()).filter(|jid| JobTag::is_jid(jid));
    jid.map(String::from).ok_or("expected a job id, such as 20260229133705123456")
}

pub fn run(args: &Args) -> Result<Status> {
    let jid = args.jid.clone();
    signals::exit_on_interrupt(move || {
        output::warn(format_args!("interrupted; job {jid} goes on"))
    })?;
    let master = args.bus.master()?;
    let minions = args.minions.iter().map(|id| id.trim().to_owned());
    let minions: Vec<_> = minions.filter(|id| !id.is_empty()).collect();

    live::runtime()?.block_on(async {
        let feed = master.feed(&live::tags_of_job(&args.jid)?, Start::History).await?;
        let bus = Bus::try_new(args.bus.frames.bus_limits())?;
        let scope = bus.scope("gather")?;
        let syndics = MasterConfig::of_bus(&master).map_or(Syndics::Maybe(HISTORY_TIME), |it| it.syndics);
        let mut tracker = Tracker::new(&args.jid, syndics);
        if !minions.is_empty() {
            tracker.choose(minions.iter().map(String::as_str));
        }
        if Coverage::of(&master).may_lack_start_of(&args.jid) {
            tracker.miss_start();
        }
        let mut job = Job::watch(&scope, tracker, Queue::SHARED, args.timeout)?;
        live::mirror(feed, &bus)?;

        let mut returns = Returns::new(args.json, None);
        while let Some(reply) = job.next().await? {
            returns.show(&reply)?;
        }
        // Asked again, since only the feed can tell that history is incomplete.
        let may_lack_start = Coverage::of(&master).may_lack_start_of(&args.jid);
        if may_lack_start {
            job.tracker.miss_start();
        }
        if job.tracker.ends_at().is_none() && is_cut_off(&master).await {
            output::warn("this site is cut off from others, where returns may be waiting; see `tagbus stats`");
            job.tracker.miss();
        }
        let job = job.summary();
        if !job.complete && !job.announced && may_lack_start {
            output::warn("the bus's history does not reach back to the job's start; `salt-run jobs.lookup_jid` has any earlier returns");
        }
        match (job.roster_known, job.announced) {
            (true, _) => {}
            (false, false) => output::warn("the job's announcement was not seen, so who is to answer is not known; check its id, or give --minions"),
            (false, true) => output::warn("who is to answer is not known: Salt has trimmed the list, or batches or syndics have yet to report; give --minions or a longer --timeout"),
        }
        returns.finish(&job)
    })
}

async fn is_cut_off(master: &Master) -> bool {
    let nats = daemon_stats::<Stats>(master).await.ok().flatten().and_then(|stats| stats.nats);
    let importing = nats.filter(|nats| !nats.sites.is_empty());
    importing.is_some_and(|nats| !nats.connected || !nats.problems.is_empty())
}
