//! Attaches any bus to a Salt master, whether its publisher is Salt's own or the daemon.
//!
//! A [`Master`] knows where things are. Its [`Feed`] brings the events onto a bus of yours,
//! where waits, subscriptions and gathers work as on any other. The calls need a tokio runtime.
//!
//! ```no_run
#![doc = include_str!("../../examples/ping.rs")]
//! ```

mod connect;
pub(crate) mod coverage;
mod error;
mod feed;
mod fire;
pub(crate) mod login;
pub(crate) mod lowstate;
mod order;
pub(crate) mod outbox;
pub(crate) mod redact;
mod request;
mod run;
pub(crate) mod runner;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use self::coverage::Coverage;
pub use self::error::Error;
pub use self::feed::{Feed, Notice};
use self::login::Credentials;
pub use self::order::{Order, Target, TargetType};
pub use self::run::Run;
use self::runner::Call;
use crate::internal::{FRAME_LEN_DEFAULT, MasterConfig, PUB_SOCKET, Syndics};
pub use crate::native::Start;
use crate::{ConfigError, Framing, native};

/// Where a master's bus and request port are. It holds no connection.
#[derive(Clone, Debug)]
pub struct Master {
    sock_dir: PathBuf,
    tcp_ports: Option<(u16, u16)>,
    /// A config that cannot be read matters only to jobs, if the sockets were named.
    config: Result<Arc<MasterConfig>, ConfigError>,
    patience: Duration,
    waits_for_start: bool,
    max_frame: usize,
    /// What the pull socket took last time, and so is tried first.
    pull_framing: Framing,
    /// Whether it took the last events that were fired.
    is_framing_proven: bool,
    coverage: Arc<Coverage>,
}

impl Master {
    /// Finds the bus in `sock_dir`, else where Salt's config says, else in the user's runtime
    /// directory or Salt's default one. With no `config_dir`, the config is looked for as Salt's
    /// own tools do: at `SALT_MASTER_CONFIG`, in `SALT_CONFIG_DIR`, then in `/etc/salt`.
    ///
    /// # Errors
    /// If the config is needed and cannot be read.
    pub fn locate(sock_dir: Option<&Path>, config_dir: Option<&Path>) -> Result<Self, Error> {
        let config = MasterConfig::find(config_dir);
        let sock_dir = match (sock_dir, &config) {
            (Some(dir), _) => dir.to_owned(),
            (None, Ok(config)) if config_dir.is_some() => config.sock_dir.clone(),
            (None, Ok(config)) => choose_dir(config),
            (None, Err(error)) => return Err(error.clone().into()),
        };
        let its_own = config.as_ref().ok().filter(|config| config.is_for(&sock_dir));
        Ok(Self {
            tcp_ports: its_own.and_then(|config| config.tcp_ports),
            sock_dir,
            config: config.map(Arc::new),
            waits_for_start: true,
            is_framing_proven: false,
            coverage: Arc::default(),
            patience: Duration::from_secs(10),
            max_frame: FRAME_LEN_DEFAULT,
            pull_framing: Framing::Bare,
        })
    }

    /// Sets how long it waits for a peer that does nothing. The default is 10 seconds.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Has a request fail at once if nothing listens on the master's port, as a server would
    /// want. By default it waits for a master that may be starting.
    #[must_use]
    #[doc(hidden)]
    pub fn fail_fast(self) -> Self {
        Self { waits_for_start: false, ..self }
    }

    /// Sets the largest frame that it reads. The default is 64 MiB.
    #[must_use]
    pub fn max_frame(self, max_frame: usize) -> Self {
        Self { max_frame, ..self }
    }

    /// The directory of the bus's sockets.
    pub fn sock_dir(&self) -> &Path {
        &self.sock_dir
    }

    /// What its feeds have missed.
    #[doc(hidden)]
    pub fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    /// Has it go by what another has missed.
    #[must_use]
    #[doc(hidden)]
    pub fn with_coverage(self, coverage: Arc<Coverage>) -> Self {
        Self { coverage, ..self }
    }

    /// What its config says of syndics, if that is the config of this bus's master.
    #[doc(hidden)]
    pub fn syndics(&self) -> Option<Syndics> {
        let config = self.config().ok().filter(|it| it.file.is_some() && it.is_for(&self.sock_dir));
        config.map(|config| config.syndics)
    }

    /// Whether a publisher has made its socket. It may have died since.
    #[doc(hidden)]
    pub fn has_socket(&self) -> bool {
        has_socket(&self.sock_dir, self.tcp_ports)
    }

    /// The master's settings, to override.
    ///
    /// # Errors
    /// If they could not be read.
    #[doc(hidden)]
    pub fn config_mut(&mut self) -> Result<&mut MasterConfig, Error> {
        self.config.as_mut().map(Arc::make_mut).map_err(|error| error.clone().into())
    }

    /// The master's settings.
    ///
    /// # Errors
    /// If they could not be read.
    #[doc(hidden)]
    pub fn config(&self) -> Result<&MasterConfig, Error> {
        self.config.as_deref().map_err(|error| error.clone().into())
    }
}

/// A port, or a directory that this user may not look into, is taken to have one.
fn has_socket(dir: &Path, tcp_ports: Option<(u16, u16)>) -> bool {
    tcp_ports.is_some() || dir.join(PUB_SOCKET).try_exists().unwrap_or(true)
}

/// A configured master's bus, else a stand-alone daemon's, else one in Salt's usual place. With
/// none there, it is where one is most likely to appear.
fn choose_dir(config: &MasterConfig) -> PathBuf {
    use std::os::unix::fs::MetadataExt;

    let own = native::runtime_dir();
    // Anyone could have made it, if it is in the shared temporary directory.
    let is_foreign = own.symlink_metadata().is_ok_and(|it| it.uid() != uzers::get_effective_uid());
    let has_own = own.join(native::SOCKET).exists();
    let has_salt = has_socket(&config.sock_dir, config.tcp_ports);
    let prefers_own =
        if config.file.is_some() { has_own && !has_salt } else { has_own || !has_salt };
    if prefers_own && !is_foreign { own } else { config.sock_dir.clone() }
}
