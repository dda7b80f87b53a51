//! One writer: its bytes become events, whose data is never looked at.

mod intake;

use std::fmt::Display;
use std::io;
use std::mem::take;
use std::net::Shutdown;
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes, BytesMut};
use socket2::SockRef;
use tagbus_salt::internal::check_publishable;
use tagbus_salt::internal::native::Receipt;
use tagbus_salt::{Decoder, FrameProblem};
use tracing::warn;

pub(crate) use self::intake::{Intake, Room};
use crate::clients::Connection;

/// A frame's first few bytes are kept without reserving anything.
const CARRIED_MAX: usize = 64;

/// Room beyond a frame's declared length, for the rest of its envelope and its event's own size.
const MARGIN: usize = 4096 + CARRIED_MAX;

/// The room that a frame may have however little of it has come.
const ROOM_MIN: usize = 16 << 10;

/// However strict the policy is with readers, a frame has time to arrive.
const SILENCE_MIN: Duration = Duration::from_millis(500);

pub(crate) struct Writer {
    pub(crate) connection: Connection,
    decoder: Decoder,
    /// The frame that is arriving. Past [`CARRIED_MAX`], it has `room` and is read into directly.
    unfinished: BytesMut,
    room: Room,
    is_draining: bool,
    pub(crate) receipt: Receipt,
}

impl Writer {
    pub(crate) fn new(connection: Connection) -> Self {
        Self {
            decoder: Decoder::strict(connection.hub.config.frame_len_max()),
            connection,
            unfinished: BytesMut::new(),
            room: Room::default(),
            is_draining: false,
            receipt: Receipt::default(),
        }
    }

    /// Publishes the frames in `early`, and then those on the socket, to its end.
    pub(crate) async fn run(&mut self, early: BytesMut) {
        match self.read_to_end(early).await {
            Ok(()) if self.unfinished.is_empty() || self.decoder.has_given_up() => {}
            Ok(()) => self.refuse(FrameProblem::Truncated),
            Err(error) => self.refuse(format_args!("{error}; closing the connection")),
        }
        (self.unfinished, self.room) = Default::default();
    }

    async fn read_to_end(&mut self, mut early: BytesMut) -> io::Result<()> {
        self.publish_all(&mut early).await;
        self.keep(&early).await?;
        drop(early);
        while !self.decoder.has_given_up() {
            self.wait_for_input().await?;
            let read = if self.room.bytes == 0 {
                self.read_frames().await
            } else {
                self.read_rest_of_frame().await
            };
            match read {
                Ok(0) => break,
                Ok(len) => self.connection.hub.heap.note_read(len),
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => break,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) => {}
            }
        }
        Ok(())
    }

    async fn wait_for_input(&mut self) -> io::Result<()> {
        let Connection { hub, socket, policy, .. } = &self.connection;
        let silence = policy.silence.max(SILENCE_MIN);
        let since = (self.room.bytes > 0).then(Instant::now);
        loop {
            // One that has the turn is in the others' way, and any other only crowds them.
            let (quiet, patience) = (since.map(|since| since.elapsed()), policy.hold.max(silence));
            let is_stalled = match self.room.time_in_turn(&hub.held) {
                Some(time) => quiet >= Some(silence) || time >= patience,
                None => quiet >= Some(patience),
            };
            if is_stalled && hub.intake.is_contended() {
                return Err(io::Error::other(
                    "it has stalled inside a frame, and others need the room",
                ));
            }
            tokio::select! {
                biased;
                () = hub.stopping.cancelled(), if !self.is_draining => {
                    // What it has sent can still be read, and a further write fails.
                    _ = SockRef::from(socket).shutdown(Shutdown::Read);
                    self.is_draining = true;
                }
                ready = socket.readable() => return ready,
                () = async { tokio::time::sleep(policy.tick()).await }, if since.is_some() => {}
            }
        }
    }

    async fn read_frames(&mut self) -> io::Result<usize> {
        let hub = self.connection.hub.clone();
        let mut buffer = hub.intake.buffer.lock().await;
        buffer.clear();
        buffer.reserve(hub.shares.read_len + CARRIED_MAX);
        buffer.extend_from_slice(&self.unfinished);
        let len =
            self.connection.socket.try_read_buf(&mut (&mut *buffer).limit(hub.shares.read_len))?;
        // Readers write out the last batch now, and any that connected before this one was sent
        // are accepted in time for it.
        tokio::task::yield_now().await;
        self.publish_all(&mut buffer).await;
        self.keep(&buffer).await.map(|()| len)
    }

    async fn read_rest_of_frame(&mut self) -> io::Result<usize> {
        let had = self.unfinished.len();
        if had + CARRIED_MAX > self.room.bytes {
            self.grow_room(self.room_for(&self.unfinished)).await?;
            self.connection.hub.heap.make_way(had);
            // By way of a `Vec`, which grows in place and by no more than it is asked to.
            let mut grown = Vec::from(take(&mut self.unfinished));
            grown.reserve_exact(self.room.bytes - had);
            self.unfinished = Bytes::from(grown).into();
        }
        let end = self.room.bytes.min(self.decoder.expected_len(&self.unfinished) + CARRIED_MAX);
        let len =
            self.connection.socket.try_read_buf(&mut (&mut self.unfinished).limit(end - had))?;
        tokio::task::coop::consume_budget().await;

        let mut buffer = take(&mut self.unfinished);
        self.publish_all(&mut buffer).await;
        if self.room.bytes > 0 && buffer.len() == had + len {
            self.unfinished = buffer;
        } else {
            self.keep(&buffer).await?;
        }
        Ok(len)
    }

    /// Keeps the start of the next frame.
    async fn keep(&mut self, start: &[u8]) -> io::Result<()> {
        self.room = Room::default();
        if start.len() > CARRIED_MAX {
            self.grow_room(self.room_for(start)).await?;
        }
        self.unfinished = BytesMut::with_capacity(self.room.bytes);
        self.unfinished.extend_from_slice(start);
        Ok(())
    }

    async fn grow_room(&mut self, bytes: usize) -> io::Result<()> {
        let Connection { hub, scope, .. } = &self.connection;
        self.room.grow_to(bytes, hub, scope).await.map_err(io::Error::other)
    }

    /// It doubles each time, up to the whole, so a buffer and its copy fit the room together.
    fn room_for(&self, start: &[u8]) -> usize {
        let mut room = self.decoder.expected_len(start) + MARGIN;
        while room / 2 >= ROOM_MIN.max(start.len() + 2 * CARRIED_MAX) {
            room /= 2;
        }
        room
    }

    async fn publish_all(&mut self, buffer: &mut BytesMut) {
        loop {
            let event = match self.decoder.decode(buffer) {
                Ok(Some(event)) => event,
                Ok(None) => break,
                Err(error) => {
                    if let FrameProblem::TooLarge { .. } = error.problem {
                        self.connection.hub.note_gap();
                    }
                    let remedy = match error.problem {
                        FrameProblem::TooLarge { .. } => "; raise max_frame and the budget",
                        _ if self.decoder.has_given_up() => "; closing the connection",
                        _ => "",
                    };
                    self.refuse(format_args!("{}{remedy}", error.problem));
                    continue;
                }
            };
            let room = take(&mut self.room);
            if room.bytes > 0 {
                *buffer = BytesMut::from(&buffer[..]);
            }
            if let Err(error) = check_publishable(event.tag()) {
                self.receipt.refuse(error);
                continue;
            }
            let Connection { hub, scope, client, .. } = &self.connection;
            if !hub.lets_in(&event, &client.peer) {
                self.receipt.refuse("it is past a [[limit]] in the daemon's config");
                continue;
            }
            match hub.publish(scope, event, room).await {
                Ok(()) => self.receipt.accepted += 1,
                Err(error) => self.refuse(error),
            }
        }
        self.connection.client.status().published = self.receipt.accepted;
    }

    fn refuse(&mut self, reason: impl Display) {
        let Connection { hub, client, .. } = &self.connection;
        warn!(writer = %client.peer, "bad frame: {reason}");
        hub.counters.note_bad_frame();
        client.status().bad_frames += 1;
        self.receipt.refuse(reason);
    }
}
