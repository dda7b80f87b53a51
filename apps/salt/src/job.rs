//! What Salt's events say about jobs.

use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::Value;

/// The tag of an event that starts or answers a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobTag<'a> {
    /// `salt/job/<jid>/new`
    New {
        /// The job's id.
        jid: &'a str,
    },
    /// `salt/job/<jid>/ret/<minion>`
    Return {
        /// The job's id.
        jid: &'a str,
        /// Who answered.
        minion: &'a str,
    },
}

impl<'a> JobTag<'a> {
    /// Recognises the two tags.
    pub fn parse(tag: &'a str) -> Option<Self> {
        match tag.strip_prefix("salt/job/")?.split_once('/')? {
            ("", _) | (_, "ret/") => None,
            (jid, "new") => Some(Self::New { jid }),
            (jid, rest) => rest.strip_prefix("ret/").map(|minion| Self::Return { jid, minion }),
        }
    }

    /// What the tags of a job's returns start with.
    pub fn returns_prefix(jid: &str) -> String {
        format!("salt/job/{jid}/ret/")
    }
}

/// The data of a job's announcement or of one of its returns.
#[derive(Clone, Copy, Debug)]
pub struct JobData<'a>(pub Value<'a>);

impl<'a> JobData<'a> {
    /// The function. Several are joined by commas, as on Salt's command line.
    pub fn function(self) -> Option<String> {
        let names: Vec<_> = one_or_many(self.0.get("fun")?).filter_map(Value::as_str).collect();
        (!names.is_empty()).then(|| names.join(","))
    }

    /// Who is expected to answer. As for `salt`, that includes targets that have no key.
    pub fn expected(self) -> impl Iterator<Item = &'a str> {
        let lists = ["minions", "missing"].into_iter().filter_map(move |key| self.0.get(key));
        lists.flat_map(Value::items).filter_map(Value::as_str)
    }

    /// Whether a return reports a failure, in any of its functions.
    pub fn has_failed(self) -> bool {
        let field = |key| self.0.get(key).into_iter().flat_map(one_or_many);
        field("retcode").any(|code| code.as_i64().is_some_and(|code| code != 0))
            || field("success").any(|success| success.as_bool() == Some(false))
    }

    /// Whether a return is of a minion's own schedule, so that nothing announced it.
    pub fn is_scheduled(self) -> bool {
        self.0.get("schedule").is_some()
    }
}

/// A job of several functions has a list or a map where another has one value.
fn one_or_many(value: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    std::iter::once(value).chain(value.items()).chain(value.entries().map(|(_, value)| value))
}

/// When an event was sent, by its `_stamp`. One without a zone is in UTC.
pub fn stamp(data: Value<'_>) -> Option<SystemTime> {
    let text = data.get("_stamp")?.as_str()?;
    let has_zone = text.get("2024-02-29T".len()..)?.contains(['+', '-', 'Z', 'z']);
    let time: Timestamp = if has_zone {
        text.parse().ok()?
    } else {
        Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok()?
    };
    time.try_into().ok()
}
