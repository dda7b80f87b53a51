//! A client's socket. It keeps its place among the connections, and fails if the client stalls.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};
use tracing::warn;

use crate::bus::Reservation;

/// How long what a client sent before it left may still take to be read.
const LAST_READ_TIME: Duration = Duration::from_secs(1);

pub(super) struct Socket {
    stream: Arc<TcpStream>,
    send_timeout: Duration,
    /// It runs while the socket takes nothing.
    stall: Option<Pin<Box<Sleep>>>,
    _place: Reservation,
}

/// Notices that a client has left even when nothing reads its socket, as hyper does not while it
/// has bytes that came after the request.
pub(super) struct Departure(Arc<TcpStream>);

impl Socket {
    pub(super) fn new(
        stream: TcpStream,
        place: Reservation,
        send_timeout: Duration,
    ) -> (Self, Departure) {
        _ = stream.set_nodelay(true);
        // The kernel would otherwise keep megabytes for a stalled client, and hide slow progress.
        #[cfg(target_os = "linux")]
        {
            _ = SockRef::from(&stream).set_tcp_notsent_lowat(128 << 10);
        }
        let stream = Arc::new(stream);
        (
            Self { stream: stream.clone(), send_timeout, stall: None, _place: place },
            Departure(stream),
        )
    }

    /// Whether the client starts with a method's name, and so not with TLS.
    pub(super) async fn is_plaintext(&self) -> bool {
        let mut first = [0];
        self.stream.peek(&mut first).await.is_ok() && first[0].is_ascii_uppercase()
    }

    fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        while self.stream.poll_write_ready(cx)?.is_ready() {
            match self.stream.try_write_vectored(pieces) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => {
                    self.stall = None;
                    return Poll::Ready(written);
                }
            }
        }
        let limit = self.send_timeout;
        ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(limit))).as_mut().poll(cx));
        if let Ok(peer) = self.stream.peer_addr() {
            warn!(%peer, "closing a client that has read nothing for {limit:?}");
        }
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl Departure {
    pub(super) async fn wait(self) {
        // This interest is met by the end of the input, and not by ordinary bytes.
        #[cfg(target_os = "linux")]
        let _ = self.0.ready(tokio::io::Interest::PRIORITY).await;
        #[cfg(not(target_os = "linux"))]
        std::future::pending::<()>().await;
        sleep(LAST_READ_TIME).await;
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.stream.poll_read_ready(cx))?;
            match self.stream.try_read_buf(into) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(drop)),
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(SockRef::from(&*self.stream).shutdown(std::net::Shutdown::Write))
    }
}
