//! Connections to Salt's two sockets, and to the daemon's own.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bytes::BytesMut;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{sleep, timeout};

use super::error::Error;
use super::master::Master;
use crate::native::{self, Greeting, PUB_SOCKET, PULL_SOCKET, Request};

const READ_LEN: usize = 64 << 10;

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub(super) struct Connection {
    stream: Box<dyn Stream>,
    pub(super) input: BytesMut,
    patience: Duration,
}

impl Connection {
    /// Waits for more input, however long it takes. Returns false at the end.
    pub(super) async fn fill(&mut self) -> Result<bool, Error> {
        self.input.reserve(READ_LEN);
        Ok(self.stream.read_buf(&mut self.input).await.map_err(Error::Broken)? > 0)
    }

    /// Fails if the peer takes nothing for too long, so that nothing piles up here.
    pub(super) async fn write(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            let written = timeout(self.patience, self.stream.write_buf(&mut bytes)).await;
            written.map_err(|_| Error::Silent(self.patience))?.map_err(Error::Broken)?;
        }
        Ok(())
    }

    pub(super) async fn end_writing(&mut self) -> Result<(), Error> {
        self.stream.shutdown().await.map_err(Error::Broken)
    }

    /// Waits for the peer to close, which it does when it has read everything.
    pub(super) async fn closed(&mut self) -> Result<(), Error> {
        while self.fill_patiently().await? {
            self.input.clear();
        }
        Ok(())
    }

    pub(super) async fn read_line<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.input) {
                return native::read_line(&self.input.split_to(end + 1)).map_err(Error::Refused);
            } else if self.input.len() > native::LINE_LEN_MAX || !self.fill_patiently().await? {
                return Err(Error::Broken(io::ErrorKind::UnexpectedEof.into()));
            }
        }
    }

    async fn fill_patiently(&mut self) -> Result<bool, Error> {
        let patience = self.patience;
        timeout(patience, self.fill()).await.map_err(|_| Error::Silent(patience))?
    }
}

impl Master {
    pub(super) async fn connect_pub(&self) -> Result<Connection, Error> {
        self.connect(PUB_SOCKET, self.tcp_ports.map(|ports| ports.0)).await
    }

    pub(super) async fn connect_pull(&self) -> Result<Connection, Error> {
        self.connect(PULL_SOCKET, self.tcp_ports.map(|ports| ports.1)).await
    }

    /// Makes a request of the daemon. `None` means that there is none, or not for this user.
    pub(super) async fn ask(
        &self,
        request: &Request,
    ) -> Result<Option<(Connection, Greeting)>, Error> {
        let mut connection = match self.connect(native::SOCKET, None).await {
            Err(Error::Connect { .. }) => return Ok(None),
            connection => connection?,
        };
        // A daemon that has refused and closed has said why.
        let written = connection.write(&native::write_line(Ok(request))).await;
        let greeting = connection.read_line().await?;
        written.map(|()| Some((connection, greeting)))
    }

    async fn connect(&self, file: &str, port: Option<u16>) -> Result<Connection, Error> {
        let path = native::socket_in(&self.sock_dir, file);
        let attempts = async {
            if let Some(port) = port {
                // With `ipv6`, it depends on the release which of the two has the bus.
                let both = [
                    SocketAddr::from((Ipv6Addr::LOCALHOST, port)),
                    (Ipv4Addr::LOCALHOST, port).into(),
                ];
                let is_ipv6 = self.config().is_ok_and(|config| config.is_ipv6);
                return Ok(Box::new(TcpStream::connect(&both[usize::from(!is_ipv6)..]).await?) as _);
            }
            loop {
                match UnixStream::connect(&path).await {
                    // Its queue of new connections is full.
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        sleep(Duration::from_millis(20)).await;
                    }
                    stream => return stream.map(|stream| Box::new(stream) as Box<dyn Stream>),
                }
            }
        };
        let stream =
            timeout(self.patience, attempts).await.map_err(|_| Error::Silent(self.patience))?;
        let stream = stream.map_err(|problem| Error::Connect {
            address: port
                .map_or_else(|| path.display().to_string(), |port| format!("127.0.0.1:{port}")),
            problem,
        })?;
        Ok(Connection { stream, input: BytesMut::new(), patience: self.patience })
    }
}

/// The daemon's usage, or `None` if the publisher is Salt's own.
///
/// # Errors
/// If the daemon does not answer, or `T` does not fit what it says.
pub async fn daemon_stats<T: DeserializeOwned>(master: &Master) -> Result<Option<T>, Error> {
    match master.ask(&Request::Stats).await? {
        Some((mut connection, _)) => connection.read_line().await.map(Some),
        None => Ok(None),
    }
}

/// The usage of a daemon that is attached to this bus, if one answers.
pub async fn attached_stats<T: DeserializeOwned>(master: &Master) -> Option<T> {
    master.connect(native::ATTACHED_SOCKET, None).await.ok()?.read_line().await.ok()
}

/// Returns once the daemon, if that is the publisher, has answered in any way.
pub async fn greet_daemon(master: &Master) {
    _ = master.clone().patience(Duration::MAX).ask(&Request::Hello).await;
}
