//! SaltStack's HTTP API and a live status page, in bounded memory. `tagbus gateway` is [`Gateway`].
//!
//! The `upstream` feed brings the master's events onto a bus of the gateway's own. Each token is a
//! scope on it, and each request a scope inside that. So a client that leaves, or a token that
//! expires, frees all that it held. What is on its way through a socket counts in `buffers`.
//!
//! This is a part of the `tagbus` command, and has no API: anything here may change.

#![doc(hidden)]

mod app;
mod auth;
mod buffers;
mod bus;
mod config;
mod counters;
mod dialect;
mod error;
mod format;
mod jobs;
mod lanes;
mod refusal;
mod routes;
mod salt_api;
mod server;
mod status;
mod streams;
mod timeline;
mod tokens;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tagbus_salt::client::Master;
use tagbus_salt::internal::{Coverage, MasterConfig};
use tagbus_service::file::Settings;
use tagbus_service::housekeeping::keep_house;
use tagbus_service::process;
use tracing::{error, info, warn};

use self::app::App;
pub use self::config::{Config, InDaemon, listen_address};
pub use self::error::Error;
use self::server::tls::Tls;

/// How long the bus or the master may do nothing before a request is refused.
const PATIENCE: Duration = Duration::from_secs(5);

/// How long clients are given to take their last replies.
const DRAIN: Duration = Duration::from_secs(2);

/// A gateway whose settings have been checked, and whose files have been read.
pub struct Gateway {
    config: Config,
    master: Master,
    /// Whether there is a master behind the bus, to check passwords and run jobs.
    has_master: bool,
    tls: Option<Arc<Tls>>,
    made_token: Option<String>,
}

/// A gateway that has its port.
pub struct Listening {
    gateway: Gateway,
    listener: std::net::TcpListener,
}

impl Gateway {
    /// Checks all that can be checked without opening a socket.
    ///
    /// # Errors
    /// If the settings are wrong or unsafe, or a file that they name cannot be used.
    pub fn new(mut config: Config) -> Result<Self, Error> {
        config.check().map_err(|(_, problem)| Error::Settings(problem))?;
        config.check_exposure().map_err(Error::Settings)?;
        config.read_secrets()?;
        config.check_app()?;
        let master = Master::locate(config.sock_dir.as_deref(), config.salt_config.as_deref())?;
        let master = master.patience(PATIENCE).fail_fast().max_frame(config.frame_len_max());
        let salt = match config.salt_config {
            Some(_) => Some(MasterConfig::of(&master)?),
            None => MasterConfig::of_bus(&master),
        };
        let rules = salt.and_then(|salt| salt.external_auth.value().ok());
        let has_users = rules.is_some_and(|rules| rules.entries().next().is_some());
        let made_token =
            (config.tokens.is_empty() && !has_users).then(tokens::sessions::new_secret);
        made_token.iter().for_each(|secret| config.add_token("made", secret));
        let files = config.tls_cert.as_deref().zip(config.tls_key.as_deref());
        let tls = files.map(|(cert, key)| Tls::read(cert, key).map(Arc::new)).transpose()?;
        Ok(Self { has_master: salt.is_some(), config, master, tls, made_token })
    }

    /// The token with full access that it has made, if nobody could get in otherwise.
    pub fn made_token(&self) -> Option<&str> {
        self.made_token.as_deref()
    }

    /// Takes the port.
    ///
    /// # Errors
    /// If the port is in use, or not this user's to take.
    pub fn listen(self) -> Result<Listening, Error> {
        let address = self.config.listen;
        let listener =
            server::listen(address).map_err(|problem| Error::Listen { address, problem })?;
        Ok(Listening { gateway: self, listener })
    }
}

impl Listening {
    /// What reads the certificate and its key again, if it has any.
    pub fn renewal(&self) -> Option<impl Fn() + Send + use<>> {
        let tls = self.gateway.tls.clone()?;
        Some(move || match tls.read_again() {
            Ok(()) => info!("read the certificate again"),
            Err(problem) => error!("{problem}; the old certificate stays in use"),
        })
    }

    /// Serves until `stop` completes. It is meant to be a task of a runtime with one worker thread, which
    /// long work hands over to another.
    ///
    /// # Errors
    /// If it cannot start.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Gateway { mut config, master, has_master, tls, .. } = self.gateway;
        let failure = |problem| Error::Listen { address: config.listen, problem };
        let address = self.listener.local_addr().map_err(failure)?;
        let listener = tokio::net::TcpListener::from_std(self.listener).map_err(failure)?;
        config.listen = address;
        config.fit_to_files(process::raise_file_limit());
        let app = App::start(config, master, has_master)?;
        let (feeding, scope) = (app.clone(), app.bus.scope("feed")?);
        let feed = async move { upstream::feed(&feeding.upstream, &feeding.master, &scope).await };
        tokio::spawn(app.stopping.clone().run_until_cancelled_owned(feed));
        tokio::spawn(auth::recheck_tokens(app.clone()));
        let serving = async {
            app.upstream.first_try().await;
            let url = format!("http{}://{address}", if tls.is_some() { "s" } else { "" });
            let sock_dir = &*app.master.sock_dir().to_string_lossy();
            info!(
                url,
                sock_dir,
                max_connections = app.config.max_connections,
                "the gateway is ready"
            );
            if !app.config.is_in_daemon {
                _ = sd_notify::notify(&[NotifyState::Ready]);
                MasterConfig::of(&app.master)
                    .iter()
                    .flat_map(|salt| &salt.skipped)
                    .for_each(|file| warn!("{file}; Salt skips it too"));
            }
            if !has_master && !Coverage::of(&app.master).is_daemon() {
                warn!(
                    "no master's config was found for this bus, so there are no logins or jobs; name its directory with -c"
                );
            }
            server::serve(&app, routes::router(&app), listener, tls.as_deref()).await
        };
        tokio::select! {
            () = stop => {}
            () = serving => {}
            () = keep_house(!app.config.is_in_daemon, chores(&app)) => {}
        }
        app.stopping.cancel();
        app.bus.shutdown();
        app.tasks.close();
        _ = tokio::time::timeout(DRAIN, app.tasks.wait()).await;
        Ok(())
    }
}

fn chores(app: &App) -> impl FnMut() -> Option<()> {
    let mut busiest = 0;
    move || {
        app.sessions.sweep();
        app.attempts.sweep();
        app.renderer.sweep();
        app.upstream.tick();
        // The pages of a crowd or a backlog that has gone are given back.
        let load = app.load_bytes();
        busiest = load.max(busiest);
        if busiest > 2 * load + (4 << 20) {
            process::trim();
            busiest = load;
        }
        None
    }
}
