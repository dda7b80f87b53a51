//! Who is connected, and how each is doing.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::io::Read;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use tagbus_service::lock;
use tagbus_tokio::{Error, ScopeId};
use tokio::net::UnixStream;
use tokio::sync::Notify;
use tracing::debug;

use crate::Scope;
use crate::budget::Shares;
use crate::config::Policy;
use crate::hub::Hub;

const COMMAND_LEN_MAX: u64 = 512;
const WORDS_SHOWN: usize = 4;

/// The process at the other end, as far as the system tells.
pub(crate) struct Peer {
    pub(crate) pid: Option<i32>,
    pub(crate) uid: Option<u32>,
    pub(crate) command: String,
}

impl Peer {
    pub(crate) fn of(socket: &UnixStream) -> Self {
        let credentials = socket.peer_cred().ok();
        let pid = credentials.and_then(|it| it.pid()).filter(|&pid| pid > 0);
        let mut command = Vec::new();
        if let Some(Ok(file)) = pid.map(|pid| std::fs::File::open(format!("/proc/{pid}/cmdline"))) {
            _ = file.take(COMMAND_LEN_MAX).read_to_end(&mut command);
        }
        let command = String::from_utf8_lossy(&command).replace('\0', " ").trim_end().to_owned();
        Self { pid, uid: credentials.map(|it| it.uid()), command }
    }

    pub(crate) fn at(address: SocketAddr) -> Self {
        Self { pid: None, uid: None, command: format!("tcp {address}") }
    }

    /// The start of its command. Later words may be a job's secrets.
    pub(crate) fn name<'a>(&'a self) -> String {
        let words = self.command.split(' ').take_while(|word| !word.contains(['=', '{']));
        // An interpreter and its script are known by their last names.
        let short = |(place, word): (usize, &'a str)| {
            word.rsplit('/').next().filter(|_| place < 2).unwrap_or(word)
        };
        words.take(WORDS_SHOWN).enumerate().map(short).collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pid {
            Some(pid) => write!(f, "pid {pid} {:?}", self.name()),
            None => write!(f, "{:?}", self.name()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Reader,
    Writer,
    /// On the daemon's own socket, and not yet either.
    Native,
}

/// Whether a reader may hold writers back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Live,
    Silent,
    /// It reads, but has held them for as long as it may.
    TooSlow,
}

#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub(crate) role: Role,
    pub(crate) standing: Standing,
    /// The sequence number and weight of the event that its socket is stuck in.
    pub(crate) stuck_in: Option<(u64, usize)>,
    pub(crate) published: u64,
    pub(crate) bad_frames: u64,
}

pub(crate) struct Client {
    pub(crate) peer: Peer,
    status: Mutex<Status>,
    /// Tells it to close, since the room that it takes is needed.
    pub(crate) eviction: Notify,
}

impl Client {
    pub(crate) fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }
}

#[derive(Default)]
pub(crate) struct Clients(Mutex<BTreeMap<ScopeId, Arc<Client>>>);

impl Clients {
    pub(crate) fn len(&self) -> usize {
        lock(&self.0).len()
    }

    pub(crate) fn all(&self) -> BTreeMap<ScopeId, Arc<Client>> {
        lock(&self.0).clone()
    }

    /// Closes a stalled reader that is in the middle of an event, if such readers together keep
    /// more than their share. Returns whether it did.
    pub(crate) fn evict_stalled(&self, shares: &Shares) -> bool {
        let clients = lock(&self.0);
        let stalled = clients.values().filter_map(|client| {
            let Status { standing, stuck_in, .. } = *client.status();
            Some((client, stuck_in.filter(|_| standing != Standing::Live)?))
        });
        let events: HashMap<_, _> = stalled.clone().map(|(_, event)| event).collect();
        let is_to_blame =
            events.len() > shares.events / 2 || events.values().sum::<usize>() > shares.stalled;
        // The largest event, and of those the oldest.
        let worst = stalled.max_by_key(|&(_, (sequence, weight))| (weight, !sequence));
        worst.filter(|_| is_to_blame).is_some_and(|(client, _)| {
            client.status().stuck_in = None;
            client.eviction.notify_one();
            true
        })
    }
}

/// A socket and its scope. Dropping it frees all that the client held.
pub(crate) struct Connection {
    pub(crate) hub: Arc<Hub>,
    pub(crate) socket: UnixStream,
    pub(crate) scope: Scope,
    pub(crate) client: Arc<Client>,
    pub(crate) policy: Policy,
}

impl Connection {
    pub(crate) fn open(
        hub: &Arc<Hub>,
        socket: UnixStream,
        peer: Peer,
        role: Role,
    ) -> Result<Self, Error> {
        debug!(%peer, "connected");
        let (scope, policy) = (hub.bus.scope(peer.name())?, lock(&hub.policies).policy_for(&peer));
        let status =
            Status { role, standing: Standing::Live, stuck_in: None, published: 0, bad_frames: 0 };
        let client = Arc::new(Client { peer, status: status.into(), eviction: Notify::new() });
        lock(&hub.clients.0).insert(scope.id(), client.clone());
        Ok(Self { hub: hub.clone(), socket, scope, client, policy })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        debug!(peer = %self.client.peer, "gone");
        lock(&self.hub.clients.0).remove(&self.scope.id());
    }
}
