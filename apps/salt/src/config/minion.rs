//! Where a minion has its own bus, and its records of the jobs that it is running.

use std::path::{Path, PathBuf};

use super::settings::{ConfigError, Settings, is_same_dir, named};

/// A minion's settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MinionConfig {
    /// The file that they were read from.
    pub file: PathBuf,
    /// Where its sockets are.
    pub sock_dir: PathBuf,
    /// Where it has a file for each job that it is running.
    pub jobs_dir: PathBuf,
    /// With `ipc_mode: tcp`, the ports that stand in for its sockets.
    pub tcp_ports: Option<(u16, u16)>,
}

impl MinionConfig {
    /// Reads the config that `dir` or the environment names, or else `/etc/salt`, if that is a
    /// minion's: a file called `minion`, or a directory that has one and no master's config.
    ///
    /// # Errors
    /// If it cannot be read.
    pub fn find(dir: Option<&Path>) -> Result<Option<Self>, ConfigError> {
        let place = named(dir).unwrap_or("/etc/salt".into());
        let has =
            |role: &str| place.join(role).exists() || has_files(&place.join(format!("{role}.d")));
        match place.is_dir() {
            true if has("minion") && !has("master") => Self::read(&place.join("minion")).map(Some),
            false if place.ends_with("minion") => Self::read(&place).map(Some),
            _ => Ok(None),
        }
    }

    /// What a command that needs a master is told.
    #[cfg(feature = "client")]
    pub(crate) fn refusal(&self) -> ConfigError {
        ConfigError {
            file: self.file.clone(),
            problem: "it is a minion's, and this needs a master's".into(),
        }
    }

    /// The config of the minion whose sockets are in `sock_dir`, if it is to be found.
    pub fn of_bus(sock_dir: &Path, dir: Option<&Path>) -> Option<Self> {
        let place = named(dir).unwrap_or("/etc/salt".into());
        let file = if place.is_dir() { place.join("minion") } else { place };
        Self::find(Some(&file)).ok()?.filter(|it| is_same_dir(&it.sock_dir, sock_dir))
    }

    fn read(file: &Path) -> Result<Self, ConfigError> {
        let (settings, _) = Settings::read(file, "minion", None)?;
        let interpret = || {
            let (cache_dir, sock_dir) = settings.dirs("minion")?;
            let ports = (settings.get("tcp_pub_port", 4510)?, settings.get("tcp_pull_port", 4511)?);
            let tcp_ports = (settings.get("ipc_mode", String::new())? == "tcp").then_some(ports);
            Ok(Self { file: file.into(), sock_dir, jobs_dir: cache_dir.join("proc"), tcp_ports })
        };
        interpret().map_err(|problem| ConfigError { file: file.into(), problem })
    }
}

/// Salt's packages make an empty `master.d` on minions too.
fn has_files(dir: &Path) -> bool {
    dir.read_dir().is_ok_and(|mut files| files.next().is_some())
}
