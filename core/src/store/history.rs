//! The newest events, kept for subscribers that start from an earlier position.
//!
//! History has no holes: it is always the last so many events and published gaps. A sequence number therefore
//! gives a place in the ring by subtraction.

use super::events::{Retention, Store};
use super::missed::Missed;
use crate::arena::{Arena, Blank, Id, Meter, Storage};
use crate::types::Limits;
use crate::types::sizes::Count;

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Recorded {
    Event(Id) = 0,
    Gap(Missed),
}

impl Blank for Recorded {
    const BLANK: Self = Self::Event(Id::BLANK);
}

pub(crate) struct History<S: Storage> {
    pub(crate) ring: S::History<Recorded>,
    oldest: Count,
    pub(crate) events: Meter,
    pub(crate) bytes: Meter<usize>,
}

impl<S: Storage> History<S> {
    pub(crate) const EMPTY: Self =
        Self { ring: Arena::EMPTY, oldest: 0, events: Meter::ZERO, bytes: Meter::NO_BYTES };

    /// Keeps what was just accepted, in a ring that is not of length zero. That may
    /// leave history over its byte budget, to be trimmed by later steps.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn record<E: Clone>(
        &mut self,
        store: &mut Store<E, S>,
        item: Recorded,
        limits: &Limits,
    ) {
        if self.events.used as usize == limits.history_events {
            self.evict(store, limits);
        }
        let place = self.place(self.events.used as usize, limits);
        if place >= self.ring.as_ref().len() {
            self.ring.touch(place + 1);
        }
        self.ring.as_mut()[place] = item;
        self.events.used += 1;
        if let Recorded::Event(id) = item {
            store.events[id].refs.retain(Retention::Evictable, &mut store.pinned);
            self.bytes.used += store.events[id].refs.weight;
        }
        self.note_peak(limits);
    }

    /// Lets the oldest event go. Returns whether there was one.
    #[inline]
    pub(crate) fn evict<E: Clone>(&mut self, store: &mut Store<E, S>, limits: &Limits) -> bool {
        if self.is_empty() {
            return false;
        }
        if let Recorded::Event(id) = self.ring.as_ref()[self.oldest as usize] {
            self.bytes.used -= store.events[id].refs.weight;
            store.release(id, Retention::Evictable);
        }
        self.oldest = self.place(1, limits) as Count;
        self.events.used -= 1;
        self.note_peak(limits);
        true
    }

    /// What is `age` places before the newest one.
    pub(crate) fn get(&self, age: u64, limits: &Limits) -> Option<Recorded> {
        let offset = u64::from(self.events.used).checked_sub(age)?.checked_sub(1)?;
        Some(self.ring.as_ref()[self.place(offset as usize, limits)])
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.events.used == 0
    }

    #[inline]
    pub(crate) fn is_over_budget(&self, limits: &Limits) -> bool {
        self.bytes.used > limits.history_bytes
    }

    /// What is about to be trimmed does not count towards the peak.
    #[inline]
    fn note_peak(&mut self, limits: &Limits) {
        if !self.is_over_budget(limits) {
            self.events.add(0);
            self.bytes.add(0);
        }
    }

    #[inline]
    fn place(&self, offset: usize, limits: &Limits) -> usize {
        let place = self.oldest as usize + offset;
        place.checked_sub(limits.history_events).unwrap_or(place)
    }
}
