//! The daemon's settings, and the rules that hold between them.

mod link;
mod readers;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use tagbus_salt::{FRAME_LEN_DEFAULT, Release};
use tagbus_service::BUDGET_DEFAULT;
use tagbus_service::file::Settings;
use tagbus_service::units::read::{duration, level, size, some_size};
use tagbus_service::units::{parsed, show_size};
use tracing::Level;

pub(crate) use self::link::Address;
pub use self::link::LinkConfig;
pub(crate) use self::readers::{Policy, Rule};

const BUDGET_MIN: usize = 1 << 20;
const BUDGET_MAX: u64 = 256 << 30;
const FRAME_MAX: usize = 1 << 30;
const CLIENTS_MAX: usize = 1_000_000;
const LINKS_MAX: usize = 256;

/// The daemon's settings. Those that have a flag are public.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where the sockets go.
    pub sock_dir: Option<PathBuf>,
    /// The directory of the master's config.
    pub salt_config: Option<PathBuf>,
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
    /// Whether each job gets a `done` event.
    pub job_done: bool,
    /// How long a job waits for its minions before that.
    #[serde(deserialize_with = "duration")]
    pub job_timeout: Duration,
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
    /// The gateway reads this table for itself.
    #[serde(rename = "gateway")]
    _gateway: IgnoredAny,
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
            _gateway: IgnoredAny,
        }
    }
}

impl Config {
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
    ];

    const HINTS: &[(&str, &str)] = &[
        ("listen tls_cert tls_key allow_plaintext", "the gateway's keys go under [gateway]"),
        ("token", "the gateway's tokens are written [[gateway.token]]"),
    ];

    fn paths(&mut self) -> Vec<&mut PathBuf> {
        self.sock_dir.iter_mut().chain(&mut self.salt_config).collect()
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
        } else {
            return Ok(());
        };
        Err((key, format!("{key} {problem}")))
    }
}

/// Not as a number, where 3006.30 would be 3006.3.
fn release<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Release>, D::Error> {
    String::deserialize(input)?.parse().map(Some).map_err(serde::de::Error::custom)
}

fn is_tcp<'de, D: Deserializer<'de>>(input: D) -> Result<Option<bool>, D::Error> {
    parsed(input, |text| is_second_of(["ipc", "tcp"], text))
}

fn is_second_of(words: [&str; 2], text: &str) -> Result<Option<bool>, String> {
    let place = words.iter().position(|word| word.eq_ignore_ascii_case(text.trim()));
    place.map(|place| Some(place == 1)).ok_or_else(|| format!("expected {}", words.join(" or ")))
}
