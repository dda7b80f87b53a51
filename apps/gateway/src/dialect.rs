//! Where Salt's two HTTP servers disagree. Nothing else in the gateway asks which it stands in for.

use axum::http::StatusCode;
use serde::{Deserialize, Deserializer, Serialize};
use tagbus_salt::internal::{Entries, Plain};
use tagbus_salt::{Data, Summary, Value};
use tagbus_service::units::parsed;

use crate::refusal::Refusal;

/// Salt's own words, which clients look for.
const UNAUTHENTICATED: &str = "Failed to authenticate";
const NO_MINIONS: &str = "No minions matched the target. No command was sent, no jid was assigned.";
const FAILURE: &str = "Unexpected exception while handling request";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dialect {
    #[default]
    Tornado,
    CherryPy,
}

/// Why a command has no result of its own.
pub(crate) enum Mishap {
    NoMinions,
    Unauthenticated,
    BadCommand(String),
}

/// Makes a reply's status and body from its commands' results, in place of `{"return": [...]}`.
pub(crate) type Reshape = fn(&[Value<'_>]) -> (StatusCode, Data);

impl Dialect {
    /// What stands in a command's place. A refusal is the reply only if no command has run yet.
    pub(crate) fn result_of(self, mishap: Mishap) -> Result<Data, Refusal> {
        match (self, mishap) {
            (Self::Tornado, Mishap::NoMinions) => Ok(Data::from_serde(&NO_MINIONS)),
            (Self::Tornado, Mishap::Unauthenticated) => Ok(Data::from_serde(&UNAUTHENTICATED)),
            (Self::Tornado, Mishap::BadCommand(problem)) => Ok(Self::failure(&problem)),
            (Self::CherryPy, Mishap::NoMinions) => Ok(Data::empty()),
            (Self::CherryPy, Mishap::Unauthenticated) => Err(Refusal::unauthorized(
                "the master does not accept these credentials, or does not allow them this command",
            )),
            (Self::CherryPy, Mishap::BadCommand(problem)) => Err(Refusal::bad(problem)),
        }
    }

    pub(crate) fn failure(problem: &str) -> Data {
        Data::from_serde(&format!("{FAILURE}: {problem}"))
    }

    /// The minions that a job's result lists with `false`.
    pub(crate) fn shown_as_silent(self, job: &Summary) -> impl Iterator<Item = &str> {
        job.missing.iter().chain(job.unknown.iter()).filter(move |_| self == Self::CherryPy)
    }

    /// A command that has come as a form.
    pub(crate) fn read_form(self, fields: Value<'_>) -> Data {
        let word = |value: Value<'_>| {
            let read = Data::from_words([("", value.as_str().unwrap_or_default())]);
            Data::from_serde(&read.value().ok().and_then(|it| it.get("")))
        };
        let field = |(key, value): (Value<'_>, Value<'_>)| match (self, key.as_str()) {
            (Self::CherryPy, Some("arg")) => {
                Data::from_serde(&Vec::from_iter(value.one_or_many().map(word)))
            }
            (Self::CherryPy, Some("kwarg")) => word(value),
            _ => Data::from_serde(&value),
        };
        Data::from_serde(&Entries(fields.entries().map(|entry| (entry.0, field(entry)))))
    }

    /// For `POST /minions`.
    pub(crate) fn started_jobs(self) -> Option<Reshape> {
        (self == Self::CherryPy).then_some(|jobs| {
            let links = jobs.iter().filter_map(|job| {
                Some(serde_json::json!({"href": format!("/jobs/{}", job.get("jid")?)}))
            });
            let body =
                serde_json::json!({"return": jobs, "_links": {"jobs": Vec::from_iter(links)}});
            (StatusCode::ACCEPTED, Data::from_serde(&body))
        })
    }

    /// For `GET /jobs/<jid>`.
    pub(crate) fn cached_job(self) -> Option<Reshape> {
        #[derive(Serialize)]
        struct Split<'a, R> {
            info: &'a [Value<'a>],
            r#return: [R; 1],
        }
        (self == Self::CherryPy).then_some(|info| {
            let returns = info.iter().filter_map(|job| job.get("Result")).flat_map(Value::entries);
            let returns =
                Entries(returns.map(|(minion, it)| (minion, it.get("return").map(Plain))));
            (StatusCode::OK, Data::from_serde(&Split { info, r#return: [returns] }))
        })
    }

    /// A login's `perms`.
    pub(crate) fn permissions(self, list: Data) -> Data {
        let is_empty = list.value().is_ok_and(|list| list.items().next().is_none());
        if self == Self::CherryPy && is_empty { Data::empty() } else { list }
    }

    /// The paths at which a `GET` with no token gets the welcome. Some clients log out that way, which
    /// in Salt leaves their token as it was.
    pub(crate) fn public_welcomes(self) -> &'static [&'static str] {
        if self == Self::CherryPy { &["/", "/logout", "/run", "/token"] } else { &[] }
    }

    /// For `GET /login`.
    pub(crate) fn login_prompt_status(self) -> StatusCode {
        if self == Self::CherryPy { StatusCode::OK } else { StatusCode::UNAUTHORIZED }
    }
}

impl<'de> Deserialize<'de> for Dialect {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parsed(input, |text| match text.trim().to_lowercase().as_str() {
            "rest_tornado" => Ok(Self::Tornado),
            "rest_cherrypy" => Ok(Self::CherryPy),
            _ => Err("expected \"rest_tornado\" or \"rest_cherrypy\"".into()),
        })
    }
}
