//! Whether Salt's own reactor is off, so that nothing is run twice.
//!
//! What counts is the config that the running master has read. So the answer is found anew each
//! time that the master starts, which its pid file shows.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use tagbus_salt::internal::MasterConfig;
use tagbus_service::lock;

#[derive(Debug)]
pub(crate) struct Handover {
    config: PathBuf,
    pid_file: PathBuf,
    /// For the master that started at this time.
    verdict: Mutex<Option<(SystemTime, Result<(), String>)>>,
}

impl Handover {
    pub(crate) const SWITCH: &str = "zz-tagbus-reactor";

    pub(crate) fn new(config: PathBuf, pid_file: PathBuf) -> Self {
        Self { config, pid_file, verdict: None.into() }
    }

    /// The error says why the files are left to Salt.
    pub(crate) fn check(&self) -> Result<(), String> {
        let started = written_at(&self.pid_file).ok_or_else(|| {
            format!(
                "Salt's reactor may be on, since there is no {} to tell when the master started",
                self.pid_file.display()
            )
        })?;
        let mut verdict = lock(&self.verdict);
        verdict.take_if(|(known, _)| *known != started);
        verdict.get_or_insert_with(|| (started, self.judge(started))).1.clone()
    }

    fn judge(&self, started: SystemTime) -> Result<(), String> {
        let master = MasterConfig::find(Some(&self.config)).map_err(|it| it.to_string())?;
        let files =
            self.config.with_file_name("master.d").read_dir().into_iter().flatten().flatten();
        let switches =
            files.filter(|file| file.file_name().to_string_lossy().starts_with(Self::SWITCH));
        match switches.filter_map(|file| written_at(&file.path())).max() {
            Some(switched) if !master.has_reactor() && switched <= started => Ok(()),
            Some(_) if !master.has_reactor() => {
                Err("Salt's reactor is on until salt-master is restarted".into())
            }
            _ => {
                Err("Salt's reactor is on; `tagbus setup --config FILE` says how to turn it off"
                    .into())
            }
        }
    }
}

impl PartialEq for Handover {
    fn eq(&self, other: &Self) -> bool {
        (&self.config, &self.pid_file) == (&other.config, &other.pid_file)
    }
}

fn written_at(file: &Path) -> Option<SystemTime> {
    file.metadata().ok()?.modified().ok()
}
