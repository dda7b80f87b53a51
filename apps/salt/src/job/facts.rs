//! What Salt's events say about jobs.

use std::time::SystemTime;

use crate::{Data, DataError, Event, Value, stamp};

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
        let rest = tag.strip_prefix("salt/job/")?;
        let slash = memchr::memchr(b'/', rest.as_bytes())?;
        match (&rest[..slash], &rest[slash + 1..]) {
            ("", _) | (_, "ret/") => None,
            (jid, "new") => Some(Self::New { jid }),
            (jid, rest) => rest.strip_prefix("ret/").map(|minion| Self::Return { jid, minion }),
        }
    }

    /// The job that any event has come of, as far as it says. One that a minion sends during a
    /// job has the id among its fields.
    pub fn source_of(event: &'a Event) -> Option<&'a str> {
        let tag = event.tag();
        if let Some(rest) = tag.strip_prefix("salt/job/") {
            return rest.split('/').next();
        } else if tag.len() == 20 && tag.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(tag);
        }
        let data = event.payload().value().ok()?;
        let sent = data.get("data").and_then(|fields| fields.get("__pub_jid"));
        sent.or_else(|| data.get("jid"))?.as_str()
    }

    /// Whether a job can have this id. It need not be a time, as Salt's own are.
    pub fn is_jid(text: &str) -> bool {
        (1..=255).contains(&text.len()) && !text.contains(['/', '\n'])
    }

    /// When a job was started, if its id is one of Salt's.
    pub fn start_of(jid: &str) -> Option<SystemTime> {
        stamp::read_jid(jid)
    }

    /// Whether a job was started before `time`. An id need not be a time at all, so one from
    /// more than a week before is not believed.
    pub fn is_from_before(jid: &str, time: SystemTime) -> bool {
        let age = Self::start_of(jid).and_then(|start| time.duration_since(start).ok());
        age.is_some_and(|age| age.as_secs() < 7 * 24 * 3600)
    }

    /// What all the tags of a job start with.
    pub fn prefix(jid: &str) -> String {
        format!("salt/job/{jid}/")
    }

    /// What the tags of a job's returns start with.
    pub fn returns_prefix(jid: &str) -> String {
        format!("salt/job/{jid}/ret/")
    }
}

/// What an event's data says about a job, and when it was sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobData<'a> {
    fun: Option<Value<'a>>,
    minions: Option<Value<'a>>,
    missing: Option<Value<'a>>,
    retcode: Option<Value<'a>>,
    success: Option<Value<'a>>,
    schedule: Option<Value<'a>>,
    stamp: Option<Value<'a>>,
}

impl<'a> JobData<'a> {
    /// Checks any event's data and finds these fields, in one pass.
    ///
    /// # Errors
    /// As for [`Data::value`].
    pub fn read(data: &'a Data) -> Result<Self, DataError> {
        let mut job = Self::default();
        data.for_each_field(|key, value| {
            let field = match key {
                b"fun" => &mut job.fun,
                b"minions" => &mut job.minions,
                b"missing" => &mut job.missing,
                b"retcode" => &mut job.retcode,
                b"success" => &mut job.success,
                b"schedule" => &mut job.schedule,
                b"_stamp" => &mut job.stamp,
                _ => return,
            };
            field.get_or_insert(value);
        })?;
        Ok(job)
    }

    /// When the event was sent, by its `_stamp`. One without a zone is in UTC.
    pub fn stamp(&self) -> Option<SystemTime> {
        stamp::read(self.stamp?)
    }

    /// The function. Several are joined by commas, as on Salt's command line.
    pub fn function(&self) -> Option<String> {
        let names: Vec<_> = one_or_many(self.fun?).filter_map(Value::as_str).collect();
        (!names.is_empty()).then(|| names.join(","))
    }

    /// Who is expected to answer. As for `salt`, that includes targets that have no key.
    pub fn expected(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        [self.minions, self.missing]
            .into_iter()
            .flatten()
            .flat_map(Value::items)
            .filter_map(Value::as_str)
    }

    /// Whether a return reports a failure, in any of its functions.
    pub fn has_failed(&self) -> bool {
        any(self.retcode, |code| code.as_i64().map(|code| code != 0))
            || any(self.success, |success| success.as_bool().map(|success| !success))
    }

    /// Whether a return is of a minion's own schedule, so that nothing announced it.
    pub fn is_scheduled(&self) -> bool {
        self.schedule.is_some()
    }
}

/// A job of several functions has a list or a map where another has one value.
fn one_or_many(value: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    std::iter::once(value).chain(value.items()).chain(value.entries().map(|(_, value)| value))
}

/// Whether `test` holds for a field, or for any value in it. `None` is a value of another type.
fn any(field: Option<Value<'_>>, test: impl Fn(Value<'_>) -> Option<bool>) -> bool {
    field.is_some_and(|field| {
        test(field).unwrap_or_else(|| one_or_many(field).any(|value| test(value) == Some(true)))
    })
}
