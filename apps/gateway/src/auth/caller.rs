//! Turns a token into a caller, asking the master about one that is not known here.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use tagbus_salt::internal::{Credentials, Login};
use tagbus_service::lock;

use super::presented::presented;
use crate::app::App;
use crate::bus::Scope;
use crate::refusal::Refusal;
use crate::tokens::attempts::Peer;
use crate::tokens::sessions::{Origin, Session, bad_token};

/// A request's valid token. Every route that is not public takes one.
#[derive(Clone)]
pub(crate) struct Caller(pub(super) Arc<Session>);

/// The same, for a route whose clients may be unable to set a header.
pub(crate) struct CallerByQuery(pub(crate) Caller);

impl Caller {
    pub(crate) async fn of(app: &App, token: &str) -> Result<Self, Refusal> {
        if let Some(session) = app.sessions.find(token)? {
            return Ok(Self(session));
        }
        // The master's are digests in hex. It uses them as file names, so it is shown no others.
        let is_digest =
            (32..=128).contains(&token.len()) && token.bytes().all(|it| it.is_ascii_hexdigit());
        if app.upstream.master.is_none() || !is_digest {
            return Err(bad_token());
        }
        // Boxed, so that a request that waits for hours does not keep room for this.
        Box::pin(Self::look_up(app, token)).await
    }

    /// Has the master check a password. What it is then asked to do goes with the token, since it
    /// publishes a request that it refuses.
    pub(crate) async fn log_in(
        app: &App,
        peer: Peer,
        user: &str,
        password: &Credentials,
    ) -> Result<(Self, Login), Refusal> {
        if app.upstream.master.is_none() {
            return Err(Refusal::unauthorized(
                "there is no master to check a password; use a token",
            ));
        }
        let wrong = "the master does not accept this username, password and eauth";
        let login = async {
            password.log_in(&app.master).await?.ok_or_else(|| Refusal::unauthorized(wrong))
        };
        let login = app.attempts.attempt(peer.0, user, login).await?;
        Ok((Self::admit(app, &login)?, login))
    }

    async fn look_up(app: &App, token: &str) -> Result<Self, Refusal> {
        let _lane = app.token_lanes.enter().await?;
        if let Some(session) = app.sessions.find(token)? {
            return Ok(Self(session));
        }
        let login = Credentials::Token { token: token.into() }.log_in(&app.master).await?;
        let login = login.filter(|login| login.token == token).ok_or_else(bad_token)?;
        Self::admit(app, &login)
    }

    fn admit(app: &App, login: &Login) -> Result<Self, Refusal> {
        let session = app.sessions.admit(login, login.acl(&app.master))?;
        // Its history starts here, and not at its first stream. If the bus is down, it starts later.
        _ = app.history_floor(session.grant.events_since);
        Ok(Self(session))
    }

    async fn of_request(app: &App, request: &Parts, in_query: bool) -> Result<Self, Refusal> {
        let missing = "this needs a token, as `X-Auth-Token: TOKEN` or `Authorization: Bearer TOKEN`; POST /login gives one, and only /events and /hook take it in the query";
        let token = presented(request, &app.page_cookie, in_query)?
            .ok_or_else(|| Refusal::unauthorized(missing))?;
        Self::of(app, &token).await
    }

    /// Refuses patterns that could only ever be silent for this token.
    pub(crate) fn check_reader(&self, globs: &[String]) -> Result<(), Refusal> {
        let read = &self.grant.read;
        if read.0.is_empty() {
            Err(Refusal::forbidden("this token may read no events; give it patterns with `read`"))
        } else if !globs.iter().any(|glob| read.may_share_tags_with(glob)) {
            Err(Refusal::forbidden(format!("this token may read only {:?}", read.0)))
        } else {
            Ok(())
        }
    }

    /// The scope of one request. It counts against the token's quota, and ends with the token.
    pub(crate) fn open(&self, what: &str) -> Result<Scope, Refusal> {
        Ok(self.scope.scope(format!("{}: {what}", self.name))?)
    }
}

impl Deref for Caller {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Refusal> {
        Self::of_request(app, request, false).await
    }
}

impl FromRequestParts<App> for CallerByQuery {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Refusal> {
        Caller::of_request(app, request, true).await.map(Self)
    }
}

/// Ends the streams of tokens that the master has deleted. While it is down, they go on.
pub(crate) async fn recheck_tokens(app: App) {
    let rechecking = async {
        loop {
            tokio::time::sleep(app.config.token_recheck.min(Duration::from_secs(1))).await;
            for session in app.sessions.due_for_check() {
                let Origin::Master { credentials, checked_at } = &session.origin else { continue };
                match credentials.log_in(&app.master).await {
                    Ok(Some(_)) => *lock(checked_at) = Instant::now(),
                    Ok(None) => session.scope.close(),
                    Err(_) => break,
                }
            }
        }
    };
    app.stopping.run_until_cancelled(rechecking).await;
}
