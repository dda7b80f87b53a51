//! An event publisher for SaltStack, in bounded memory. `tagbus daemon` is [`run`].
//!
//! Every connection is a scope on one bus. A `writer` turns bytes into events, which pass the
//! `inlet`; a `reader` writes its subscription to its socket and keeps no buffer. All that
//! either holds outside a queue is reserved on the bus, so the store's limit is the `budget`.
//! The `rules` are one more reader, and all that an `attached` daemon runs. `publisher` puts the
//! parts together.
//!
//! This is a part of the `tagbus` command, and has no API: anything here may change.

#![doc(hidden)]

mod accept;
mod attached;
mod budget;
mod bus;
mod clients;
mod config;
mod desk;
mod endpoints;
mod error;
mod fleet;
mod heap;
mod holds;
mod inlet;
mod intake;
mod jobs;
mod link;
mod native;
mod peer;
mod processes;
mod publisher;
mod reader;
mod reload;
mod rules;
mod sockets;
mod stats;
mod tasks;
mod writer;

use std::path::PathBuf;

use tagbus_service::file::Settings;
use tagbus_service::process;

pub use self::config::{Config, LinkConfig};
use self::endpoints::Endpoints;
pub use self::error::Error;
pub use self::reload::Reloads;
pub use self::stats::{AttachedStats, ClientStats, Stats};

/// The Python module that turns off a master's own publisher.
pub const SHIM: &str = include_str!("../shim/tagbus.py");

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

/// Serves [checked](check) settings until `stop` completes, and then drains. It is meant for a runtime of one thread.
///
/// # Errors
/// If it cannot start, or its sockets are taken from it.
pub async fn run(
    config: Config,
    stop: impl Future<Output = ()>,
    reloads: Reloads,
) -> Result<(), Error> {
    process::raise_file_limit();
    match config.attach {
        true => attached::run(config, stop, reloads).await,
        false => publisher::run(config, stop, reloads).await,
    }
}
