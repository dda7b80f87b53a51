//! The routes of salt-api that run jobs, runners and wheel functions.

mod answer;
mod command;
mod dispatch;
mod failure;
mod keys;
mod runner;

use axum::Extension;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::Uri;
use axum::response::Response;
use serde_json::json;
use tagbus_salt::Data;

use self::answer::Shape;
use self::command::{Client, Command, Senders};
use self::dispatch::Dispatch;
use crate::app::App;
use crate::auth::{Caller, presented};
use crate::bus::Reservation;
use crate::dialect::Mishap;
use crate::format::{Format, Payload, SMALL_BODY_LEN, Wanted, path_after};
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
    shape: Shape,
}

impl FromRequestParts<App> for Asked {
    type Rejection = Refusal;

    async fn from_request_parts(
        request: &mut axum::http::request::Parts,
        app: &App,
    ) -> Result<Self, Refusal> {
        let Extension(peer) =
            Extension::from_request_parts(request, app).await.expect("the server adds it");
        Ok(Self {
            app: app.clone(),
            peer,
            shape: Shape::List(None),
            wanted: Wanted::from_request_parts(request, app).await?,
        })
    }
}

pub(crate) async fn welcome(State(app): State<App>, format: Format) -> Result<Response, Refusal> {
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
    let shape = Shape::List(asked.app.config.dialect.started_jobs());
    Asked { shape, ..asked }
        .run_body(Some(caller), "POST /minions", Some(Client::LocalAsync), request)
        .await
}

/// Each command may have its own credentials, so a stale token beside them does no harm.
pub(crate) async fn run(asked: Asked, request: Request) -> Result<Response, Refusal> {
    let (parts, body) = request.into_parts();
    let caller = asked.caller_if_any(&parts).await?;
    asked.run_body(caller, "POST /run", None, Request::from_parts(parts, body)).await
}

pub(crate) async fn keys(caller: Caller, asked: Asked, uri: Uri) -> Result<Response, Refusal> {
    let low = match path_after(&uri, "/keys/")?.as_str() {
        "" => json!({"client": "wheel", "fun": "key.list_all"}),
        id => json!({"client": "wheel", "fun": "key.finger", "match": id}),
    };
    Asked { shape: Shape::Keys, ..asked }.run_one(Some(caller), "GET /keys", low).await
}

/// As for `/run`, the credentials may be in the body.
pub(crate) async fn post_keys(asked: Asked, request: Request) -> Result<Response, Refusal> {
    let (parts, body) = request.into_parts();
    let caller = asked.caller_if_any(&parts).await?;
    let payload =
        Payload::read_of_stranger(&asked.app.buffers, &parts.headers, body, SMALL_BODY_LEN).await?;
    let field = |key| payload.one_or_many().next()?.get(key).map(|it| it.to_string());
    let id = field("mid")
        .or_else(|| field("id_"))
        .ok_or_else(|| Refusal::bad("this needs `mid`, the minion's id"))?;
    let mut low = json!({"client": "wheel", "fun": "key.gen_accept", "id_": id});
    low["force"] =
        field("force").is_some_and(|it| ["true", "1", "yes"].contains(&&*it.to_lowercase())).into();
    low["keysize"] = field("keysize")
        .map_or(Ok(2048), |it| it.parse::<u16>())
        .map_err(|_| Refusal::bad("keysize must be a number of bits"))?
        .into();
    ["token", "username", "password", "eauth"]
        .into_iter()
        .filter_map(|key| Some((key, field(key)?)))
        .for_each(|(key, text)| low[key] = text.into());
    Asked { shape: Shape::Archive, ..asked }.run_one(caller, "POST /keys", low).await
}

pub(crate) async fn minions(caller: Caller, asked: Asked, uri: Uri) -> Result<Response, Refusal> {
    let target = Some(path_after(&uri, "/minions/")?).filter(|id| !id.is_empty());
    let low =
        json!({"client": "local", "tgt": target.as_deref().unwrap_or("*"), "fun": "grains.items"});
    asked.run_one(Some(caller), "GET /minions", low).await
}

pub(crate) async fn jobs(caller: Caller, asked: Asked, uri: Uri) -> Result<Response, Refusal> {
    let low = match path_after(&uri, "/jobs/")?.as_str() {
        "" => json!({"client": "runner", "fun": "jobs.list_jobs"}),
        jid => json!({"client": "runner", "fun": "jobs.list_job", "jid": jid}),
    };
    let shape =
        Shape::List(asked.app.config.dialect.cached_job().filter(|_| low["jid"].is_string()));
    Asked { shape, ..asked }.run_one(Some(caller), "GET /jobs", low).await
}

impl Asked {
    async fn caller_if_any(
        &self,
        request: &axum::http::request::Parts,
    ) -> Result<Option<Caller>, Refusal> {
        match presented(request, &self.app.page_cookie, false)? {
            Some(token) => command::if_valid(Caller::of(&self.app, &token).await),
            None => Ok(None),
        }
    }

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
        let check = |value| match payload.is_form {
            true => Command::check(
                app.config
                    .dialect
                    .read_form(value)
                    .value()
                    .map_err(|it| Refusal::bad(it.to_string()))?,
                only,
                app,
            ),
            false => Command::check(value, only, app),
        };
        let commands = values.into_iter().map(check).collect::<Result<_, _>>()?;
        let room = payload.into_room();
        self.dispatch(caller, what, commands, room).await
    }

    async fn run_one(
        self,
        caller: Option<Caller>,
        what: &str,
        low: serde_json::Value,
    ) -> Result<Response, Refusal> {
        let low = Data::from_serde(&low);
        let commands = vec![Command::check(low.value().expect("it is ours"), None, &self.app)?];
        let room = self.app.buffers.shared.try_reserve(0)?;
        self.dispatch(caller, what, commands, room).await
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
            let result = app.config.dialect.result_of(Mishap::Unauthenticated)?;
            return match (self.wanted, self.shape) {
                (_, Shape::Keys | Shape::Archive) => Err(Refusal::unauthorized(
                    "this needs a token, or username, password and eauth",
                )),
                (Wanted::Whole(format), _) => {
                    format.reply(&app.buffers, &json!({"return": [result]}))
                }
                (Wanted::Lines, _) => Format::Json.reply(&app.buffers, &json!({"return": result})),
            };
        };
        let dispatch = Dispatch::new(app, owner, senders, what, commands, room)?;
        match self.wanted {
            Wanted::Whole(format) => answer::whole(dispatch, format, self.shape).await,
            Wanted::Lines => answer::streamed(dispatch).await,
        }
    }
}
