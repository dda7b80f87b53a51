//! Who uses what: a gauge for each pool, and a walk over every scope and listener.

use super::key::ScopeId;
use super::records::listener::{Listener, Role};
use super::state::Router;
#[cfg(feature = "alloc")]
use crate::arena::prefault;
use crate::arena::{Budget, Id, Meter, Serial, Storage};
use crate::types::sizes::{CHUNK_LEN, Count};
use crate::types::{Instant, Label, Pool, QueueStats, Quota, Tagged};

/// How much of a [`Pool`] is in use. It will gain no field, since devices send it as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Gauge {
    /// In use now.
    pub used: usize,
    /// The most that has ever been in use.
    pub peak: usize,
    /// The most that can be.
    pub capacity: usize,
}

#[cfg(feature = "link")]
impl postcard_schema::Schema for Gauge {
    const SCHEMA: &'static postcard_schema::schema::NamedType = {
        use postcard_schema::schema::{DataModelType, NamedType, NamedValue};

        // That crate has no schema for `usize`, so this cannot be derived.
        const SIZE: &NamedType = &NamedType { name: "usize", ty: &DataModelType::Usize };
        const FIELDS: &[&NamedValue] = &[
            &NamedValue { name: "used", ty: SIZE },
            &NamedValue { name: "peak", ty: SIZE },
            &NamedValue { name: "capacity", ty: SIZE },
        ];
        &NamedType { name: "Gauge", ty: &DataModelType::Struct(FIELDS) }
    };
}

/// One scope or listener, as a walk over the router finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Occupant {
    /// The scope itself, or the one that owns the listener.
    pub scope: ScopeId,
    /// That scope's label.
    pub label: Label,
    /// What it is.
    pub kind: OccupantKind,
    /// Its share of [`Pool::Patterns`].
    pub patterns: usize,
    /// Its share of [`Pool::PatternBytes`].
    pub pattern_bytes: usize,
}

/// What an [`Occupant`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum OccupantKind {
    /// An open scope.
    Scope,
    /// Anything that takes a slot of [`Pool::Waits`].
    #[non_exhaustive]
    Wait {
        /// When it began.
        since: Instant,
        /// The weight of the event that it has been given, if it has one.
        event_bytes: Option<usize>,
    },
    /// A subscription or a gather.
    Subscription(QueueStats),
    /// A timer.
    Timer,
}

/// How far a walk with [`Router::next_occupant`] has come. A new walk starts from the default.
#[derive(Clone, Debug, Default)]
pub struct OccupantCursor {
    scopes: Count,
    listeners: Count,
    is_finished: bool,
}

impl OccupantCursor {
    /// Whether the walk has seen every slot.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }
}

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Has the system back the whole index with memory now.
    ///
    /// Every other arena fills from its start, so resident memory follows the peak use. The index
    /// is filled at random, so without this a server seems to grow until each page has been hit.
    #[cfg(feature = "alloc")]
    pub fn prefault(&mut self) {
        self.index.prefault();
        self.queues.logs.as_mut().iter_mut().for_each(|logs| prefault(logs.directory.as_mut()));
    }

    /// The use of one pool.
    #[inline]
    pub fn gauge(&self, pool: Pool) -> Gauge {
        let scaled = |meter: Meter, unit: usize| Meter {
            used: meter.used as usize * unit,
            peak: meter.peak as usize * unit,
        };
        let slots = |meter| scaled(meter, 1);
        let Meter { used, peak } = match pool {
            Pool::Scopes => slots(self.scopes.meter()),
            Pool::Waits => slots(self.meters.waits),
            Pool::Subscriptions => slots(self.queues.backlogs.meter()),
            Pool::Timers => slots(self.meters.timers),
            Pool::Patterns => slots(self.index.entries.meter()),
            Pool::PatternBytes => scaled(self.index.chunks.meter(), CHUNK_LEN),
            Pool::Quotas => slots(self.accounts.meter()),
            Pool::UnanchoredPatterns => slots(self.meters.unanchored),
            Pool::HoldingPatterns => slots(self.meters.holding_patterns),
            Pool::Filters => slots(self.filters.slots.meter()),
            Pool::Events => slots(self.store.events.meter()),
            Pool::EventBytes => self.store.bytes,
            Pool::QueueEntries => self.queues.entries_meter(),
            Pool::HoldingEntries => slots(self.meters.holding_entries),
            Pool::HistoryEvents => slots(self.history.events),
            Pool::HistoryBytes => self.history.bytes,
            Pool::Retained => slots(self.retained.slots.meter()),
            Pool::Endpoints => slots(self.endpoints.slots.meter()),
        };
        let capacity = self.limits().capacity(pool);
        Gauge { used, peak, capacity }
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

    /// Finds the next scope or listener, within one step's budget.
    ///
    /// `None` does not mean the end: go on until the cursor is finished. Other calls may come
    /// in between, and whatever lives through the whole walk is found exactly once.
    pub fn next_occupant(&self, cursor: &mut OccupantCursor) -> Option<Occupant> {
        self.next_occupant_within(cursor, &mut Budget::new(self.limits().step_budget))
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
            Role::Subscription { queue, .. } => OccupantKind::Subscription(self.stats_of(queue)),
        };
        for pattern in self.patterns_of(listener.role.interest()) {
            occupant.patterns += 1;
            occupant.pattern_bytes += self.index.entries[pattern].chunks() * CHUNK_LEN;
        }
        Some(occupant)
    }
}
