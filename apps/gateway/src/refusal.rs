//! A request that is not served, and why.

use std::borrow::Cow;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tagbus_salt::JobError;
use tagbus_salt::client::Error as SaltError;
use tagbus_tokio::{Ended, Error};

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) reason: Cow<'static, str>,
    retry_after_s: Option<u64>,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { status, reason: reason.into(), retry_after_s: None }
    }

    pub(crate) fn bad(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    pub(crate) fn unauthorized(reason: &'static str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, reason)
    }

    pub(crate) fn forbidden(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::FORBIDDEN, reason)
    }

    pub(crate) fn too_large(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
    }

    pub(crate) fn out_of_buffers(capacity: usize) -> Self {
        Self::unavailable(format!(
            "the {} for bodies and replies is used up; try later, stream a job's returns, or raise `buffers`",
            tagbus_service::units::show_size(capacity as u64)
        ))
    }

    pub(crate) fn unavailable(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, reason).retry_after(1)
    }

    /// Part of the work may have been done, so it does not invite another try.
    pub(crate) fn interrupted(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, reason)
    }

    pub(crate) fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after_s: Some(seconds), ..self }
    }

    pub(crate) fn is_unauthorized(&self) -> bool {
        self.status == StatusCode::UNAUTHORIZED
    }

    /// In the shape of the one error that Salt gives in JSON.
    pub(crate) fn body(&self) -> String {
        format!(
            "{}\n",
            serde_json::json!({"status": self.status.to_string(), "return": self.reason})
        )
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let json = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
        let mut response = (self.status, json, self.body()).into_response();
        let headers = response.headers_mut();
        headers.extend(self.retry_after_s.map(|seconds| (header::RETRY_AFTER, seconds.into())));
        if self.is_unauthorized() {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Session"));
        }
        response
    }
}

impl From<Ended> for Refusal {
    fn from(reason: Ended) -> Self {
        match reason {
            Ended::Closed | Ended::ScopeTimedOut => {
                Self::unauthorized("the token has expired or logged out; log in again")
            }
            _ => Self::unavailable("the gateway is stopping"),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Ended(reason) => reason.into(),
            Error::OverQuota { pool: tagbus_tokio::Pool::EventBytes, quota } => {
                Self::out_of_buffers(quota)
            }
            Error::OverQuota { pool, quota } => {
                let what =
                    if pool.name() == "scopes" { "open waits and streams" } else { pool.name() };
                let reason = format!(
                    "this token has its limit of {quota} {what}; close some, or raise max_waits"
                );
                Self::new(StatusCode::TOO_MANY_REQUESTS, reason).retry_after(1)
            }
            Error::Full { pool, capacity } => Self::unavailable(format!(
                "the gateway has its limit of {capacity} {pool}; try later, and see /stats for who holds them"
            )),
            Error::TooLarge { .. } => Self::bad(error.to_string()),
            _ => Self::unavailable(error.to_string()),
        }
    }
}

impl From<JobError> for Refusal {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Bus(error) => error.into(),
            _ => Self::interrupted(error.to_string()),
        }
    }
}

impl From<SaltError> for Refusal {
    fn from(error: SaltError) -> Self {
        Self::from(&error)
    }
}

impl From<&SaltError> for Refusal {
    fn from(error: &SaltError) -> Self {
        match error {
            SaltError::Job(error) => (*error).into(),
            SaltError::Connect { .. } | SaltError::Request { .. } => {
                Self::unavailable(error.to_string())
            }
            _ => Self::interrupted(error.to_string()),
        }
    }
}
