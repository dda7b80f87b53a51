//! One end of a link: it joins the session, the frames and the bus.

use core::fmt;
use core::hash::{Hash, Hasher};
use core::ops::Range;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use super::frame::{self, BadFrame, Deframer, FRAME_LEN_MIN, Frame, Status, Terms};
use super::inbox::Inbox;
use super::session::Session;
use super::types::{Notice, Options, Portable, Stats};
use crate::bus::{Host, Scope, Subscription, Timer};
use crate::pattern::{Kind, Pattern, Patterns};
use crate::types::{Ended, Error, Quantity, Queue, RecvError, Start, Tagged};

/// Events that one poll passes over before it lets other tasks run.
const PASSED_OVER_MAX: usize = 128;

/// One end of a link, which wants the events that match the patterns `P`.
///
/// It has two buffers of `FRAME` bytes, of which an event's tag and payload can take all but
/// about 30. `WINDOW` is how many events the peer may send ahead; the stream must be able to
/// buffer that many frames, and one more.
pub struct Link<H: Host, P, const FRAME: usize = 128, const WINDOW: usize = 4> {
    scope: Scope<H>,
    wants: P,
    queue: Queue,
    session: Session,
    /// The events that the peer wants. It is `None` only once the link has closed its scope.
    outbox: Option<Subscription<H>>,
    inbox: Inbox<H, WINDOW>,
    heartbeat: Timer<H>,
    input: Deframer<FRAME>,
    output: [u8; FRAME],
    unsent: Range<usize>,
    stats: Stats,
    /// What the caller has been told, and is yet to be.
    was_up: bool,
    has_dropped: bool,
    foreign_version: Option<(u8, bool)>,
}

impl<H: Host<Event: Portable>, P: Patterns, const FRAME: usize, const WINDOW: usize>
    Link<H, P, FRAME, WINDOW>
{
    /// One end of a link. It owns `scope`, so dropping it frees all that it uses, and a quota
    /// on the scope caps the peer's patterns.
    ///
    /// It takes a subscription, a timer, and a wait while it is held.
    ///
    /// # Errors
    /// If there is no room, the heartbeat is under a millisecond, or a pattern is a regex or has a
    /// topic's wildcard.
    pub fn new(scope: Scope<H>, wants: P, options: Options) -> Result<Self, Error> {
        const {
            assert!(
                FRAME >= FRAME_LEN_MIN && FRAME <= u16::MAX as usize,
                "FRAME must be 64 to 65,535"
            )
        };
        const { assert!(WINDOW >= 1 && WINDOW <= 4096, "WINDOW must be 1 to 4,096") };
        let regexes = wants.patterns().filter(|pattern| pattern.as_regex().is_some()).count();
        Error::check_size(Quantity::LinkRegexes, regexes, 0)?;
        let topics = wants.patterns().filter(|pattern| pattern.kind == Kind::Topic).count();
        Error::check_size(Quantity::LinkTopics, topics, 0)?;
        Error::check_size(Quantity::Patterns, wants.patterns().count(), 1024)?;
        let narrow = |len: usize| u16::try_from(len).unwrap_or(u16::MAX);
        // No two links of one bus have the same scope, and no two buses the same epoch.
        let mut entropy = hash32::FnvHasher::default();
        (scope.bus().position().epoch, scope.id()).hash(&mut entropy);
        let tag_len_max = narrow(scope.bus().limits().tag_len_max());
        let terms = Terms {
            heartbeat_ms: options.heartbeat.as_millis().try_into().unwrap_or(u32::MAX),
            wants: narrow(wants.patterns().count()),
            tag_len_max: narrow(H::Event::TAG_LEN_MAX).min(tag_len_max),
            payload_len_max: narrow(H::Event::PAYLOAD_LEN_MAX),
            content_len_max: narrow(frame::content_len_max(FRAME)),
        };
        if terms.heartbeat_ms == 0 {
            return Err(Error::Zero { what: Quantity::Heartbeat });
        }
        Ok(Self {
            outbox: Some(Self::open_outbox(&scope, options.queue)?),
            heartbeat: scope.timer(options.heartbeat)?,
            scope,
            wants,
            queue: options.queue,
            session: Session::new(entropy.finish() as u32, terms),
            inbox: Inbox::new(),
            input: Deframer::new(),
            output: [0; FRAME],
            unsent: 0..0,
            stats: Stats::default(),
            was_up: false,
            has_dropped: false,
            foreign_version: None,
        })
    }

    /// Takes bytes from the peer, split anywhere. Call [`poll`](Self::poll) afterwards.
    pub fn handle_input(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match self.input.next(&mut bytes) {
                None => {}
                Some(Err(BadFrame::Corrupt)) => self.stats.corrupt_frames += 1,
                Some(Err(BadFrame::Version(version))) => {
                    self.foreign_version.take_if(|(known, _)| *known != version);
                    self.foreign_version.get_or_insert((version, false));
                }
                Some(Ok(Frame::Hello(hello))) => {
                    self.foreign_version = None;
                    let greeting = self.session.handle_hello(hello);
                    if greeting.is_gap {
                        self.inbox.note_restart();
                    }
                    if let Some(stranded) = greeting.stranded {
                        self.forget_peer(stranded);
                    }
                }
                Some(Ok(Frame::Status(status))) => {
                    self.inbox.note_lost(self.session.handle_status(status))
                }
                Some(Ok(Frame::Want { index, pattern })) => self.session.handle_want(index, || {
                    pattern
                        .and_then(frame::unspell)
                        .zip(self.outbox.as_ref())
                        .is_some_and(|(pattern, outbox)| outbox.add_pattern(pattern).is_ok())
                }),
                Some(Ok(Frame::Event { frames_sent, offered, credit, tag, payload })) => {
                    if let Some(lost) = self.session.handle_event(frames_sent, offered, credit) {
                        self.inbox.note_lost(lost);
                        self.inbox.push(H::Event::from_parts(tag, payload));
                    }
                }
            }
        }
    }

    /// Tells the link that its stream has ended. It can go on over a new one, and if the peer
    /// has kept its end too, what was lost in between is counted exactly.
    pub fn handle_cut(&mut self) {
        (self.input, self.unsent) = (Deframer::new(), 0..0);
        self.session.handle_cut();
    }

    /// Publishes what has arrived, calls `notify` with what has happened, and makes the next
    /// [`output`](Self::output) ready. It completes when the scope or the bus has ended.
    ///
    /// The task is woken when the bus has something for the link. A loop with no executor
    /// passes `Waker::noop()`.
    pub fn poll(&mut self, cx: &mut Context<'_>, mut notify: impl FnMut(Notice)) -> Poll<Ended> {
        self.poll_with(cx, &mut notify).err().map_or(Poll::Pending, Poll::Ready)
    }

    /// Bytes to send to the peer.
    pub fn output(&self) -> &[u8] {
        self.output.get(self.unsent.clone()).unwrap_or_default()
    }

    /// Notes that the first `len` bytes of [`output`](Self::output) have been sent. Call
    /// [`poll`](Self::poll) afterwards.
    pub fn consume_output(&mut self, len: usize) {
        self.unsent.start += len.min(self.unsent.len());
    }

    /// Whether events cross, as the last [`Notice::Up`] or [`Notice::Down`] said.
    pub fn is_up(&self) -> bool {
        self.was_up
    }

    /// Its counters.
    pub fn stats(&self) -> Stats {
        let overflowed = self.stats.overflowed
            + self.outbox.as_ref().and_then(Subscription::stats).map_or(0, |queue| queue.lost);
        Stats { overflowed, patterns_refused: self.session.wants_refused().into(), ..self.stats }
    }

    fn open_outbox(scope: &Scope<H>, queue: Queue) -> Result<Subscription<H>, Error> {
        scope.subscribe([Pattern::ALL; 0], Queue { start: Start::Now, ..queue })
    }

    /// Drops the patterns of the last peer, and the events that were waiting for it.
    fn forget_peer(&mut self, stranded: u64) {
        let queue = self.outbox.as_ref().and_then(Subscription::stats).unwrap_or_default();
        self.stats.stranded += stranded + queue.queued as u64;
        self.stats.overflowed += queue.lost;
        self.has_dropped = true;
        // The old peer's heartbeat may have been far slower. The next poll sees any error.
        _ = self.restart_heartbeat();
        // The old one goes first, so that its slot is free. If another takes that, the link ends.
        self.outbox = None;
        self.outbox =
            Self::open_outbox(&self.scope, self.queue).inspect_err(|_| self.scope.close()).ok();
    }

    fn poll_with(
        &mut self,
        cx: &mut Context<'_>,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<(), Ended> {
        while let Poll::Ready(fired) = Pin::new(&mut self.heartbeat).poll(cx) {
            fired?;
            self.session.handle_beat(self.foreign_version.is_some());
            notify(Notice::Stats(self.stats()));
            self.restart_heartbeat()?;
        }
        if let Some((version, is_told @ false)) = &mut self.foreign_version {
            *is_told = true;
            notify(Notice::Incompatible(*version));
        }
        let is_up = self.session.is_up();
        if (core::mem::take(&mut self.has_dropped) || !is_up) && core::mem::take(&mut self.was_up) {
            notify(Notice::Down);
        }
        if is_up && !core::mem::replace(&mut self.was_up, true) {
            notify(Notice::Up);
        }
        let outbox = self.outbox.as_ref().ok_or(Ended::Closed)?;
        self.inbox.drain(&self.scope, outbox, cx, &mut self.stats, notify);
        if self.unsent.is_empty() {
            self.fill_output(cx)?;
        }
        Ok(())
    }

    fn fill_output(&mut self, cx: &mut Context<'_>) -> Result<(), Ended> {
        let room = self.inbox.room();

        if let Some(hello) = self.session.poll_hello() {
            self.send(Frame::Hello(hello));
        } else if let Some(status) = self.session.poll_status(room, WINDOW.div_ceil(2) as u16) {
            self.send(Frame::Status(status));
        } else if let Some((index, len_max)) = self.session.poll_want() {
            let pattern = self.wants.patterns().nth(index.into()).map(frame::spell);
            let len_max = len_max.min(frame::content_len_max(FRAME));
            let want =
                Frame::Want { index, pattern: pattern.filter(|(_, text)| text.len() <= len_max) };
            self.unsent = 0..frame::encode(&want, &mut self.output).unwrap_or(0);
        } else if self.session.may_send()
            && let Some(event) = self.next_event(cx)?
        {
            let Status { frames_sent, offered, credit, .. } =
                self.session.send(room).unwrap_or_default();
            self.send(Frame::Event {
                frames_sent,
                offered,
                credit,
                tag: event.tag(),
                payload: event.bytes(),
            });
            self.stats.sent += 1;
        }
        Ok(())
    }

    /// The next event that can be sent. The peer learns of those that are passed over from the
    /// totals in that event, or in the next heartbeat.
    fn next_event(&mut self, cx: &mut Context<'_>) -> Result<Option<H::Event>, Ended> {
        for _ in 0..PASSED_OVER_MAX {
            match self.outbox.as_mut().ok_or(Ended::Closed)?.poll_recv(cx) {
                Poll::Pending => return Ok(None),
                Poll::Ready(Ok(next))
                    if self.session.fits(next.tag().len(), next.bytes().len()) =>
                {
                    return Ok(Some(next.event));
                }
                Poll::Ready(Ok(_)) => {
                    self.stats.too_large += 1;
                    self.session.skip(1);
                }
                // The frames have no gap without a count, so the peer is told of at least one event.
                Poll::Ready(Err(RecvError::Gap(gap))) => {
                    self.session.skip(gap.count().unwrap_or(1))
                }
                Poll::Ready(Err(RecvError::Ended(reason))) => return Err(reason),
            }
        }
        cx.waker().wake_by_ref();
        Ok(None)
    }

    fn send(&mut self, frame: Frame<'_>) {
        self.unsent = 0..frame::encode(&frame, &mut self.output).unwrap_or(0);
    }

    fn restart_heartbeat(&mut self) -> Result<(), Ended> {
        match self.heartbeat.reset(Duration::from_millis(self.session.heartbeat_ms().into())) {
            Err(Error::Ended(reason)) => Err(reason),
            _ => Ok(()),
        }
    }
}

impl<H: Host, P, const FRAME: usize, const WINDOW: usize> fmt::Debug for Link<H, P, FRAME, WINDOW> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link")
            .field("is_up", &self.was_up)
            .field("stats", &self.stats)
            .finish_non_exhaustive()
    }
}
