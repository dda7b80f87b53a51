//! The few settings of a Salt master that say how to reach it.

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::settings::{ConfigError, Settings, is_same_dir, named};
use crate::data::Data;
use crate::job::Syndics;
use crate::yaml::Yaml;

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
    /// The file that it writes as it starts.
    pub pid_file: PathBuf,
    reactor: Yaml,
}

impl MasterConfig {
    /// Reads the config in `dir`, or where Salt's own tools would look: `SALT_MASTER_CONFIG`,
    /// `SALT_CONFIG_DIR`, then `/etc/salt`. If that last has none that this user may read,
    /// the settings are Salt's defaults.
    ///
    /// # Errors
    /// If a file cannot be read, or a setting has the wrong type.
    pub fn find(dir: Option<&Path>) -> Result<Self, ConfigError> {
        Self::find_without(dir, None)
    }

    /// Like [`find`](Self::find), as if there were no included file whose name starts with `name`.
    ///
    /// # Errors
    /// As for [`find`](Self::find).
    pub fn find_without(dir: Option<&Path>, name: Option<&str>) -> Result<Self, ConfigError> {
        let usual = Path::new("/etc/salt/master");
        match named(dir) {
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
        is_same_dir(&self.sock_dir, sock_dir)
    }

    /// Each pattern of its `reactor`, with the SLS files that answer it.
    ///
    /// # Errors
    /// If the map is in a file of its own, which cannot be read.
    pub fn reactions(&self) -> Result<Vec<(String, Vec<String>)>, ConfigError> {
        let map = match &self.reactor {
            Yaml::Text(file) => {
                let refusal = |problem: String| ConfigError { file: file.into(), problem };
                let text = fs::read_to_string(file).map_err(|it| refusal(it.to_string()))?;
                Yaml::parse(&text).map_err(|it| refusal(it.to_string()))?
            }
            map => map.clone(),
        };
        // Salt passes over any entry that is not a map with one key.
        let entry = |entry: &Yaml| match entry {
            Yaml::Map(fields) if fields.len() == 1 => {
                let (pattern, files) = &fields[0];
                Some((
                    pattern.to_text()?,
                    files.one_or_many().iter().filter_map(Yaml::to_text).collect(),
                ))
            }
            _ => None,
        };
        Ok(if let Yaml::List(entries) = map {
            entries.iter().filter_map(entry).collect()
        } else {
            Vec::new()
        })
    }

    /// Whether it starts Salt's own reactor, with something to do.
    pub fn has_reactor(&self) -> bool {
        self.reactor.is_truthy()
    }

    fn read(file: &Path, ignored: Option<&str>) -> Result<Self, ConfigError> {
        let (settings, skipped) = Settings::read(file, "master", ignored)?;
        let config =
            settings.interpret().map_err(|problem| ConfigError { file: file.into(), problem })?;
        Ok(Self { file: Some(file.into()), skipped, ..config })
    }
}

impl Default for MasterConfig {
    fn default() -> Self {
        Settings::default().interpret().expect("there is no setting to be wrong")
    }
}

impl Settings {
    fn interpret(&self) -> Result<MasterConfig, String> {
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
        let (cache_dir, sock_dir) = self.dirs("master")?;
        Ok(MasterConfig {
            file: None,
            skipped: Vec::new(),
            sock_dir,
            is_ipv6: self.0.get("ipv6") == Some(&Yaml::Bool(true)),
            is_acl_permissive: self.is_set("permissive_acl"),
            tcp_ports: (self.get("ipc_mode", String::new())? == "tcp").then_some(ports),
            request_address: (
                host.unwrap_or(Ipv4Addr::LOCALHOST.into()),
                self.get("ret_port", 4506)?,
            )
                .into(),
            cache_dir,
            pid_file: self.path("pidfile", "/var/run/salt-master.pid")?,
            reactor: self.0.get("reactor").cloned().unwrap_or(Yaml::Null),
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
