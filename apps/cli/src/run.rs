//! `tagbus run`: publishes a job, and prints its returns as they come.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::{Stream, StreamExt};
use tagbus_salt::client::{Error, Order, Start, Target, TargetType};
use tagbus_salt::internal::{BatchSize, BatchStep, JobTag, MasterConfig, in_batches};
use tagbus_salt::{Event, MatchType, Summary, TagPattern};
use tagbus_tokio::Bus;

use crate::returns::Returns;
use crate::status::Status;
use crate::{flags, live, output, signals};

#[derive(clap::Args)]
pub struct Args {
    /// The minions: a glob over their ids, unless a flag says otherwise
    target: String,

    /// The function, such as test.ping
    #[arg(value_name = "FUN")]
    function: String,

    /// Its arguments, read as `salt` reads them
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    words: Vec<String>,

    /// Wait this long before asking the silent whether they are still working [default: the master's, 5s]
    #[arg(short, long, value_name = "DURATION", value_parser = flags::duration)]
    timeout: Option<Duration>,

    /// Wait this long for them to say so [default: the master's, 10s]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    gather_job_timeout: Option<Duration>,

    /// Run it on this many minions at a time, or on this share of them, as in 10%
    #[arg(short, long, visible_alias = "batch-size", value_name = "SIZE")]
    batch: Option<BatchSize>,

    /// Print the job's id, and do not wait for its returns
    #[arg(long = "async", conflicts_with = "batch")]
    is_async: bool,

    /// Print each return as a line of {"tag", "data"}, and then the job as `replay` does
    #[arg(long)]
    json: bool,

    /// The master's request port [default: as its config says]
    #[arg(long, value_name = "IP:PORT")]
    master: Option<SocketAddr>,

    /// Where the master keeps its key for clients [default: as its config says]
    #[arg(long, value_name = "DIR")]
    cachedir: Option<PathBuf>,

    #[command(flatten)]
    bus: live::Args,

    #[command(flatten)]
    kind: Kind,
}

#[derive(clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Target types")]
struct Kind {
    /// Ids with commas between them
    #[arg(short = 'L', long)]
    list: bool,
    /// A regular expression over ids
    #[arg(short = 'E', long)]
    pcre: bool,
    /// grain:glob
    #[arg(short = 'G', long)]
    grain: bool,
    /// grain:regex
    #[arg(short = 'P', long)]
    grain_pcre: bool,
    /// key:glob in the pillar
    #[arg(short = 'I', long)]
    pillar: bool,
    /// key:regex in the pillar
    #[arg(short = 'J', long)]
    pillar_pcre: bool,
    /// An address or a subnet
    #[arg(short = 'S', long)]
    ipcidr: bool,
    /// An expression over the others, as in 'G@os:Debian and web-*'
    #[arg(short = 'C', long)]
    compound: bool,
    /// A name from the master's nodegroups
    #[arg(short = 'N', long)]
    nodegroup: bool,
}

impl Kind {
    fn chosen(&self) -> TargetType {
        let flags = [
            (self.list, TargetType::List),
            (self.pcre, TargetType::Pcre),
            (self.grain, TargetType::Grain),
            (self.grain_pcre, TargetType::GrainPcre),
            (self.pillar, TargetType::Pillar),
            (self.pillar_pcre, TargetType::PillarPcre),
            (self.ipcidr, TargetType::Ipcidr),
            (self.compound, TargetType::Compound),
            (self.nodegroup, TargetType::Nodegroup),
        ];
        flags.into_iter().find(|flag| flag.0).map_or(TargetType::Glob, |flag| flag.1)
    }
}

pub fn run(args: &Args) -> Result<Status> {
    let words: Vec<_> = args.words.iter().map(String::as_str).collect();
    let target = Target::new(args.kind.chosen(), &args.target);
    let order = Order::new(target, &args.function, &words)?;
    let jid = order.jid().to_owned();
    let way_back = format!("`tagbus gather {jid}` collects it");
    let last_words = match args.batch {
        Some(_) => {
            "interrupted; the minions that have begun go on, and the others get no job".into()
        }
        None => format!("interrupted; job {jid} may still be running, and {way_back}"),
    };
    signals::exit_on_interrupt(move || output::warn(last_words))?;
    let with_way_back = |error| match error {
        Error::Started(_) => anyhow!("{error}; {way_back}"),
        error => error.into(),
    };

    let mut master = args.bus.master()?;
    let sock_dir = master.sock_dir().to_owned();
    let config = MasterConfig::of_mut(&mut master)?;
    if args.master.is_some() || args.cachedir.is_some() {
        // They say that this bus has a master, whatever the config does.
        config.sock_dir = sock_dir;
    }
    config.timeout = args.timeout.unwrap_or(config.timeout);
    config.gather_job_timeout = args.gather_job_timeout.unwrap_or(config.gather_job_timeout);
    config.request_address = args.master.unwrap_or(config.request_address);
    config.cache_dir = args.cachedir.clone().unwrap_or(config.cache_dir.clone());

    live::runtime()?.block_on(async {
        let bus = Bus::try_new(args.bus.frames.bus_limits())?;
        let [jobs, rosters] = ["salt/job/", JobTag::SYNDIC_PREFIX]
            .map(|it| TagPattern::new(MatchType::Startswith, it));
        live::mirror(master.feed(&[jobs?, rosters?], Start::Now).await?, &bus)?;
        let scope = bus.scope("run")?;
        if let Some(size) = args.batch {
            return show_batches(
                in_batches(master, scope, (order, size), |_| ()).await?,
                args.json,
            )
            .await;
        }
        let mut job = master.run(&scope, &order).await.map_err(with_way_back)?;
        if args.is_async {
            return print_started(&job.into_summary(), args.json);
        }

        let mut returns = Returns::new(args.json, Some(job.expected()));
        let ending = loop {
            match job.next().await {
                Ok(Some(reply)) => returns.show(&reply)?,
                ending => break ending,
            }
            returns.expect(job.expected());
        };
        let status = returns.finish(&job.into_summary())?;
        ending.map_err(with_way_back)?;
        Ok(status)
    })
}

async fn show_batches(
    steps: impl Stream<Item = BatchStep<Event>>,
    as_json: bool,
) -> Result<Status> {
    let (mut steps, mut returns) = (pin!(steps), Returns::new(as_json, Some(0)));
    loop {
        match steps.next().await.expect("the last step is the end") {
            BatchStep::Found(minions) => returns.expect(minions),
            BatchStep::Return(reply) => returns.show(&reply)?,
            BatchStep::Ended(job, failure) => {
                let status = returns.finish(&job)?;
                return failure.map_or(Ok(status), |error| Err(error.into()));
            }
        }
    }
}

/// Scripts look for these words of `salt --async`.
fn print_started(job: &Summary, as_json: bool) -> Result<Status> {
    let mut out = output::stdout();
    match as_json {
        true => output::json_line(
            &mut out,
            &serde_json::json!({"jid": job.jid, "minions": job.expected}),
        )?,
        false => writeln!(out, "Executed command with job ID: {}", job.jid)?,
    }
    out.flush()?;
    Ok(Status::Done)
}
