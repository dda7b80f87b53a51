//! A config file of Salt's with those that it includes, merged as Salt merges them.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use crate::yaml::{Yaml, YamlError};

const FILE_LEN_MAX: u64 = 16 << 20;
const INCLUDED_FILES_MAX: usize = 10_000;
const INCLUDE_DEPTH_MAX: usize = 32;

/// A master's config cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read Salt's config {}: {problem}", file.display())]
pub struct ConfigError {
    pub(super) file: PathBuf,
    pub(super) problem: String,
}

/// What holds over all of a config's included files.
struct Walk<'a> {
    files_left: usize,
    ignored: Option<&'a str>,
    skipped: Vec<ConfigError>,
}

/// Why a file cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is larger than the limit of {FILE_LEN_MAX} bytes")]
    TooLarge,
    #[error("it is not in UTF-8")]
    NotText,
    #[error(transparent)]
    Yaml(#[from] YamlError),
    #[error("it is not a map of settings")]
    NotAMap,
}

impl Problem {
    fn in_file(self, file: &Path) -> ConfigError {
        ConfigError { file: file.into(), problem: self.to_string() }
    }
}

#[derive(Default)]
pub(super) struct Settings(pub(super) BTreeMap<String, Yaml>);

impl Settings {
    /// Reads the file of a `role`, and those that it includes but for any whose name starts with
    /// `ignored`. Also returns the included files that are broken.
    pub(super) fn read(
        file: &Path,
        role: &str,
        ignored: Option<&str>,
    ) -> Result<(Self, Vec<ConfigError>), ConfigError> {
        let mut settings = Self::default();
        // Salt needs no main file beside its included ones.
        if file.exists() || !file.with_extension("d").is_dir() {
            settings.add_file(file).map_err(|problem| problem.in_file(file))?;
        }
        let default = settings.list("default_include").unwrap_or(vec![format!("{role}.d/*.conf")]);
        let mut walk = Walk { files_left: INCLUDED_FILES_MAX, ignored, skipped: Vec::new() };
        for patterns in [default, settings.list("include").unwrap_or_default()] {
            settings.0.extend(Self::included(&patterns, file, INCLUDE_DEPTH_MAX, &mut walk)?.0);
        }
        Ok((settings, walk.skipped))
    }

    /// The files that `file` names. Among themselves they merge, and they replace what it has.
    fn included(
        patterns: &[String],
        file: &Path,
        depth_left: usize,
        walk: &mut Walk<'_>,
    ) -> Result<Self, ConfigError> {
        let dir = PathBuf::from(glob::Pattern::escape(&file.with_file_name("").to_string_lossy()));
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let found = patterns.iter().flat_map(|pattern| {
            let pattern = match (pattern.strip_prefix("~/"), env::home_dir()) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => dir.join(pattern),
            };
            glob::glob_with(&pattern.to_string_lossy(), options).into_iter().flatten().flatten()
        });
        let mut all = Self::default();
        let ignored = walk.ignored;
        let is_ignored = |file: &Path| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            ignored.is_some_and(|start| name.starts_with(start))
        };
        for file in found.filter(|file| !is_ignored(file)) {
            if depth_left == 0 || walk.files_left == 0 {
                return Err(ConfigError {
                    file,
                    problem: "it includes itself, or too many files".into(),
                });
            }
            walk.files_left -= 1;
            let mut own = Self::default();
            match own.add_file(&file) {
                Ok(()) => {}
                Err(Problem::Yaml(error)) if error.is_invalid() => {
                    walk.skipped.push(Problem::Yaml(error).in_file(&file))
                }
                Err(problem @ Problem::NotAMap) => walk.skipped.push(problem.in_file(&file)),
                Err(problem) => return Err(problem.in_file(&file)),
            }
            let patterns = own.list("include").unwrap_or_default();
            own.0.extend(Self::included(&patterns, &file, depth_left - 1, walk)?.0);
            for (key, value) in own.0 {
                all.0.entry(key).or_insert(Yaml::Null).merge(value);
            }
        }
        Ok(all)
    }

    fn add_file(&mut self, file: &Path) -> Result<(), Problem> {
        let mut bytes = Vec::new();
        fs::File::open(file)?.take(FILE_LEN_MAX + 1).read_to_end(&mut bytes)?;
        self.add(&bytes)
    }

    pub(super) fn add(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        if bytes.len() as u64 > FILE_LEN_MAX {
            return Err(Problem::TooLarge);
        }
        let entries = match Yaml::parse(str::from_utf8(bytes).map_err(|_| Problem::NotText)?)? {
            Yaml::Map(entries) => entries,
            other if !other.is_truthy() => Vec::new(),
            _ => return Err(Problem::NotAMap),
        };
        self.0.extend(entries.into_iter().filter_map(|(key, value)| Some((key.to_text()?, value))));
        Ok(())
    }

    /// Whether Python would take it for true.
    pub(super) fn is_set(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(Yaml::is_truthy)
    }

    pub(super) fn list(&self, key: &str) -> Option<Vec<String>> {
        Some(self.0.get(key)?.one_or_many().iter().filter_map(Yaml::to_text).collect())
    }

    pub(super) fn text(&self, key: &str) -> Result<Option<String>, String> {
        match self.0.get(key) {
            None | Some(Yaml::Null | Yaml::Bool(false)) => Ok(None),
            Some(value) => {
                value.to_text().map(Some).ok_or_else(|| format!("{key} must be one value"))
            }
        }
    }

    pub(super) fn get<T: std::str::FromStr>(&self, key: &str, default: T) -> Result<T, String> {
        let parse = |text: String| text.parse().map_err(|_| format!("{key} cannot be {text:?}"));
        self.text(key)?.map_or(Ok(default), parse)
    }

    pub(super) fn seconds(&self, key: &str, default: f64) -> Result<Duration, String> {
        Duration::try_from_secs_f64(self.get(key, default)?)
            .map_err(|error| format!("{key}: {error}"))
    }

    /// Those of a map, or of a list of maps.
    pub(super) fn entries(&self, key: &str) -> impl Iterator<Item = &(Yaml, Yaml)> {
        self.0.get(key).into_iter().flat_map(Yaml::one_or_many).flat_map(|map| match map {
            Yaml::Map(entries) => &entries[..],
            _ => &[],
        })
    }

    /// A path, with `root_dir` applied.
    pub(super) fn path(&self, key: &str, default: &str) -> Result<PathBuf, String> {
        self.under_root(&self.get(key, PathBuf::from(default))?)
    }

    /// The `cachedir` and the `sock_dir` of a `role`.
    pub(super) fn dirs(&self, role: &str) -> Result<(PathBuf, PathBuf), String> {
        let cache_dir = self.get("cachedir", format!("/var/cache/salt/{role}"))?;
        let mut sock_dir = self.get("sock_dir", format!("/var/run/salt/{role}"))?;
        // Salt's way of keeping a socket's path short.
        if sock_dir.chars().count() > cache_dir.chars().count() + 10 {
            sock_dir = Path::new(&cache_dir).join(".salt-unix").display().to_string();
        }
        Ok((self.under_root(cache_dir.as_ref())?, self.under_root(sock_dir.as_ref())?))
    }

    fn under_root(&self, path: &Path) -> Result<PathBuf, String> {
        let root: PathBuf = self.get("root_dir", "/".into())?;
        let root = std::path::absolute(&root).unwrap_or(root);
        Ok(match path.starts_with(&root) {
            true => path.into(),
            false => root.join(path.strip_prefix("/").unwrap_or(path)),
        })
    }
}

/// The config that has been named, by the caller or else in the environment.
pub(super) fn named(dir: Option<&Path>) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    dir.map(Path::to_owned)
        .or_else(|| variable("SALT_MASTER_CONFIG"))
        .or_else(|| variable("SALT_CONFIG_DIR"))
}

pub(super) fn is_same_dir(one: &Path, other: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    real(one) == real(other)
}
