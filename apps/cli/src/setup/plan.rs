//! The files that `setup` writes, and the commands that go with them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

/// Only a file that starts with this is ever replaced.
const MARK: &str = "# Written by `tagbus setup`, which replaces it when it is run again.\n";

/// Its fields are the JSON format.
#[derive(Default, Serialize)]
pub struct Plan {
    pub files: Vec<File>,
    pub written: bool,
    pub start: Vec<String>,
    pub undo: Vec<String>,
    /// What gives the reactor files back to Salt, and leaves the rest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub switch_back: Vec<String>,
}

#[derive(Serialize)]
pub struct File {
    pub path: String,
    pub text: String,
}

impl Plan {
    /// Returns the file's path.
    pub fn add(&mut self, path: PathBuf, text: &str) -> Result<String> {
        let path = text_of(&path)?;
        self.files.push(File { path: path.clone(), text: format!("{MARK}{text}") });
        Ok(path)
    }

    /// A file that is unchanged keeps its time, which tells whether the master has read it.
    pub fn write(&mut self) -> Result<()> {
        for File { path, .. } in &self.files {
            let is_ours = !Path::new(path).exists()
                || fs::read(path).is_ok_and(|it| it.starts_with(MARK.as_bytes()));
            ensure!(is_ours, "{path} is there already, and tagbus did not write it; move it away");
        }
        let is_changed =
            |file: &&File| !fs::read(&file.path).is_ok_and(|it| it == file.text.as_bytes());
        self.written = true;
        self.files.iter().filter(is_changed).try_for_each(write)
    }
}

pub fn systemctl<const N: usize>(verbs: [&str; N]) -> Vec<String> {
    verbs.map(|verb| format!("systemctl {verb}")).into()
}

pub fn removal(paths: &[String]) -> Result<String> {
    Ok(format!("rm -r {}", shlex::try_join(paths.iter().map(String::as_str))?))
}

/// The master may run as another user, so the modes do not follow the umask.
fn write(File { path, text }: &File) -> Result<()> {
    let write = || {
        let new_dirs: Vec<_> =
            Path::new(path).ancestors().skip(1).take_while(|dir| !dir.exists()).collect();
        for dir in new_dirs.into_iter().rev() {
            fs::create_dir(dir)?;
            fs::set_permissions(dir, Permissions::from_mode(0o755))?;
        }
        fs::write(path, text)?;
        fs::set_permissions(path, Permissions::from_mode(0o644))
    };
    write().with_context(|| format!("cannot write {path}"))
}

/// A path as it can stand in a config file.
pub fn text_of(path: &Path) -> Result<String> {
    let text = std::path::absolute(path)?.into_os_string().into_string().ok();
    let text = text.filter(|text| !text.contains(char::is_control));
    text.with_context(|| format!("the path {} cannot go into a config file", path.display()))
}
