//! Checks that every reference to an event is counted, and every count is a reference.

use std::collections::BTreeMap;
use std::vec::Vec;

use super::events::{Retention, Room, Store};
use super::history::{History, Recorded};
use super::logs::RING_LEN;
use super::queues::Queues;
use crate::arena::{Id, Storage, list};
use crate::types::Limits;

impl<E: Clone, S: Storage> Store<E, S> {
    /// `waited` has the events that waits and reservations have pinned, and the retained ones.
    pub(crate) fn audit(
        &mut self,
        queues: &mut Queues<S>,
        history: &History<S>,
        limits: &Limits,
        waited: Vec<Id>,
    ) {
        let pending = self.pending.audit(self.events.all_mut());
        let mut retained = Vec::new();
        for (age, item) in (0..).map_while(|age| Some((age, history.get(age, limits)?))) {
            if let Recorded::Event(id) = item {
                assert_eq!(self.events[id].sequence(), self.sequence - age, "history's order");
                retained.push(id);
            }
        }
        let is_in_order = |(age, &id)| self.events[id].sequence() == self.sequence - age;
        assert!((0..).zip(pending.iter().rev()).all(is_in_order), "the order of fan-out");
        assert_eq!(
            retained.iter().map(|&id| self.events[id].refs.weight).sum::<usize>(),
            history.bytes.used
        );

        let mut references = queues.audit(self);
        references.extend(pending.into_iter().chain(retained).map(|id| (id, Retention::Evictable)));
        references.extend(waited.into_iter().map(|id| (id, Retention::Pinned)));
        let mut counts = BTreeMap::new();
        for (id, retention) in references {
            counts.entry(id).or_insert([0; 2])[retention as usize] += 1;
        }
        for id in core::iter::successors(self.dead.get(), |&id| self.events[id].next.get()) {
            assert!(counts.insert(id, [0; 2]).is_none(), "a dead event is referred to");
        }
        assert!(self.events.audit().iter().eq(counts.keys()), "leaked or dangling events");

        let (mut bytes, mut pinned) = (0, (0, 0));
        for (id, count) in counts {
            let event = &self.events[id];
            assert!(
                event.value.get().is_some() == (event.sequence() > 0)
                    && [event.refs.references - event.refs.pins, event.refs.pins] == count,
                "an event's counts"
            );
            bytes += event.refs.weight;
            if event.refs.pins > 0 {
                pinned = (pinned.0 + 1, pinned.1 + event.refs.weight);
            }
        }
        assert_eq!((bytes, pinned), (self.bytes.used, (self.pinned.events, self.pinned.bytes)));
    }
}

impl<S: Storage> Queues<S> {
    /// The references that the entries have, once each queue is found to add up.
    fn audit<E>(&mut self, store: &Store<E, S>) -> Vec<(Id, Retention)> {
        let mut linked = Vec::new();
        for id in self.backlogs.audit() {
            let backlog = &self.backlogs[id];
            let entries = backlog.entries.audit(self.entries.all_mut());
            let bytes = entries
                .iter()
                .map(|&entry| store.events[self.entries[entry].event].refs.weight)
                .sum();
            assert_eq!(
                (entries.len(), bytes),
                (backlog.len as usize, backlog.bytes),
                "a backlog's size"
            );
            assert!(
                entries
                    .iter()
                    .map(|&entry| self.entries[entry].ordinal())
                    .is_sorted_by(|a, b| a < b)
            );
            let len_max = if backlog.keeps_latest() {
                self.latest.queues[id].tags_max
            } else {
                backlog.len_max
            };
            assert!(backlog.len <= len_max && backlog.accounted <= backlog.matched);
            linked.extend(entries.into_iter().map(|entry| (entry, backlog.retention())));
        }
        let queued = linked.len();
        for retention in [Retention::Evictable, Retention::Pinned] {
            linked.extend(
                self.discarded[retention as usize]
                    .audit(self.entries.all_mut())
                    .into_iter()
                    .map(|entry| (entry, retention)),
            );
        }
        assert_eq!(linked.len() - queued, self.discarded_len as usize, "discarded entries");
        linked.sort_by_key(|&(entry, _)| entry);
        assert!(
            self.entries.audit().iter().eq(linked.iter().map(|(entry, _)| entry)),
            "leaked or shared entries"
        );
        let logged = self.audit_logs(store).into_iter().map(|event| (event, Retention::Evictable));
        let own =
            linked.into_iter().map(|(entry, retention)| (self.entries[entry].event, retention));
        own.chain(logged).collect()
    }

    /// The events that the members in step have yet to read, once each log is found to add up.
    fn audit_logs<E>(&mut self, store: &Store<E, S>) -> Vec<Id> {
        let ids = self.logs_mut().map(|logs| logs.slots.audit()).unwrap_or_default();
        let (Some(logs), mut unread) = (self.logs(), Vec::new()) else { return Vec::new() };
        let mut shared = 0;
        for id in ids {
            let log = &logs.slots[id];
            let members = list::audit(log.members, |queue| logs.members[queue].in_members);
            let to_visit = list::audit(log.to_visit, |queue| logs.members[queue].in_to_visit);
            assert!(
                members.contains(&log.leader) && to_visit.iter().all(|it| members.contains(it))
            );
            let mut in_step = 0;
            for &queue in &members {
                let (member, backlog) = (&logs.members[queue], &self.backlogs[queue]);
                assert_eq!(
                    (member.log, member.is_to_visit),
                    (id.some(), to_visit.contains(&queue))
                );
                assert!(member.is_in_step || member.is_to_visit, "a member would be passed over");
                if member.is_in_step {
                    let events = (member.next.events..).map_while(|offset| log.event_at(offset));
                    let bytes = events.clone().map(|event| store.events[event].refs.weight).sum();
                    let room = Room { events: events.clone().count(), bytes };
                    assert!(backlog.has_nothing_to_read() && room == self.in_log(queue).1);
                    assert!(room.events <= RING_LEN.min(backlog.len_max as usize));
                    unread.extend(events);
                    in_step += 1;
                }
            }
            assert_eq!(in_step, log.in_step, "members in step");
            shared += members.len();
        }
        assert_eq!(
            shared,
            logs.members.arena.as_ref().iter().filter(|it| it.log.is_some()).count()
        );
        assert_eq!(unread.len(), logs.entries, "entries in logs");
        unread
    }
}
