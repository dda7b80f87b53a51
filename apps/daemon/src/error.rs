//! Why the daemon cannot run.

use std::io;
use std::path::PathBuf;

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
