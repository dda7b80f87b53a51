//! Holds each event once, for as long as anything refers to it.
//!
//! An event is referred to by the fan-out queue, by history, by waits and by queue entries.
//! When the last reference goes, a reader takes the value by move; otherwise the event
//! becomes *dead*, and keeps its slot and weight until a step hands it over to be dropped.

#[cfg(feature = "_audit")]
mod audit;
mod history;
mod queues;
mod ranking;

pub(crate) use self::history::History;
pub(crate) use self::queues::{Bookmark, Largest, Offer, Queues, Replay};
pub(crate) use self::ranking::Measure;
use crate::list::Fifo;
use crate::slots::{Chained, Id, Link, Meter, Slots};
use crate::storage::{Blank, Place, Storage};
use crate::width::Count;
use crate::{Deferred, Delivery, Instant, Limits, Pool, Position};

/// Whether the store may take a reference back when it runs out of room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grip {
    Loose,
    Pinned,
}

pub(crate) struct Stored<E> {
    pub(crate) value: Place<E>,
    pub(crate) sequence: u64,
    pub(crate) at: Instant,
    /// The router's serial at admission. A listener with a higher one joined later.
    pub(crate) serial: u64,
    pub(crate) load: Load,
    /// The publisher's own listener. A subscription does not get the event. A wait ends if
    /// nobody does, and the first delivery clears that.
    pub(crate) origin: Link,
    next: Link,
}

impl<E> Stored<E> {
    #[inline]
    pub(crate) fn value(&self) -> &E {
        self.value.full()
    }

    #[inline]
    #[cfg_attr(not(feature = "alloc"), expect(unused_variables))]
    pub(crate) fn deliver(&self, slot: Id, event: E, epoch: u64) -> Delivery<E> {
        Delivery {
            event,
            position: Position { epoch, sequence: self.sequence },
            at: self.at,
            #[cfg(feature = "alloc")]
            slot,
        }
    }
}

/// What an event weighs, and how many keep it in the store.
pub(crate) struct Load {
    pub(crate) weight: usize,
    references: Count,
    /// Those of the references that cannot be taken back.
    pins: Count,
}

impl Load {
    #[inline]
    pub(crate) fn retain(&mut self, grip: Grip, pinned: &mut Pinned) {
        self.references += 1;
        if grip == Grip::Pinned {
            self.pins += 1;
            if self.pins == 1 {
                pinned.events += 1;
                pinned.bytes += self.weight;
            }
        }
    }

    /// Returns whether that was the last reference.
    #[inline]
    fn let_go(&mut self, grip: Grip, pinned: &mut Pinned) -> bool {
        if grip == Grip::Pinned {
            self.pins -= 1;
            if self.pins == 0 {
                pinned.events -= 1;
                pinned.bytes -= self.weight;
            }
        }
        self.references -= 1;
        self.references == 0
    }
}

/// The events that cannot be evicted.
pub(crate) struct Pinned {
    events: Count,
    bytes: usize,
}

impl<E> Blank for Stored<E> {
    const BLANK: Self = Self {
        value: Place::Empty,
        sequence: 0,
        at: Instant::ZERO,
        serial: 0,
        load: Load { weight: 0, references: 0, pins: 0 },
        origin: Link::NONE,
        next: Link::NONE,
    };
}

impl<E> Chained for Stored<E> {
    #[inline]
    fn next_mut(&mut self) -> &mut Link {
        &mut self.next
    }
}

pub(crate) struct Store<E, S: Storage> {
    pub(crate) events: Slots<S::Events<Stored<E>>>,
    pub(crate) bytes: Meter<usize>,
    /// The sequence number of the newest event.
    pub(crate) sequence: u64,
    /// Accepted events whose fan-out is not finished, oldest first.
    pending: Fifo,
    dead: Link,
    pub(crate) pinned: Pinned,
}

impl<E: Clone, S: Storage> Store<E, S> {
    pub(crate) const EMPTY: Self = Self {
        events: Slots::EMPTY,
        bytes: Meter::NO_BYTES,
        sequence: 0,
        pending: Fifo::EMPTY,
        dead: Link::NONE,
        pinned: Pinned { events: 0, bytes: 0 },
    };

    /// The pool that has no room for an event of this weight as things stand.
    #[inline]
    pub(crate) fn shortage(&self, weight: usize, limits: &Limits) -> Option<Pool> {
        Self::shortage_beside(self.events.len(), self.bytes.used, weight, limits)
    }

    /// The pool that would have no room even if all that can be evicted were.
    pub(crate) fn lasting_shortage(&self, weight: usize, limits: &Limits) -> Option<Pool> {
        Self::shortage_beside(self.pinned.events as usize, self.pinned.bytes, weight, limits)
    }

    #[inline]
    fn shortage_beside(
        events: usize,
        bytes: usize,
        weight: usize,
        limits: &Limits,
    ) -> Option<Pool> {
        if events >= limits.events {
            Some(Pool::Events)
        } else if weight > limits.event_bytes - bytes {
            Some(Pool::EventBytes)
        } else {
            None
        }
    }

    /// Gives an event the next sequence number and queues it for fan-out. There is room.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn accept(
        &mut self,
        event: E,
        weight: usize,
        at: Instant,
        serial: u64,
        origin: Link,
    ) -> Id {
        self.sequence += 1;
        self.bytes.add(weight);
        let id = self.events.insert(Stored {
            value: Place::Full(event),
            sequence: self.sequence,
            at,
            serial,
            load: Load { weight, references: 1, pins: 0 },
            origin,
            next: Link::NONE,
        });
        self.pending.push_back(self.events.all_mut(), id);
        id
    }

    /// Takes a slot that has a weight and no event, for the caller to retain. There is room.
    #[cfg(feature = "alloc")]
    pub(crate) fn set_aside(&mut self, weight: usize) -> Id {
        self.bytes.add(weight);
        self.events
            .insert(Stored { load: Load { weight, references: 0, pins: 0 }, ..Stored::BLANK })
    }

    /// Whether `id` still holds the event with this sequence number.
    #[cfg(feature = "alloc")]
    pub(crate) fn has(&self, id: Id, sequence: u64) -> bool {
        let event = self.events.at(id.link());
        event.is_some_and(|event| event.sequence == sequence && event.load.references > 0)
    }

    /// The event under the fan-out cursor.
    #[inline]
    pub(crate) fn current(&self) -> Option<Id> {
        self.pending.front()
    }

    #[inline]
    pub(crate) fn current_event(&self) -> Option<&Stored<E>> {
        self.events.at(self.pending.head())
    }

    /// Moves the fan-out cursor past `id`.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn finish_current(&mut self, id: Id) {
        self.pending.pass(self.events[id].next);
        self.release(id, Grip::Loose);
    }

    #[inline]
    pub(crate) fn release(&mut self, id: Id, grip: Grip) {
        let event = &mut self.events[id];
        if event.load.let_go(grip, &mut self.pinned) {
            event.next = core::mem::replace(&mut self.dead, id.link());
        }
    }

    /// Trades a reference for the value: a clone or, for the last reader, the value itself.
    /// If `Clone` panics, nothing has changed.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn take(&mut self, id: Id, grip: Grip, epoch: u64) -> Delivery<E> {
        let event = &mut self.events[id];
        let moved = if event.load.references == 1 { event.value.take() } else { None };
        let delivery = event.deliver(id, moved.unwrap_or_else(|| event.value().clone()), epoch);
        if event.load.let_go(grip, &mut self.pinned) {
            self.bytes.used -= event.load.weight;
            self.events.remove(id);
        }
        delivery
    }

    #[inline]
    pub(crate) fn has_dead(&self) -> bool {
        self.dead.is_some()
    }

    #[inline]
    pub(crate) fn drop_one_dead(&mut self, deferred: &mut Deferred<E>) {
        if let Some(id) = self.dead.get() {
            let event = &mut self.events[id];
            self.dead = event.next;
            self.bytes.used -= event.load.weight;
            if let Some(value) = event.value.take() {
                deferred.drop_event(value);
            }
            self.events.remove(id);
        }
    }
}
