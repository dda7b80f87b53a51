//! Takes connections, and serves HTTP/1.1 on each within its limits.

mod socket;
pub(crate) mod tls;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use self::tls::Tls;
use crate::tokens::attempts::Peer;
use axum::Router;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::IntoResponse;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{Domain, Type};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;
use tracing::{debug, warn};

use self::socket::{Departure, Socket};
use crate::app::App;
use crate::refusal::Refusal;

/// The longest head of a request, and the most that waits to be written beyond one piece.
const BUFFER_LEN_MAX: usize = 64 << 10;

/// How long what a client still sends is read, so that closing does not reset away its answer.
const LINGER: Duration = Duration::from_secs(2);

/// How long a connection may be idle after a request. It is longer than proxies keep theirs, so
/// that none sends a request on one that is being closed.
const IDLE_MAX: Duration = Duration::from_secs(75);

pub(crate) fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(4096)?;
    Ok(socket.into())
}

pub(crate) async fn serve(app: &App, open: Router, listener: TcpListener, tls: Option<&Tls>) {
    let full = turning_away(app);
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(error) => {
                warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let (place, router) = match app.buffers.connections.try_reserve(0) {
            Ok(place) => (place, open.clone()),
            Err(_) => {
                warn!(%peer, "turned a client away; raise max_connections");
                app.counters.turned_away.inc();
                let Ok(place) = app.buffers.turning_away.try_reserve(0) else { continue };
                (place, full.clone())
            }
        };
        let (socket, departure) = Socket::new(stream, place, app.config.send_timeout);
        let connection = Connection { app: app.clone(), router, peer: Peer(peer.ip()), departure };
        match &tls {
            None => app.tasks.spawn(connection.serve(socket)),
            Some(tls) => app.tasks.spawn(connection.secure(tls.acceptor(), socket)),
        };
    }
}

fn turning_away(app: &App) -> Router {
    let limit = app.config.max_connections;
    let reason = format!(
        "the gateway has its limit of {limit} connections; try later, or raise max_connections"
    );
    let close = [(header::CONNECTION, HeaderValue::from_static("close"))];
    Router::new().fallback(async move || (close, Refusal::unavailable(reason)).into_response())
}

struct Connection {
    app: App,
    router: Router,
    peer: Peer,
    departure: Departure,
}

impl Connection {
    async fn secure(self, tls: TlsAcceptor, socket: Socket) {
        let handshake = async {
            if socket.is_plaintext().await {
                let refusal = Refusal::bad("this port speaks TLS; use https://");
                close(socket, Some(refusal)).await;
                return None;
            }
            let stream = tls.accept(socket).await;
            stream
                .inspect_err(|error| debug!(peer = %self.peer.0, "no TLS: {error}"))
                .ok()
                .map(Box::new)
        };
        let Ok(Some(stream)) = Box::pin(timeout(self.app.config.header_timeout, handshake)).await
        else {
            return;
        };
        self.serve(stream).await;
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let Self { app, router, peer, departure } = self;
        // The one byte is for noticing a request while hyper does not have the stream.
        let (mut stream, mut departure) =
            (BufReader::with_capacity(1, stream), pin!(departure.wait()));
        let last_words = loop {
            let has_served = AtomicBool::new(false);
            let service = service_fn(|mut request: hyper::Request<Incoming>| {
                has_served.store(true, Relaxed);
                request.extensions_mut().insert(peer);
                router.clone().call(request)
            });
            let mut http = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(app.config.header_timeout)
                .max_buf_size(BUFFER_LEN_MAX)
                .title_case_headers(true)
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades();
            let outcome = tokio::select! {
                biased;
                outcome = &mut http => outcome,
                () = &mut departure => return,
                () = app.stopping.cancelled() => {
                    std::pin::Pin::new(&mut http).graceful_shutdown();
                    (&mut http).await
                }
            };
            // This drops the request that was under way, and so frees all that it held.
            let Some(http1::Parts { io, read_buf, .. }) = http.into_parts() else { return };
            stream = io.into_inner();
            if !outcome.is_err_and(|error| error.is_timeout()) {
                break None;
            } else if !read_buf.is_empty() {
                break Some(too_slow(app.config.header_timeout));
            }
            drop(read_buf);
            let idle =
                timeout(IDLE_MAX.saturating_sub(app.config.header_timeout), stream.fill_buf());
            if !has_served.load(Relaxed)
                || !matches!(app.stopping.run_until_cancelled(idle).await, Some(Ok(Ok([_]))))
            {
                break None;
            }
        };
        let closing = timeout(LINGER, close(stream, last_words));
        app.stopping.run_until_cancelled(Box::pin(closing)).await;
    }
}

fn too_slow(limit: Duration) -> Refusal {
    let reason = format!("the headers did not arrive within the limit of {limit:?}");
    Refusal::new(StatusCode::REQUEST_TIMEOUT, reason)
}

async fn close(mut stream: impl AsyncRead + AsyncWrite + Unpin, last_words: Option<Refusal>) {
    if let Some(refusal) = last_words {
        let (status, body) = (refusal.status, refusal.body());
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        let reply = format!("HTTP/1.1 {status}\r\nConnection: close\r\n{headers}\r\n\r\n{body}");
        _ = stream.write_all(reply.as_bytes()).await;
    }
    _ = stream.shutdown().await;
    let mut unwanted = [0; 4096];
    while matches!(stream.read(&mut unwanted).await, Ok(1..)) {}
}
