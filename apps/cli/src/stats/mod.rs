//! `tagbus stats`: the daemon's usage, or a sample of a stock master's traffic.

mod nats;
mod processes;
pub mod reactor;
mod sample;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tagbus_daemon::{AttachedStats, Stats};
use tagbus_salt::client::Master;
use tagbus_salt::internal::{attached_stats, daemon_stats};
use tagbus_service::salt_processes::census::Census;
use tagbus_service::salt_processes::evidence::Tally;
use tagbus_service::salt_processes::watch::{ProcessStats, Watch};
use tagbus_service::sample::Sample;
use tagbus_service::units::show_size;

use self::sample::{ROWS_MAX, write_tags};
use crate::output::{self, Inert};
use crate::status::Status;
use crate::{flags, live, signals};

#[derive(clap::Args)]
pub struct Args {
    /// Beside a stock master, how long to watch its traffic
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = flags::duration)]
    sample: Duration,

    /// Print one line of JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    bus: live::Location,
}

#[derive(Serialize)]
#[serde(tag = "publisher", rename_all = "snake_case")]
enum Report {
    Tagbus(Box<Stats>),
    Salt {
        #[serde(flatten)]
        sample: Sample,
        reactor: Option<Box<tagbus_reactor::Stats>>,
        processes: Vec<ProcessStats>,
    },
    /// Only a daemon that is attached has answered.
    #[serde(untagged)]
    Down {
        publisher: (),
        reactor: Box<tagbus_reactor::Stats>,
        processes: Vec<ProcessStats>,
    },
}

pub fn run(args: &Args) -> Result<Status> {
    signals::exit_on_interrupt(|| ())?;
    let master = args.bus.master()?;
    let report = live::runtime()?.block_on(ask(&master, args.sample))?;
    let mut out = output::stdout();
    match &report {
        _ if args.json => output::json_line(&mut out, &report)?,
        Report::Down { reactor, processes, .. } => {
            writeln!(out, "the master's bus is down")?;
            processes::write(&mut out, processes)?;
            reactor::write(&mut out, reactor)?;
        }
        Report::Tagbus(stats) => write_stats(&mut out, stats)?,
        Report::Salt { sample, reactor, processes } => {
            sample::write(&mut out, sample)?;
            processes::write(&mut out, processes)?;
            reactor.iter().try_for_each(|stats| reactor::write(&mut out, stats))?;
        }
    }
    out.flush()?;
    Ok(if matches!(report, Report::Down { .. }) { Status::Failed } else { Status::Done })
}

async fn ask(master: &Master, time: Duration) -> Result<Report> {
    if let Some(mut stats) = daemon_stats::<Box<Stats>>(master).await? {
        if let Some(AttachedStats { reactor, processes }) = attached_stats(master).await {
            (stats.reactor, stats.processes) = (Some(reactor), processes);
        }
        return Ok(Report::Tagbus(stats));
    }
    // With no daemon to ask, their growth is that during the sample.
    let (mut census, mut watch) = (Census::new(master.sock_dir()), Watch::default());
    watch.update(Duration::ZERO, &census.take(), &Tally::default());
    let sample = sample::take(master, time).await;
    watch.update(time, &census.take(), &Tally::default());
    Ok(match (sample, attached_stats(master).await) {
        (Ok(sample), Some(AttachedStats { reactor, processes })) => {
            Report::Salt { sample, reactor: Some(reactor.into()), processes }
        }
        (Ok(sample), None) => Report::Salt { sample, reactor: None, processes: watch.stats() },
        (Err(_), Some(AttachedStats { reactor, processes })) => {
            Report::Down { publisher: (), reactor: reactor.into(), processes }
        }
        (Err(error), None) => return Err(error),
    })
}

fn write_stats(out: &mut impl Write, stats: &Stats) -> io::Result<()> {
    let Stats {
        pid, events, lost_events, bad_frames, turned_away, held_s, readers, writers, ..
    } = stats;
    let resident = stats.resident_bytes.map_or("unknown".into(), show_size);
    writeln!(
        out,
        "daemon: pid {pid}, up {:.0}s, {resident} resident, budget {}",
        stats.uptime_s,
        show_size(stats.budget_bytes)
    )?;
    writeln!(
        out,
        "events: {events} ({}), lost by readers: {lost_events}, bad frames: {bad_frames}",
        show_size(stats.bytes)
    )?;
    writeln!(
        out,
        "readers: {readers}, writers: {writers}, held back: {held_s:.1}s, turned away: {turned_away}"
    )?;
    for (id, &is_up) in &stats.links {
        writeln!(out, "link {}: {}", Inert(id), if is_up { "up" } else { "down" })?;
    }

    writeln!(out, "\n{:20}  {:>10}  {:>10}  {:>10}", "POOL", "USED", "PEAK", "CAPACITY")?;
    for (name, gauge) in stats.pools.iter().filter(|(_, gauge)| gauge.peak > 0) {
        let show = |amount: usize| {
            if name.ends_with("_bytes") { show_size(amount as u64) } else { amount.to_string() }
        };
        let [used, peak, capacity] = [gauge.used, gauge.peak, gauge.capacity].map(show);
        writeln!(out, "{:20}  {used:>10}  {peak:>10}  {capacity:>10}", Inert(name))?;
    }

    if !stats.clients.is_empty() {
        writeln!(
            out,
            "\n{:>8}  {:13}  {:>10}  {:>10}  {:>10}  COMMAND",
            "PID", "ROLE", "BACKLOG", "EVENTS", "LOST"
        )?;
    }
    for client in stats.clients.iter().take(ROWS_MAX) {
        let pid = client.pid.map_or("-".into(), |pid| pid.to_string());
        let (backlog, events) =
            (show_size(client.backlog_bytes as u64), client.received + client.published);
        let (role, command, lost) = (Inert(&client.role), Inert(&client.command), client.lost);
        writeln!(out, "{pid:>8}  {role:13}  {backlog:>10}  {events:>10}  {lost:>10}  {command}")?;
    }
    write_tags(out, &stats.tags)?;
    processes::write(out, &stats.processes)?;
    stats.nats.iter().try_for_each(|stats| nats::write(out, stats))?;
    stats.reactor.iter().try_for_each(|stats| reactor::write(out, stats))
}
