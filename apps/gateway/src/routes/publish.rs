//! `POST /hook` and `POST /events`, which put events on the master's bus.

use std::collections::BTreeMap;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Serialize;
use serde_json::json;
use tagbus_salt::internal::{DEPTH_MAX, check_publishable};
use tagbus_salt::{Data, Event, Value};

use crate::app::App;
use crate::auth::{Caller, CallerByQuery, QUERY_KEYS, carries_credentials, presented};
use crate::format::{Format, Payload, Query, path_after};
use crate::refusal::Refusal;

const EVENTS_MAX: usize = 10_000;

#[derive(Serialize)]
struct Hook<'a> {
    post: Value<'a>,
    /// For checking its signature.
    body: Option<&'a str>,
    get: Data,
    headers: BTreeMap<String, String>,
}

pub(super) async fn hook(
    State(app): State<App>,
    CallerByQuery(caller): CallerByQuery,
    format: Format,
    mut query: Query,
    request: Request,
) -> Result<Response, Refusal> {
    let (request, body) = request.into_parts();
    let tag = format!("salt/netapi/hook{}", path_after(&request.uri, "/hook")?);
    check(&tag, &caller)?;
    let payload = Payload::read(&app.buffers, &request.headers, body).await?;

    let token = presented(&request, &app.page_cookie, true)?.unwrap_or_default();
    query.0.retain(|name, _| !QUERY_KEYS.contains(&name.as_str()));
    let hook = Hook {
        post: payload.value(),
        body: payload.text.as_deref(),
        get: query.to_data(),
        headers: shown(&request.headers, &token),
    };
    let data = Data::from_serde(&hook).stamped();
    if data.value().is_err() {
        let reason = format!("the body is nested deeper than the limit of {}", DEPTH_MAX - 1);
        return Err(Refusal::too_large(reason));
    }
    publish(&app, &caller, vec![Event::new(tag, data)], payload, format).await
}

/// As Tornado spells them, without those that carry credentials. A proxy may have copied the URL,
/// and so the token, into any other.
fn shown(headers: &HeaderMap, token: &str) -> BTreeMap<String, String> {
    let capitalise =
        |word: &str| word[..word.len().min(1)].to_uppercase() + &word[word.len().min(1)..];
    let names = headers.keys().filter(|name| !carries_credentials(name));
    let all = names.map(|name| {
        let values =
            headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let name: Vec<_> = name.as_str().split('-').map(capitalise).collect();
        (name.join("-"), Vec::from_iter(values).join(","))
    });
    let has_token = |value: &str| {
        let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
        // A short one may be in any text by chance.
        value.contains(&format!("token={token}"))
            || value == token
            || token.len() >= 16 && value.contains(token)
    };
    all.filter(|(_, value)| !has_token(value)).collect()
}

pub(super) async fn events(
    State(app): State<App>,
    caller: Caller,
    format: Format,
    request: Request,
) -> Result<Response, Refusal> {
    let (request, body) = request.into_parts();
    let payload = Payload::read(&app.buffers, &request.headers, body).await?;
    let values: Vec<_> = payload.one_or_many().take(EVENTS_MAX + 1).collect();
    if values.len() > EVENTS_MAX {
        let reason = format!("the request has more than the limit of {EVENTS_MAX} events");
        return Err(Refusal::too_large(reason));
    }
    let events =
        values.into_iter().map(|event| read_event(event, &caller)).collect::<Result<_, _>>()?;
    publish(&app, &caller, events, payload, format).await
}

fn read_event(event: Value<'_>, caller: &Caller) -> Result<Event, Refusal> {
    let wrong = || {
        Refusal::bad(
            r#"this needs {"tag": "…", "data": {…}} with no other key, or a list of those"#,
        )
    };
    let tag = event.get("tag").and_then(Value::as_str).ok_or_else(wrong)?;
    let data = match event.get("data") {
        _ if event.entries().any(|(key, _)| !matches!(key.as_str(), Some("tag" | "data"))) => {
            return Err(wrong());
        }
        Some(data) if data.is_map() => Data::from_serde(&data),
        // Salt's readers expect a map.
        Some(_) => return Err(wrong()),
        None => Data::empty(),
    };
    check(tag, caller).map(|()| Event::new(tag, data.stamped()))
}

fn check(tag: &str, caller: &Caller) -> Result<(), Refusal> {
    check_publishable(tag).map_err(|error| Refusal::bad(error.to_string()))?;
    if !caller.grant.publish.allow(tag) {
        let allowed = &caller.grant.publish.0;
        Err(Refusal::forbidden(format!(
            "this token may not publish {tag:?}; its patterns are {allowed:?}"
        )))
    } else {
        Ok(())
    }
}

async fn publish(
    app: &App,
    caller: &Caller,
    events: Vec<Event>,
    payload: Payload,
    format: Format,
) -> Result<Response, Refusal> {
    // The token may have ended while the body was arriving.
    let _scope = caller.open("publish")?;
    app.upstream.check()?;
    app.outbox.fire(events, payload.into_room()).await.map_err(|error| Refusal::from(&*error))?;
    format.reply(&app.buffers, &json!({"success": true}))
}
