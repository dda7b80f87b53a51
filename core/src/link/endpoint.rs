//! One end of a link: its state, and the calls that drive it.

use core::fmt;
use core::ops::Range;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use super::calls::{CHANNELS_MAX, Channels, Routed, Routes};
use super::echo::{Identity, hash_of};
use super::frame::{self, Deframer, FRAME_LEN_MIN, Terms};
use super::inbox::Inbox;
use super::portable::Portable;
use super::session::Session;
use super::types::{Notice, Options, Stats};
use crate::bus::{Host, Scope, Subscription, Timer};
use crate::pattern::sealed::Many;
use crate::pattern::{Pattern, Patterns};
use crate::types::{Ended, Error, Instant, Quantity, Queue, Start};

/// One end of a link, which wants the events that match the patterns `P`.
///
/// It has two buffers of `FRAME` bytes, of which an event's tag and payload can take all but
/// about 30. `WINDOW` is how many events the peer may send ahead; the stream must be able to
/// buffer that many frames and one more, or two more if there are calls.
pub struct Link<H: Host, P, const FRAME: usize = 128, const WINDOW: usize = 4> {
    pub(super) wants: Routed<P>,
    pub(super) end: End<H, FRAME, WINDOW>,
    /// It is apart from the rest, which handles a frame while that is still in here.
    pub(super) input: Deframer<FRAME>,
}

/// All of a link whose type does not depend on what it wants and carries.
pub(super) struct End<H: Host, const FRAME: usize, const WINDOW: usize> {
    pub(super) scope: Scope<H>,
    pub(super) queue: Queue,
    pub(super) session: Session,
    pub(super) identity: Identity,
    /// The events that the peer wants. It is `None` if it could not be renewed, which ends the link.
    pub(super) outbox: Option<Subscription<H>>,
    /// The outbox has begun with the events that were retained at this sequence number.
    pub(super) replayed_through: u64,
    pub(super) inbox: Inbox<H, WINDOW>,
    pub(super) channels: Channels<WINDOW>,
    pub(super) is_turn_of_calls: bool,
    heartbeat: Timer<H>,
    pub(super) output: [u8; FRAME],
    pub(super) unsent: Range<usize>,
    /// The peer would miss the last frame that went to `output`, if the link ended without sending it.
    pub(super) is_output_needed: bool,
    pub(super) stats: Stats,
    pub(super) news: News,
    pub(super) ending: Option<Ending>,
    /// The sessions that the bus had before this one.
    pub(super) earlier_sessions: u16,
    /// The bus has moved on from the reply tags that an earlier boot may have used.
    pub(super) shuns_early_replies: bool,
}

/// The bus has stopped, and the link is sending what it had accepted.
#[derive(Clone, Copy)]
pub(super) struct Ending {
    pub(super) reason: Ended,
    /// When it gives up, unless it has sent more by then.
    pub(super) until: Instant,
    /// Nothing is left to send but the totals.
    pub(super) is_written_off: bool,
}

/// What the caller has been told, and is yet to be.
#[derive(Default)]
pub(super) struct News {
    was_up: bool,
    pub(super) has_dropped: bool,
    /// These two are each with whether it has been told.
    pub(super) foreign_version: Option<(u8, bool)>,
    pub(super) echo: Option<bool>,
    pub(super) has_wrong_events: bool,
    pub(super) wrong_types: Option<&'static str>,
}

impl News {
    fn tell(&mut self, is_up: bool, notify: &mut dyn FnMut(Notice)) {
        if let Some((version, is_told @ false)) = &mut self.foreign_version {
            *is_told = true;
            notify(Notice::Incompatible(*version));
        }
        if let Some(is_told @ false) = &mut self.echo {
            *is_told = true;
            notify(Notice::Echo);
        }
        if (core::mem::take(&mut self.has_dropped) || !is_up) && core::mem::take(&mut self.was_up) {
            notify(Notice::Down);
        }
        if core::mem::take(&mut self.has_wrong_events) {
            notify(Notice::WrongEvents);
        }
        if is_up && !core::mem::replace(&mut self.was_up, true) {
            notify(Notice::Up);
        }
        if let Some(endpoint) = self.wrong_types.take() {
            notify(Notice::WrongTypes(endpoint));
        }
    }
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
    /// If there is no room, the heartbeat is under a millisecond, or a pattern is a regex.
    pub fn new(scope: Scope<H>, wants: P, options: Options) -> Result<Self, Error> {
        Self::with_routes(scope, Routed::new(wants), options)
    }

    pub(super) fn with_routes(
        scope: Scope<H>,
        wants: Routed<P>,
        options: Options,
    ) -> Result<Self, Error> {
        const {
            assert!(
                FRAME >= FRAME_LEN_MIN && FRAME <= u16::MAX as usize,
                "FRAME must be 64 to 65,535"
            )
        };
        const { assert!(WINDOW >= 1 && WINDOW <= 4096, "WINDOW must be 1 to 4,096") };
        let regexes = wants.patterns().filter(|pattern| pattern.as_regex().is_some()).count();
        Error::check_size(Quantity::LinkRegexes, regexes, 0)?;
        Error::check_size(Quantity::Patterns, wants.patterns().count(), 1024)?;
        let narrow = |len: usize| u16::try_from(len).unwrap_or(u16::MAX);
        // No two links of one bus have the same scope, and no two buses the same epoch.
        let id = hash_of((scope.bus().position().epoch, scope.id()));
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
        let end = End {
            outbox: Some(open_outbox(&scope, options.queue)?),
            heartbeat: scope.timer(options.heartbeat)?,
            scope,
            queue: options.queue,
            session: Session::new(id, terms),
            identity: Identity::default(),
            replayed_through: 0,
            inbox: Inbox::new(),
            channels: Channels::new(),
            is_turn_of_calls: false,
            output: [0; FRAME],
            unsent: 0..0,
            is_output_needed: false,
            stats: Stats::default(),
            news: News::default(),
            ending: None,
            earlier_sessions: 0,
            shuns_early_replies: false,
        };
        Ok(Self { wants, end, input: Deframer::new() })
    }

    /// Takes bytes from the peer, split anywhere. Call [`poll`](Self::poll) afterwards.
    pub fn handle_input(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if let Some(decoded) = self.input.next(&mut bytes) {
                self.end.handle_frame(decoded, &mut self.wants);
            }
        }
    }

    /// Tells the link that its stream has ended. It can go on over a new one, and if the peer
    /// has kept its end too, what was lost in between is counted exactly.
    pub fn handle_cut(&mut self) {
        (self.input, self.end.unsent, self.end.news.echo) = (Deframer::new(), 0..0, None);
        self.end.session.handle_cut();
    }

    /// Publishes what has arrived, calls `notify` with what has happened, and makes the next
    /// [`output`](Self::output) ready. It completes when the scope or the bus has ended.
    ///
    /// After a shutdown or a drain, it first sends what it had queued, and gives that up if the peer
    /// takes nothing for three heartbeats. The bus has no timers by then, so meanwhile it wakes its own task.
    ///
    /// The task is woken when the bus has something for the link. A loop with no executor
    /// passes `Waker::noop()`.
    pub fn poll(&mut self, cx: &mut Context<'_>, mut notify: impl FnMut(Notice)) -> Poll<Ended> {
        let Err(reason) = self.end.poll(cx, &mut self.wants, &mut notify) else {
            return Poll::Pending;
        };
        self.end.write_off();
        self.end.channels.reset(&mut self.wants, Ended::Unanswered);
        Poll::Ready(reason)
    }

    /// Bytes to send to the peer.
    pub fn output(&self) -> &[u8] {
        self.end.output.get(self.end.unsent.clone()).unwrap_or_default()
    }

    /// Notes that the first `len` bytes of [`output`](Self::output) have been sent. Call
    /// [`poll`](Self::poll) afterwards.
    pub fn consume_output(&mut self, len: usize) {
        self.end.unsent.start += len.min(self.end.unsent.len());
    }

    /// Whether events cross, as the last [`Notice::Up`] or [`Notice::Down`] said.
    pub fn is_up(&self) -> bool {
        self.end.news.was_up
    }

    /// Its counters.
    pub fn stats(&self) -> Stats {
        self.end.stats()
    }

    /// For an adapter with a timer of its own, which can then spare [`Self::poll`] waking itself.
    #[doc(hidden)]
    pub fn __is_ending(&self) -> bool {
        self.end.ending.is_some()
    }
}

pub(super) fn open_outbox<H: Host>(
    scope: &Scope<H>,
    queue: Queue,
) -> Result<Subscription<H>, Error> {
    scope.subscribe([Pattern::ALL; 0], Queue { start: Start::Now, ..queue })
}

impl<H: Host<Event: Portable>, const FRAME: usize, const WINDOW: usize> End<H, FRAME, WINDOW> {
    pub(super) const CHANNELS: u8 = if WINDOW < CHANNELS_MAX { WINDOW } else { CHANNELS_MAX } as u8;

    fn stats(&self) -> Stats {
        let overflowed = self.stats.overflowed
            + self.outbox.as_ref().and_then(Subscription::stats).map_or(0, |queue| queue.lost);
        Stats { overflowed, patterns_refused: self.session.wants_refused().into(), ..self.stats }
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        wants: &mut (impl Patterns + Routes),
        notify: &mut dyn FnMut(Notice),
    ) -> Result<(), Ended> {
        if self.ending.is_none() {
            self.beat(cx, wants, notify).or_else(|reason| self.begin_ending(reason))?;
        }
        self.news.tell(self.session.is_up(), notify);
        let ended = || self.scope.ended().unwrap_or(Ended::Closed);
        let outbox = self.outbox.as_ref().ok_or_else(ended)?;
        self.inbox.drain(&self.scope, outbox, cx, &mut self.stats, notify);
        if self.channels.forget_gone_callers(wants, cx) {
            self.session.owe_status();
        }
        if self.unsent.is_empty() {
            self.fill_output(cx, wants)?;
        }
        self.notice_drain();
        self.go_on_ending(cx)
    }

    fn beat(
        &mut self,
        cx: &mut Context<'_>,
        routes: &mut dyn Routes,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<(), Ended> {
        while let Poll::Ready(fired) = Pin::new(&mut self.heartbeat).poll(cx) {
            fired?;
            let may_have_twin = self.identity.handle_beat(self.session.has_peer());
            self.session.handle_beat(may_have_twin || self.news.foreign_version.is_some());
            if !self.session.is_up() {
                // They would keep their servers' room for as long as the peer is away.
                self.channels.cancel_work(routes);
            }
            notify(Notice::Stats(self.stats()));
            self.restart_heartbeat()?;
        }
        Ok(())
    }

    pub(super) fn heartbeat(&self) -> Duration {
        Duration::from_millis(self.session.heartbeat_ms().into())
    }

    pub(super) fn restart_heartbeat(&mut self) -> Result<(), Ended> {
        let period = self.heartbeat();
        match self.heartbeat.reset(period) {
            Err(Error::Ended(reason)) => Err(reason),
            _ => Ok(()),
        }
    }

    /// Whether the two buses have the same type of event.
    pub(super) fn agrees_on_events(&self) -> bool {
        self.session.abilities().and_then(|it| it.events) == H::Event::__TYPE
    }
}

impl<H: Host, P, const FRAME: usize, const WINDOW: usize> fmt::Debug for Link<H, P, FRAME, WINDOW> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link")
            .field("is_up", &self.end.news.was_up)
            .field("stats", &self.end.stats)
            .finish_non_exhaustive()
    }
}
