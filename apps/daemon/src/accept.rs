//! Takes new connections, and gives each a scope and a task.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use tagbus_tokio::Pattern;
use tokio::net::UnixStream;
use tracing::warn;

use crate::clients::{Connection, Peer, Role};
use crate::hub::Hub;
use crate::native;
use crate::reader::{Dialect, Reader};
use crate::sockets::{Door, Listener};
use crate::writer::Writer;

const RETRY: Duration = Duration::from_millis(100);

pub(crate) async fn serve(hub: Arc<Hub>, door: Door, listener: Listener) {
    let mut is_failing = false;
    loop {
        let accepted = tokio::select! {
            // Those who connected before the stop may have sent events already.
            biased;
            accepted = accept(&listener) => accepted,
            () = stopped(&hub) => return,
        };
        let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
        match accepted {
            Ok((socket, peer)) => welcome(&hub, door, socket, peer),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(_) if hub.stopping.is_cancelled() => return,
            // They wait in the system's queue meanwhile, so nothing that they sent is lost.
            Err(_) if was_failing => tokio::time::sleep(RETRY).await,
            Err(error) => {
                let clients = hub.clients.len();
                warn!(
                    clients,
                    "cannot accept a connection: {error}; if file descriptors have run out, raise LimitNOFILE"
                );
                hub.counters.note_turned_away();
            }
        }
    }
}

async fn stopped(hub: &Hub) {
    hub.stopping.cancelled().await;
    // The runtime looks at the sockets once more.
    tokio::task::yield_now().await;
}

async fn accept(listener: &Listener) -> io::Result<(UnixStream, Peer)> {
    match listener {
        Listener::Unix(listener) => {
            let socket = listener.accept().await?.0;
            let peer = Peer::of(&socket);
            Ok((socket, peer))
        }
        Listener::Tcp(listener) => {
            let (socket, address) = listener.accept().await?;
            _ = socket.set_nodelay(true);
            // Once connected, the two families take the same calls.
            let socket = UnixStream::from_std(OwnedFd::from(socket.into_std()?).into())?;
            Ok((socket, Peer::at(address)))
        }
    }
}

fn welcome(hub: &Arc<Hub>, door: Door, socket: UnixStream, peer: Peer) {
    if hub.clients.len() >= hub.config.max_clients {
        let reason = format!(
            "the daemon has its limit of {} clients; raise max_clients",
            hub.config.max_clients
        );
        warn!(%peer, "turned away: {reason}");
        hub.counters.note_turned_away();
        if door == Door::Native {
            native::refuse(&socket, &reason);
        }
        return;
    }
    let role = match door {
        Door::Pub => Role::Reader,
        Door::Pull => Role::Writer,
        Door::Native => Role::Native,
    };
    let started = Connection::open(hub, socket, peer, role).and_then(|connection| {
        match door {
            Door::Pull => {
                _ = hub
                    .inbound
                    .spawn(async { Writer::new(connection).run(Default::default()).await })
            }
            Door::Native => _ = hub.inbound.spawn(native::serve(connection)),
            Door::Pub => {
                // Here and not in its task, so that it misses nothing that was sent after it came.
                let (scope, queue) = (&connection.scope, connection.policy.queue());
                let events = match &hub.salts_view {
                    Some(view) => scope.subscribe_where(Pattern::ALL, view, queue)?,
                    None => scope.subscribe(Pattern::ALL, queue)?,
                };
                let reader =
                    Reader::new(connection, events, Dialect::Salt(hub.endpoints.pub_framing));
                hub.outbound.spawn(reader.run());
            }
        }
        Ok(())
    });
    if let Err(error) = started {
        warn!("turned a client away: {error}");
        hub.counters.note_turned_away();
    }
}
