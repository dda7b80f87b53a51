//! One writer: its bytes become events, whose data is never looked at.

use std::fmt::Display;
use std::io::{self, Read};
use std::mem::take;
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes, BytesMut};
use rustix::net::{RecvFlags, recv};
use socket2::SockRef;
use tagbus_salt::internal::check_publishable;
use tagbus_salt::internal::native::Receipt;
use tagbus_salt::{Decoder, FrameProblem};
use tokio::io::Interest;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::clients::{Connection, Role};
use crate::holds::allowance::{SHARED_HOLD, USEFUL_RATE};
use crate::holds::clock::Cause;
use crate::intake::{ROOM_MIN, Room};
use crate::rules::Rules;

/// A frame's first few bytes are kept without reserving anything.
const CARRIED_MAX: usize = 64;

/// Room beyond a frame's declared length, for the rest of its envelope and its event's own size.
const MARGIN: usize = 4096 + CARRIED_MAX;

/// How often a writer is looked at while it is quiet inside a frame.
const TICK: Duration = Duration::from_millis(250);

pub(crate) struct Writer {
    pub(crate) connection: Connection,
    rules: Arc<Rules>,
    decoder: Decoder,
    /// The frame that is arriving. Past [`CARRIED_MAX`], it has `room` and is read into directly.
    unfinished: BytesMut,
    room: Room,
    stopping: CancellationToken,
    is_draining: bool,
    /// Between two looks at a frame that has been left in the socket.
    pause: Duration,
    pub(crate) receipt: Receipt,
}

impl Writer {
    pub(crate) fn new(
        connection: Connection,
        rules: Arc<Rules>,
        stopping: CancellationToken,
    ) -> Self {
        connection.client.status().role = Role::Writer;
        Self {
            decoder: Decoder::strict(rules.inlet.intake.frame_len_max),
            connection,
            rules,
            unfinished: BytesMut::new(),
            room: Room::default(),
            stopping,
            is_draining: false,
            pause: Duration::ZERO,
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
            let is_closed = self.wait_for_input().await?;
            let read = if self.room.bytes == 0 {
                self.read_frames(is_closed).await
            } else {
                self.read_rest_of_frame().await
            };
            match read {
                Ok(0) => break,
                Ok(len) => self.rules.inlet.heap.note_read(len),
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => break,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Returns whether all that is to come has come.
    async fn wait_for_input(&mut self) -> io::Result<bool> {
        let socket = &self.connection.socket;
        let since = (self.room.bytes > 0).then(Instant::now);
        loop {
            tokio::select! {
                biased;
                () = self.stopping.cancelled(), if !self.is_draining => {
                    // What it has sent can still be read, and a further write fails.
                    _ = SockRef::from(socket).shutdown(Shutdown::Read);
                    self.is_draining = true;
                    continue;
                }
                ready = socket.ready(Interest::READABLE) => {
                    if self.room.turn.is_none() || !self.must_yield(Duration::ZERO) {
                        return Ok(ready?.is_read_closed());
                    }
                }
                () = async { sleep(TICK).await }, if since.is_some() => {
                    if !since.is_some_and(|since| self.must_yield(since.elapsed())) {
                        continue;
                    }
                }
            }
            return Err(io::Error::other(
                "it has stalled inside a frame, and others need the room",
            ));
        }
    }

    fn must_yield(&self, quiet: Duration) -> bool {
        let policy = self.connection.client.policy;
        let earned = Duration::from_secs_f64(self.unfinished.len() as f64 / USEFUL_RATE as f64);
        let time_max =
            if policy.is_patient { policy.hold.max(policy.silence) } else { SHARED_HOLD + earned };
        self.rules.inlet.intake.must_yield(&self.room, quiet, policy.silence, time_max)
    }

    /// While unfinished frames crowd their room, it only peeks, and takes the whole ones. So no writer
    /// waits for room with the buffer in its hands, and a small frame needs none.
    async fn read_frames(&mut self, is_closed: bool) -> io::Result<usize> {
        let inlet = self.rules.inlet.clone();
        let (intake, carried) = (&inlet.intake, self.unfinished.len());
        let mut buffer = intake.buffer.lock().await;
        buffer.clear();
        buffer.reserve(intake.read_len + CARRIED_MAX);
        buffer.extend_from_slice(&self.unfinished);
        let (socket, only_peeks) = (&self.connection.socket, intake.is_crowded());
        let len = if only_peeks {
            buffer.resize(carried + intake.read_len, 0);
            let peek = || Ok(recv(socket, &mut buffer[carried..], RecvFlags::PEEK)?.0);
            socket.try_io(Interest::READABLE, peek).inspect(|len| buffer.truncate(carried + len))?
        } else {
            socket.try_read_buf(&mut (&mut *buffer).limit(intake.read_len))?
        };
        // Readers write out the last batch now, and any that connected before this one was sent
        // are accepted in time for it.
        tokio::task::yield_now().await;
        self.publish_all(&mut buffer).await;
        let left = if only_peeks && buffer.len() > CARRIED_MAX { buffer.len() } else { 0 };
        if left == carried + len && left > 0 {
            let (room, whole) = self.room_for(&buffer);
            drop(buffer);
            return self.leave_frame(len, is_closed, room, whole).await;
        } else if only_peeks {
            io::copy(
                &mut (&*SockRef::from(&self.connection.socket)).take((len - left) as u64),
                &mut io::sink(),
            )?;
        }
        self.pause = Duration::ZERO;
        self.keep(&buffer[left..]).await.map(|()| len - left)
    }

    /// Waits with a frame that has been left in the socket, and of which `seen` bytes are there.
    async fn leave_frame(
        &mut self,
        seen: usize,
        is_closed: bool,
        room: usize,
        whole: usize,
    ) -> io::Result<usize> {
        let intake = &self.rules.inlet.intake;
        if is_closed && seen < intake.read_len {
            return Err(io::Error::other(FrameProblem::Truncated));
        } else if seen >= ROOM_MIN.min(intake.read_len) && whole > intake.read_len {
            self.grow_room(room, whole).await?;
            self.unfinished.reserve(room);
        } else {
            self.pause = (2 * self.pause).clamp(Duration::from_millis(1), 4 * TICK);
            intake.clock.time(Cause::Crowd, sleep(self.pause)).await;
        }
        Err(io::ErrorKind::WouldBlock.into())
    }

    async fn read_rest_of_frame(&mut self) -> io::Result<usize> {
        let had = self.unfinished.len();
        if had + CARRIED_MAX > self.room.bytes {
            let (room, whole) = self.room_for(&self.unfinished);
            self.grow_room(room, whole).await?;
            self.rules.inlet.heap.make_way(had);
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
            let (room, whole) = self.room_for(start);
            self.grow_room(room, whole).await?;
        }
        self.unfinished = BytesMut::with_capacity(self.room.bytes);
        self.unfinished.extend_from_slice(start);
        Ok(())
    }

    async fn grow_room(&mut self, bytes: usize, whole: usize) -> io::Result<()> {
        let Connection { scope, client, .. } = &self.connection;
        self.rules
            .inlet
            .intake
            .grow(&mut self.room, bytes, whole, scope)
            .await
            .map_err(io::Error::other)?;
        client.status().frame_room = if self.room.turn.is_some() { whole } else { bytes };
        Ok(())
    }

    /// The room that a frame needs next, and in the end. It doubles each time, so a buffer and its
    /// copy fit the room together.
    fn room_for(&self, start: &[u8]) -> (usize, usize) {
        let whole = self.decoder.expected_len(start) + MARGIN;
        let mut room = whole;
        while room / 2 >= ROOM_MIN.max(start.len() + 2 * CARRIED_MAX) {
            room /= 2;
        }
        (room, whole)
    }

    async fn publish_all(&mut self, buffer: &mut BytesMut) {
        loop {
            let event = match self.decoder.decode(buffer) {
                Ok(Some(event)) => event,
                Ok(None) => break,
                Err(error) => {
                    if let FrameProblem::TooLarge { .. } = error.problem {
                        self.rules.note_gap();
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
                self.connection.client.status().frame_room = 0;
            }
            if let Err(error) = check_publishable(event.tag()) {
                self.receipt.refuse(error);
                continue;
            }
            let Connection { scope, client, .. } = &self.connection;
            if !self.rules.lets_in(&event, &client.peer) {
                self.receipt.refuse("it is past a [[limit]] in the daemon's config");
                continue;
            }
            match self.rules.inlet.publish(scope, event, room, |it| it).await {
                Ok(()) => self.receipt.accepted += 1,
                Err(error) => self.refuse(error),
            }
        }
        self.connection.client.status().published = self.receipt.accepted;
    }

    fn refuse(&mut self, reason: impl Display) {
        let Connection { clients, client, .. } = &self.connection;
        warn!(writer = %client.peer, "bad frame: {reason}");
        clients.bad_frames.fetch_add(1, Relaxed);
        client.status().bad_frames += 1;
        self.receipt.refuse(reason);
    }
}
