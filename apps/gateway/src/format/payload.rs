//! Reads a request's body, as JSON, YAML or a form.

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, StatusCode, header};
use futures_util::StreamExt;
use tagbus_salt::internal::{parse_plain, yaml};
use tagbus_salt::{Data, Value};
use tagbus_service::units::show_size;

use super::query::Query;
use crate::buffers::Buffers;
use crate::bus::{Reservation, Scope};
use crate::refusal::Refusal;

/// These two take many times their length to parse.
const YAML_LEN_MAX: usize = 1 << 20;
const FORM_FIELDS_MAX: usize = 10_000;
const FORM: &str = "application/x-www-form-urlencoded";
/// It is rest_cherrypy's limit on a body.
const TEXT_LEN_MAX: usize = 1 << 20;

/// A body is there a second time while it is parsed, and while what it says is passed on.
const COPIES: usize = 2;

/// So much is part of what any connection may hold, so that large bodies cannot keep out logins.
pub(crate) const SMALL_BODY_LEN: usize = 16 << 10;

/// A body that has been checked. An empty one is an empty map.
pub(crate) struct Payload {
    data: Data,
    pub(crate) is_form: bool,
    /// The body as it came, if it is text and not too long.
    pub(crate) text: Option<String>,
    room: Reservation,
}

impl Payload {
    pub(crate) async fn read(
        buffers: &Buffers,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<Self, Refusal> {
        let limit = (buffers.body_len_max, "send less, or raise max_body");
        Self::read_within(buffers, &buffers.bodies, headers, body, limit).await
    }

    /// For a request that has shown no token.
    pub(crate) async fn read_of_stranger(
        buffers: &Buffers,
        headers: &HeaderMap,
        body: Body,
        len_max: usize,
    ) -> Result<Self, Refusal> {
        let limit =
            (len_max.min(buffers.body_len_max), "log in first, and send the token as a header");
        let read = Self::read_within(buffers, &buffers.strangers, headers, body, limit).await;
        read.map_err(|refusal| match refusal.status {
            StatusCode::SERVICE_UNAVAILABLE => {
                Refusal::unavailable(format!("too many large requests have no token; {}", limit.1))
            }
            _ => refusal,
        })
    }

    async fn read_within(
        buffers: &Buffers,
        budget: &Scope,
        headers: &HeaderMap,
        body: Body,
        (len_max, remedy): (usize, &str),
    ) -> Result<Self, Refusal> {
        if body.size_hint().lower() > len_max as u64 {
            return Err(too_large("the body", len_max, remedy));
        }
        let room_for = |len: usize| COPIES * len.saturating_sub(SMALL_BODY_LEN);
        let (mut pieces, mut bytes, mut room) =
            (body.into_data_stream(), Vec::new(), budget.try_reserve(0)?);
        let reading = async {
            while let Some(piece) = pieces.next().await {
                let piece = piece.map_err(|_| Refusal::bad("the body broke off"))?;
                if bytes.len() + piece.len() > len_max {
                    return Err(too_large("the body", len_max, remedy));
                }
                room.try_grow(room_for(bytes.len() + piece.len()) - room_for(bytes.len()))?;
                bytes.extend_from_slice(&piece);
            }
            Ok(())
        };
        let time = buffers.body_timeout;
        tokio::time::timeout(time, reading).await.map_err(|_| {
            let reason = format!("the body did not arrive within the limit of {time:?}");
            Refusal::new(StatusCode::REQUEST_TIMEOUT, reason)
        })??;
        let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let data = parse(kind.unwrap_or_default(), &bytes)?;
        // YAML's aliases can make it longer.
        room.try_grow(room_for(data.as_msgpack().len()).saturating_sub(room_for(bytes.len())))?;
        let is_form = kind.is_some_and(|kind| kind.trim().to_ascii_lowercase().starts_with(FORM));
        let text = (bytes.len() <= TEXT_LEN_MAX).then(|| String::from_utf8(bytes).ok()).flatten();
        Ok(Self { data, is_form, text, room })
    }

    pub(crate) fn value(&self) -> Value<'_> {
        self.data.value().expect("it was checked when it was read")
    }

    /// For what has been made from it to go on counting.
    pub(crate) fn into_room(self) -> Reservation {
        self.room
    }

    /// The items of a list, or any other value by itself.
    pub(crate) fn one_or_many(&self) -> impl Iterator<Item = Value<'_>> {
        let value = self.value();
        value.one_or_many()
    }
}

fn parse(content_type: &str, bytes: &[u8]) -> Result<Data, Refusal> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let is_blank = text.trim_ascii().is_empty();
    let kind = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let text = || {
        (!is_malformed).then_some(&*text).ok_or_else(|| Refusal::bad("the body is not in UTF-8"))
    };
    let data = match kind.as_str() {
        _ if is_blank => Ok(Data::from_serde(&serde_json::Map::new())),
        FORM => {
            if text()?.trim_start().starts_with(['{', '[']) {
                return Err(Refusal::bad(
                    "the body is JSON, and sent as a form; add Content-Type: application/json",
                ));
            } else if text()?.matches('&').count() >= FORM_FIELDS_MAX {
                let reason = format!("the form has more than {FORM_FIELDS_MAX} fields; send JSON");
                return Err(Refusal::too_large(reason));
            }
            Ok(Query::parse(text()?).to_data())
        }
        "application/x-yaml" | "application/yaml" | "text/yaml" | "text/x-yaml" => {
            if bytes.len() > YAML_LEN_MAX {
                return Err(too_large("YAML", YAML_LEN_MAX, "send JSON"));
            }
            yaml::parse_data(text()?)
                .map_err(|error| ("YAML", error.is_past_limit(), error.to_string()))
        }
        _ if kind == "application/json" || kind == "text/plain" || kind.ends_with("+json") => {
            parse_plain(text()?.as_bytes())
                .map_err(|error| ("JSON", error.is_past_limit(), error.to_string()))
        }
        _ => {
            let reason = "Content-Type must be application/json, application/x-yaml or application/x-www-form-urlencoded";
            return Err(Refusal::new(StatusCode::NOT_ACCEPTABLE, reason));
        }
    };
    data.map_err(|(language, is_past_limit, problem)| match is_past_limit {
        true => Refusal::too_large(problem),
        false => Refusal::bad(format!("the body is not valid {language}: {problem}")),
    })
}

fn too_large(what: &str, len_max: usize, remedy: &str) -> Refusal {
    let reason =
        format!("{what} is larger than the limit of {}; {remedy}", show_size(len_max as u64));
    Refusal::too_large(reason)
}
