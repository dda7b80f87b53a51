//! Who uses what: a gauge for each pool, and a walk over every scope and listener.

use super::state::Flat;
use crate::arena::{Budget, Id, Meter, SlotSet, Storage};
use crate::router::key::KeyKind;
use crate::router::outcome::State;
use crate::router::report::{Gauge, Occupant, OccupantCursor, OccupantKind};
use crate::types::sizes::CHUNK_LEN;
use crate::types::{Pool, Tagged};

impl<E: Tagged, S: Storage> Flat<E, S> {
    #[inline]
    pub(crate) fn gauge(&self, pool: Pool) -> Gauge {
        let slots = match pool {
            Pool::Scopes => self.scope_meter,
            Pool::Waits => self.wait_meter,
            Pool::Subscriptions => self.queues.backlogs.meter(),
            Pool::Timers => self.timer_meter,
            Pool::Patterns => self.patterns.meter,
            Pool::PatternBytes => self.patterns.chunks.meter(),
            Pool::Events => self.store.events.meter(),
            Pool::EventBytes => return Gauge::of(pool, self.store.bytes, self.limits()),
            Pool::QueueEntries => self.queues.entries.meter(),
            _ => Meter::ZERO,
        };
        Gauge::of_slots(pool, slots, self.limits())
    }

    #[cfg(feature = "alloc")]
    pub(crate) fn counters(&self) -> crate::types::Counters {
        crate::types::Counters {
            published: self.store.sequence - self.gaps_published.0,
            delivered: self.store.delivered.0,
            lost: self.queues.lost.0,
            timed_out: self.timed_out.0,
        }
    }

    pub(crate) fn next_occupant_within(
        &self,
        cursor: &mut OccupantCursor,
        _: &mut Budget,
    ) -> Option<Occupant> {
        while self.scopes.get(Id(cursor.scopes)).is_some() {
            cursor.scopes += 1;
            if let Some(occupant) = self.scope_occupant(Id(cursor.scopes - 1)) {
                return Some(occupant);
            }
        }
        let next = (self.occupied - SlotSet::below(cursor.listeners as usize)).next();
        cursor.is_finished = next.is_none();
        cursor.listeners = next?.0 + 1;
        self.listener_occupant(next?)
    }

    fn scope_occupant(&self, id: Id) -> Option<Occupant> {
        let label = self.scopes[id].label.get()?.clone();
        Some(Occupant {
            scope: self.scope_id(id),
            label,
            kind: OccupantKind::Scope,
            patterns: 0,
            pattern_bytes: 0,
        })
    }

    fn listener_occupant(&self, id: Id) -> Option<Occupant> {
        let listener = &self.listeners[id];
        let kind = match listener.kind {
            KeyKind::Timer => OccupantKind::Timer,
            KeyKind::Subscription => OccupantKind::Subscription(self.queues.stats(listener.slot())),
            _ => OccupantKind::Wait {
                since: listener.since,
                event_bytes: (listener.state == State::SERVED)
                    .then(|| self.store.events[listener.slot()].refs.weight),
            },
        };
        let (patterns, chunks) = self.patterns.share_of(SlotSet::of(id));
        Some(Occupant {
            kind,
            patterns,
            pattern_bytes: chunks * CHUNK_LEN,
            ..self.scope_occupant(listener.scope())?
        })
    }
}
