//! The budgets for what is not an event: connections, bodies and replies.
//!
//! Each is a scope with a quota. They are on a bus of their own, so that no backlog takes their room.

use std::io::{self, Write};
use std::time::Duration;

use bytes::Bytes;
use tagbus_tokio::{Gauge, Limits, Pool, Quota};
use tokio::task::block_in_place;

use crate::bus::{Bus, Reservation, Scope};
use crate::config::Config;
use crate::refusal::Refusal;

/// For the bodies of requests whose credentials are in the body, and so not yet known.
const STRANGERS_BYTES: usize = 32 << 20;

/// Connections past the limit that are being told so. Further ones are closed at once.
const TURNING_AWAY_MAX: usize = 128;

/// A connection has its place, a body and the pieces of a reply. Few have them all at once.
const RESERVATIONS_PER_CONNECTION: usize = 8;
const RESERVATIONS_SPARE: usize = 4096;

pub(crate) struct Buffers {
    pub(crate) shared: Scope,
    /// The part of that which bodies may take, so that uploads leave room for events.
    pub(crate) bodies: Scope,
    pub(crate) body_len_max: usize,
    pub(crate) body_timeout: Duration,
    pub(crate) strangers: Scope,
    /// In these two, each connection has a reservation of no bytes.
    pub(crate) connections: Scope,
    pub(crate) turning_away: Scope,
}

/// So much of a reply is sent even when `buffers` is used up, so that `/stats` still answers.
const UNCOUNTED_LEN_MAX: usize = 32 << 10;

/// Work on more bytes than this could take milliseconds.
pub(crate) const LIGHT_LEN_MAX: usize = 256 << 10;

/// Bytes that count from their writing until the socket has taken the last of them.
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    room: Reservation,
    granted: usize,
    len_max: usize,
}

impl Buffers {
    pub(crate) fn new(config: &Config) -> Result<Self, crate::error::Error> {
        let slots = RESERVATIONS_PER_CONNECTION * config.max_connections + RESERVATIONS_SPARE;
        let bus =
            Bus::try_new(Limits::SMALL.waits(slots).events(slots).patterns(0).quotas(5).scopes(5))?;
        let budget = |label, quota| bus.scope_with(label, quota, None);
        let shared = budget("buffers", Quota::UNLIMITED.event_bytes(config.buffers))?;
        let for_bodies = (config.buffers / 2).max(2 * config.body_len_max());
        Ok(Self {
            bodies: shared.scope_with("bodies", Quota::UNLIMITED.event_bytes(for_bodies), None)?,
            body_len_max: config.body_len_max(),
            body_timeout: config.body_timeout,
            shared,
            strangers: budget("strangers", Quota::UNLIMITED.event_bytes(STRANGERS_BYTES))?,
            connections: budget("connections", Quota::UNLIMITED.waits(config.max_connections))?,
            turning_away: budget("turning away", Quota::UNLIMITED.waits(TURNING_AWAY_MAX))?,
        })
    }

    pub(crate) fn byte_gauge(&self) -> Gauge {
        self.shared.gauge(Pool::EventBytes).unwrap_or_default()
    }

    pub(crate) fn connection_gauge(&self) -> Gauge {
        self.connections.gauge(Pool::Waits).unwrap_or_default()
    }

    /// Makes a reply, or a piece of one, from about `input_len` bytes. If that or the reply turns out
    /// to be long, the runtime goes on meanwhile on another thread.
    pub(crate) fn write(
        &self,
        input_len: usize,
        write: impl Fn(&mut Buffer) -> io::Result<()>,
    ) -> Result<Bytes, Refusal> {
        let attempt = |len_max| {
            let (bytes, room) = (Vec::with_capacity(256), self.shared.try_reserve(0)?);
            let mut out = Buffer { bytes, room, granted: UNCOUNTED_LEN_MAX, len_max };
            write(&mut out).map_err(|_| Refusal::out_of_buffers(self.byte_gauge().capacity))?;
            Ok(if out.bytes.len() <= UNCOUNTED_LEN_MAX {
                out.bytes.into()
            } else {
                Bytes::from_owner(out)
            })
        };
        match (input_len <= LIGHT_LEN_MAX).then(|| attempt(LIGHT_LEN_MAX)) {
            Some(Ok(bytes)) => Ok(bytes),
            _ => block_in_place(|| attempt(usize::MAX)),
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.bytes.len() + bytes.len();
        if len > self.granted {
            let more = (len - self.granted).next_multiple_of(UNCOUNTED_LEN_MAX);
            if len > self.len_max || self.room.try_grow(more).is_err() {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            self.granted += more;
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
