//! `/login`, `/token` and `/logout`.

use std::time::SystemTime;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::response::Response;
use cookie::{Cookie, SameSite};
use serde::Serialize;
use serde_json::json;
use tagbus_salt::Data;
use tagbus_salt::internal::{Credentials, Login};

use super::caller::Caller;
use super::presented::{COOKIE, HEADER, is_from_elsewhere, is_from_page, text};
use crate::app::App;
use crate::format::{Format, Payload, SMALL_BODY_LEN};
use crate::refusal::Refusal;
use crate::tokens::attempts::Peer;
use crate::tokens::sessions::Origin;

#[derive(Serialize)]
struct Admitted {
    token: String,
    expire: f64,
    start: f64,
    user: String,
    eauth: String,
    perms: Data,
}

#[derive(Serialize)]
struct Returned<T> {
    r#return: T,
}

pub(crate) async fn please_log_in(State(app): State<App>) -> Refusal {
    Refusal::new(app.config.dialect.login_prompt_status(), "Please log in")
}

/// The master's own record of each token, for clients that put it in their commands.
pub(crate) async fn tokens(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    format: Format,
    request: Request,
) -> Result<Response, Refusal> {
    let (request, body) = request.into_parts();
    let payload =
        Payload::read_of_stranger(&app.buffers, &request.headers, body, SMALL_BODY_LEN).await?;
    let mut tokens = Vec::new();

    for credentials in Vec::from_iter(payload.one_or_many().map(Credentials::read)) {
        let Some(password @ Credentials::Password { username, .. }) = &credentials else {
            return Err(Refusal::bad("this needs username, password and eauth"));
        };
        let Login { token, start, expire, name, eauth, .. } =
            Caller::log_in(&app, peer, username, password).await?.1;
        tokens.push(
            json!({"token": token, "start": start, "expire": expire, "name": name, "eauth": eauth}),
        );
    }
    format.reply(&app.buffers, &tokens)
}

pub(crate) async fn log_in(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    format: Format,
    request: Request,
) -> Result<Response, Refusal> {
    let (request, body) = request.into_parts();
    let payload =
        Payload::read_of_stranger(&app.buffers, &request.headers, body, SMALL_BODY_LEN).await?;
    let credentials =
        payload.one_or_many().next().and_then(Credentials::read).ok_or_else(|| {
            Refusal::bad("this needs username, password and eauth, or else a token")
        })?;
    let admitted = match &credentials {
        Credentials::Token { token } => {
            by_token(&app, token, app.attempts.attempt(peer.0, "", Caller::of(&app, token)).await?)?
        }
        Credentials::Password { username, .. } => {
            by_password(&app, Caller::log_in(&app, peer, username, &credentials).await?.1)
        }
    };
    let mut response = format.reply(&app.buffers, &Returned { r#return: [&admitted] })?;
    response.headers_mut().extend(
        HeaderValue::try_from(&admitted.token).map(|it| (HeaderName::from_static(HEADER), it)),
    );
    // Another site's page could otherwise log a visitor in as whoever it likes.
    if !is_from_elsewhere(&request.headers) {
        set_cookie(&mut response, &app, &request.headers, &admitted.token);
    }
    Ok(response)
}

fn by_password(app: &App, login: Login) -> Admitted {
    Admitted {
        perms: app.config.dialect.permissions(login.permissions(&app.master)),
        token: login.token,
        expire: login.expire,
        start: login.start,
        user: login.name,
        eauth: login.eauth,
    }
}

/// For a browser, whose streams can carry only a cookie.
fn by_token(app: &App, token: &str, caller: Caller) -> Result<Admitted, Refusal> {
    let (token, session) = app.sessions.make_cookie(&caller)?.unwrap_or((token.into(), caller.0));
    let seconds = |time: SystemTime| {
        time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
    };
    Ok(Admitted {
        token,
        expire: session.expires.map_or(0.0, seconds),
        start: seconds(SystemTime::now()),
        user: session.name.clone(),
        eauth: if matches!(session.origin, Origin::Cookie) { "tagbus" } else { "token" }.into(),
        perms: Data::from_serde(&json!([])),
    })
}

pub(crate) async fn log_out(
    State(app): State<App>,
    caller: Caller,
    format: Format,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    app.sessions.log_out(&caller)?;
    let text = match caller.origin {
        Origin::Config { .. } => "Your token has been cleared, until the gateway restarts",
        _ => "Your token has been cleared",
    };
    let mut response = format.reply(&app.buffers, &Returned { r#return: text })?;
    set_cookie(&mut response, &app, &headers, "");
    Ok(response)
}

fn set_cookie(response: &mut Response, app: &App, request: &HeaderMap, token: &str) {
    let is_secure =
        app.config.tls_cert.is_some() || text(request, "x-forwarded-proto") == Some("https");
    let name = if is_from_page(request) { &app.page_cookie } else { COOKIE };
    let cookie = Cookie::build((name, token))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(is_secure);
    let cookie = if token.is_empty() { cookie.removal() } else { cookie };
    response
        .headers_mut()
        .extend(HeaderValue::try_from(cookie.to_string()).map(|it| (header::SET_COOKIE, it)));
}
