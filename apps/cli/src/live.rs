//! How a command finds the running bus, and brings its events onto a bus of its own.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use tagbus_salt::client::{Feed, Master, Notice};
use tagbus_salt::{Event, MatchType, TagPattern};
use tagbus_tokio::{Bus, Gap};
use tokio::runtime::{Builder, Runtime};

use crate::{output, recording};

const START_PATIENCE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    location: Location,

    #[command(flatten)]
    pub frames: recording::Args,
}

impl Args {
    pub fn master(&self) -> Result<Master> {
        Ok(self.location.master()?.max_frame(self.frames.max_frame))
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Location {
    /// Where the bus's sockets are [default: as Salt's config says, else a stand-alone daemon's]
    #[arg(long, value_name = "DIR", env = "TAGBUS_SOCK_DIR")]
    sock_dir: Option<PathBuf>,

    /// The directory of the master's config, or a minion's config [default: $SALT_CONFIG_DIR or /etc/salt]
    #[arg(short = 'c', long, value_name = "DIR")]
    salt_config: Option<PathBuf>,
}

impl Location {
    /// It gives a daemon that has only just been started a moment to make its sockets.
    pub fn master(&self) -> Result<Master> {
        let start = Instant::now();
        loop {
            let master = Master::locate(self.sock_dir.as_deref(), self.salt_config.as_deref())?;
            if master.has_socket() || start.elapsed() > START_PATIENCE {
                return Ok(master);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// Its tasks have a thread of their own, so they go on while the caller's output is stuck.
pub fn runtime() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
}

/// Completes after `time`, or never.
pub async fn sleep(time: Option<Duration>) {
    match time {
        Some(time) => tokio::time::sleep(time).await,
        None => std::future::pending().await,
    }
}

/// What a feed has to bring for one job to be followed.
pub fn tags_of_job(jid: &str) -> Result<[TagPattern; 2]> {
    Ok([
        TagPattern::new(MatchType::Find, &format!("/{jid}/"))?,
        TagPattern::new(MatchType::Endswith, jid)?,
    ])
}

/// Publishes a feed's events on `bus` from now on, and says where some are missing.
pub fn mirror(mut feed: Feed, bus: &Bus<Event>) -> Result<()> {
    let scope = bus.scope("feed")?;
    let bus = bus.clone();
    let notify = move |notice: Notice| {
        if notice.is_loss() || notice == Notice::Disconnected {
            // It fails only once the bus has shut down.
            _ = bus.publish_gap(Gap::Uncounted);
        }
        if notice != Notice::HistoryIncomplete {
            output::warn(notice);
        }
    };
    tokio::spawn(async move { feed.run(&scope, notify).await });
    Ok(())
}
