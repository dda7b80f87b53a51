//! The connection, which is made again for as long as it takes.
//!
//! The client reconnects by itself, and drops what it had half written. So whoever was using the
//! line starts over when it has been down.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, Event, rustls};
use tagbus_service::lock;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tracing::{info, warn};

use super::jetstream::Failure;
use super::login::Login;
use super::shared::{Shared, WINDOW_MESSAGES_MAX};

const WORK: &str = "connect";

/// The client gives a connection up when two pings are unanswered.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const REDIAL_MAX: Duration = Duration::from_secs(1);

const OLDEST_SERVER: (u32, u32) = (2, 9);

#[derive(Clone)]
pub(super) struct Line(watch::Receiver<Option<Client>>);

impl Line {
    pub(super) fn dial(shared: Arc<Shared>, login: Login) -> Self {
        let (sender, line) = watch::channel(None);
        tokio::spawn(async move {
            tokio::select! {
                () = keep_up(&shared, &login, &sender) => {}
                () = sender.closed() => {}
            }
        });
        Self(line)
    }

    pub(super) async fn up(&mut self) -> Client {
        let client = self.0.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        match client {
            Some(client) => client,
            None => std::future::pending().await,
        }
    }

    pub(super) fn now(&self) -> Option<Client> {
        self.0.borrow().clone()
    }

    /// Runs `work` unless the line goes down, or has since it was last [`up`](Self::up).
    pub(super) async fn guard<T>(
        &mut self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            _ = self.0.changed() => Err(Failure::Interrupted),
            outcome = work => outcome,
        }
    }
}

/// The server's major and minor version.
pub(super) fn version(client: &Client) -> (u32, u32) {
    let info = client.server_info();
    let mut numbers = info.version.split('.').map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

async fn keep_up(shared: &Shared, login: &Login, line: &watch::Sender<Option<Client>>) {
    let mut is_tls_first = false;
    loop {
        match connect(shared, login, &mut is_tls_first).await {
            Ok((client, mut events)) => {
                while let Some(event) = events.recv().await {
                    note(event, shared, login, &client, line);
                }
            }
            Err(problem) => shared.note_problem(WORK, login.at_servers(problem)),
        }
        tokio::time::sleep(REDIAL_MAX).await;
    }
}

async fn connect(
    shared: &Shared,
    login: &Login,
    is_tls_first: &mut bool,
) -> Result<(Client, mpsc::Receiver<Event>), String> {
    let (sender, events) = mpsc::channel(1);
    let options = (login.options()?.name(format!("tagbus {}", shared.config.site)))
        .ping_interval(PING_INTERVAL)
        // It drops what a subscription has no room for.
        .subscription_capacity(2 * WINDOW_MESSAGES_MAX)
        .client_capacity(WINDOW_MESSAGES_MAX)
        .reconnect_delay_callback(|attempt| {
            REDIAL_MAX
                .min(Duration::from_millis(100).saturating_mul(attempt.saturating_sub(1) as u32))
        })
        .event_callback(move |event| {
            let sender = sender.clone();
            async move { _ = sender.send(event).await }
        });
    let options = if *is_tls_first { options.tls_first() } else { options };
    let client = options.connect(&login.servers).await.map_err(|error| {
        use async_nats::ConnectErrorKind::{Authentication, AuthorizationViolation, TimedOut};
        // A server with `handshake_first` says nothing until it has been greeted in TLS.
        *is_tls_first = !*is_tls_first && error.kind() == TimedOut && login.wants_tls();
        match error.kind() {
            Authentication | AuthorizationViolation => {
                format!("{error}; check `user` and `password`, `token` or `credentials`")
            }
            _ if is_about_certificate(&error) => {
                format!("{error}; check `tls_ca`, and that the certificate has the URL's host")
            }
            _ => error.to_string(),
        }
    })?;
    match version(&client) {
        found @ (major, minor) if found < OLDEST_SERVER => {
            Err(format!("the server is version {major}.{minor}; upgrade it to 2.9 or later"))
        }
        _ => Ok((client, events)),
    }
}

fn is_about_certificate(error: &(dyn Error + 'static)) -> bool {
    // An I/O error's source skips the error inside it.
    let inside = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref).map(|it| it as _);
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
        || inside.or(error.source()).is_some_and(is_about_certificate)
}

fn note(
    event: Event,
    shared: &Shared,
    login: &Login,
    client: &Client,
    line: &watch::Sender<Option<Client>>,
) {
    match event {
        Event::Connected => {
            let info = client.server_info();
            info!(server = info.server_name, version = info.version, "NATS: connected");
            let mut stats = shared.stats();
            stats.connected = true;
            stats.problems.remove(WORK);
            line.send_replace(Some(client.clone()));
        }
        Event::Disconnected => {
            warn!("NATS: disconnected; exports wait in the backlog, and imports in their streams");
            shared.stats().connected = false;
            line.send_replace(None);
        }
        Event::ClientError(error) => shared.note_problem(WORK, login.at_servers(error)),
        Event::ServerError(error) => {
            let mut problem = error.to_string();
            if problem.to_lowercase().contains("permissions violation") {
                problem.push_str("; check `site`, and the user's permissions against the manual's");
            }
            let before = lock(&shared.objection).replace((problem.clone(), Instant::now()));
            if before.is_none_or(|before| before.0 != problem) {
                warn!(problem, "NATS: the server objects");
            }
        }
        _ => {}
    }
}
