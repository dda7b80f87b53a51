//! The daemon's settings, and the rules that hold between them.

mod link;
mod process;
mod readers;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use tagbus_reactor::{Limit, Options, Reaction, Rules, SaltReactor, Schedule, Worker};
use tagbus_salt::internal::{FRAME_LEN_DEFAULT, Release};
use tagbus_service::BUDGET_DEFAULT;
use tagbus_service::file::Settings;
use tagbus_service::units::read::{duration, level, size, some_size};
use tagbus_service::units::{parsed, show_size};
use tracing::Level;

pub(crate) use self::link::Address;
pub use self::link::LinkConfig;
pub(crate) use self::process::{ProcessLimit, Remedy};
pub(crate) use self::readers::{Policies, Policy};
use self::readers::{Rule, is_second_of};

const BUDGET_MIN: usize = 1 << 20;
const BUDGET_MAX: u64 = 256 << 30;
const FRAME_MAX: usize = 1 << 30;
const CLIENTS_MAX: usize = 1_000_000;
const LINKS_MAX: usize = 256;

const NOT_ATTACHED: &str = "needs the daemon to be the publisher, so it cannot go with `attach`";

/// The daemon's settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where the sockets go.
    pub sock_dir: Option<PathBuf>,
    /// The directory of the master's config.
    pub salt_config: Option<PathBuf>,
    /// Whether it only runs its rules, beside a master's own publisher.
    pub attach: bool,
    /// The release whose framing and permissions the pub socket has.
    #[serde(deserialize_with = "release")]
    pub salt_version: Option<Release>,
    /// The most memory that events may take.
    #[serde(deserialize_with = "size")]
    pub budget: usize,
    /// The largest frame. It is half the budget or 64 MiB, whichever is less, unless it is set.
    #[serde(deserialize_with = "some_size")]
    pub max_frame: Option<usize>,
    /// The least important level that is logged.
    #[serde(deserialize_with = "level")]
    pub log: Level,
    /// The edge minions.
    #[serde(rename = "link")]
    pub links: Vec<LinkConfig>,
    /// The bridge to other sites.
    pub nats: Option<tagbus_nats::Config>,
    /// Whether each job gets a `done` event.
    pub job_done: bool,
    /// How long a job waits for its minions before that.
    #[serde(deserialize_with = "duration")]
    pub(crate) job_timeout: Duration,
    pub(crate) max_job_minions: u32,
    #[serde(deserialize_with = "some_size")]
    history: Option<usize>,
    pub(crate) max_clients: usize,
    #[serde(deserialize_with = "duration")]
    pub(crate) drain: Duration,
    pub(crate) user: Option<String>,
    #[serde(rename = "ipc_mode", deserialize_with = "is_tcp")]
    pub(crate) is_tcp: Option<bool>,
    pub(crate) tcp_master_pub_port: Option<u16>,
    pub(crate) tcp_master_pull_port: Option<u16>,
    readers: Rule,
    #[serde(rename = "client")]
    clients: Vec<Rule>,
    #[serde(rename = "reaction")]
    reactions: Vec<Reaction>,
    #[serde(rename = "schedule")]
    schedules: Vec<Schedule>,
    #[serde(rename = "worker")]
    workers: Vec<Worker>,
    #[serde(rename = "limit")]
    limits: Vec<Limit>,
    pub(crate) reactor: Options,
    #[serde(rename = "process")]
    pub(crate) processes: Vec<ProcessLimit>,
    /// Whether it runs the master's own reactor files, and how.
    pub salt_reactor: Option<SaltReactor>,
    /// Why it has none of its file's rules.
    #[serde(skip)]
    pub rules_refused: Option<String>,
    /// The gateway reads this table for itself.
    gateway: Option<toml::Value>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            sock_dir: None,
            salt_config: None,
            salt_version: None,
            budget: BUDGET_DEFAULT,
            max_frame: None,
            log: Level::INFO,
            links: Vec::new(),
            nats: None,
            job_done: false,
            job_timeout: Duration::from_secs(60),
            max_job_minions: 500_000,
            history: None,
            max_clients: 16_384,
            drain: Duration::from_secs(5),
            user: None,
            is_tcp: None,
            tcp_master_pub_port: None,
            tcp_master_pull_port: None,
            readers: Rule::default(),
            clients: Vec::new(),
            attach: false,
            reactions: Vec::new(),
            schedules: Vec::new(),
            workers: Vec::new(),
            limits: Vec::new(),
            reactor: Options::default(),
            processes: Vec::new(),
            salt_reactor: None,
            rules_refused: None,
            gateway: None,
        }
    }
}

impl Config {
    /// Its reactions, schedules and workers.
    pub fn rules(&self) -> Rules<'_> {
        let Self { reactions, schedules, workers, limits, reactor: options, .. } = self;
        Rules { reactions, schedules, workers, limits, options }
    }

    /// With `[salt_reactor]`, adds the master's reactor files to its rules.
    ///
    /// # Errors
    /// If the master's config cannot be used.
    pub fn add_salt_reactor(&mut self) -> Result<(), String> {
        let Some(table) = &self.salt_reactor else { return Ok(()) };
        let (reactions, worker) = table
            .read(self.salt_config.as_deref())
            .map_err(|it| format!("for [salt_reactor], {it}"))?;
        self.reactions.extend(reactions);
        self.workers.push(worker);
        self.rules().check()
    }

    /// Frees the rules, once the reactor has them.
    pub(crate) fn without_rules(self) -> Self {
        let (reactions, schedules, workers, limits) = Default::default();
        Self { reactions, schedules, workers, limits, ..self }
    }

    /// The keys in which `new` differs, of those that are read only at the start.
    pub(crate) fn fixed_changes(&self, new: &Self) -> Vec<&'static str> {
        let ports = |it: &Self| (it.tcp_master_pub_port, it.tcp_master_pull_port);
        let keys = [
            ("sock_dir", self.sock_dir != new.sock_dir),
            ("salt_config", self.salt_config != new.salt_config),
            ("salt_version", self.salt_version != new.salt_version),
            ("attach", self.attach != new.attach),
            ("user", self.user != new.user),
            ("ipc_mode", self.is_tcp != new.is_tcp),
            ("the ports", ports(self) != ports(new)),
            ("budget", self.budget != new.budget),
            ("max_frame", self.max_frame != new.max_frame),
            ("history", self.history != new.history),
            ("max_clients", self.max_clients != new.max_clients),
            ("drain", self.drain != new.drain),
            ("job_done", self.job_done != new.job_done),
            ("job_timeout", self.job_timeout != new.job_timeout),
            ("max_job_minions", self.max_job_minions != new.max_job_minions),
            ("[[link]]", self.links != new.links),
            ("[nats]", self.nats != new.nats),
            ("the reactor's budget", self.reactor.budget != new.reactor.budget),
            ("[gateway]", self.gateway != new.gateway),
        ];
        keys.into_iter().filter(|key| key.1).map(|key| key.0).collect()
    }

    pub(crate) fn policies(&self) -> Policies {
        Policies { readers: self.readers.clone(), clients: self.clients.clone() }
    }

    pub(crate) fn frame_len_max(&self) -> usize {
        self.max_frame.unwrap_or(FRAME_LEN_DEFAULT.min(self.budget / 2))
    }

    pub(crate) fn history_bytes(&self) -> usize {
        self.history.unwrap_or(self.budget / 8)
    }
}

impl Settings for Config {
    const PLACES: &[(&str, &str)] = &[
        ("", "before the first [table]"),
        ("[readers]", "under [readers] or [[client]]"),
        ("[[link]]", "under [[link]]"),
        ("[[reaction]]", "under [[reaction]]"),
        ("[[schedule]]", "under [[schedule]]"),
        ("[[worker]]", "under [[worker]]"),
        ("[reactor]", "under [reactor]"),
        ("[[process]]", "under [[process]]"),
        ("[salt_reactor]", "under [salt_reactor]"),
        ("[nats]", "under [nats]"),
    ];

    const HINTS: &[(&str, &str)] = &[
        ("listen allow_plaintext", "the gateway's keys go under [gateway]"),
        (
            "tls_cert tls_key",
            "the gateway's keys go under [gateway], and those for NATS under [nats]",
        ),
        (
            "token",
            "the gateway's tokens are written [[gateway.token]], and that for NATS goes under [nats]",
        ),
        ("tag tags pattern patterns match", "a rule's patterns are written on = \"...\""),
        ("if where condition", "a condition is written when = \"data.fun == 'test.ping'\""),
        ("fun job local", "a job's function is written run = \"state.apply\""),
        ("interval", "write every = \"1m30s\""),
        ("tz time_zone", "write timezone = \"Europe/Berlin\""),
        ("once after until range skip_during_range", "there is no such option; use `cron`"),
        ("return_job jid_include", "a job's returns go to the master, as any job's do"),
        ("returner", "write ret = \"name\""),
        ("actions", "give each action a table, written [[reaction.action]]"),
    ];

    fn paths(&mut self) -> Vec<&mut PathBuf> {
        let dirs = self.workers.iter_mut().map(|pool| &mut pool.dir);
        let python = self.salt_reactor.iter_mut().flat_map(|it| &mut it.python);
        let files = self.nats.iter_mut().flat_map(|nats| nats.paths());
        self.sock_dir
            .iter_mut()
            .chain(&mut self.salt_config)
            .chain(dirs)
            .chain(files)
            .chain(python)
            .collect()
    }

    fn check(&self) -> Result<(), (&'static str, String)> {
        let show = |bytes: usize| show_size(bytes as u64);
        let frame_max = FRAME_MAX.min(self.budget / 2);
        let rules = || self.clients.iter().chain([&self.readers]);
        let is_repeated =
            |(at, link): (usize, &LinkConfig)| self.links[..at].iter().any(|it| it.id == link.id);
        let (key, problem) = if self.budget < BUDGET_MIN || self.budget as u64 > BUDGET_MAX {
            ("budget", format!("is {}, and must be from 1MiB to 256GiB", show(self.budget)))
        } else if !(1..=frame_max).contains(&self.frame_len_max()) {
            (
                "max_frame",
                format!(
                    "must be from 1 byte to {}: at most half the budget, and 1GiB",
                    show(frame_max)
                ),
            )
        } else if self.history_bytes() > self.budget {
            (
                "history",
                format!("is part of the budget, so it can be at most {}", show(self.budget)),
            )
        } else if !(1..=CLIENTS_MAX).contains(&self.max_clients) {
            ("max_clients", format!("must be from 1 to {CLIENTS_MAX}"))
        } else if self.job_timeout.is_zero() {
            ("job_timeout", "must be more than zero".into())
        } else if !(1..=50_000_000).contains(&self.max_job_minions) {
            ("max_job_minions", "must be from 1 to 50000000".into())
        } else if self.readers.selects() {
            ("readers", "is for all of them; put `command` and `user` in a [[client]]".into())
        } else if !self.clients.iter().all(Rule::selects) {
            ("client", "needs a `command` or a `user`, to say whom it is for".into())
        } else if rules().any(|rule| rule.backlog == Some(0)) {
            ("backlog", "must be more than zero".into())
        } else if self.links.len() > LINKS_MAX {
            ("link", format!("is given more than {LINKS_MAX} times"))
        } else if self.links.iter().enumerate().any(is_repeated) {
            ("link", "is given twice with one id; give each its own".into())
        } else if self
            .processes
            .iter()
            .enumerate()
            .any(|(at, it)| self.processes[..at].iter().any(|other| other.covers(&it.name)))
        {
            ("process", "is given twice with one name".into())
        } else if self.attach && !self.limits.is_empty() {
            ("limit", NOT_ATTACHED.into())
        } else if self.attach && !self.links.is_empty() {
            ("link", NOT_ATTACHED.into())
        } else if self.attach && self.job_done {
            ("job_done", NOT_ATTACHED.into())
        } else if self.attach && self.nats.is_some() {
            ("nats", NOT_ATTACHED.into())
        } else {
            self.nats.iter().try_for_each(|nats| nats.check())?;
            return self.rules().check().map_err(|problem| ("", problem));
        };
        Err((key, format!("{key} {problem}")))
    }
}

/// Not as a number, where 3006.30 would be 3006.3.
fn release<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Release>, D::Error> {
    let text = String::deserialize(input)
        .map_err(|_| Error::custom("expected a string; put it in quotes"))?;
    text.parse().map(Some).map_err(Error::custom)
}

fn is_tcp<'de, D: Deserializer<'de>>(input: D) -> Result<Option<bool>, D::Error> {
    parsed(input, |text| is_second_of(["ipc", "tcp"], text))
}
