//! The tags of the events that belong to a job.

use std::time::SystemTime;

use crate::data::Event;
use crate::stamp;

/// What a tag says of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are the parts of each tag")]
pub enum JobTag<'a> {
    /// `salt/job/<jid>/new`
    New { jid: &'a str },
    /// `salt/job/<jid>/ret/<minion>`
    Return { jid: &'a str, minion: &'a str },
    /// `syndic/<id>/<jid>` or `syndic/<id>/salt/job/<jid>/new`: whom a lower master expects.
    Forwarded { jid: &'a str },
    /// `<jid>` by itself. Before 3008, a master and each of its syndics list their minions in one.
    Minions { jid: &'a str },
    /// `salt/batch/<jid>/<stage>`. Salt 3008 runs all the batches of a job under one id.
    Batch { jid: &'a str, stage: &'a str },
    /// `salt/run/<jid>/new`, of a runner or an orchestration.
    RunnerNew { jid: &'a str },
    /// `salt/run/<jid>/ret`
    RunnerReturn { jid: &'a str },
}

impl<'a> JobTag<'a> {
    /// Who stands for a runner among the minions.
    pub const RUNNER_HOST: &'static str = "master";

    /// What the tags that a syndic forwards start with.
    pub const SYNDIC_PREFIX: &'static str = "syndic/";

    /// Recognises a tag.
    pub fn parse(tag: &'a str) -> Option<Self> {
        let Some(rest) = tag.strip_prefix("salt/") else { return Self::parse_roster(tag) };
        let (kind, rest) = split_at_slash(rest)?;
        let (jid, rest) = split_at_slash(rest).filter(|(jid, _)| Self::is_jid(jid))?;
        Some(match (kind, rest) {
            ("job", "new") => Self::New { jid },
            ("job", _) => {
                Self::Return { jid, minion: rest.strip_prefix("ret/").filter(|it| !it.is_empty())? }
            }
            ("batch", "new" | "progress" | "complete" | "halted") => {
                Self::Batch { jid, stage: rest }
            }
            ("run", "new") => Self::RunnerNew { jid },
            ("run", "ret") => Self::RunnerReturn { jid },
            _ => return None,
        })
    }

    fn parse_roster(mut tag: &'a str) -> Option<Self> {
        if !tag.starts_with(Self::SYNDIC_PREFIX) {
            return is_salts_jid(tag).then_some(Self::Minions { jid: tag });
        }
        // Each syndic on the way up adds its own id.
        while let Some(rest) = tag.strip_prefix(Self::SYNDIC_PREFIX) {
            tag = split_at_slash(rest)?.1;
        }
        let announced = tag.strip_prefix("salt/job/").and_then(|rest| rest.strip_suffix("/new"));
        Some(announced.unwrap_or(tag))
            .filter(|jid| Self::is_jid(jid))
            .map(|jid| Self::Forwarded { jid })
    }

    /// The job's id.
    pub fn jid(self) -> &'a str {
        match self {
            Self::New { jid }
            | Self::Return { jid, .. }
            | Self::Forwarded { jid }
            | Self::Minions { jid }
            | Self::Batch { jid, .. }
            | Self::RunnerNew { jid }
            | Self::RunnerReturn { jid } => jid,
        }
    }

    /// Who has answered, if it is a return.
    pub fn sender(self) -> Option<&'a str> {
        match self {
            Self::Return { minion, .. } => Some(minion),
            Self::RunnerReturn { .. } => Some(Self::RUNNER_HOST),
            _ => None,
        }
    }

    /// Who has sent the return with this tag.
    pub fn sender_of(tag: &'a str) -> &'a str {
        Self::parse(tag).and_then(Self::sender).unwrap_or(tag)
    }

    /// The job that any event has come of, as far as it says. One that a minion sends during a
    /// job has the id among its fields.
    pub fn source_of(event: &'a Event) -> Option<&'a str> {
        let tag = event.tag();
        if let Some(rest) =
            ["salt/job/", "salt/run/", "salt/wheel/"].iter().find_map(|it| tag.strip_prefix(it))
        {
            return rest.split('/').next();
        } else if is_salts_jid(tag) {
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

/// It is a time in 20 digits, and with `unique_jid` also a process id.
fn is_salts_jid(text: &str) -> bool {
    let (time, process) = text.split_once('_').unwrap_or((text, ""));
    time.len() == 20 && time.bytes().chain(process.bytes()).all(|byte| byte.is_ascii_digit())
}

fn split_at_slash(text: &str) -> Option<(&str, &str)> {
    memchr::memchr(b'/', text.as_bytes()).map(|slash| (&text[..slash], &text[slash + 1..]))
}
