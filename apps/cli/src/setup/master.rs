//! The files that change what a master starts.

use std::path::Path;

use anyhow::{Result, ensure};
use tagbus_reactor::SaltReactor;
use tagbus_salt::internal::MasterConfig;

use super::plan::Plan;

pub const BACKEND: &str = "tagbus";
pub const LINES_FILE: &str = "zz-tagbus.conf";
pub const SHIM_FILE: &str = "fileserver/tagbus.py";

/// An included file replaces the main one's lists, so each has the master's present entries too.
pub fn lines(master: &MasterConfig, modules: &str) -> String {
    let with = |list: &[String], ours: &str| {
        let others = list.iter().map(String::as_str).filter(|&entry| entry != ours);
        serde_json::Value::from_iter(others.chain([ours]))
    };
    format!(
        "# These two lists repeat the master's own. After changing those, run it again.\n\
         module_dirs: {}\n\
         fileserver_backend: {}\n\
         fileserver_verify_config: true\n",
        with(&master.module_dirs, modules),
        with(&master.fileserver_backend, BACKEND),
    )
}

/// Salt joins the lists of its included files, so one takes the list away and the next leaves an
/// empty one. Returns their paths.
pub fn turn_reactor_off(plan: &mut Plan, dir: &Path) -> Result<Vec<String>> {
    let why = "# The daemon runs the reactor's files. To give them back, remove both of these, and restart the master.";
    let file = |(number, value)| {
        plan.add(
            dir.join(format!("master.d/{}-{number}.conf", SaltReactor::SWITCH)),
            &format!("{why}\nreactor: {value}\n"),
        )
    };
    [(1, "null"), (2, "[]")].into_iter().map(file).collect()
}

/// A file under `include`, or another `default_include`, can keep ours from taking effect.
pub fn check_in_force(config: Option<&Path>, plan: &Plan) -> Result<()> {
    let master = MasterConfig::find(config)?;
    let has_shim = |dir: &String| Path::new(dir).join(SHIM_FILE).exists();
    let has_backend = master.module_dirs.iter().any(has_shim)
        && master.fileserver_backend.iter().any(|it| it == BACKEND);
    for path in plan.files.iter().map(|file| &file.path) {
        let is_ignored = path.ends_with(LINES_FILE) && !has_backend
            || path.contains(SaltReactor::SWITCH) && master.has_reactor();
        ensure!(
            !is_ignored,
            "the master's config does not read {path}, or overrides it; copy its settings to where yours are set"
        );
    }
    Ok(())
}
