//! Puts the rules of a config in force, at the start and at each reload.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use tagbus_reactor::Reactor;
use tagbus_salt::client::Master;
use tagbus_salt::internal::MasterConfig;
use tagbus_service::{log, process};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tracing::{error, info, warn};

use crate::config::Config;

/// By then the tasks of removed rules have ended, and their memory can be given back.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// The config as it has been read again, or why it could not be.
pub type Reloads = mpsc::Receiver<Result<Config, String>>;

/// Checks what the rules of `new` need of this machine, and returns where their jobs go. A job's
/// returns come only on its master's own bus.
pub(crate) fn prepare(
    running: &Config,
    dir: &Path,
    new: &Config,
) -> Result<Option<Master>, String> {
    new.rules().check_workers()?;
    crate::processes::check(running, dir, new)?;
    let Some(rule) = new.rules().job_rule() else { return Ok(None) };
    let refusal = |error| format!("{rule} runs a job, and {error}");
    let master = Master::locate(Some(dir), running.salt_config.as_deref()).map_err(refusal)?;
    let config = MasterConfig::of(&master).map_err(refusal)?;
    if config.is_for(dir) && config.transport != "zeromq" {
        Err(format!(
            "{rule} runs a job, but the master's transport is {}, and only zeromq is supported",
            config.transport
        ))
    } else if config.is_for(dir) || !running.links.is_empty() {
        Ok(Some(master))
    } else {
        Err(format!(
            "{rule} runs a job, but this is no master's bus; give --attach to run beside a master, or --salt-config as its publisher"
        ))
    }
}

/// `apply` takes what is not the reactor's from each good config.
pub(crate) async fn follow(
    mut reloads: Reloads,
    running: &Config,
    dir: &Path,
    reactor: &Reactor,
    apply: impl Fn(&Config),
) -> Infallible {
    let mut next = reloads.recv().await;
    while let Some(new) = next {
        match new.and_then(|new| Ok((prepare(running, dir, &new)?, new))) {
            Ok((master, new)) => {
                log::set_level(new.log);
                reactor.load(&new.rules(), master);
                apply(&new);
                reactor.note_reload(None);
                let (rules, fixed) = (new.rules(), running.fixed_changes(&new));
                let [reactions, schedules] = [rules.reactions.len(), rules.schedules.len()];
                info!(reactions, schedules, workers = rules.workers.len(), "reloaded the config");
                if !fixed.is_empty() {
                    warn!("these have changed, and need a restart: {}", fixed.join(", "));
                }
            }
            Err(problem) => {
                error!(problem, "cannot reload; the config stays as it was");
                reactor.note_reload(Some(&problem));
            }
        }
        next = match timeout(SETTLING_TIME, reloads.recv()).await {
            Ok(soon) => soon,
            Err(_) => {
                process::trim();
                reloads.recv().await
            }
        };
    }
    std::future::pending().await
}
