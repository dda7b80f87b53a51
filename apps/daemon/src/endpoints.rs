//! Where the daemon listens and as whom, from its own settings and the master's.

use std::path::PathBuf;

use tagbus_salt::internal::{MasterConfig, MinionConfig, PULL_SOCKET, Release, Syndics, native};
use tagbus_salt::{ConfigError, Framing};

use crate::config::Config;
use crate::error::Error;

#[derive(Debug)]
pub(crate) struct Endpoints {
    pub(crate) dir: PathBuf,
    /// It is the user's runtime directory, and no master is involved.
    pub(crate) is_stand_alone: bool,
    /// It has been told of a master's config or release.
    pub(crate) may_serve_master: bool,
    pub(crate) tcp_ports: Option<(u16, u16)>,
    /// Whether those are on `::1` too, where Salt looks for them from 3007 on.
    pub(crate) is_ipv6: bool,
    /// The files of the master's config that are broken.
    pub(crate) skipped: Vec<ConfigError>,
    pub(crate) syndics: Syndics,
    pub(crate) pub_framing: Framing,
    pub(crate) pub_mode: u32,
    /// Whether users other than the owner are meant to reach the directory.
    pub(crate) has_other_users: bool,
    /// The user and group that the sockets are given to, if one is named.
    pub(crate) owner: Option<(u32, u32)>,
}

impl Endpoints {
    pub(crate) fn checked(config: &Config) -> Result<Self, Error> {
        let endpoints = Self::of(config)?;
        endpoints.check().map(|()| endpoints)
    }

    fn of(config: &Config) -> Result<Self, Error> {
        if config.salt_config.is_some()
            && MinionConfig::find(config.salt_config.as_deref())?.is_some()
        {
            return Err(Error::Settings(
                "salt_config is a minion's, and a minion keeps its own publisher; give --attach"
                    .into(),
            ));
        }
        let master = match (&config.salt_config, &config.sock_dir) {
            (Some(dir), _) => Some(MasterConfig::find(Some(dir))?),
            // A config that merely happens to be there must not stop a bus elsewhere.
            (None, Some(dir)) => {
                MasterConfig::find(None).ok().filter(|it| it.file.is_some() && it.is_for(dir))
            }
            (None, None) => None,
        };
        let master = master.as_ref();
        let dir = config.sock_dir.clone().or_else(|| Some(master?.sock_dir.clone()));
        let is_stand_alone = dir.is_none();

        let its_ports = master.and_then(|master| master.tcp_ports);
        let ports = its_ports.unwrap_or((4512, 4513));
        let ports = (
            config.tcp_master_pub_port.unwrap_or(ports.0),
            config.tcp_master_pull_port.unwrap_or(ports.1),
        );
        let has_other_users = master.is_some_and(|master| master.has_other_users);
        let is_shared = has_other_users
            || config.salt_version.map_or(!is_stand_alone, Release::shares_pub_socket);
        Ok(Self {
            dir: dir.unwrap_or_else(native::runtime_dir),
            is_stand_alone,
            may_serve_master: master.is_some() || config.salt_version.is_some(),
            tcp_ports: config.is_tcp.unwrap_or(its_ports.is_some()).then_some(ports),
            is_ipv6: master.is_some_and(|master| master.is_ipv6),
            skipped: master.map(|master| master.skipped.clone()).unwrap_or_default(),
            syndics: master.map_or(Syndics::None, |master| master.syndics),
            pub_framing: config.salt_version.map_or(Framing::Bare, Release::pub_framing),
            pub_mode: if is_shared { 0o660 } else { 0o600 },
            has_other_users,
            owner: config
                .user
                .as_ref()
                .or(master.map(|master| &master.user))
                .map(|it| look_up(it))
                .transpose()?,
        })
    }

    /// What would keep the sockets from being made, as far as that shows beforehand.
    fn check(&self) -> Result<(), Error> {
        let dir = self.dir.display();
        Err(Error::Settings(if self.dir.exists() && !self.dir.is_dir() {
            format!("sock_dir is {dir}, which is not a directory")
        } else if socket2::SockAddr::unix(self.dir.join(PULL_SOCKET)).is_err() {
            format!("sock_dir is {dir}, which is too long for a socket; choose a shorter one")
        } else if self
            .tcp_ports
            .is_some_and(|ports| ports.0 == ports.1 || ports.0 == 0 || ports.1 == 0)
        {
            "tcp_master_pub_port and tcp_master_pull_port must be two different ports".into()
        } else {
            return Ok(());
        }))
    }
}

fn look_up(name: &str) -> Result<(u32, u32), Error> {
    let user = uzers::get_user_by_name(name).ok_or_else(|| {
        Error::Settings(format!("there is no user {name:?} to own the sockets; correct `user`"))
    })?;
    Ok((user.uid(), user.primary_group_id()))
}
