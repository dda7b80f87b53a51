//! Who uses what: a gauge for each pool, and a walk over every scope and listener.

use super::records::listener::{Listener, Role};
use super::state::Stepped;
#[cfg(feature = "alloc")]
use crate::arena::prefault;
use crate::arena::{Budget, Id, Meter, Serial, Storage};
use crate::router::key::ScopeId;
use crate::router::report::{Gauge, Occupant, OccupantCursor, OccupantKind};
use crate::types::sizes::{CHUNK_LEN, Count};
use crate::types::{Pool, Quota, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    #[cfg(feature = "alloc")]
    pub(crate) fn prefault(&mut self) {
        self.index.prefault();
        self.queues.logs.as_mut().iter_mut().for_each(|logs| prefault(logs.directory.as_mut()));
    }

    #[inline]
    pub(crate) fn gauge(&self, pool: Pool) -> Gauge {
        let slots = match pool {
            Pool::Scopes => self.scopes.meter(),
            Pool::Waits => self.meters.waits,
            Pool::Subscriptions => self.queues.backlogs.meter(),
            Pool::Timers => self.meters.timers,
            Pool::Patterns => self.index.entries.meter(),
            Pool::PatternBytes => self.index.chunks.meter(),
            Pool::Quotas => self.accounts.meter(),
            Pool::UnanchoredPatterns => self.meters.unanchored,
            Pool::HoldingPatterns => self.meters.holding_patterns,
            Pool::Filters => self.filters.slots.meter(),
            Pool::Events => self.store.events.meter(),
            Pool::EventBytes => return Gauge::of(pool, self.store.bytes, self.limits()),
            Pool::QueueEntries => {
                return Gauge::of(pool, self.queues.entries_meter(), self.limits());
            }
            Pool::HoldingEntries => self.meters.holding_entries,
            Pool::HistoryEvents => self.history.events,
            Pool::HistoryBytes => return Gauge::of(pool, self.history.bytes, self.limits()),
            Pool::Retained => self.retained.slots.meter(),
            Pool::Endpoints => self.endpoints.slots.meter(),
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

    /// The use of one pool under a scope's own quota, if that caps it.
    pub(crate) fn quota_gauge(&self, scope: ScopeId, pool: Pool) -> Option<Gauge> {
        let id = self.find_scope(scope)?;
        let account = self.account_of(id.some());
        let is_own = account != self.account_of(self.scopes[id].parent);
        let account = self.accounts.at(account).filter(|_| is_own)?;
        if pool == Pool::EventBytes {
            let Meter { used, peak } = account.event_bytes;
            return account.caps_bytes().then_some(Gauge {
                used,
                peak,
                capacity: account.quota.0.event_bytes,
            });
        }
        let index = Quota::POOLS.iter().position(|&capped| capped == pool)?;
        let (Meter { used, peak }, cap) = (account.slots[index], account.quota.0.slots[index]);
        let [used, peak, capacity] =
            [used, peak, cap].map(|slots| (slots as usize).saturating_mul(pool.slot_size()));
        (cap != Count::MAX).then_some(Gauge { used, peak, capacity })
    }

    pub(crate) fn next_occupant_within(
        &self,
        cursor: &mut OccupantCursor,
        budget: &mut Budget,
    ) -> Option<Occupant> {
        while !budget.is_spent() && !cursor.is_finished {
            budget.spend(1);
            let found = if cursor.scopes < self.scopes.meter().peak {
                cursor.scopes += 1;
                self.scope_occupant(Id(cursor.scopes - 1))
            } else if cursor.listeners < self.wheel.slots.meter().peak {
                cursor.listeners += 1;
                self.listener_occupant(&self.listeners[Id(cursor.listeners - 1)])
            } else {
                cursor.is_finished = true;
                None
            };
            if let Some(occupant) = found {
                budget.spend(occupant.patterns);
                return Some(occupant);
            }
        }
        None
    }

    fn scope_occupant(&self, id: Id) -> Option<Occupant> {
        let label = self.scopes[id].label.get().filter(|_| !self.is_closing(id))?;
        Some(Occupant {
            scope: self.scope_id(id),
            label: label.clone(),
            kind: OccupantKind::Scope,
            patterns: 0,
            pattern_bytes: 0,
        })
    }

    fn listener_occupant(&self, listener: &Listener) -> Option<Occupant> {
        if listener.serial == Serial::VACANT {
            return None;
        }
        let mut occupant = self.scope_occupant(listener.scope)?;
        let wait = |event: Option<Id>| OccupantKind::Wait {
            since: listener.since,
            event_bytes: event.map(|event| self.store.events[event].refs.weight),
        };
        occupant.kind = match listener.role {
            Role::Timer { .. } => OccupantKind::Timer,
            Role::Ticket { .. } | Role::Waiter { .. } => wait(None),
            Role::Reservation { slot, .. } => wait(Some(slot)),
            Role::Wait { event, .. } => wait(event.get()),
            Role::Subscription { queue, .. } => {
                OccupantKind::Subscription(self.queues.stats(queue))
            }
        };
        for pattern in self.patterns_of(listener.role.interest()) {
            occupant.patterns += 1;
            occupant.pattern_bytes += self.index.entries[pattern].chunks() * CHUNK_LEN;
        }
        Some(occupant)
    }
}
