//! The stored events, their reference counts, and the room that they take.

use crate::arena::{
    Arena, Blank, Chained, Fifo, Id, MaybeId, Meter, Serial, Slots, Storage, ZeroOption,
};
use crate::types::sizes::Count;
use crate::types::{Delivery, Error, Instant, Limits, Pool, Position, Quantity, Tagged, Total};

/// Whether the store may take a reference back when it runs out of room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retention {
    Evictable,
    Pinned,
}

/// An amount of the store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Room {
    pub(crate) events: usize,
    pub(crate) bytes: usize,
}

impl Room {
    pub(crate) const NONE: Self = Self { events: 0, bytes: 0 };

    #[inline]
    pub(crate) fn for_event(weight: usize) -> Self {
        Self { events: 1, bytes: weight }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { events: self.events + other.events, bytes: self.bytes.saturating_add(other.bytes) }
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self {
            events: self.events.saturating_sub(other.events),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }

    /// The pool in which there is not this much beside `used`.
    #[inline]
    fn shortage(self, used: Self, limits: &Limits) -> Option<Pool> {
        if self.events > limits.events - used.events {
            Some(Pool::Events)
        } else if self.bytes > limits.event_bytes - used.bytes {
            Some(Pool::EventBytes)
        } else {
            None
        }
    }
}

pub(crate) struct Stored<E, S: Storage> {
    pub(crate) value: ZeroOption<E>,
    sequence: Serial,
    pub(crate) at: Instant,
    /// The router's serial at admission, unless it delivers every event at once.
    serial: S::Stepped<Serial>,
    pub(crate) refs: RefCounts,
    pub(super) next: MaybeId,
}

impl<E, S: Storage> Stored<E, S> {
    #[inline]
    pub(crate) fn sequence(&self) -> u64 {
        self.sequence.0
    }

    /// Whether the listener with this serial had joined when the event was admitted.
    #[inline]
    pub(crate) fn came_after(&self, listener: Serial) -> bool {
        self.serial.as_ref().iter().all(|&serial| listener <= serial)
    }

    #[inline]
    pub(crate) fn value(&self) -> &E {
        self.value.unwrap()
    }

    #[inline]
    #[cfg_attr(not(feature = "alloc"), expect(unused_variables))]
    pub(crate) fn deliver(&self, slot: Id, event: E, epoch: u64) -> Delivery<E> {
        Delivery {
            event,
            position: Position { epoch, sequence: self.sequence() },
            at: self.at,
            #[cfg(feature = "alloc")]
            slot: slot.0,
        }
    }
}

/// What an event weighs, and how many keep it in the store.
pub(crate) struct RefCounts {
    pub(crate) weight: usize,
    pub(super) references: Count,
    /// Those of the references that cannot be taken back.
    pub(super) pins: Count,
}

impl RefCounts {
    #[inline]
    pub(crate) fn retain(&mut self, retention: Retention, pinned: &mut Room) {
        self.references += 1;
        if retention == Retention::Pinned {
            self.pins += 1;
            if self.pins == 1 {
                pinned.events += 1;
                pinned.bytes += self.weight;
            }
        }
    }

    /// Returns whether that was the last reference.
    #[inline]
    fn let_go(&mut self, retention: Retention, pinned: &mut Room) -> bool {
        if retention == Retention::Pinned {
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

impl<E, S: Storage> Blank for Stored<E, S> {
    const BLANK: Self = Self {
        value: ZeroOption::None,
        sequence: Serial::VACANT,
        at: Instant::ZERO,
        serial: Arena::EMPTY,
        refs: RefCounts { weight: 0, references: 0, pins: 0 },
        next: MaybeId::NONE,
    };
}

impl<E, S: Storage> Chained for Stored<E, S> {
    #[inline]
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.next
    }
}

pub(crate) struct Store<E, S: Storage> {
    pub(crate) events: Slots<S::Events<Stored<E, S>>>,
    pub(crate) bytes: Meter<usize>,
    /// The sequence number of the newest event.
    pub(crate) sequence: u64,
    /// Accepted events whose fan-out is not finished, oldest first.
    pub(super) pending: Fifo,
    pub(super) dead: MaybeId,
    /// What cannot be evicted.
    pub(crate) pinned: Room,
    pub(crate) delivered: Total,
}

impl<E, S: Storage> Store<E, S> {
    pub(crate) const EMPTY: Self = Self {
        events: Slots::EMPTY,
        bytes: Meter::NO_BYTES,
        sequence: 0,
        pending: Fifo::EMPTY,
        dead: MaybeId::NONE,
        pinned: Room::NONE,
        delivered: Total::ZERO,
    };
}

impl<E: Tagged, S: Storage> Store<E, S> {
    /// The checks that waiting cannot help with. Returns the event's weight.
    #[inline]
    pub(crate) fn check(&self, event: &E, limits: &Limits) -> Result<usize, Error> {
        let weight = event.weight();
        Error::check_size(Quantity::TagLen, event.tag().len(), limits.tag_len.into())?;
        Error::check_size(Quantity::Weight, weight, limits.event_bytes)?;
        if self.sequence == u64::MAX {
            return Err(Error::Exhausted);
        }
        Ok(weight)
    }
}

impl<E: Clone, S: Storage> Store<E, S> {
    /// The pool that does not have `room` as things stand.
    #[inline]
    pub(crate) fn shortage(&self, room: Room, limits: &Limits) -> Option<Pool> {
        room.shortage(Room { events: self.events.len(), bytes: self.bytes.used }, limits)
    }

    /// The pool that would not have it even if all that can be evicted were.
    pub(crate) fn lasting_shortage(&self, room: Room, limits: &Limits) -> Option<Pool> {
        room.shortage(self.pinned, limits)
    }

    /// Gives an event the next sequence number and queues it for fan-out. There is room.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn accept(&mut self, event: E, weight: usize, at: Instant, serial: u64) -> Id {
        let id = self.insert(event, weight, at, serial);
        self.enqueue(id);
        id
    }

    /// The first half of [`Self::accept`]. The caller has the event's one reference.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn insert(&mut self, event: E, weight: usize, at: Instant, serial: u64) -> Id {
        self.sequence += 1;
        self.bytes.add(weight);
        let mut serial_if_stepped = S::Stepped::<Serial>::EMPTY;
        serial_if_stepped.as_mut().fill(Serial(serial));
        self.events.insert(Stored {
            value: ZeroOption::Some(event),
            sequence: Serial(self.sequence),
            at,
            serial: serial_if_stepped,
            refs: RefCounts { weight, references: 1, pins: 0 },
            next: MaybeId::NONE,
        })
    }

    #[inline]
    pub(crate) fn enqueue(&mut self, id: Id) {
        self.pending.push_back(self.events.all_mut(), id);
    }

    /// Takes a slot that has a weight and no event, and is pinned once. There is room.
    pub(crate) fn set_aside(&mut self, weight: usize) -> Id {
        self.bytes.add(weight);
        let mut refs = RefCounts { weight, references: 0, pins: 0 };
        refs.retain(Retention::Pinned, &mut self.pinned);
        self.events.insert(Stored { refs, ..Stored::BLANK })
    }

    /// The room that [`Self::unpin`] would free at once.
    pub(crate) fn room_set_aside(&self, id: Id) -> Room {
        let slot = &self.events[id];
        if slot.value.get().is_none() { Room::for_event(slot.refs.weight) } else { Room::NONE }
    }

    /// Lets a pinned slot go. One with no event has nothing to drop, so it is free at once.
    pub(crate) fn unpin(&mut self, id: Id) {
        let slot = &mut self.events[id];
        if slot.value.get().is_some() {
            return self.release(id, Retention::Pinned);
        }
        slot.refs.let_go(Retention::Pinned, &mut self.pinned);
        self.bytes.used -= slot.refs.weight;
        self.events.remove(id);
    }

    /// Whether `id` still has the event with this sequence number.
    #[cfg(feature = "alloc")]
    pub(crate) fn has(&self, id: Id, sequence: u64) -> bool {
        let event = self.events.at(id.some());
        event.is_some_and(|event| event.sequence() == sequence && event.refs.references > 0)
    }

    /// The event under the fan-out cursor.
    #[inline]
    pub(crate) fn current(&self) -> Option<Id> {
        self.pending.front()
    }

    #[inline]
    pub(crate) fn current_event(&self) -> Option<&Stored<E, S>> {
        self.events.at(self.pending.head())
    }

    /// The event that has just been accepted, and awaits its fan-out.
    #[inline]
    pub(crate) fn newest(&self) -> Option<Id> {
        self.pending.back()
    }

    /// Moves the fan-out cursor past `id`.
    #[inline]
    pub(crate) fn finish_current(&mut self, id: Id) {
        self.pending.pass(self.events[id].next);
        self.release(id, Retention::Evictable);
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn release(&mut self, id: Id, retention: Retention) {
        let event = &mut self.events[id];
        if event.refs.let_go(retention, &mut self.pinned) {
            event.next = core::mem::replace(&mut self.dead, id.some());
        }
    }

    /// Trades a reference for the value: a clone or, for the last reader, the value itself.
    /// If `Clone` panics, nothing has changed.
    ///
    /// Here and above, a delivery is `put` where it is wanted. Returning it through each layer would
    /// copy it as often.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn take(
        &mut self,
        id: Id,
        retention: Retention,
        epoch: u64,
        put: impl FnOnce(Delivery<E>),
    ) {
        let event = &mut self.events[id];
        if event.refs.references > 1 {
            put(event.deliver(id, event.value().clone(), epoch));
            event.refs.let_go(retention, &mut self.pinned);
            return self.delivered.add(1);
        }
        self.delivered.add(1);
        if let Some(value) = event.value.take() {
            put(event.deliver(id, value, epoch));
        }
        event.refs.let_go(retention, &mut self.pinned);
        self.bytes.used -= event.refs.weight;
        self.events.remove(id);
    }

    #[inline]
    pub(crate) fn has_dead(&self) -> bool {
        self.dead.is_some()
    }

    /// Frees the slot of one dead event, and returns the value for the caller to drop.
    #[inline]
    pub(crate) fn take_dead(&mut self) -> Option<E> {
        let id = self.dead.get()?;
        let event = &mut self.events[id];
        self.dead = event.next;
        self.bytes.used -= event.refs.weight;
        let value = event.value.take();
        self.events.remove(id);
        value
    }
}
