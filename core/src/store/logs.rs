//! Logs: one ring of events for all the subscriptions that want the same ones.
//!
//! A member that is *in step* has nothing in its own queue. Its unread events are the end of the
//! ring, so a publish writes one slot however many such members there are. Each still has its own
//! reference to the event and counts as a queue entry, so the store cannot tell the difference.
//!
//! Whatever concerns one member alone, be it an overflow, an eviction or a gap, first moves its
//! unread events to its own queue. It is then *apart*, and is served as any subscription is, until
//! an event finds it with nothing left to read.

use crate::arena::{
    Arena, Blank, Chained, Id, MaybeId, Neighbours, SideTable, Slots, Storage, bucket_of, list,
    scramble,
};
use crate::types::sizes::Count;
use crate::types::{Ended, Instant};

/// The length of a ring, and so the most that a member in step can have unread.
pub(super) const RING_LEN: usize = 256;

/// A place in a log: all that was appended before it. The weight wraps.
#[derive(Clone, Copy)]
pub(super) struct Offset {
    pub(super) events: u64,
    pub(super) bytes: usize,
}

impl Offset {
    const ZERO: Self = Self { events: 0, bytes: 0 };

    #[inline]
    pub(super) fn pass(&mut self, weight: usize) {
        (self.events, self.bytes) = (self.events + 1, self.bytes.wrapping_add(weight));
    }
}

/// What a member can still take without a look at it. A log has the least of its members'.
#[derive(Clone, Copy)]
pub(crate) struct Credit {
    pub(super) events: usize,
    pub(super) bytes: usize,
    pub(super) until: Instant,
}

impl Credit {
    const NONE: Self = Self { events: 0, bytes: 0, until: Instant::ZERO };
    const UNLIMITED: Self = Self { events: usize::MAX, bytes: usize::MAX, until: Instant::NEVER };

    #[inline]
    pub(crate) fn covers(self, weight: usize, at: Instant) -> bool {
        (self.events > 0) & (weight <= self.bytes) & (at < self.until)
    }

    #[inline]
    pub(super) fn spend(&mut self, weight: usize) {
        (self.events, self.bytes) = (self.events - 1, self.bytes - weight);
    }

    #[inline]
    pub(crate) fn limit_to(&mut self, other: Self) {
        self.events = self.events.min(other.events);
        self.bytes = self.bytes.min(other.bytes);
        self.until = self.until.min(other.until);
    }
}

pub(crate) struct Log {
    /// A slot means nothing once every member in step has passed it.
    pub(super) ring: [Id; RING_LEN],
    pub(super) end: Offset,
    pub(crate) credit: Credit,
    /// The sequence numbers of the newest events that have matched, and that are in the ring.
    pub(crate) last_offered: u64,
    pub(super) last_appended: u64,
    pub(crate) in_step: Count,
    /// The member whose patterns are in the index. Those of the others are only stored.
    pub(crate) leader: Id,
    /// Its place in the directory.
    pub(super) name: Count,
    /// The list of its members or, while the slot is vacant, the next free slot.
    pub(super) members: MaybeId,
    /// The members that an event has to visit: those apart, and those that may have a waker.
    pub(super) to_visit: MaybeId,
}

impl Log {
    #[inline]
    pub(super) fn event_at(&self, offset: u64) -> Option<Id> {
        (offset < self.end.events).then(|| self.ring[offset as usize % RING_LEN])
    }
}

impl Blank for Log {
    const BLANK: Self = Self {
        ring: [Id::BLANK; RING_LEN],
        end: Offset::ZERO,
        credit: Credit::NONE,
        last_offered: 0,
        last_appended: 0,
        in_step: 0,
        leader: Id::BLANK,
        name: 0,
        members: MaybeId::NONE,
        to_visit: MaybeId::NONE,
    };
}

impl Chained for Log {
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.members
    }
}

/// A subscription's part in a log.
pub(crate) struct Member {
    pub(crate) log: MaybeId,
    /// The same as its backlog's, which a round then need not touch.
    pub(crate) listener: Id,
    pub(crate) is_in_step: bool,
    pub(super) is_to_visit: bool,
    /// While it is in step: what it reads next, and where its backlog's counters stand.
    pub(super) next: Offset,
    pub(super) counted: u64,
    pub(super) in_members: Neighbours,
    pub(super) in_to_visit: Neighbours,
}

impl Member {
    pub(super) fn new(listener: Id) -> Self {
        Self { listener, ..Self::BLANK }
    }
}

impl Blank for Member {
    const BLANK: Self = Self {
        log: MaybeId::NONE,
        listener: Id::BLANK,
        is_in_step: false,
        is_to_visit: false,
        next: Offset::ZERO,
        counted: 0,
        in_members: Neighbours::NONE,
        in_to_visit: Neighbours::NONE,
    };
}

/// The fan-out's way through one log. It can pause, and members can come and go meanwhile.
#[derive(Clone, Copy)]
pub(crate) struct Round {
    pub(crate) log: MaybeId,
    /// It is going through all members to renew the credit, and has yet to append its event.
    pub(crate) is_reviewing: bool,
    pub(crate) next: MaybeId,
    /// Why the members' filter has failed, if it has.
    pub(crate) failure: Option<Ended>,
}

pub(crate) struct Logs<S: Storage> {
    pub(crate) slots: Slots<S::Logs<Log>>,
    /// By the ids of the queues.
    pub(crate) members: SideTable<S::Logs<Member>>,
    /// For the hash of an interest, a queue that has had it. It is only a hint.
    pub(crate) directory: S::Logs<Count>,
    pub(crate) round: Round,
    /// The queue entries that the members in step would have.
    pub(super) entries: usize,
    /// The peak of those and the real ones together.
    pub(super) entries_peak: usize,
    /// Entries that have been moved to queues, and that no step's budget has paid for yet.
    pub(super) moved: usize,
}

impl<S: Storage> Blank for Logs<S> {
    const BLANK: Self = Self {
        slots: Slots::EMPTY,
        members: SideTable::EMPTY,
        directory: Arena::EMPTY,
        round: Round {
            log: MaybeId::NONE,
            is_reviewing: false,
            next: MaybeId::NONE,
            failure: None,
        },
        entries: 0,
        entries_peak: 0,
        moved: 0,
    };
}

impl<S: Storage> Logs<S> {
    /// The place in the directory for the hash of an interest.
    pub(crate) fn name_for(&self, hash: Count) -> Count {
        bucket_of(scramble(hash.into()), self.directory.as_ref().len()) as Count
    }

    /// Starts a log for a queue that has none, and whose patterns are in the index.
    pub(crate) fn open(&mut self, leader: Id, name: Count) -> Id {
        let log = self.slots.insert(Log { leader, name, ..Log::BLANK });
        self.join(log, leader);
        log
    }

    /// Adds a member, which is apart.
    pub(crate) fn join(&mut self, log: Id, queue: Id) {
        self.members[queue].log = log.some();
        let head = &mut self.slots[log].members;
        list::push(head, self.members.all_mut(), queue, |member| &mut member.in_members);
        self.start_visiting(queue);
    }

    /// Removes a member that is apart. Returns the leader from now on, unless it was the last.
    pub(crate) fn leave(&mut self, log: Id, queue: Id) -> Option<Id> {
        if self.round.next == queue.some() {
            self.advance_round();
        }
        self.stop_visiting(log, queue);
        self.members[queue].log = MaybeId::NONE;
        let Log { members, leader, name, .. } = &mut self.slots[log];
        list::unlink(members, self.members.all_mut(), queue, |member| &mut member.in_members);
        let Some(other) = members.get() else {
            self.slots.remove(log);
            if self.round.log == log.some() {
                self.round.log = MaybeId::NONE;
            }
            return None;
        };
        if *leader == queue {
            *leader = other;
        }
        self.directory.as_mut()[*name as usize] = leader.some().0;
        Some(*leader)
    }

    /// Has later events visit a queue, if it is a member.
    #[inline(always)]
    pub(crate) fn start_visiting(&mut self, queue: Id) {
        let member = &self.members[queue];
        if !member.is_to_visit
            && let Some(log) = member.log.get()
        {
            self.list_to_visit(log, queue);
        }
    }

    #[inline(never)]
    fn list_to_visit(&mut self, log: Id, queue: Id) {
        self.members[queue].is_to_visit = true;
        let head = &mut self.slots[log].to_visit;
        list::push(head, self.members.all_mut(), queue, |member| &mut member.in_to_visit);
    }

    /// The round must not be about to come to it.
    pub(crate) fn stop_visiting(&mut self, log: Id, queue: Id) {
        self.members[queue].is_to_visit = false;
        let head = &mut self.slots[log].to_visit;
        list::unlink(head, self.members.all_mut(), queue, |member| &mut member.in_to_visit);
    }

    /// Starts a round, by taking back the log's credit for its members to give again.
    pub(crate) fn start_review(&mut self, log: Id, failure: Option<Ended>) {
        self.slots[log].credit = Credit::UNLIMITED;
        let next = self.slots[log].members;
        self.round = Round { log: log.some(), is_reviewing: true, next, failure };
    }

    /// Returns the member that the round has come to, or `None` at the end of its list.
    #[inline]
    pub(crate) fn advance_round(&mut self) -> Option<Id> {
        let queue = self.round.next.get()?;
        let member = &self.members[queue];
        let place = if self.round.is_reviewing { member.in_members } else { member.in_to_visit };
        self.round.next = place.next;
        Some(queue)
    }

    /// A member's record and its log, if it is in step.
    #[inline]
    pub(super) fn in_step(&self, queue: Id) -> Option<(&Member, &Log)> {
        let member = self.members.get(queue).filter(|member| member.is_in_step)?;
        Some((member, self.slots.at(member.log)?))
    }
}
