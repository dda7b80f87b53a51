//! `tagbus gather`: collects a job that someone else started.

use std::time::Duration;

use anyhow::Result;
use tagbus_daemon::Stats;
use tagbus_salt::client::{Master, Start};
use tagbus_salt::internal::{JobTag, Watch};
use tagbus_salt::{MatchType, TagPattern};
use tagbus_tokio::Bus;

use crate::live;
use crate::returns::Returns;
use crate::{Status, flags, output, signals};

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
        let its_events = TagPattern::new(MatchType::Startswith, &JobTag::prefix(&args.jid))?;
        let feed = master.feed(&[its_events], Start::History).await?;
        let bus = Bus::try_new(args.bus.frames.bus_limits())?;
        let scope = bus.scope("gather")?;
        let mut job = Watch::open(&scope, &args.jid, &minions, args.timeout)?;
        let (coverage, start) = (master.coverage(), master.coverage().mark());
        live::mirror(feed, &bus)?;

        let mut returns = Returns::new(args.json, None);
        while let Some(reply) = job.next().await? {
            returns.show(&reply)?;
        }
        let is_whole = job.is_complete();
        let mut job = job.into_summary();
        // History has no holes, so if it has a job's announcement it has all that followed.
        let has_missed_start = !job.announced && coverage.may_lack_start_of(&job.jid);
        if has_missed_start || !coverage.is_whole_since(start) {
            job.doubt();
        }
        if !is_whole && is_cut_off(&master).await {
            output::warn("this site is cut off from others, where returns may be waiting; see `tagbus stats`");
            job.doubt();
        }
        let knows_expected = is_whole || job.announced || !minions.is_empty();
        if !is_whole && has_missed_start {
            output::warn("the bus's history does not reach back to the job's start; `salt-run jobs.lookup_jid` has any earlier returns");
        }
        if !knows_expected {
            output::warn("the job's announcement was not seen, so who is to answer is not known; check its id, or give --minions");
        }
        returns.finish(&job, knows_expected)?;
        Ok(if is_whole && job.is_success() { Status::Done } else { Status::Incomplete })
    })
}

async fn is_cut_off(master: &Master) -> bool {
    let nats = master.stats::<Stats>().await.ok().flatten().and_then(|stats| stats.nats);
    let importing = nats.filter(|nats| !nats.sites.is_empty());
    importing.is_some_and(|nats| !nats.connected || !nats.problems.is_empty())
}
