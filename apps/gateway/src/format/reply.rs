//! Writes a reply in the format that the request accepts.

use std::io::{self, Write};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Serialize;
use tagbus_salt::internal::yaml;

use crate::buffers::Buffers;
use crate::refusal::Refusal;

pub(crate) const LINES: &str = "application/x-ndjson";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
    pub(crate) fn reply(
        self,
        buffers: &Buffers,
        value: &impl Serialize,
    ) -> Result<Response, Refusal> {
        let text = buffers.write(0, |out| match self {
            Self::Json => serde_json::to_writer(&mut *out, value)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out)),
            Self::Yaml => yaml::to_writer(out, value),
        });
        Ok(self.respond(text?))
    }

    pub(crate) fn respond(self, text: Bytes) -> Response {
        let kind = if self == Self::Json { "application/json" } else { "application/x-yaml" };
        ([(header::CONTENT_TYPE, HeaderValue::from_static(kind))], text).into_response()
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
