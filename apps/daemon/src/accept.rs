//! Takes new connections, and gives each a scope and a task.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tagbus_tokio::Pattern;
use tokio::net::UnixStream;
use tracing::warn;

use crate::desk::Desk;
use crate::native;
use crate::peer::Peer;
use crate::reader::Dialect;
use crate::sockets::{Door, Listener};

const RETRY: Duration = Duration::from_millis(100);

pub(crate) async fn serve(desk: Arc<Desk>, door: Door, listener: Listener) {
    let mut is_failing = false;
    loop {
        let accepted = tokio::select! {
            // Those who connected before the stop may have sent events already.
            biased;
            accepted = accept(&listener) => accepted,
            () = stopped(&desk) => return,
        };
        let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
        match accepted {
            Ok((socket, peer)) => welcome(&desk, door, socket, peer),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(_) if desk.tasks.stopping.is_cancelled() => return,
            // They wait in the system's queue meanwhile, so nothing that they sent is lost.
            Err(_) if was_failing => tokio::time::sleep(RETRY).await,
            Err(error) => {
                let clients = &desk.reporter.clients;
                warn!(
                    clients = clients.len(),
                    "cannot accept a connection: {error}; if file descriptors have run out, raise LimitNOFILE"
                );
                clients.turned_away.fetch_add(1, Relaxed);
            }
        }
    }
}

async fn stopped(desk: &Desk) {
    desk.tasks.stopping.cancelled().await;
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

fn welcome(desk: &Arc<Desk>, door: Door, socket: UnixStream, peer: Peer) {
    let (clients, tasks, limit) = (&desk.reporter.clients, &desk.tasks, desk.max_clients);
    if clients.len() >= limit {
        let reason = format!("the daemon has its limit of {limit} clients; raise max_clients");
        warn!(%peer, "turned away: {reason}");
        clients.turned_away.fetch_add(1, Relaxed);
        if door == Door::Native {
            native::refuse(&socket, &reason);
        }
        return;
    }
    let started = clients.connect(socket, peer).and_then(|connection| {
        match door {
            Door::Pull => {
                let mut writer = desk.writer(connection);
                tasks.inbound.spawn(async move { writer.run(Default::default()).await });
            }
            Door::Native => _ = tasks.inbound.spawn(native::serve(desk.clone(), connection)),
            Door::Pub => {
                // Here and not in its task, so that it misses nothing that was sent after it came.
                let (scope, queue) = (&connection.scope, connection.client.policy.queue());
                let events = match &desk.salts_view {
                    Some(view) => scope.subscribe_where(Pattern::ALL, view, queue)?,
                    None => scope.subscribe(Pattern::ALL, queue)?,
                };
                let dialect = Dialect::Salt(desk.greeting.pub_framing);
                tasks.outbound.spawn(desk.reader(connection, events, dialect).run());
            }
        }
        Ok(())
    });
    if let Err(error) = started {
        warn!("turned a client away: {error}");
        clients.turned_away.fetch_add(1, Relaxed);
    }
}
