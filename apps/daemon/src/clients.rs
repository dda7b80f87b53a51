//! Who is connected, and how each is doing.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use tagbus_service::lock;
use tagbus_tokio::{Error, OccupantKind, Pool, QueueStats, ScopeId};
use tokio::net::UnixStream;
use tokio::sync::Notify;
use tracing::debug;

use crate::bus::{Bus, Scope};
use crate::config::{Policies, Policy};
use crate::peer::Peer;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Role {
    Reader,
    Writer,
    /// On the daemon's own socket, and not yet either.
    #[default]
    Native,
}

/// Whether a reader may hold writers back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Standing {
    #[default]
    Live,
    Silent,
    /// It reads, but has held them for as long as it may.
    TooSlow,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Status {
    pub(crate) role: Role,
    pub(crate) standing: Standing,
    /// The sequence number and weight of the event that its socket is stuck in.
    pub(crate) stuck_in: Option<(u64, usize)>,
    /// Until then, it counts as reading at the useful rate.
    pub(crate) useful_until: Option<Instant>,
    /// It was holding writers when the time that slow readers share had run out.
    pub(crate) is_overdrawn: bool,
    /// It is to close, since the room that it takes is needed.
    pub(crate) is_evicted: bool,
    /// What its unfinished frame keeps from other writers.
    pub(crate) frame_room: usize,
    /// Since when it has had a backlog at each look.
    pub(crate) behind_since: Option<Instant>,
    pub(crate) published: u64,
    pub(crate) bad_frames: u64,
}

pub(crate) struct Client {
    pub(crate) peer: Peer,
    pub(crate) policy: Policy,
    status: Mutex<Status>,
    /// Has it look at its status again.
    pub(crate) nudge: Notify,
}

impl Client {
    pub(crate) fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }
}

pub(crate) struct Clients {
    pub(crate) bus: Bus,
    pub(crate) policies: Mutex<Policies>,
    open: Mutex<BTreeMap<ScopeId, Arc<Client>>>,
    pub(crate) bad_frames: AtomicU64,
    /// By readers that have gone.
    pub(crate) lost: AtomicU64,
    pub(crate) turned_away: AtomicU64,
    had_backlog: AtomicBool,
}

impl Clients {
    pub(crate) fn new(bus: Bus, policies: Policies) -> Self {
        let (open, bad_frames, lost, turned_away, had_backlog) = Default::default();
        Self { bus, policies: policies.into(), open, bad_frames, lost, turned_away, had_backlog }
    }

    pub(crate) fn len(&self) -> usize {
        lock(&self.open).len()
    }

    /// Each of them with its backlog, which includes the event that it is in the middle of.
    /// Called each second. It does not look at each reader while none can be behind.
    pub(crate) fn note_backlogs(&self) {
        let has_backlog = self.bus.gauge(Pool::QueueEntries).used > 0;
        if self.had_backlog.swap(has_backlog, Relaxed) || has_backlog {
            for (client, queue) in self.all() {
                let since = &mut client.status().behind_since;
                *since = (queue.queued > 0).then(|| since.unwrap_or_else(Instant::now));
            }
        }
    }

    pub(crate) fn all(&self) -> Vec<(Arc<Client>, QueueStats)> {
        let mut queues = BTreeMap::new();
        self.bus.for_each_occupant(|occupant| {
            if let OccupantKind::Subscription(queue) = occupant.kind {
                queues.insert(occupant.scope, queue);
            }
        });
        let with_queue = |(scope, client): (&ScopeId, &Arc<Client>)| {
            let mut queue = queues.get(scope).copied().unwrap_or_default();
            queue.queued_bytes += client.status().stuck_in.map_or(0, |(_, weight)| weight);
            (client.clone(), queue)
        };
        lock(&self.open).iter().map(with_queue).collect()
    }

    pub(crate) fn connect(
        self: &Arc<Self>,
        socket: UnixStream,
        peer: Peer,
    ) -> Result<Connection, Error> {
        debug!(%peer, "connected");
        let (scope, policy) =
            (self.bus.scope(peer.name())?, lock(&self.policies).policy_for(&peer));
        let client =
            Arc::new(Client { peer, policy, status: Mutex::default(), nudge: Notify::new() });
        lock(&self.open).insert(scope.id(), client.clone());
        Ok(Connection { clients: self.clone(), socket, scope, client })
    }
}

/// A socket and its scope. Dropping it frees all that the client held.
pub(crate) struct Connection {
    pub(crate) clients: Arc<Clients>,
    pub(crate) socket: UnixStream,
    pub(crate) scope: Scope,
    pub(crate) client: Arc<Client>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        debug!(peer = %self.client.peer, "gone");
        lock(&self.clients.open).remove(&self.scope.id());
    }
}
