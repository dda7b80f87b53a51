//! The engine's fields, its clock, and its steps.

use core::fmt;
use core::num::NonZeroU64;
use core::task::Waker;

use crate::arena::{Arena, Blank, Id, Meter, Serial, SideTable, SlotSet, Storage, ZeroOption};
use crate::index::Rows;
use crate::router::deferred::Deferred;
use crate::router::goal::Goal;
use crate::router::key::{KeyKind, next_serial};
use crate::router::outcome::State;
use crate::store::{Queues, Store};
use crate::types::{Ended, Error, Instant, Label, Limits, Position, Tagged, Total};

/// The small fields come first, where a small core reaches them in one instruction.
#[repr(C)]
pub(crate) struct Flat<E, S: Storage> {
    pub(super) stopped: ZeroOption<State>,
    pub(crate) has_news: bool,
    pub(super) scope_meter: Meter,
    pub(super) wait_meter: Meter,
    pub(super) timer_meter: Meter,
    pub(super) now: Instant,
    /// No open listener has an earlier deadline. It may be too low, which costs one idle look.
    pub(super) floor: Instant,
    pub(super) epoch: u64,
    /// The last serial number given to a scope or listener.
    pub(crate) serial: u64,
    /// The listeners that are in use, and those of them that are still listening.
    pub(super) occupied: SlotSet,
    pub(super) open: SlotSet,
    /// The slots whose wakers a step has yet to take. One that is vacant cannot be used until then.
    pub(super) to_wake: SlotSet,
    /// The scopes that have no handle. Each is freed along with the last thing in it.
    pub(super) detached: SlotSet,
    /// Set when a scope is first detached. Through this, only firmware that does so links the code.
    pub(super) free_abandoned: Option<fn(&mut Self)>,
    pub(super) gaps_published: Total,
    pub(super) timed_out: Total,
    pub(super) scopes: SideTable<S::Scopes<Scope>>,
    pub(super) listeners: SideTable<S::Listeners<Listener>>,
    pub(super) patterns: Rows<S>,
    pub(super) store: Store<E, S>,
    pub(super) queues: Queues<S>,
    pub(super) storage: S,
}

pub(super) struct Scope {
    pub(super) serial: Serial,
    /// The earliest of its own deadline and those around it.
    pub(super) deadline: Instant,
    pub(super) label: ZeroOption<Label>,
    /// This scope and those around it. It is empty while the slot is vacant.
    pub(super) path: SlotSet,
}

pub(super) struct Listener {
    pub(super) serial: Serial,
    pub(super) since: Instant,
    /// Its own, or its scope's if that is no later.
    pub(super) deadline: Instant,
    pub(super) waker: Option<Waker>,
    pub(super) kind: KeyKind,
    pub(super) state: State,
    scope: u8,
    /// A subscription's queue, or what a served wait or a reservation pins in the store.
    slot: u8,
}

impl Listener {
    pub(super) fn scope(&self) -> Id {
        Id(self.scope.into())
    }

    pub(super) fn set_scope(&mut self, scope: Id) {
        self.scope = scope.0 as u8;
    }

    pub(super) fn slot(&self) -> Id {
        Id(self.slot.into())
    }

    pub(super) fn set_slot(&mut self, slot: Id) {
        self.slot = slot.0 as u8;
    }
}

impl Blank for Scope {
    const BLANK: Self = Self {
        serial: Serial::VACANT,
        deadline: Instant::ZERO,
        label: ZeroOption::None,
        path: SlotSet::EMPTY,
    };
}

impl Blank for Listener {
    const BLANK: Self = Self {
        serial: Serial::VACANT,
        since: Instant::ZERO,
        deadline: Instant::ZERO,
        waker: None,
        // These two are zero.
        kind: KeyKind::Wait,
        state: State::ended(Ended::TimedOut),
        scope: 0,
        slot: 0,
    };
}

impl<E, S: Storage> Blank for Flat<E, S> {
    const BLANK: Self = Self {
        now: Instant::ZERO,
        floor: Instant::ZERO,
        epoch: 0,
        serial: 0,
        stopped: ZeroOption::None,
        has_news: false,
        occupied: SlotSet::EMPTY,
        open: SlotSet::EMPTY,
        to_wake: SlotSet::EMPTY,
        detached: SlotSet::EMPTY,
        free_abandoned: None,
        scope_meter: Meter::ZERO,
        wait_meter: Meter::ZERO,
        timer_meter: Meter::ZERO,
        gaps_published: Total::ZERO,
        timed_out: Total::ZERO,
        scopes: SideTable { arena: Arena::EMPTY },
        listeners: SideTable { arena: Arena::EMPTY },
        patterns: Rows::EMPTY,
        store: Store::EMPTY,
        queues: Queues::EMPTY,
        storage: S::UNSET,
    };
}

impl<E: Tagged, S: Storage> Flat<E, S> {
    /// No tag is hashed, so the key is not needed.
    pub(crate) fn seed(&mut self, epoch: u64, _hash_key: u64) -> bool {
        let is_fresh = self.patterns.meter.peak == 0 && self.store.sequence == 0;
        if is_fresh {
            self.epoch = epoch;
        }
        is_fresh
    }

    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    pub(crate) fn position(&self) -> Position {
        Position { epoch: self.epoch, sequence: self.store.sequence }
    }

    #[inline]
    pub(crate) fn limits(&self) -> &Limits {
        self.storage.limits()
    }

    pub(crate) fn shutdown_reason(&self) -> Option<Ended> {
        self.stopped.get()?.reason()
    }

    pub(super) fn check_running(&self) -> Result<(), Ended> {
        self.shutdown_reason().map_or(Ok(()), Err)
    }

    pub(crate) fn next_serial(&mut self) -> Result<NonZeroU64, Error> {
        next_serial(&mut self.serial)
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.to_wake.is_empty() || self.store.has_dead()
    }

    /// Hands over wakers and dead events until the batch is full. Returns false if it has run out of them.
    #[inline]
    pub(crate) fn step_towards(&mut self, _: Goal, deferred: &mut Deferred<E>) -> bool {
        while deferred.has_room() {
            if let Some(id) = self.to_wake.next() {
                deferred.wake(self.listeners[id].waker.take());
            } else if !self.drop_a_dead_event(deferred) {
                return false;
            }
        }
        true
    }

    /// Returns false if there is none. The batch has room.
    pub(super) fn drop_a_dead_event(&mut self, deferred: &mut Deferred<E>) -> bool {
        self.store.take_dead().map(|event| deferred.drop_event(event)).is_some()
    }

    /// There is so little work that every caller does all of it.
    #[inline]
    pub(crate) fn goal(&self) -> Goal {
        Goal::EVERYTHING
    }

    #[inline]
    pub(crate) fn has_reached(&self, _: Goal) -> bool {
        !self.has_work()
    }

    /// An event is delivered in the call that accepts it.
    #[inline]
    pub(crate) fn has_delivered(&self, _sequence: u64) -> bool {
        true
    }
}

impl<E, S: Storage> fmt::Debug for Flat<E, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router")
            .field("now", &self.now)
            .field("scopes", &self.scope_meter.used)
            .field("listeners", &self.occupied.count())
            .field("events", &self.store.events.len())
            .finish_non_exhaustive()
    }
}
