//! Where a master is, from its config.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::coverage::Coverage;
use super::error::Error;
use crate::config::{ConfigError, MasterConfig, MinionConfig};
use crate::decoder::FRAME_LEN_DEFAULT;
use crate::frame::Framing;
use crate::native::{self, PUB_SOCKET};

/// Where a master's bus and request port are. It holds no connection.
#[derive(Clone, Debug)]
pub struct Master {
    pub(super) sock_dir: PathBuf,
    pub(super) tcp_ports: Option<(u16, u16)>,
    /// A config that cannot be read matters only to jobs, if the sockets were named.
    pub(super) config: Result<Arc<MasterConfig>, ConfigError>,
    pub(super) patience: Duration,
    pub(super) waits_for_start: bool,
    pub(super) max_frame: usize,
    /// What the pull socket took last time, and so is tried first.
    pub(super) pull_framing: Framing,
    /// Whether it took the last events that were fired.
    pub(super) is_framing_proven: bool,
    pub(super) coverage: Arc<Coverage>,
}

impl Master {
    /// Finds the bus in `sock_dir`, else where Salt's config says, else in the user's runtime
    /// directory or Salt's default one. With no `config_dir`, the config is looked for as Salt's
    /// own tools do: at `SALT_MASTER_CONFIG`, in `SALT_CONFIG_DIR`, then in `/etc/salt`.
    /// If only a minion has a config there, the bus is that minion's, on which no job can be run.
    ///
    /// # Errors
    /// If the config is needed and cannot be read.
    pub fn locate(sock_dir: Option<&Path>, config_dir: Option<&Path>) -> Result<Self, Error> {
        let minion = chosen_minion(sock_dir, config_dir)?;
        let config =
            minion.as_ref().map_or_else(|| MasterConfig::find(config_dir), |it| Err(it.refusal()));
        let sock_dir = match (sock_dir.or(minion.as_ref().map(|it| &*it.sock_dir)), &config) {
            (Some(dir), _) => dir.to_owned(),
            (None, Ok(config)) if config_dir.is_some() => config.sock_dir.clone(),
            (None, Ok(config)) => choose_dir(config),
            (None, Err(error)) => return Err(error.clone().into()),
        };
        let its_own = config.as_ref().ok().filter(|config| config.is_for(&sock_dir));
        Ok(Self {
            tcp_ports: minion
                .map_or(its_own.and_then(|config| config.tcp_ports), |it| it.tcp_ports),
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

    /// Whether a publisher has made its socket. It may have died since.
    pub fn has_socket(&self) -> bool {
        has_socket(&self.sock_dir, self.tcp_ports)
    }

    pub(super) fn config(&self) -> Result<&MasterConfig, Error> {
        MasterConfig::of(self)
    }
}

impl MasterConfig {
    /// A master's settings.
    ///
    /// # Errors
    /// If they could not be read.
    pub fn of(master: &Master) -> Result<&Self, Error> {
        master.config.as_deref().map_err(|error| error.clone().into())
    }

    /// The same, to override.
    ///
    /// # Errors
    /// If they could not be read.
    pub fn of_mut(master: &mut Master) -> Result<&mut Self, Error> {
        master.config.as_mut().map(Arc::make_mut).map_err(|error| error.clone().into())
    }

    /// The settings of the master whose bus this is, if a file has them.
    pub fn of_bus(master: &Master) -> Option<&Self> {
        Self::of(master).ok().filter(|it| it.file.is_some() && it.is_for(&master.sock_dir))
    }
}

impl Coverage {
    /// What a master's feeds have missed.
    pub fn of(master: &Master) -> &Self {
        &master.coverage
    }

    /// Has a master go by this in place of its own.
    pub fn share_with(self: Arc<Self>, master: Master) -> Master {
        Master { coverage: self, ..master }
    }
}

/// A port, or a directory that this user may not look into, is taken to have one.
fn has_socket(dir: &Path, tcp_ports: Option<(u16, u16)>) -> bool {
    tcp_ports.is_some() || native::socket_in(dir, PUB_SOCKET).try_exists().unwrap_or(true)
}

/// A minion whose config merely happens to be there gives way to a stand-alone daemon.
fn chosen_minion(
    sock_dir: Option<&Path>,
    config_dir: Option<&Path>,
) -> Result<Option<MinionConfig>, Error> {
    Ok(match (sock_dir, MinionConfig::find(config_dir)) {
        (Some(dir), _) if dir.join(PUB_SOCKET).exists() => None,
        (Some(dir), _) => MinionConfig::of_bus(dir, config_dir),
        (None, minion) if config_dir.is_some() => minion?,
        (None, _) if native::runtime_dir().join(native::SOCKET).exists() => None,
        (None, minion) => minion.ok().flatten().filter(|it| has_socket(&it.sock_dir, it.tcp_ports)),
    })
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
