//! One writer and some subscribers, the same for every publisher.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::server::Server;

/// The writer sends a burst, and the next when every subscriber has all of it. So no publisher
/// builds up a backlog or drops a subscriber, and each has delivered all that it is charged for.
pub struct Load {
    poll: Poll,
    ready: Events,
    writer: UnixStream,
    subscribers: Vec<UnixStream>,
    burst: Vec<u8>,
    /// What each subscriber gets for one burst.
    received_len: usize,
    buffer: Vec<u8>,
}

impl Load {
    pub fn new(server: &Server, subscribers: usize, event_len: usize, burst_events: usize) -> Self {
        let poll = Poll::new().unwrap();
        let watch = |socket: File, token, interest| {
            // The calls are the same for TCP.
            let socket = UnixStream::from(OwnedFd::from(socket));
            socket.set_nonblocking(true).unwrap();
            let source = &mut SourceFd(&std::os::fd::AsRawFd::as_raw_fd(&socket));
            poll.registry().register(source, Token(token), interest).unwrap();
            socket
        };
        let writer = watch(server.writer(), subscribers, Interest::WRITABLE);
        let subscribers =
            (0..subscribers).map(|it| watch(server.subscriber(), it, Interest::READABLE)).collect();
        // Salt never says that it has accepted a subscriber.
        std::thread::sleep(Duration::from_millis(300));
        let (message, received_len) = server.message(event_len);
        Self {
            poll,
            ready: Events::with_capacity(1024),
            writer,
            subscribers,
            burst: message.repeat(burst_events),
            received_len: received_len * burst_events,
            buffer: vec![0; 256 << 10],
        }
    }

    pub fn send_burst(&mut self) {
        let (mut unsent, mut unread) =
            (&self.burst[..], self.received_len * self.subscribers.len());
        while unread > 0 {
            while !unsent.is_empty() {
                match self.writer.write(unsent) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    written => unsent = &unsent[written.unwrap()..],
                }
            }
            self.poll.poll(&mut self.ready, Some(Duration::from_secs(60))).unwrap();
            assert!(!self.ready.is_empty(), "{unread} bytes were never delivered");
            for mut subscriber in
                self.ready.iter().filter_map(|it| self.subscribers.get(it.token().0))
            {
                loop {
                    match subscriber.read(&mut self.buffer) {
                        Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                        Ok(0) => panic!("a subscriber was dropped"),
                        // nats-server pings each client once, soon after it connects.
                        Ok(len) => unread -= len - count_pings(&self.buffer[..len]) * PING.len(),
                        Err(error) => panic!("{error}"),
                    }
                }
            }
        }
    }
}

const PING: &[u8] = b"PING\r\n";

fn count_pings(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'P', bytes).filter(|&at| bytes[at..].starts_with(PING)).count()
}
