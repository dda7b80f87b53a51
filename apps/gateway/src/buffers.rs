//! The budgets for what is not an event: connections, bodies and replies.
//!
//! Each is a scope with a quota. They are on a bus of their own, so that no backlog takes their room.

use bytes::Bytes;
use tagbus_tokio::{Error, Gauge, Limits, Pool, Quota};

use crate::{Bus, Config, Reservation, Scope};

/// For the bodies of requests whose credentials are in the body, and so not yet known.
const STRANGERS_BYTES: usize = 32 << 20;

/// Connections past the limit that are being told so. Further ones are closed at once.
const TURNING_AWAY_MAX: usize = 128;

/// A connection has its place, a body and the pieces of a reply. Few have them all at once.
const RESERVATIONS_PER_CONNECTION: usize = 8;
const RESERVATIONS_SPARE: usize = 4096;

pub(crate) struct Buffers {
    pub(crate) shared: Scope,
    pub(crate) strangers: Scope,
    /// In these two, each connection has a reservation of no bytes.
    pub(crate) connections: Scope,
    pub(crate) turning_away: Scope,
}

/// Bytes that count until the socket has taken the last of them.
struct Buffer {
    bytes: Vec<u8>,
    _room: Reservation,
}

impl Buffers {
    pub(crate) fn new(config: &Config) -> Result<Self, crate::Error> {
        let slots = RESERVATIONS_PER_CONNECTION * config.max_connections + RESERVATIONS_SPARE;
        let bus = Bus::try_new(Limits::SMALL.waits(slots).events(slots).patterns(0).quotas(4))?;
        let budget = |label, quota| bus.scope_with(label, quota, None);
        Ok(Self {
            shared: budget("buffers", Quota::UNLIMITED.event_bytes(config.buffers))?,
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

    pub(crate) fn count(&self, mut bytes: Vec<u8>) -> Result<Bytes, Error> {
        bytes.shrink_to_fit();
        Ok(Bytes::from_owner(Buffer { _room: self.shared.try_reserve(bytes.len())?, bytes }))
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
