//! The protocol's state: who the peer is, what it wants, and how much may be sent.
//!
//! It knows nothing of bytes, clocks or the bus. Events are never sent twice; everything else
//! is a running total that is repeated at each heartbeat, so no frame has to get through.

use super::frame::{Abilities, CALL_OVERHEAD, Flow, Hello, Progress, Status, Terms, VERSION};

/// Heartbeats without a good frame, after which the link is down.
const SILENT_BEATS_MAX: u8 = 4;

pub(super) struct Session {
    id: u32,
    terms: Terms,
    peer: Option<Peer>,
    /// There was a session before this one.
    is_sequel: bool,
    owes_hello: bool,
}

struct Peer {
    id: u32,
    terms: Terms,
    /// A peer of the first release has none.
    abilities: Option<Abilities>,
    /// It has echoed our id, so all that it sends from here on belongs to this session.
    is_confirmed: bool,
    silent_beats: u8,
    /// What we would say now, except for `credit`, which is as we last said it.
    ours: Status,
    /// What it last said.
    theirs: Option<Status>,
    /// Its `frames_sent`, from its last status or event.
    frames_seen: u16,
    /// The gaps with no count that we have had, and that it has told us of.
    our_gaps: u16,
    their_gaps: u16,
    /// We have passed over events since the last frame that had our totals.
    has_untold_loss: bool,
    /// Both ends report a restart at the start of this session.
    is_after_restart: bool,
    owes_status: bool,
    owes_want: bool,
}

/// What a hello has brought about.
#[derive(Default)]
pub(super) struct Greeting {
    /// The peer is a new one. This many events for the old one were never accounted for.
    pub(super) stranded: Option<u64>,
    /// The session has just been confirmed.
    pub(super) is_confirmation: bool,
    /// It has, and one side or the other has had an earlier one.
    pub(super) is_gap: bool,
}

impl Session {
    pub(super) fn new(id: u32, terms: Terms) -> Self {
        Self { id: id.max(1), terms, peer: None, is_sequel: false, owes_hello: true }
    }

    /// Whether both sides have each other's patterns, and the peer has been heard of late.
    pub(super) fn is_up(&self) -> bool {
        self.peer.as_ref().is_some_and(|peer| {
            peer.silent_beats < SILENT_BEATS_MAX
                && peer.ours.wants_known == peer.terms.wants
                && peer.theirs.is_some_and(|theirs| theirs.wants_known == self.terms.wants)
        })
    }

    /// What the peer can do beyond the first release, once it is confirmed.
    pub(super) fn abilities(&self) -> Option<Abilities> {
        self.peer.as_ref().filter(|peer| peer.is_confirmed)?.abilities
    }

    pub(super) fn has_peer(&self) -> bool {
        self.peer.is_some()
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.peer.as_ref().is_some_and(|peer| peer.is_confirmed)
    }

    /// Whether either end wants any events.
    pub(super) fn has_wants(&self) -> bool {
        self.terms.wants > 0 || self.peer.as_ref().is_some_and(|peer| peer.terms.wants > 0)
    }

    /// The slower of the two heartbeats, so that neither side thinks the other gone.
    pub(super) fn heartbeat_ms(&self) -> u32 {
        self.terms.heartbeat_ms.max(self.peer.as_ref().map_or(0, |peer| peer.terms.heartbeat_ms))
    }

    /// How many of our patterns the peer has refused.
    pub(super) fn wants_refused(&self) -> u16 {
        self.peer.as_ref().and_then(|peer| peer.theirs).map_or(0, |theirs| theirs.wants_refused)
    }

    /// A stranger, such as one that speaks another version, is greeted so that it learns who we are.
    pub(super) fn handle_beat(&mut self, has_heard_stranger: bool) {
        self.owes_hello |= has_heard_stranger;
        match &mut self.peer {
            Some(peer) if peer.is_confirmed => {
                peer.silent_beats = peer.silent_beats.saturating_add(1);
                (peer.owes_status, peer.owes_want) = (true, true);
            }
            _ => self.owes_hello = true,
        }
    }

    /// The stream has ended. The session can go on over another.
    pub(super) fn handle_cut(&mut self) {
        self.handle_beat(false);
        if let Some(peer) = &mut self.peer {
            peer.silent_beats = SILENT_BEATS_MAX;
        }
    }

    pub(super) fn handle_hello(&mut self, hello: Hello, abilities: Option<Abilities>) -> Greeting {
        let is_echoed = hello.echo == self.id;
        // A peer with no random numbers comes back under its old id, having forgotten ours.
        // It may have learned ours again from a hello that was meant for its last boot.
        let nonce = |abilities: Option<Abilities>| abilities.map(|it| it.nonce);
        let is_same = self.peer.as_ref().is_some_and(|peer| {
            let remembers = is_echoed && nonce(abilities) == nonce(peer.abilities);
            peer.id == hello.id && (remembers || !peer.is_confirmed)
        });
        let mut greeting = Greeting::default();
        if !is_same {
            let old = self.peer.replace(Peer {
                id: hello.id,
                terms: hello.terms,
                abilities,
                is_confirmed: false,
                silent_beats: 0,
                ours: Status::default(),
                theirs: None,
                frames_seen: 0,
                our_gaps: 0,
                their_gaps: 0,
                has_untold_loss: false,
                is_after_restart: false,
                owes_status: true,
                owes_want: true,
            });
            self.is_sequel |= old.as_ref().is_some_and(|old| old.theirs.is_some());
            let unaccounted = |old: Peer| {
                old.ours.offered.saturating_sub(old.theirs.unwrap_or_default().accounted)
            };
            greeting.stranded = Some(old.map_or(0, unaccounted));
        }
        let Some(peer) = &mut self.peer else {
            return greeting;
        };
        if is_echoed && !core::mem::replace(&mut peer.is_confirmed, true) {
            (peer.abilities, peer.is_after_restart) =
                (abilities, self.is_sequel || hello.is_sequel);
            // A hello from an earlier boot can leave one end unaware of the restart. Their counts
            // then differ, which tells it of a gap.
            [peer.our_gaps, peer.their_gaps] = [peer.is_after_restart.into(); 2];
            (greeting.is_confirmation, greeting.is_gap) = (true, peer.is_after_restart);
        }
        if !hello.is_confirmed || !is_echoed {
            // It has ignored all that we have said so far.
            (self.owes_hello, peer.owes_status, peer.owes_want) = (true, true, true);
        }
        greeting
    }

    /// Returns the number of events that turn out to be lost.
    pub(super) fn handle_status(&mut self, status: Status) -> u64 {
        let Some(lost) = self.catch_up(status.frames_sent, status.offered) else {
            return 0;
        };
        if let Some(peer) = &mut self.peer {
            peer.owes_want |=
                peer.theirs.is_none_or(|theirs| theirs.wants_known != status.wants_known);
            peer.owes_status |= peer.silent_beats >= SILENT_BEATS_MAX;
            (peer.theirs, peer.silent_beats) = (Some(status), 0);
        }
        lost
    }

    /// Returns whether the peer has had another gap with no count.
    pub(super) fn handle_gaps(&mut self, gaps: u16) -> bool {
        self.peer
            .as_mut()
            .is_some_and(|peer| core::mem::replace(&mut peer.their_gaps, gaps) != gaps)
    }

    /// The same, given only the count's low byte. The next status has the rest.
    pub(super) fn handle_low_gaps(&mut self, low_byte: u8) -> bool {
        let known = self.peer.as_ref().map_or(0, |peer| peer.their_gaps);
        self.handle_gaps(known.wrapping_add(low_byte.wrapping_sub(known as u8).into()))
    }

    /// Returns the number of events lost before this one, or `None` if it is to be ignored.
    pub(super) fn handle_event(
        &mut self,
        frames_sent: u16,
        offered: u64,
        credit: u16,
    ) -> Option<u64> {
        let lost = self.catch_up(frames_sent, offered)?.checked_sub(1)?;
        self.handle_flow(Flow { frames_sent, credit }).then_some(lost)
    }

    /// For an event, a call or a reply. Returns false if it is to be ignored.
    pub(super) fn handle_flow(&mut self, Flow { frames_sent, credit }: Flow) -> bool {
        let Some(peer) = self.peer.as_mut().filter(|peer| peer.is_confirmed) else {
            return false;
        };
        (peer.frames_seen, peer.silent_beats) = (frames_sent, 0);
        // It has used the one frame that calls may go past the credit, and is waiting to hear from us.
        peer.owes_status |= peer.ours.credit.wrapping_sub(frames_sent).cast_signed() < 0;
        if let Some(theirs) = &mut peer.theirs {
            // It sends these only once it has all our patterns.
            (theirs.credit, theirs.wants_known) = (credit, self.terms.wants);
        }
        true
    }

    /// Lets `apply` subscribe to the peer's pattern, if that is the next one. Returns true if it was
    /// the last, and some have been accepted.
    pub(super) fn handle_want(&mut self, index: u16, apply: impl FnOnce() -> bool) -> bool {
        let Some(peer) = self.peer.as_mut().filter(|peer| peer.is_confirmed) else {
            return false;
        };
        peer.owes_status = true;
        if index != peer.ours.wants_known || index >= peer.terms.wants {
            return false;
        }
        peer.ours.wants_known += 1;
        peer.ours.wants_refused += u16::from(!apply());
        peer.ours.wants_known == peer.terms.wants && peer.ours.wants_refused < peer.terms.wants
    }

    /// Takes over the peer's totals. Returns how far `offered` has moved.
    fn catch_up(&mut self, frames_sent: u16, offered: u64) -> Option<u64> {
        let peer = self.peer.as_mut().filter(|peer| peer.is_confirmed)?;
        let Some(moved) = offered.checked_sub(peer.ours.accounted) else {
            // The two sides disagree about the past. A new id makes both start again.
            (self.id, self.owes_hello) = (self.id.checked_add(1).unwrap_or(1), true);
            (peer.id, peer.is_confirmed, peer.silent_beats) = (0, false, SILENT_BEATS_MAX);
            return None;
        };
        (peer.frames_seen, peer.ours.accounted) = (frames_sent, offered);
        Some(moved)
    }

    pub(super) fn poll_hello(&mut self) -> Option<Hello> {
        core::mem::take(&mut self.owes_hello).then(|| Hello {
            version: VERSION,
            id: self.id,
            echo: self.peer.as_ref().map_or(0, |peer| peer.id),
            is_confirmed: self.peer.as_ref().is_some_and(|peer| peer.is_confirmed),
            is_sequel: self.is_sequel,
            terms: self.terms,
        })
    }

    pub(super) fn owe_status(&mut self) {
        if let Some(peer) = &mut self.peer {
            peer.owes_status = true;
        }
    }

    /// The session's part of a status's trailer.
    pub(super) fn progress(&self) -> Progress {
        let (gaps, frames_seen) =
            self.peer.as_ref().map_or((0, 0), |it| (it.our_gaps, it.frames_seen));
        Progress { gaps, frames_seen, ..Progress::default() }
    }

    /// A status, if one is owed or if `room` for events lets the credit move on by `step`.
    pub(super) fn poll_status(&mut self, room: u16, step: u16) -> Option<Status> {
        let peer = self.peer.as_mut().filter(|peer| peer.is_confirmed)?;
        let credit = peer.frames_seen.wrapping_add(room);
        let has_moved = credit.wrapping_sub(peer.ours.credit).cast_signed() >= step.cast_signed();
        (core::mem::take(&mut peer.owes_status) || has_moved).then(|| {
            (peer.ours.credit, peer.has_untold_loss) = (credit, false);
            peer.ours
        })
    }

    /// The index of our next pattern to declare, and the room that the peer has for its text.
    pub(super) fn poll_want(&mut self) -> Option<(u16, usize)> {
        let peer = self.peer.as_mut().filter(|peer| peer.is_confirmed)?;
        let index = peer.theirs?.wants_known;
        (core::mem::take(&mut peer.owes_want) && index < self.terms.wants)
            .then_some((index, peer.terms.content_len_max.into()))
    }

    pub(super) fn may_send_event(&self) -> bool {
        self.credit_left().is_some_and(|left| left > 0)
    }

    /// A call or a reply takes no place in the peer's inbox, and may go one frame past the credit. So
    /// events that are held there do not hold it.
    pub(super) fn may_send_call(&self) -> bool {
        self.credit_left().is_some_and(|left| left >= 0)
    }

    fn credit_left(&self) -> Option<i16> {
        let peer = self.peer.as_ref().filter(|_| self.is_up())?;
        Some(peer.theirs?.credit.wrapping_sub(peer.ours.frames_sent).cast_signed())
    }

    pub(super) fn frames_sent(&self) -> u16 {
        self.peer.as_ref().map_or(0, |peer| peer.ours.frames_sent)
    }

    /// Whether both the peer's event and our own frame can hold these lengths.
    pub(super) fn fits(&self, tag_len: usize, payload_len: usize) -> bool {
        self.peer.as_ref().is_some_and(|Peer { terms, .. }| {
            tag_len <= terms.tag_len_max.into()
                && payload_len <= terms.payload_len_max.into()
                && tag_len + payload_len <= self.content_len_max()
        })
    }

    /// The longest request or reply that both ends' frames can hold.
    pub(super) fn call_len_max(&self) -> usize {
        self.content_len_max().saturating_sub(CALL_OVERHEAD)
    }

    fn content_len_max(&self) -> usize {
        let theirs = self.peer.as_ref().map_or(0, |peer| peer.terms.content_len_max);
        theirs.min(self.terms.content_len_max).into()
    }

    /// Counts events that the peer wanted and will not get, or notes that their number is unknown.
    pub(super) fn skip(&mut self, events: Option<u64>) {
        let Some(peer) = &mut self.peer else { return };
        peer.has_untold_loss = true;
        if events.is_none() && peer.abilities.is_some() {
            (peer.our_gaps, peer.owes_status) = (peer.our_gaps.wrapping_add(1), true);
        } else {
            // The first release knows only counts, and is told of at least one event.
            peer.ours.offered += events.unwrap_or(1);
        }
    }

    /// Notes that events were published before the peer's patterns were known. The first release could
    /// only be told of a count, and none of them may have been for it.
    pub(super) fn skip_earlier_events(&mut self) {
        if self.peer.as_ref().is_some_and(|peer| peer.abilities.is_some() && !peer.is_after_restart)
        {
            self.skip(None);
        }
    }

    pub(super) fn has_untold_loss(&self) -> bool {
        self.peer.as_ref().is_some_and(|peer| peer.has_untold_loss)
    }

    /// Counts a frame that is being sent with this many events, and returns the totals to send with it.
    pub(super) fn send(&mut self, events: u64, room: u16) -> (Flow, u64) {
        let Some(peer) = &mut self.peer else { return (Flow::default(), 0) };
        let ours = &mut peer.ours;
        ours.frames_sent = ours.frames_sent.wrapping_add(1);
        ours.offered += events;
        ours.credit = peer.frames_seen.wrapping_add(room);
        peer.has_untold_loss &= events == 0;
        (Flow { frames_sent: ours.frames_sent, credit: ours.credit }, ours.offered)
    }
}
