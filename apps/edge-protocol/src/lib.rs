//! The endpoints, tags and payloads that the edge minion and its host share.
//!
//! This is a part of the `tagbus` command, and has no API: anything here may change.

#![doc(hidden)]
#![no_std]

use core::num::NonZeroU32;

use postcard_schema::Schema;
use serde::{Deserialize, Serialize};
use tagbus_core::{Endpoint, Gauge, Pool};

/// The minion serves this.
pub const RUN: Endpoint<Job, Return> = Endpoint::new("edge/run");
/// The host serves this, with Unix time in milliseconds.
pub const TIME: Endpoint<(), u64> = Endpoint::new("host/time");

/// To the minion, from a host that makes no calls: a [`Job`], under this prefix and an id of up to 19 bytes.
pub const JOB: &str = "job/";
/// To the minion: anything under this prefix, which it takes a millisecond each to work off.
pub const DATA: &str = "data/";

/// What all of the minion's own tags start with.
pub const FROM_MINION: &str = "edge/";
/// A job's [`Return`], under this prefix and the job's id.
pub const RETURN: &str = "edge/ret/";
/// A [`Start`], each time that the link comes up.
pub const START: &str = "edge/start";
/// A [`Reading`], five times a second with splay.
pub const READING: &str = "edge/reading";
/// The count of pulses so far as a `u32`, from the interrupt that counts them.
pub const PULSE: &str = "edge/pulse";
/// [`TIME`] as a request, for a host that takes no calls. Its payload is its reply tag as a `&str`.
pub const ASK_TIME: &str = "edge/ask/time";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    /// Different after each reset.
    pub boot_id: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Schema)]
pub enum Job {
    Ping,
    Read {
        sensor: Sensor,
        divisor: NonZeroU32,
    },
    Usage,
    /// Has the minion ask the host for the time, with this deadline.
    SetClock {
        timeout_ms: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Schema)]
pub enum Sensor {
    Pulses,
    UptimeMs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Schema)]
pub enum Return {
    Pong,
    Reading(Reading),
    Usage(Usage),
    ClockSet,
    TimedOut,
    /// The job's payload is not a [`Job`], or the minion had no room to do it.
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Schema)]
pub struct Reading {
    pub sensor: Sensor,
    pub value: u64,
    /// Once the host has told the minion the time.
    pub unix_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Schema)]
pub struct Usage {
    /// In the order of [`Usage::POOLS`].
    pub pools: [Gauge; Usage::POOLS.len()],
    pub traffic: Traffic,
    pub stack_bytes: u32,
}

impl Usage {
    pub const POOLS: [Pool; 8] = [
        Pool::Scopes,
        Pool::Waits,
        Pool::Subscriptions,
        Pool::Timers,
        Pool::Patterns,
        Pool::PatternBytes,
        Pool::Events,
        Pool::QueueEntries,
    ];
}

/// What has become of the host's events since the minion's reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Schema)]
pub struct Traffic {
    /// [`DATA`] events that were worked off.
    pub data_received: u32,
    /// [`DATA`] events that overflowed the worker's queue.
    pub data_lost: u32,
    /// Events of any kind that the link reported lost.
    pub link_lost: u32,
    /// Times that the host has restarted.
    pub restarts: u32,
}
