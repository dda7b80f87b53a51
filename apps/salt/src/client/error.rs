//! Why the client could not do something.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::config::ConfigError;
use crate::data::{Data, Value};
use crate::frame::EncodeError;
use crate::job::JobError;

/// Why the client could not do something. Each message names a remedy where there is one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Salt's config cannot be used.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// Nothing was sent, because the bus cannot be reached.
    #[error("cannot connect to {address}: {problem}; {}", remedy(problem))]
    #[non_exhaustive]
    Connect {
        /// The socket.
        address: String,
        /// What the system said.
        problem: io::Error,
    },
    /// The connection broke, so what was being sent may or may not have arrived.
    #[error("the connection to the bus broke: {0}")]
    Broken(io::Error),
    /// The peer did nothing for this long.
    #[error("the bus did not respond for {0:?}; it may be stopped, or held up by a slow reader")]
    Silent(Duration),
    /// The daemon or the master said no.
    #[error("{0}")]
    Refused(String),
    /// The master does not know the credentials, or for a runner, does not allow the call.
    #[error("the master refused the job: {0}")]
    Unauthenticated(String),
    /// The master's ACLs do not allow the job.
    #[error("the master refused the job: {0}")]
    Forbidden(String),
    /// An event did not come back on the bus.
    #[error("an event did not appear on the bus within {0:?}; see the master's log")]
    Unconfirmed(Duration),
    /// An event cannot be written.
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// The master's key for this user cannot be read.
    #[error("cannot read the master's key {}: {problem}; run this on the master, as root or as its user", file.display())]
    #[non_exhaustive]
    Key {
        /// The key's file.
        file: PathBuf,
        /// What the system said.
        problem: io::Error,
    },
    /// The master's request port failed.
    #[error("the master at {address} {problem}")]
    #[non_exhaustive]
    Request {
        /// The port.
        address: SocketAddr,
        /// What happened.
        problem: String,
    },
    /// The job has been sent, and may be running, but this went wrong afterwards.
    #[error("{0}; the job may be running all the same")]
    Started(Box<Error>),
    /// The order makes no sense.
    #[error("{0}")]
    Order(String),
    /// No minion matches the target, so no job was started.
    #[error("no minion matches the target, so no job was started")]
    NoMinions,
    /// The caller's bus refused.
    #[error(transparent)]
    Job(#[from] JobError),
}

impl Error {
    /// Reads the master's reply to a request that it has not granted.
    pub(super) fn from_reply(reply: &Data) -> Self {
        let refusal = |reason| Self::Refused(format!("the master refused the job: {reason}"));
        let reply = match reply.value() {
            Ok(reply) => reply,
            Err(error) => return refusal(error.to_string()),
        };
        let error = reply.get("load").unwrap_or(reply).get("error").unwrap_or(reply);
        let reason = error.get("message").unwrap_or(error);
        let reason = reason.to_string();
        match error.get("name").and_then(Value::as_str).unwrap_or_default() {
            "AuthorizationError" => Self::Forbidden(reason),
            name if name.ends_with("AuthenticationError") => Self::Unauthenticated(reason),
            _ => refusal(reason),
        }
    }
}

impl From<tagbus_core::Error> for Error {
    fn from(error: tagbus_core::Error) -> Self {
        Self::Job(error.into())
    }
}

fn remedy(problem: &io::Error) -> &'static str {
    match problem.kind() {
        io::ErrorKind::PermissionDenied => "run this as root, or as the user that the bus runs as",
        _ => "start salt-master or `tagbus daemon`, or name their directory with --sock-dir",
    }
}
