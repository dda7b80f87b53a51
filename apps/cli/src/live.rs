//! What the commands that talk to a running bus have in common.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;
use tagbus_salt::client::{Feed, Master, Notice};
use tagbus_salt::{Event, JobTag, Summary};
use tagbus_tokio::{Bus, Limits};
use tokio::runtime::{Builder, Runtime};

use crate::{Status, output, recording};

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

    /// The directory of the master's config [default: $SALT_CONFIG_DIR or /etc/salt]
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

/// Calls `react` at the first of `signals`, on another thread, whatever this one is stuck in.
pub fn on_signal(signals: &[i32], react: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut signals = Signals::new(signals)?;
    std::thread::spawn(move || signals.forever().next().map(|_| react()));
    Ok(())
}

/// Has one Ctrl-C end the process, after `last_words`.
pub fn exit_on_interrupt(last_words: impl FnOnce() + Send + 'static) -> Result<()> {
    on_signal(&[SIGINT], || {
        // Standard error may be stuck too.
        std::thread::spawn(|| {
            std::thread::sleep(Duration::from_millis(500));
            signal_hook::low_level::exit(Status::Interrupted as i32);
        });
        last_words();
        signal_hook::low_level::exit(Status::Interrupted as i32);
    })
}

/// Ends the process when nobody reads its output any longer, though it may have none to write.
pub fn exit_on_closed_pipe() {
    std::thread::spawn(|| {
        let stdout = std::io::stdout();
        let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
        if poll(&mut watched, None).is_ok() && watched[0].revents().contains(PollFlags::ERR) {
            signal_hook::low_level::exit(Status::Done as i32);
        }
    });
}

/// Completes after `time`, or never.
pub async fn sleep(time: Option<Duration>) {
    match time {
        Some(time) => tokio::time::sleep(time).await,
        None => std::future::pending().await,
    }
}

/// A bus that a master's events are brought onto.
pub struct Attached {
    pub bus: Bus<Event>,
    has_lost: Arc<AtomicBool>,
    lacks_history: Arc<AtomicBool>,
}

impl Attached {
    pub fn new(limits: Limits) -> Result<Self> {
        Ok(Self {
            bus: Bus::try_new(limits)?,
            has_lost: Arc::default(),
            lacks_history: Arc::default(),
        })
    }

    pub fn start(&self, mut feed: Feed) -> Result<()> {
        let scope = self.bus.scope("feed")?;
        let (has_lost, lacks_history) = (self.has_lost.clone(), self.lacks_history.clone());
        let notify = move |notice: Notice| {
            has_lost.fetch_or(notice.is_loss(), SeqCst);
            match notice {
                Notice::HistoryIncomplete => lacks_history.store(true, SeqCst),
                // Until it is back, returns may come and go unseen.
                Notice::Disconnected => {
                    has_lost.store(true, SeqCst);
                    output::warn(notice);
                }
                _ => output::warn(notice),
            }
        };
        tokio::spawn(async move { feed.run(&scope, notify).await });
        Ok(())
    }

    /// Notes when the daemon started, since its history cannot have a job from before that.
    pub fn check_history(&self, feed: &Feed, jid: &str) {
        let is_older =
            feed.daemon_started_at().is_some_and(|start| JobTag::is_from_before(jid, start));
        self.lacks_history.fetch_or(is_older, SeqCst);
    }

    /// Calls nobody missing whose return may have gone unseen.
    pub fn qualify(&self, mut job: Summary) -> Summary {
        if self.has_lost.load(SeqCst) || self.has_missed_start_of(&job) {
            job.doubt();
        }
        job
    }

    /// History has no holes, so if it has a job's announcement it has all that followed.
    pub fn has_missed_start_of(&self, job: &Summary) -> bool {
        self.lacks_history.load(SeqCst) && !job.announced
    }
}
