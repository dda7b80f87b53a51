//! What a reader that falls behind may cost the others.

use std::time::Duration;

use serde::{Deserialize, Deserializer};
use tagbus_service::units::parsed;
use tagbus_service::units::read::{some_duration, some_size};
use tagbus_tokio::{Overflow, Pattern, Queue};

use crate::holds::allowance::SHARED_HOLD;
use crate::peer::Peer;

/// The `[readers]` table, or one `[[client]]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rule {
    command: Option<String>,
    #[serde(rename = "user", deserialize_with = "uid")]
    uid: Option<u32>,
    #[serde(deserialize_with = "some_duration")]
    silence: Option<Duration>,
    #[serde(deserialize_with = "some_duration")]
    hold: Option<Duration>,
    #[serde(rename = "overflow", deserialize_with = "closes")]
    closes: Option<bool>,
    #[serde(deserialize_with = "some_size")]
    pub(super) backlog: Option<usize>,
}

/// How one client is treated.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    /// After this long without progress, it delays no one.
    pub(crate) silence: Duration,
    /// The longest that it may hold writers back before it has caught up.
    pub(crate) hold: Duration,
    /// The config asks for a longer hold than slow readers share, so it has no part in that.
    pub(crate) is_patient: bool,
    pub(crate) closes: bool,
    /// It counts only while the socket is full. What comes in a burst is no fault of the reader.
    pub(crate) backlog: usize,
}

impl Policy {
    pub(crate) fn queue(&self) -> Queue {
        let overflow = if self.closes { Overflow::Close } else { Overflow::DropOldest };
        Queue::SHARED.overflow(overflow)
    }

    /// How often a client that is stuck is looked at.
    pub(crate) fn tick(&self) -> Duration {
        (self.silence.min(self.hold) / 5).clamp(Duration::from_millis(20), Duration::from_secs(1))
    }
}

impl Rule {
    pub(super) fn selects(&self) -> bool {
        self.command.is_some() || self.uid.is_some()
    }

    fn is_for(&self, peer: &Peer) -> bool {
        self.command.as_ref().is_none_or(|glob| Pattern::glob(glob).matches(&peer.command))
            && self.uid.is_none_or(|uid| Some(uid) == peer.uid)
    }
}

/// The part of the config that new connections are treated by.
pub(crate) struct Policies {
    pub(super) readers: Rule,
    pub(super) clients: Vec<Rule>,
}

impl Policies {
    /// The first `[[client]]` that matches, over `[readers]`, over the defaults.
    pub(crate) fn policy_for(&self, peer: &Peer) -> Policy {
        let all = &self.readers;
        let own = self.clients.iter().find(|rule| rule.is_for(peer)).unwrap_or(all);
        let (silence, hold) = (own.silence.or(all.silence), own.hold.or(all.hold));
        Policy {
            silence: silence.unwrap_or(SHARED_HOLD),
            hold: hold.unwrap_or(Duration::from_secs(60)),
            is_patient: silence.max(hold) > Some(SHARED_HOLD),
            closes: own.closes.or(all.closes).unwrap_or(false),
            backlog: own.backlog.or(all.backlog).unwrap_or(usize::MAX),
        }
    }
}

fn closes<'de, D: Deserializer<'de>>(input: D) -> Result<Option<bool>, D::Error> {
    parsed(input, |text| is_second_of(["drop", "close"], text))
}

fn uid<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    parsed(input, |user| {
        let uid = user.parse().ok().or_else(|| Some(uzers::get_user_by_name(user)?.uid()));
        uid.map(Some).ok_or_else(|| "there is no such user".into())
    })
}

pub(super) fn is_second_of(words: [&str; 2], text: &str) -> Result<Option<bool>, String> {
    let place = words.iter().position(|word| word.eq_ignore_ascii_case(text.trim()));
    place.map(|place| Some(place == 1)).ok_or_else(|| format!("expected {}", words.join(" or ")))
}
