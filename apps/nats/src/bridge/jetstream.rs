//! Requests to JetStream.
//!
//! The client's own layer for these keeps a record of each request that is never answered, and
//! servers answer none during an election. So each request here has an inbox of its own.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_nats::{Client, Request, RequestErrorKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::wire::Head;

const PATIENCE: Duration = Duration::from_secs(3);

pub(super) const NO_MESSAGE: u32 = 10037;
pub(super) const NO_STREAM: u32 = 10059;
pub(super) const NOT_CLUSTERED: u32 = 10074;

/// Why something has to be tried again.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// There is nothing to tell of it.
    #[error("it was interrupted")]
    Interrupted,
    #[error("nobody answers; is JetStream enabled (nats-server -js), with a quorum of servers?")]
    NobodyThere,
    #[error("no answer came in time; the servers may be electing a leader")]
    Silence,
    #[error("{}{}", .0.description, .0.remedy())]
    Refused(Refusal),
    #[error("{0}")]
    Other(String),
}

#[derive(Debug, Deserialize)]
pub(super) struct Refusal {
    #[serde(default, rename = "err_code")]
    pub(super) code: u32,
    #[serde(default)]
    description: String,
}

impl Refusal {
    fn remedy(&self) -> &'static str {
        match self.code {
            10005 | 10023 => "; start more servers, or lower `replicas` or `stream_size`",
            10047 => "; lower `stream_size`, or give the servers more storage",
            NOT_CLUSTERED => "; set `replicas` to 1",
            _ => "",
        }
    }
}

impl Failure {
    pub(super) fn other(problem: impl ToString) -> Self {
        Self::Other(problem.to_string())
    }

    pub(super) fn is(&self, code: u32) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.code == code)
    }
}

/// Nanoseconds since 1970, by a server's clock.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Time(pub(super) u64);

impl Time {
    pub(super) fn spell(self) -> String {
        humantime::format_rfc3339_nanos(UNIX_EPOCH + Duration::from_nanos(self.0)).to_string()
    }
}

/// A server says "never" with the year 1.
impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let time = humantime::parse_rfc3339(&String::deserialize(input)?).ok();
        let since = time.and_then(|time: SystemTime| time.duration_since(UNIX_EPOCH).ok());
        Ok(Self(since.and_then(|it| it.as_nanos().try_into().ok()).unwrap_or(0)))
    }
}

/// Calls `$JS.API.<name>`.
pub(super) async fn call<T: DeserializeOwned>(
    client: &Client,
    name: &str,
    body: Value,
) -> Result<T, Failure> {
    ask(client, format!("$JS.API.{name}"), body).await
}

pub(super) async fn ask<T: DeserializeOwned>(
    client: &Client,
    subject: String,
    body: Value,
) -> Result<T, Failure> {
    let request = Request::new().inbox(client.new_inbox()).payload(body.to_string().into());
    let answer = tokio::time::timeout(PATIENCE, client.send_request(subject, request)).await;
    match answer.map_err(|_| Failure::Silence)? {
        Ok(answer) => read_answer(&answer.payload),
        Err(error) if error.kind() == RequestErrorKind::NoResponders => Err(Failure::NobodyThere),
        Err(error) => Err(Failure::other(error)),
    }
}

fn read_answer<T: DeserializeOwned>(answer: &[u8]) -> Result<T, Failure> {
    #[derive(Deserialize)]
    struct Verdict {
        error: Option<Refusal>,
    }

    match serde_json::from_slice(answer).map_err(Failure::other)? {
        Verdict { error: Some(refusal) } => Err(Failure::Refused(refusal)),
        Verdict { error: None } => serde_json::from_slice(answer).map_err(Failure::other),
    }
}

/// A message, as it is looked up in a stream.
#[derive(Deserialize)]
pub(super) struct Stored {
    #[serde(default)]
    hdrs: String,
    #[serde(default)]
    data: String,
    pub(super) time: Time,
}

impl Stored {
    pub(super) async fn at(
        client: &Client,
        stream: &str,
        slot: u64,
    ) -> Result<Option<Self>, Failure> {
        Self::find(client, stream, json!({"seq": slot})).await
    }

    pub(super) async fn last_under(
        client: &Client,
        stream: &str,
        subject: &str,
    ) -> Result<Option<Self>, Failure> {
        Self::find(client, stream, json!({"last_by_subj": subject})).await
    }

    async fn find(client: &Client, stream: &str, query: Value) -> Result<Option<Self>, Failure> {
        #[derive(Deserialize)]
        struct Found {
            message: Stored,
        }

        match call::<Found>(client, &format!("STREAM.MSG.GET.{stream}"), query).await {
            Err(failure) if failure.is(NO_MESSAGE) => Ok(None),
            found => Ok(Some(found?.message)),
        }
    }

    pub(super) fn head(&self) -> Option<Head> {
        let text = String::from_utf8(STANDARD.decode(&self.hdrs).ok()?).ok()?;
        Head::read(text.lines().filter_map(|line| line.split_once(": ")))
    }

    pub(super) fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&STANDARD.decode(&self.data).ok()?).ok()
    }
}
