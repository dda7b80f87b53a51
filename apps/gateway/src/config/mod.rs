//! The gateway's settings, and the rules that hold between them.

#[cfg(test)]
mod tests;
mod token;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use axum::http::HeaderValue;
use serde::{Deserialize, Deserializer};
use tagbus_salt::internal::FRAME_LEN_DEFAULT;
use tagbus_service::BUDGET_DEFAULT;
use tagbus_service::file::Settings;
use tagbus_service::units::read::{duration, level, size, some_size};
use tagbus_service::units::{parsed, show_size};
use tracing::{Level, warn};

pub(crate) use self::token::Token;
use crate::dialect::Dialect;
use crate::error::Error;

const COUNT_MAX: usize = 1_000_000;
const TOKENS_MAX: usize = 4096;
const TIME_MAX: Duration = Duration::from_secs(24 * 3600);

/// File descriptors that are kept for the bus, the master, and for turning clients away.
const FILES_SPARE: u64 = 256;

/// The gateway's settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where the bus's sockets are.
    pub sock_dir: Option<PathBuf>,
    /// The directory of the master's config.
    pub salt_config: Option<PathBuf>,
    /// Where it takes connections.
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    /// The certificate chain, in PEM.
    pub tls_cert: Option<PathBuf>,
    /// Its private key, in PEM.
    pub tls_key: Option<PathBuf>,
    /// Whether it may go without TLS on an address that others can reach.
    pub allow_plaintext: bool,
    /// The least important level that is logged.
    #[serde(deserialize_with = "level")]
    pub log: Level,
    #[serde(deserialize_with = "size")]
    pub(crate) budget: usize,
    #[serde(deserialize_with = "some_size")]
    history: Option<usize>,
    #[serde(deserialize_with = "size")]
    pub(crate) buffers: usize,
    #[serde(deserialize_with = "some_size")]
    max_body: Option<usize>,
    pub(crate) max_connections: usize,
    pub(crate) max_waits: usize,
    pub(crate) max_login_failures: u32,
    #[serde(deserialize_with = "duration")]
    pub(crate) heartbeat: Duration,
    #[serde(deserialize_with = "duration")]
    pub(crate) header_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub(crate) body_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub(crate) send_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub(crate) token_recheck: Duration,
    #[serde(deserialize_with = "tagbus_service::texts::list")]
    pub(crate) cors_origins: Vec<String>,
    pub(crate) events_follow_acl: bool,
    pub(crate) dialect: Dialect,
    /// The page of a web app, and the directory of its other files.
    pub(crate) app: Option<PathBuf>,
    #[serde(rename = "static")]
    pub(crate) static_dir: Option<PathBuf>,
    #[serde(deserialize_with = "duration")]
    pub(crate) job_timeout: Duration,
    #[serde(deserialize_with = "some_size")]
    job_history: Option<usize>,
    #[serde(rename = "token")]
    pub(crate) tokens: Vec<Token>,
    #[serde(skip)]
    pub(crate) is_in_daemon: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            sock_dir: None,
            salt_config: None,
            listen: (Ipv4Addr::LOCALHOST, 8000).into(),
            tls_cert: None,
            tls_key: None,
            allow_plaintext: false,
            log: Level::INFO,
            budget: BUDGET_DEFAULT,
            history: None,
            buffers: 512 << 20,
            max_body: None,
            max_connections: 32_768,
            max_waits: 16_384,
            max_login_failures: 10,
            heartbeat: Duration::from_secs(15),
            header_timeout: Duration::from_secs(10),
            body_timeout: Duration::from_secs(60),
            send_timeout: Duration::from_secs(60),
            token_recheck: Duration::from_secs(60),
            cors_origins: Vec::new(),
            events_follow_acl: false,
            dialect: Dialect::default(),
            app: None,
            static_dir: None,
            job_timeout: Duration::from_secs(15 * 60),
            job_history: None,
            tokens: Vec::new(),
            is_in_daemon: false,
        }
    }
}

impl Config {
    /// Adds a token that may read and publish everything.
    pub fn add_token(&mut self, name: &str, secret: &str) {
        self.tokens.push(Token::with_full_access(name, secret));
    }

    /// Has it serve the daemon that runs in this process, and leave that a quarter of the file descriptors.
    pub fn share_process(&mut self, sock_dir: PathBuf, salt_config: Option<PathBuf>) {
        (self.sock_dir, self.salt_config, self.is_in_daemon) = (Some(sock_dir), salt_config, true);
    }

    pub(crate) fn frame_len_max(&self) -> usize {
        (self.budget / 2).min(FRAME_LEN_DEFAULT.max(self.budget / 16))
    }

    pub(crate) fn body_len_max(&self) -> usize {
        self.max_body.unwrap_or((32 << 20).min(self.buffers / 4).min(self.budget / 4))
    }

    pub(crate) fn history_bytes(&self) -> usize {
        self.history.unwrap_or(self.budget / 16)
    }

    pub(crate) fn job_history_bytes(&self) -> usize {
        self.job_history.unwrap_or(self.budget / 4)
    }

    pub(crate) fn check_app(&self) -> Result<(), Error> {
        let wrong = [
            (
                self.app.as_ref().filter(|it| !it.is_file()),
                "`app` must be a page, such as index.html",
            ),
            (self.static_dir.as_ref().filter(|it| !it.is_dir()), "`static` must be a directory"),
        ];
        let first = wrong.into_iter().find_map(|(file, problem)| {
            Some(Error::File { file: file?.clone(), problem: problem.into() })
        });
        first.map_or(Ok(()), Err)
    }

    /// Not part of [`check`](Settings::check), since a flag may yet put it right.
    pub(crate) fn check_exposure(&self) -> Result<(), String> {
        let listen = self.listen;
        match (&self.tls_cert, &self.tls_key) {
            (Some(_), None) | (None, Some(_)) => Err("TLS needs both tls_cert and tls_key".into()),
            (None, None) if self.is_exposed() && !self.allow_plaintext => Err(format!(
                "{listen} is not a loopback address, so passwords would cross the network in the clear; set tls_cert and tls_key (--tls-cert, --tls-key), or allow_plaintext (--allow-plaintext) if a proxy does the TLS"
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn read_secrets(&mut self) -> Result<(), Error> {
        let is_exposed = self.is_exposed();
        token::read_secrets(&mut self.tokens, is_exposed)
    }

    fn is_exposed(&self) -> bool {
        !self.listen.ip().to_canonical().is_loopback()
    }

    /// A connection past the system's limit could not even be told why it is refused.
    pub(crate) fn fit_to_files(&mut self, files: u64) {
        let share = if self.is_in_daemon { files / 4 * 3 } else { files };
        let room = share.saturating_sub(FILES_SPARE).max(share / 2).max(1);
        if room < self.max_connections as u64 {
            self.max_connections = room as usize;
            if room < 10_000 {
                warn!(
                    files,
                    "the limit on open files leaves room for {room} connections; raise LimitNOFILE"
                );
            }
        }
    }
}

impl Settings for Config {
    const PLACES: &[(&str, &str)] =
        &[("", "before the first [[token]]"), ("[[token]]", "under [[token]]")];

    const HINTS: &[(&str, &str)] = &[
        ("address host port", "write both as listen = \"127.0.0.1:8000\""),
        ("ssl_crt ssl_key", "the keys for TLS are tls_cert and tls_key"),
        ("disable_ssl", "leave out tls_cert, and off loopback set allow_plaintext"),
        ("webhook_disable_auth", "give the hook's sender a [[token]] that may publish it"),
        ("app_path static_path", "the app is always at /app, and its files under /static"),
        ("gateway", "a file with that table is for `tagbus daemon --config`"),
    ];

    fn paths(&mut self) -> Vec<&mut PathBuf> {
        let own = [
            &mut self.sock_dir,
            &mut self.salt_config,
            &mut self.tls_cert,
            &mut self.tls_key,
            &mut self.app,
            &mut self.static_dir,
        ];
        own.into_iter()
            .chain(self.tokens.iter_mut().map(|it| &mut it.secret_file))
            .flatten()
            .collect()
    }

    fn check(&self) -> Result<(), (&'static str, String)> {
        let show = |bytes: usize| show_size(bytes as u64);
        let counts = [
            ("max_connections", self.max_connections),
            ("max_waits", self.max_waits),
            ("max_login_failures", self.max_login_failures as usize),
        ];
        let times = [
            ("heartbeat", self.heartbeat),
            ("header_timeout", self.header_timeout),
            ("body_timeout", self.body_timeout),
            ("send_timeout", self.send_timeout),
            ("token_recheck", self.token_recheck),
            ("job_timeout", self.job_timeout),
        ];
        let sizes = [("budget", self.budget), ("buffers", self.buffers)];
        let is_origin = |origin: &&String| {
            let host = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
            host.is_some_and(|host| !host.contains(['/', '*']))
                && HeaderValue::from_str(origin).is_ok()
        };
        let (key, problem) = if let Some(&(key, size)) =
            sizes.iter().find(|it| !(1 << 20..=256 << 30).contains(&(it.1 as u64)))
        {
            (key, format!("is {}, and must be from 1MiB to 256GiB", show(size)))
        } else if let Some((key, _)) = counts.iter().find(|it| !(1..=COUNT_MAX).contains(&it.1)) {
            (*key, format!("must be from 1 to {COUNT_MAX}"))
        } else if let Some((key, _)) =
            times.iter().find(|it| !(Duration::from_millis(10)..=TIME_MAX).contains(&it.1))
        {
            (*key, "must be from 10ms to 24h".into())
        } else if self.history_bytes() > self.budget / 2 {
            (
                "history",
                format!("can be at most half the budget, which is {}", show(self.budget / 2)),
            )
        } else if !(1..=(self.buffers / 2).min(1 << 30)).contains(&self.body_len_max()) {
            (
                "max_body",
                format!(
                    "must be from 1 byte to {}; it can be half of `buffers`, up to 1GiB",
                    show((self.buffers / 2).min(1 << 30))
                ),
            )
        } else if let Some(origin) =
            self.cors_origins.iter().find(|it| self.cors_origins != ["*"] && !is_origin(it))
        {
            (
                "cors_origins",
                format!("has {origin:?}; write \"https://host:port\" with no path, or \"*\" alone"),
            )
        } else if self.tokens.len() > TOKENS_MAX {
            ("token", format!("is given more than {TOKENS_MAX} times"))
        } else {
            return token::check_all(&self.tokens).map_err(|problem| ("token", problem));
        };
        Err((key, format!("{key} {problem}")))
    }
}

/// The `[gateway]` table of the daemon's config.
#[derive(Debug, Deserialize)]
pub struct InDaemon {
    /// Its settings, if it is there.
    pub gateway: Option<Config>,
}

impl Settings for InDaemon {
    const PLACES: &[(&str, &str)] =
        &[("[gateway]", "under [gateway]"), ("[[gateway.token]]", "under [[gateway.token]]")];
    const HINTS: &[(&str, &str)] = Config::HINTS;

    fn paths(&mut self) -> Vec<&mut PathBuf> {
        self.gateway.iter_mut().flat_map(Config::paths).collect()
    }

    fn check(&self) -> Result<(), (&'static str, String)> {
        let Some(config) = &self.gateway else { return Ok(()) };
        if config.sock_dir.is_some() || config.salt_config.is_some() || config.log != Level::INFO {
            let problem = "[gateway] takes sock_dir, salt_config and log from the daemon; move them to the top";
            return Err(("gateway", problem.into()));
        }
        // The daemon has keys of the same names, so the line is that of the table.
        config.check().map_err(|(_, problem)| ("gateway", format!("in [gateway], {problem}")))
    }
}

/// Reads `127.0.0.1:8000`, `[::1]:8000`, `localhost:8000`, or a port alone, which is on loopback.
///
/// # Errors
/// What was expected.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim().to_lowercase();
    let port = text.strip_prefix("localhost:").unwrap_or(&text).parse::<u16>();
    (port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse()))
        .map_err(|_| "expected an IP address and a port, such as 127.0.0.1:8000".into())
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    parsed(input, listen_address)
}
