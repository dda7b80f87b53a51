//! The queues of members that are in step with their log: appending, reading, and moving between
//! the log and a queue of one's own.

use super::backlog::QueueEntry;
use super::events::{RefCounts, Retention, Room, Store};
use super::logs::{Credit, Log, Logs, Member, Offset, RING_LEN, Round};
use super::queues::Queues;
use super::staged::Staged;
use crate::arena::{Id, MaybeId, Storage};
use crate::types::sizes::Count;
use crate::types::{Delivery, Instant, Limits};

/// A member in step has at most this part of the store's weight unread. The ranking takes it to
/// have that much, so it stays in step while larger backlogs are evicted from.
const STORE_SHARE: usize = 32;

impl<S: Storage> Queues<S> {
    /// The logs, unless the storage has none.
    #[inline]
    pub(crate) fn logs(&self) -> Option<&Logs<S>> {
        self.logs.as_ref().first()
    }

    #[inline]
    pub(crate) fn logs_mut(&mut self) -> Option<&mut Logs<S>> {
        self.logs.as_mut().first_mut()
    }

    #[inline]
    pub(crate) fn log_of(&self, queue: Id) -> Option<Id> {
        self.logs()?.members[queue].log.get()
    }

    #[inline]
    pub(crate) fn is_in_step(&self, queue: Id) -> bool {
        self.logs().is_some_and(|logs| logs.members[queue].is_in_step)
    }

    /// What a queue has read from its log since its counters were last right, and has yet to read.
    #[inline]
    pub(crate) fn in_log(&self, queue: Id) -> (u64, Room) {
        self.logs().and_then(|logs| logs.in_step(queue)).map_or((0, Room::NONE), |(member, log)| {
            let events = (log.end.events - member.next.events) as usize;
            let bytes = log.end.bytes.wrapping_sub(member.next.bytes);
            (member.next.events - member.counted, Room { events, bytes })
        })
    }

    /// What a member with an empty queue of its own could take from its log.
    #[inline]
    pub(crate) fn credit_of(&self, queue: Id, until: Instant, limits: &Limits) -> Credit {
        let (backlog, (_, unread)) = (&self.backlogs[queue], self.in_log(queue));
        // Moving its events to its own queue cannot pause, so it has to fit a step.
        let events = (backlog.len_max as usize).min(RING_LEN).min(limits.step_budget.max(2));
        let bytes = backlog.bytes_max.min(limits.event_bytes / STORE_SHARE);
        Credit { events: events - unread.events, bytes: bytes - unread.bytes, until }
    }

    /// Gives an event to the members in step, and turns the round to visiting. The log has the
    /// credit for it, and there are entries for all.
    #[inline(always)]
    pub(crate) fn append(
        &mut self,
        id: Id,
        (event, sequence, refs): (Id, u64, &mut RefCounts),
    ) -> Count {
        let [logs] = self.logs.as_mut() else { return 0 };
        let log = &mut logs.slots[id];
        log.ring[log.end.events as usize % RING_LEN] = event;
        log.end.pass(refs.weight);
        log.credit.spend(refs.weight);
        log.last_appended = sequence;
        refs.references += log.in_step;
        logs.entries += log.in_step as usize;
        logs.entries_peak = logs.entries_peak.max(logs.entries + self.entries.len());
        let to_visit = if log.to_visit.is_some() { id.some() } else { MaybeId::NONE };
        logs.round = Round { log: to_visit, is_reviewing: false, next: log.to_visit, ..logs.round };
        log.in_step
    }

    /// Puts a member in step, from the event that has just been appended. It has nothing unread,
    /// `credit` covers that event, and there is an entry for it.
    pub(crate) fn fall_in(&mut self, queue: Id, mut credit: Credit, refs: &mut RefCounts) {
        let [logs] = self.logs.as_mut() else { return };
        let (backlog, member) = (&self.backlogs[queue], &mut logs.members[queue]);
        let Some(log) = logs.slots.at_mut(member.log) else { return };
        self.ranking.grew(queue, [credit.events, credit.bytes].map(|it| backlog.rank_of(it)));
        credit.spend(refs.weight);
        log.credit.limit_to(credit);
        log.in_step += 1;
        member.is_in_step = true;
        member.next.events = log.end.events - 1;
        member.next.bytes = log.end.bytes.wrapping_sub(refs.weight);
        member.counted = member.next.events;
        refs.references += 1;
        logs.entries += 1;
        logs.entries_peak = logs.entries_peak.max(logs.entries + self.entries.len());
    }

    /// Sees to it that a queue's own entries and counters are all that there is to it.
    #[inline]
    pub(crate) fn set_apart(&mut self, queue: Id) {
        if self.is_in_step(queue) {
            self.fall_out(queue);
        }
    }

    fn fall_out(&mut self, queue: Id) {
        let (read, unread) = self.in_log(queue);
        let [logs] = self.logs.as_mut() else { return };
        let (backlog, member) = (&mut self.backlogs[queue], &mut logs.members[queue]);
        let Some(log) = logs.slots.at_mut(member.log) else { return };
        backlog.matched += read;
        backlog.accounted = backlog.matched;
        backlog.note_offer(log.last_appended);
        (backlog.len, backlog.bytes) = (unread.events as Count, unread.bytes);
        for event in (member.next.events..).map_while(|offset| log.event_at(offset)) {
            let entry = self.entries.insert(QueueEntry::new(backlog.matched, event));
            backlog.entries.push_back(self.entries.all_mut(), entry);
            backlog.matched += 1;
        }
        member.is_in_step = false;
        log.in_step -= 1;
        logs.entries -= unread.events;
        logs.moved += unread.events;
        logs.start_visiting(queue);
    }

    /// The cost of setting members apart since this was last called.
    #[inline]
    pub(crate) fn take_cost(&mut self) -> usize {
        self.logs_mut().map_or(0, |logs| core::mem::take(&mut logs.moved))
    }

    /// The event that a member in step reads next.
    #[inline]
    pub(super) fn oldest_logged(&self, queue: Id) -> Option<Id> {
        let (member, log) = self.logs()?.in_step(queue)?;
        log.event_at(member.next.events)
    }

    /// A member in step, about to read.
    #[inline]
    fn reader(&mut self, queue: Id) -> Option<Reader<'_>> {
        let Logs { slots, members, entries, .. } = self.logs_mut()?;
        let member = &mut members[queue];
        Some(Reader { log: slots.at(member.log)?, next: member.next, member, entries })
    }

    /// Takes the next event of a member in step. Returns whether there was one.
    #[inline(always)]
    pub(crate) fn take_logged<E: Clone>(
        &mut self,
        queue: Id,
        source: (&mut Store<E, S>, u64),
        put: impl FnOnce(Delivery<E>),
    ) -> bool {
        let Some(mut reader) = self.reader(queue) else { return false };
        let has_any = reader.next.events < reader.log.end.events;
        if has_any {
            reader.take(source, put);
        }
        has_any
    }

    /// Takes up to `limit` events of a member in step.
    #[inline(never)]
    pub(crate) fn take_many_logged<E: Clone>(
        &mut self,
        queue: Id,
        (store, epoch): (&mut Store<E, S>, u64),
        limit: usize,
        staged: &mut Staged<E>,
    ) {
        let Some(mut reader) = self.reader(queue) else { return };
        let unread = (reader.log.end.events - reader.next.events) as usize;
        for _ in 0..unread.min(limit).min(staged.room()) {
            reader.take((store, epoch), |delivery| staged.push(delivery));
        }
    }

    /// Passes over the next events of a member in step.
    pub(super) fn consume_logged<E: Clone>(
        &mut self,
        queue: Id,
        count: usize,
        store: &mut Store<E, S>,
    ) {
        let Some(mut reader) = self.reader(queue) else { return };
        for _ in 0..count {
            let Some(event) = reader.log.event_at(reader.next.events) else { return };
            reader.next.pass(store.events[event].refs.weight);
            store.release(event, Retention::Evictable);
        }
    }
}

/// Keeps a member's place in registers, and writes it back when dropped, even if a `clone` panics.
struct Reader<'a> {
    log: &'a Log,
    next: Offset,
    member: &'a mut Member,
    entries: &'a mut usize,
}

impl Reader<'_> {
    /// There is an event to take.
    #[inline(always)]
    fn take<E: Clone, S: Storage>(
        &mut self,
        (store, epoch): (&mut Store<E, S>, u64),
        put: impl FnOnce(Delivery<E>),
    ) {
        let event = self.log.ring[self.next.events as usize % RING_LEN];
        let weight = store.events[event].refs.weight;
        store.take(event, Retention::Evictable, epoch, put);
        self.next.pass(weight);
    }
}

impl Drop for Reader<'_> {
    #[inline]
    fn drop(&mut self) {
        *self.entries -= (self.next.events - self.member.next.events) as usize;
        self.member.next = self.next;
    }
}
