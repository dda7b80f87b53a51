//! The daemon beside a master's or a minion's own publisher, where it only runs its rules and
//! watches Salt's processes.

use std::convert::Infallible;
use std::time::Duration;

use sd_notify::NotifyState;
use tagbus_reactor::{Outlet, Reactor};
use tagbus_salt::client::{Feed, Master, Notice, Start};
use tagbus_salt::internal::{Outbox, native};
use tagbus_service::housekeeping::keep_house;
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::config::Config;
use crate::error::Error;
use crate::processes::Processes;
use crate::reload::{self, Reloads};
use crate::sockets::Sockets;
use crate::stats::AttachedStats;

const RETRY: Duration = Duration::from_millis(250);

/// For a client to take the usage.
const PATIENCE: Duration = Duration::from_secs(2);

/// Salt's publisher does not say who wrote an event.
const SOURCE: &str = "unknown, behind Salt's publisher";

pub(crate) fn locate(config: &Config) -> Result<Master, Error> {
    let master = Master::locate(config.sock_dir.as_deref(), config.salt_config.as_deref());
    Ok(master
        .map_err(|error| Error::Settings(error.to_string()))?
        .max_frame(config.frame_len_max()))
}

pub(crate) async fn run(
    config: Config,
    stop: impl Future<Output = ()>,
    reloads: Reloads,
) -> Result<(), Error> {
    let master = locate(&config)?;
    let jobs = reload::prepare(&config, master.sock_dir(), &config).map_err(Error::Settings)?;
    let reactor = Reactor::new(&config.reactor, Outlet::Attached(Outbox::start(master.clone())))?;
    // It waits for the master as a unit that has started, so that it can be ordered either way.
    _ = sd_notify::notify(&[NotifyState::Ready]);
    let mut stop = std::pin::pin!(stop);
    let mut feed = tokio::select! {
        feed = connect(&master) => feed,
        () = &mut stop => return Ok(()),
        never = keep_house(true, || None::<Infallible>) => match never {},
    };
    let mut door = Sockets::open_attached(master.sock_dir())?;
    reactor.load(&config.rules(), jobs);
    let config = config.without_rules();
    info!(sock_dir = &*master.sock_dir().to_string_lossy(), "attached, and listening");

    let processes = Processes::default();
    processes.set_limits(&config);
    let mut feeding = std::pin::pin!(feed_rules(&mut feed, &reactor, &processes));
    let reloading = reload::follow(reloads, &config, master.sock_dir(), &reactor, |new| {
        processes.set_limits(new)
    });
    let outcome = tokio::select! {
        () = stop => Ok(()),
        error = serve_stats(&mut door, &master, &reactor, &processes) => Err(error),
        never = processes.run(&config, master.sock_dir(), &reactor) => match never {},
        never = &mut feeding => match never {},
        never = keep_house(true, || chores(&reactor)) => match never {},
        never = reloading => match never {},
    };
    _ = sd_notify::notify(&[NotifyState::Stopping]);
    info!("stopping");
    // The master goes on, so what is in hand can still have its returns.
    tokio::select! {
        _ = timeout(config.drain / 2, reactor.finish_work(|| true)) => {}
        never = feeding => match never {},
    }
    _ = timeout(config.drain / 2, reactor.stop(config.drain / 4)).await;
    outcome
}

fn chores(reactor: &Reactor) -> Option<Infallible> {
    reactor.review();
    None
}

async fn connect(master: &Master) -> Feed {
    let mut has_said = false;
    let say_once = |error| {
        if !std::mem::replace(&mut has_said, true) {
            warn!("waiting for the master: {error}");
        }
    };
    master.feed_when_up(Start::Now, say_once).await
}

async fn feed_rules(feed: &mut Feed, reactor: &Reactor, processes: &Processes) -> Infallible {
    loop {
        match feed.next().await {
            Ok(event) => {
                processes.see(&event);
                if reactor.admit(&event, &SOURCE) && reactor.is_listening() {
                    reactor.offer(event).await;
                }
            }
            Err(notice @ Notice::Reconnected) => info!("{notice}"),
            Err(notice) => {
                if notice.is_loss() || notice == Notice::Disconnected {
                    reactor.note_gap();
                }
                warn!("{notice}");
            }
        }
        tokio::task::coop::consume_budget().await;
    }
}

/// A master that restarts may have its directory made anew, and then the socket is too.
async fn serve_stats(
    door: &mut (Sockets, tokio::net::UnixListener),
    master: &Master,
    reactor: &Reactor,
    processes: &Processes,
) -> Error {
    loop {
        match timeout(Duration::from_secs(1), door.1.accept()).await {
            Ok(Ok((mut client, _))) => {
                let (reactor, processes) = (reactor.stats().unwrap_or_default(), processes.stats());
                let line = native::write_line(Ok(&AttachedStats { reactor, processes }));
                _ = timeout(PATIENCE, client.write_all(&line)).await;
            }
            Ok(Err(_)) => sleep(RETRY).await,
            Err(_) if door.0.displaced().is_none() => {}
            Err(_) => match Sockets::open_attached(master.sock_dir()) {
                Ok(opened) => {
                    // The new file may have been given the old one's inode.
                    std::mem::replace(door, opened).0.disown();
                }
                Err(error @ Error::Attached(_)) => return error,
                Err(_) => {}
            },
        }
    }
}
