//! The routes of salt-api that run jobs and runners.

mod answer;
mod command;
mod dispatch;
mod failure;
mod runner;

use axum::Extension;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::Uri;
use axum::response::Response;
use serde_json::json;
use tagbus_salt::Data;

use self::command::{Client, Command, Senders};
use self::dispatch::{Dispatch, UNAUTHENTICATED};
use crate::app::App;
use crate::auth::{Caller, presented};
use crate::bus::Reservation;
use crate::format::{Format, Payload, Wanted, path_after};
use crate::refusal::Refusal;
use crate::tokens::attempts::Peer;

const COMMANDS_MAX: usize = 1000;

/// For a request to `/run` whose only credentials are in it.
const STRANGERS_BODY_LEN_MAX: usize = 1 << 20;

/// What a request says besides its commands.
pub(crate) struct Asked {
    app: App,
    peer: Peer,
    wanted: Wanted,
}

impl FromRequestParts<App> for Asked {
    type Rejection = Refusal;

    async fn from_request_parts(
        request: &mut axum::http::request::Parts,
        app: &App,
    ) -> Result<Self, Refusal> {
        let Extension(peer) =
            Extension::from_request_parts(request, app).await.expect("the server adds it");
        Ok(Self { app: app.clone(), peer, wanted: Wanted::from_request_parts(request, app).await? })
    }
}

pub(crate) async fn welcome(
    State(app): State<App>,
    _: Caller,
    format: Format,
) -> Result<Response, Refusal> {
    format
        .reply(&app.buffers, &json!({"clients": Client::enabled_names(&app), "return": "Welcome"}))
}

pub(crate) async fn post(
    caller: Caller,
    asked: Asked,
    request: Request,
) -> Result<Response, Refusal> {
    asked.run_body(Some(caller), "POST /", None, request).await
}

pub(crate) async fn post_minions(
    caller: Caller,
    asked: Asked,
    request: Request,
) -> Result<Response, Refusal> {
    asked.run_body(Some(caller), "POST /minions", Some(Client::LocalAsync), request).await
}

/// Each command may have its own credentials, so a stale token beside them does no harm.
pub(crate) async fn run(asked: Asked, request: Request) -> Result<Response, Refusal> {
    let (parts, body) = request.into_parts();
    let caller = match presented(&parts, false)? {
        Some(token) => command::if_valid(Caller::of(&asked.app, &token).await)?,
        None => None,
    };
    asked.run_body(caller, "POST /run", None, Request::from_parts(parts, body)).await
}

pub(crate) async fn minions(caller: Caller, asked: Asked, uri: Uri) -> Result<Response, Refusal> {
    let target = Some(path_after(&uri, "/minions/")?).filter(|id| !id.is_empty());
    let low =
        json!({"client": "local", "tgt": target.as_deref().unwrap_or("*"), "fun": "grains.items"});
    asked.run_one(caller, "GET /minions", low).await
}

pub(crate) async fn jobs(caller: Caller, asked: Asked, uri: Uri) -> Result<Response, Refusal> {
    let low = match path_after(&uri, "/jobs/")?.as_str() {
        "" => json!({"client": "runner", "fun": "jobs.list_jobs"}),
        jid => json!({"client": "runner", "fun": "jobs.list_job", "jid": jid}),
    };
    asked.run_one(caller, "GET /jobs", low).await
}

impl Asked {
    async fn run_body(
        self,
        caller: Option<Caller>,
        what: &str,
        only: Option<Client>,
        request: Request,
    ) -> Result<Response, Refusal> {
        let (app, (parts, body)) = (&self.app, request.into_parts());
        let payload = match caller {
            Some(_) => Payload::read(&app.buffers, &parts.headers, body).await?,
            None => {
                Payload::read_of_stranger(
                    &app.buffers,
                    &parts.headers,
                    body,
                    STRANGERS_BODY_LEN_MAX,
                )
                .await?
            }
        };
        let values: Vec<_> = payload.one_or_many().take(COMMANDS_MAX + 1).collect();
        if values.len() > COMMANDS_MAX {
            let reason = format!("the request has more than the limit of {COMMANDS_MAX} commands");
            return Err(Refusal::too_large(reason));
        }
        let commands =
            values.into_iter().map(|it| Command::check(it, only, app)).collect::<Result<_, _>>()?;
        let room = payload.into_room();
        self.dispatch(caller, what, commands, room).await
    }

    async fn run_one(
        self,
        caller: Caller,
        what: &str,
        low: serde_json::Value,
    ) -> Result<Response, Refusal> {
        let low = Data::from_serde(&low);
        let commands = vec![Command::check(low.value().expect("it is ours"), None, &self.app)?];
        let room = self.app.buffers.shared.try_reserve(0)?;
        self.dispatch(Some(caller), what, commands, room).await
    }

    async fn dispatch(
        self,
        caller: Option<Caller>,
        what: &str,
        commands: Vec<Command>,
        room: Reservation,
    ) -> Result<Response, Refusal> {
        let (app, mut senders) = (self.app, Senders::new(caller, self.peer));
        let owner = match (senders.caller.clone(), commands.first()) {
            (None, Some(first)) => Box::pin(senders.of(first, &app)).await?,
            (caller, _) => caller,
        };
        let Some(owner) = owner else {
            return match self.wanted {
                Wanted::Whole(format) => {
                    format.reply(&app.buffers, &json!({"return": [UNAUTHENTICATED]}))
                }
                Wanted::Lines => {
                    Format::Json.reply(&app.buffers, &json!({"return": UNAUTHENTICATED}))
                }
            };
        };
        let dispatch = Dispatch::new(app, owner, senders, what, commands, room)?;
        match self.wanted {
            Wanted::Whole(format) => answer::whole(dispatch, format).await,
            Wanted::Lines => answer::streamed(dispatch).await,
        }
    }
}
