//! Clients of the pub and pull sockets.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use bytes::BytesMut;
use serde_json::{Value, json};
use tagbus_salt::internal::{PUB_SOCKET, PULL_SOCKET};
use tagbus_salt::{Data, Decoder, Event, Framing, encode};

use super::PATIENCE;

pub fn event(tag: &str, data: Value) -> Event {
    Event::new(tag, Data::from_serde(&data))
}

/// A numbered event with `len` bytes of padding.
pub fn filler(tag: &str, number: u64, len: usize) -> Event {
    event(tag, json!({"n": number, "pad": "x".repeat(len)}))
}

pub fn number_of(event: &Event, key: &str) -> u64 {
    event.payload().value().unwrap().get(key).and_then(|it| it.as_i64()).unwrap() as u64
}

pub fn frame(event: &Event, framing: Framing) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(event, framing, &mut bytes).unwrap();
    bytes
}

pub struct Writer(pub UnixStream);

impl Writer {
    pub fn connect(dir: &Path) -> Self {
        let socket = UnixStream::connect(dir.join(PULL_SOCKET)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(socket)
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    pub fn send(&mut self, tag: &str, data: Value) {
        self.send_all([event(tag, data)]);
    }

    pub fn send_all(&mut self, events: impl IntoIterator<Item = Event>) {
        let mut out = std::io::BufWriter::with_capacity(64 << 10, &self.0);
        events
            .into_iter()
            .for_each(|event| out.write_all(&frame(&event, Framing::Prefixed)).unwrap());
        out.flush().unwrap();
    }

    /// Returns when the daemon has dealt with all that was sent.
    pub fn finish(self) {
        self.0.shutdown(std::net::Shutdown::Write).unwrap();
        self.await_close();
    }

    pub fn await_close(mut self) {
        let end = self.0.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
    }
}

pub struct Reader {
    pub socket: UnixStream,
    pub decoder: Decoder,
    input: BytesMut,
}

impl Reader {
    pub fn connect(dir: &Path) -> Self {
        let socket = UnixStream::connect(dir.join(PUB_SOCKET)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { socket, decoder: Decoder::strict(1 << 30), input: BytesMut::new() }
    }

    /// `None` is the end of the connection.
    pub fn try_next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.decoder.decode(&mut self.input).unwrap() {
                return Some(event);
            }
            let mut buffer = [0; 32 << 10];
            let len = Some(self.socket.read(&mut buffer).unwrap()).filter(|&len| len > 0)?;
            self.input.extend_from_slice(&buffer[..len]);
        }
    }

    pub fn next(&mut self) -> Event {
        self.try_next().expect("the connection to stay open")
    }

    /// The tag and data of the next event that matches.
    pub fn next_of(&mut self, glob: &str) -> (String, Value) {
        let start = std::time::Instant::now();
        loop {
            let event = self.next();
            if tagbus_tokio::Pattern::glob(glob).matches(event.tag()) {
                return (event.tag().into(), json!(event.payload()));
            }
            assert!(start.elapsed() < PATIENCE, "gave up waiting for {glob}");
        }
    }

    /// Reads numbered events up to `count`, checks that each gap is told where it is, and
    /// returns how many were lost.
    pub fn read_up_to(&mut self, count: u64, mut each: impl FnMut(u64)) -> u64 {
        let (mut next, mut lost) = (0, 0);
        while next < count {
            let event = self.next();
            if event.tag() == "tagbus/lost" {
                let count = number_of(&event, "count");
                (next, lost) = (next + count, lost + count);
            } else {
                assert_eq!(number_of(&event, "n"), next);
                each(next);
                next += 1;
            }
        }
        assert_eq!(next, count);
        lost
    }
}
