//! An event publisher for SaltStack, in bounded memory. `tagbus daemon` is [`run`].
//!
//! Every connection is a scope on one bus. A `writer` turns bytes into events, which pass
//! `admission`; a `reader` writes its subscription to its socket and keeps no buffer. All that
//! either holds outside a queue is reserved on the bus, so the store's limit is the `budget`.
//! Each event is then offered to the reactor, which is all that an `attached` daemon runs.
//!
//! This is a part of the `tagbus` command, and has no API: anything here may change.

#![doc(hidden)]

mod accept;
mod admission;
mod attached;
mod budget;
mod clients;
mod config;
mod endpoints;
mod fleet;
mod heap;
mod hub;
mod jobs;
mod link;
mod native;
mod reader;
mod reload;
mod sockets;
mod stats;
mod writer;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use sd_notify::NotifyState;
use tagbus_service::file::Settings;
use tagbus_service::{lock, log, process};
use tagbus_tokio::Pool;
use tracing::{error, info, warn};

use self::config::Policies;
pub use self::config::{Config, LinkConfig};
use self::endpoints::Endpoints;
use self::hub::Hub;
pub use self::reload::Reloads;
use self::sockets::Sockets;
pub use self::stats::{ClientStats, Stats};

/// The Python module that turns off a master's own publisher.
pub const SHIM: &str = include_str!("../shim/tagbus.py");

type Bus = tagbus_tokio::Bus<tagbus_salt::Event>;
type Scope = tagbus_tokio::Scope<tagbus_salt::Event>;
type Subscription = tagbus_tokio::Subscription<tagbus_salt::Event>;
type Reservation = tagbus_tokio::Reservation<tagbus_salt::Event>;
type Delivery = tagbus_tokio::Delivery<tagbus_salt::Event>;

/// Why the daemon cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings do not fit together.
    #[error("{0}")]
    Settings(String),
    /// Salt's config cannot be read.
    #[error(transparent)]
    SaltConfig(#[from] tagbus_salt::ConfigError),
    /// Another publisher is running.
    #[error(
        "{0} is in use by another publisher; stop that first, or if it is Salt's own, see `tagbus setup`"
    )]
    InUse(String),
    /// Another daemon is attached to this bus.
    #[error("another daemon is attached in {}; give one of them all the rules", .0.display())]
    Attached(PathBuf),
    /// A socket or its directory cannot be made.
    #[error("cannot set up {address}: {problem}")]
    Socket {
        /// The socket or the directory.
        address: String,
        /// What the system said.
        problem: io::Error,
    },
    /// A socket is no longer the daemon's.
    #[error("{} was removed or replaced, as when Salt starts its own publisher; see the master's log", .0.display())]
    Displaced(PathBuf),
    /// The bus cannot be built.
    #[error("cannot start the bus: {0}; lower the budget or max_clients")]
    Start(#[from] tagbus_tokio::StartError),
    /// The bus has no room for the daemon's own tasks.
    #[error(transparent)]
    Bus(#[from] tagbus_tokio::Error),
}

/// Checks all that can be checked without opening a socket, and returns the sockets' directory.
///
/// # Errors
/// If [`run`] would refuse these settings.
pub fn check(config: &Config) -> Result<PathBuf, Error> {
    config.check().map_err(|(_, problem)| Error::Settings(problem))?;
    fleet::check(config).map_err(Error::Settings)?;
    let dir = match config.attach {
        true => attached::locate(config)?.sock_dir().into(),
        false => Endpoints::checked(config)?.dir,
    };
    reload::prepare(config, &dir, config).map_err(Error::Settings)?;
    Ok(dir)
}

/// Serves until `stop` completes, and then drains. It is meant for a runtime of one thread.
///
/// # Errors
/// If it cannot start, or its sockets are taken from it.
pub async fn run(
    config: Config,
    stop: impl Future<Output = ()>,
    reloads: Reloads,
) -> Result<(), Error> {
    config.check().map_err(|(_, problem)| Error::Settings(problem))?;
    fleet::check(&config).map_err(Error::Settings)?;
    process::raise_file_limit();
    if config.attach {
        return attached::run(config, stop, reloads).await;
    }
    let endpoints = Endpoints::checked(&config)?;
    let jobs = reload::prepare(&config, &endpoints.dir, &config).map_err(Error::Settings)?;
    let hub = Hub::start(endpoints, &config)?;
    let (sockets, listeners) = Sockets::open(&hub.endpoints)?;
    for (door, listener) in listeners {
        hub.inbound.spawn(accept::serve(hub.clone(), door, listener));
    }
    for link in &hub.config.links {
        link::attach(&hub, link)?;
    }
    if config.job_done {
        tokio::spawn(hub.clone().end_jobs(hub.bus.scope("job")?));
    }
    fleet::start(&hub).map_err(Error::Settings)?;
    hub.reactor.load(&config.rules(), jobs);
    if let Some(problem) = &config.rules_refused {
        error!(problem, "no rule is in force; mend the config, and reload it");
        hub.reactor.note_reload(Some(tagbus_service::excerpt(problem, 2000).into()));
    }
    hub.endpoints.skipped.iter().for_each(|file| warn!("{file}; Salt skips it too"));
    drop(config);
    process::trim();
    let (endpoints, budget) = (&hub.endpoints, hub.config.budget);
    info!(sock_dir = &*endpoints.dir.to_string_lossy(), pub_framing = ?endpoints.pub_framing, budget, "listening");
    if !endpoints.is_stand_alone && hub.config.salt_version.is_none() {
        warn!(
            "no --salt-version was given; the readers of Salt 3006.26 to the last 3006 will get nothing"
        );
    }
    _ = sd_notify::notify(&[NotifyState::Ready]);

    let apply = |new: &Config| *lock(&hub.policies) = Policies::of(new);
    let reloading = reload::follow(reloads, &hub.config, &hub.endpoints.dir, &hub.reactor, apply);
    let outcome = tokio::select! {
        () = stop => Ok(()),
        error = keep_house(&hub, &sockets) => Err(error),
        never = hub.reactor.keep_watch() => match never {},
        never = reloading => match never {},
    };
    _ = sd_notify::notify(&[NotifyState::Stopping]);
    sockets.remove();
    drain(&hub).await;
    outcome
}

async fn keep_house(hub: &Hub, sockets: &Sockets) -> Error {
    let (watchdog, mut held) = (sd_notify::watchdog_enabled(), Duration::ZERO);
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        log::report_suppressed();
        hub.review_stalled(&mut held);
        hub.heap.rest(hub.bus.gauge(Pool::QueueEntries).used == 0);
        if watchdog.is_some() {
            _ = sd_notify::notify(&[NotifyState::Watchdog]);
        }
        if let Some(path) = sockets.displaced() {
            return Error::Displaced(path.into());
        }
    }
}

/// Takes in what writers have already sent, lets the rules act on it, and gives it all to the
/// readers that are reading.
async fn drain(hub: &Hub) {
    info!("stopping");
    hub.stopping.cancel();
    let drained = async {
        hub.inbound.close();
        let work = async {
            hub.inbound.wait().await;
            hub.reactor.finish_work().await;
        };
        _ = tokio::time::timeout(hub.config.drain / 2, work).await;
        hub.hurrying.cancel();
        hub.inbound.wait().await;
        hub.reactor.stop(hub.config.drain / 4).await;
        hub.bus.shutdown();
        hub.outbound.close();
        hub.outbound.wait().await;
    };
    if tokio::time::timeout(hub.config.drain, drained).await.is_err() {
        let undelivered: usize = hub.bus.usage().labels.iter().map(|it| it.unread_events).sum();
        let unexported = hub.bridge.get().map(|bridge| bridge.stats().backlog_events);
        warn!(undelivered, unexported, "the drain time has passed");
        hub.bus.shutdown();
    }
}
