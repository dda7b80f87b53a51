//! The few settings of a Salt master that say how to reach it.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use crate::data::Data;
use crate::job::Syndics;
use crate::yaml::{Yaml, YamlError};

const SOCK_DIR: &str = "/var/run/salt/master";
const CACHE_DIR: &str = "/var/cache/salt/master";

const FILE_LEN_MAX: u64 = 16 << 20;
const INCLUDED_FILES_MAX: usize = 10_000;
const INCLUDE_DEPTH_MAX: usize = 32;

/// A master's settings, from its config file and those that it includes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MasterConfig {
    /// The file that they were read from, unless they are Salt's defaults.
    pub file: Option<PathBuf>,
    /// The included files that are broken. Salt logs those, and goes on without them.
    pub skipped: Vec<ConfigError>,
    /// Where its sockets are, with `root_dir` applied.
    pub sock_dir: PathBuf,
    /// With `ipc_mode: tcp`, the ports that stand in for the pub and pull sockets.
    pub tcp_ports: Option<(u16, u16)>,
    /// Whether it has `ipv6`. From 3007 on, those ports are then on `::1`.
    pub is_ipv6: bool,
    /// Where it takes requests.
    pub request_address: SocketAddr,
    /// Where it keeps its keys for clients.
    pub cache_dir: PathBuf,
    /// Who it runs as.
    pub user: String,
    /// Whether `publisher_acl` or `external_auth` lets other users in.
    pub has_other_users: bool,
    /// Its `external_auth`: what each user may do, by the module that lets them in.
    pub external_auth: Data,
    /// Whether a user who has entries there by name has those under `*` too.
    pub is_acl_permissive: bool,
    /// Its `netapi_enable_clients`, if that is set.
    pub netapi_clients: Option<Vec<String>>,
    /// How long a job waits before it asks who is still working.
    pub timeout: Duration,
    /// How long it waits for the answers to that.
    pub gather_job_timeout: Duration,
    /// Whether it is one of a cluster.
    pub is_cluster: bool,
    /// Whether other masters are below it.
    pub syndics: Syndics,
    /// Where it looks for further modules.
    pub module_dirs: Vec<String>,
    /// Its file server's backends.
    pub fileserver_backend: Vec<String>,
    /// What its request port speaks.
    pub transport: String,
    /// The returner that every job is to use, if any.
    pub ext_job_cache: String,
    /// The words of each nodegroup.
    pub nodegroups: BTreeMap<String, Vec<String>>,
}

/// A master's config cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read Salt's config {}: {problem}", file.display())]
pub struct ConfigError {
    file: PathBuf,
    problem: String,
}

impl MasterConfig {
    /// Reads the config in `dir`, or where Salt's own tools would look: `SALT_MASTER_CONFIG`,
    /// `SALT_CONFIG_DIR`, then `/etc/salt`. If that last has none that this user may read,
    /// the settings are Salt's defaults.
    ///
    /// # Errors
    /// If a file cannot be read, or a setting has the wrong type.
    pub fn find(dir: Option<&Path>) -> Result<Self, ConfigError> {
        Self::find_without(dir, "")
    }

    /// Like [`find`](Self::find), as if no included file had this name.
    ///
    /// # Errors
    /// As for [`find`](Self::find).
    pub fn find_without(dir: Option<&Path>, name: &str) -> Result<Self, ConfigError> {
        let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let named = (dir.map(Path::to_owned))
            .or_else(|| variable("SALT_MASTER_CONFIG"))
            .or_else(|| variable("SALT_CONFIG_DIR"));
        let usual = Path::new("/etc/salt/master");
        match named {
            Some(dir) if dir.is_dir() => Self::read(&dir.join("master"), name),
            Some(file) => Self::read(&file, name),
            None if fs::File::open(usual).is_ok() => Self::read(usual, name),
            None if !usual.exists() && usual.with_extension("d").is_dir() => {
                Self::read(usual, name)
            }
            None => Ok(Self::default()),
        }
    }

    /// Reads the contents of one file, leaving out those that it includes.
    ///
    /// # Errors
    /// What is wrong with it.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut settings = Settings::default();
        settings.add(bytes).map_err(|problem| problem.to_string())?;
        settings.interpret()
    }

    /// Whether it has `order_masters`.
    pub fn has_syndics(&self) -> bool {
        self.syndics != Syndics::None
    }

    /// Whether this is the config of the master whose sockets are in `sock_dir`.
    pub fn is_for(&self, sock_dir: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        real(&self.sock_dir) == real(sock_dir)
    }

    fn read(file: &Path, ignored: &str) -> Result<Self, ConfigError> {
        let mut settings = Settings::default();
        // Salt needs no main file beside its included ones.
        if file.exists() || !file.with_extension("d").is_dir() {
            settings.add_file(file).map_err(|problem| problem.in_file(file))?;
        }
        let default = settings.list("default_include").unwrap_or(vec!["master.d/*.conf".into()]);
        let mut walk = Walk { files_left: INCLUDED_FILES_MAX, ignored, skipped: Vec::new() };
        for patterns in [default, settings.list("include").unwrap_or_default()] {
            settings.0.extend(Settings::included(&patterns, file, INCLUDE_DEPTH_MAX, &mut walk)?.0);
        }
        let config =
            settings.interpret().map_err(|problem| ConfigError { file: file.into(), problem })?;
        Ok(Self { file: Some(file.into()), skipped: walk.skipped, ..config })
    }
}

impl Default for MasterConfig {
    fn default() -> Self {
        Settings::default().interpret().expect("there is no setting to be wrong")
    }
}

/// What holds over all of a config's included files.
struct Walk<'a> {
    files_left: usize,
    ignored: &'a str,
    skipped: Vec<ConfigError>,
}

/// Why a file cannot be used.
#[derive(Debug, thiserror::Error)]
enum Problem {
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
struct Settings(BTreeMap<String, Yaml>);

impl Settings {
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
        for file in found.filter(|file| file.file_name().is_none_or(|name| name != ignored)) {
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

    fn add(&mut self, bytes: &[u8]) -> Result<(), Problem> {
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
    fn is_set(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(Yaml::is_truthy)
    }

    fn list(&self, key: &str) -> Option<Vec<String>> {
        Some(self.0.get(key)?.one_or_many().iter().filter_map(Yaml::to_text).collect())
    }

    fn text(&self, key: &str) -> Result<Option<String>, String> {
        match self.0.get(key) {
            None | Some(Yaml::Null | Yaml::Bool(false)) => Ok(None),
            Some(value) => {
                value.to_text().map(Some).ok_or_else(|| format!("{key} must be one value"))
            }
        }
    }

    fn get<T: std::str::FromStr>(&self, key: &str, default: T) -> Result<T, String> {
        let parse = |text: String| text.parse().map_err(|_| format!("{key} cannot be {text:?}"));
        self.text(key)?.map_or(Ok(default), parse)
    }

    fn seconds(&self, key: &str, default: f64) -> Result<Duration, String> {
        Duration::try_from_secs_f64(self.get(key, default)?)
            .map_err(|error| format!("{key}: {error}"))
    }

    /// Those of a map, or of a list of maps.
    fn entries(&self, key: &str) -> impl Iterator<Item = &(Yaml, Yaml)> {
        self.0.get(key).into_iter().flat_map(Yaml::one_or_many).flat_map(|map| match map {
            Yaml::Map(entries) => &entries[..],
            _ => &[],
        })
    }

    fn interpret(&self) -> Result<MasterConfig, String> {
        let root: PathBuf = self.get("root_dir", "/".into())?;
        let root = std::path::absolute(&root).unwrap_or(root);
        let under_root = |path: &Path| match path.starts_with(&root) {
            true => path.into(),
            false => root.join(path.strip_prefix("/").unwrap_or(path)),
        };
        let interface = self.get("interface", String::new())?;
        let interface = interface.trim_matches(['[', ']']).parse().ok();
        let host = interface.filter(|host: &IpAddr| !host.is_unspecified());
        let ports =
            (self.get("tcp_master_pub_port", 4512)?, self.get("tcp_master_pull_port", 4513)?);
        let words = |group: &Yaml| match group {
            Yaml::Text(text) => text.split_whitespace().map(String::from).collect(),
            group => group.one_or_many().iter().filter_map(Yaml::to_text).collect(),
        };
        let groups = self.entries("nodegroups");
        let cache_dir = self.get("cachedir", String::from(CACHE_DIR))?;
        let mut sock_dir = self.get("sock_dir", String::from(SOCK_DIR))?;
        // Salt's way of keeping a socket's path short.
        if sock_dir.chars().count() > cache_dir.chars().count() + 10 {
            sock_dir = Path::new(&cache_dir).join(".salt-unix").display().to_string();
        }
        Ok(MasterConfig {
            file: None,
            skipped: Vec::new(),
            sock_dir: under_root(Path::new(&sock_dir)),
            is_ipv6: self.0.get("ipv6") == Some(&Yaml::Bool(true)),
            is_acl_permissive: self.is_set("permissive_acl"),
            tcp_ports: (self.get("ipc_mode", String::new())? == "tcp").then_some(ports),
            request_address: (
                host.unwrap_or(Ipv4Addr::LOCALHOST.into()),
                self.get("ret_port", 4506)?,
            )
                .into(),
            cache_dir: under_root(Path::new(&cache_dir)),
            user: self.get("user", "root".into())?,
            has_other_users: ["publisher_acl", "external_auth"]
                .iter()
                .any(|key| self.entries(key).next().is_some()),
            external_auth: Data::from_serde(&Yaml::Map(
                self.entries("external_auth").cloned().collect(),
            )),
            netapi_clients: self.list("netapi_enable_clients"),
            timeout: self.seconds("timeout", 5.0)?,
            gather_job_timeout: self.seconds("gather_job_timeout", 10.0)?,
            is_cluster: self.is_set("cluster_id"),
            syndics: match self.is_set("order_masters") {
                true => Syndics::Some(self.seconds("syndic_wait", Syndics::WAIT.as_secs_f64())?),
                false => Syndics::None,
            },
            module_dirs: self.list("module_dirs").unwrap_or_default(),
            fileserver_backend: self.list("fileserver_backend").unwrap_or(vec!["roots".into()]),
            transport: self.get("transport", "zeromq".into())?,
            ext_job_cache: self.get("ext_job_cache", String::new())?,
            nodegroups: groups
                .filter_map(|(name, group)| Some((name.to_text()?, words(group))))
                .collect(),
        })
    }
}
