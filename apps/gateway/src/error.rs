//! Why the gateway cannot start.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// Why the gateway cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings do not fit together.
    #[error("{0}")]
    Settings(String),
    /// Salt's config cannot be read.
    #[error(transparent)]
    Salt(#[from] tagbus_salt::client::Error),
    /// A certificate, a key or a token's secret cannot be used.
    #[error("cannot use {}: {problem}", file.display())]
    File {
        /// The file.
        file: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// The address cannot be listened on.
    #[error(
        "cannot listen on {address}: {problem}; choose another with --listen, or for a daemon with --gateway"
    )]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What the system said.
        problem: io::Error,
    },
    /// The bus cannot be built.
    #[error("cannot start the bus: {0}; lower the budget or max_connections")]
    Start(#[from] tagbus_tokio::StartError),
    /// The bus has no room for the gateway's own tasks.
    #[error(transparent)]
    Bus(#[from] tagbus_tokio::Error),
}
