//! The daemon's settings, as `daemon`, `setup` and a dry run find them.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use tagbus_daemon::Config;
use tagbus_gateway::InDaemon;
use tagbus_salt::internal::Release;
use tagbus_service::file::{ConfigError, ConfigFile};

pub fn read_config(path: &Path) -> Result<(Config, Option<tagbus_gateway::Config>)> {
    ConfigFile::read(path)
        .and_then(|file| settings_in(&file))
        .with_context(|| path.display().to_string())
}

pub fn settings_in(
    file: &ConfigFile,
) -> Result<(Config, Option<tagbus_gateway::Config>), ConfigError> {
    Ok((file.settings()?, file.settings::<InDaemon>()?.gateway))
}

pub fn installed_release() -> Result<Option<Release>> {
    let Ok(output) = Command::new("salt-master").arg("--version").output() else {
        return Ok(None);
    };
    Ok(Some(String::from_utf8_lossy(&output.stdout).parse()?))
}
