//! Writes a reply in the format that the request accepts.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tagbus_salt::internal::yaml;
use tagbus_tokio::Gauge;

use crate::app::App;
use crate::refusal::Refusal;

pub(crate) const LINES: &str = "application/x-ndjson";

/// A reply up to this long is sent even when `buffers` is used up, so that `/stats` still answers.
const UNCOUNTED_LEN_MAX: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Yaml,
}

/// For the routes that can stream a job's returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Whole(Format),
    Lines,
}

impl Format {
    pub(crate) fn reply(self, app: &App, value: &impl Serialize) -> Result<Response, Refusal> {
        let (kind, bytes) = match self {
            Self::Json => {
                let mut line =
                    serde_json::to_vec(value).expect("all that is shown has text for keys");
                line.push(b'\n');
                ("application/json", line)
            }
            Self::Yaml => {
                let Gauge { used, capacity, .. } = app.buffers.byte_gauge();
                let text = yaml::to_string(value, UNCOUNTED_LEN_MAX.max(capacity - used));
                (
                    "application/x-yaml",
                    text.ok_or_else(|| Refusal::out_of_buffers(capacity))?.into_bytes(),
                )
            }
        };
        let body = match bytes.len() {
            ..=UNCOUNTED_LEN_MAX => bytes.into(),
            _ => app.buffers.count(bytes)?,
        };
        Ok(([(header::CONTENT_TYPE, HeaderValue::from_static(kind))], body).into_response())
    }
}

/// The first that can be given, as Salt chooses.
fn choose(request: &Parts, can_stream: bool) -> Result<Wanted, Refusal> {
    let accepted = request.headers.get(header::ACCEPT).and_then(|it| it.to_str().ok());
    let accepted =
        accepted.filter(|it| !it.trim().is_empty()).unwrap_or("*/*").to_ascii_lowercase();
    let known = accepted.split(',').find_map(|range| match range.split(';').next()?.trim() {
        "application/json" | "application/*" | "*/*" | "*" => Some(Wanted::Whole(Format::Json)),
        "application/x-yaml" | "application/yaml" | "text/yaml" => {
            Some(Wanted::Whole(Format::Yaml))
        }
        LINES | "application/jsonl" if can_stream => Some(Wanted::Lines),
        _ => None,
    });
    known.ok_or_else(|| {
        let reason = "Accept must allow application/json or application/x-yaml; a job's returns are streamed as application/x-ndjson";
        Refusal::new(StatusCode::NOT_ACCEPTABLE, reason)
    })
}

impl<S: Sync> FromRequestParts<S> for Format {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Ok(if choose(request, false)? == Wanted::Whole(Self::Yaml) {
            Self::Yaml
        } else {
            Self::Json
        })
    }
}

impl<S: Sync> FromRequestParts<S> for Wanted {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        choose(request, true)
    }
}
