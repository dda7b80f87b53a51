//! How the naive router makes room for an event or a reservation, and hands an event out.

use tagbus_core::{Ended, Error, Gap, Instant, Overflow, Pool, Priority, Quantity};

use crate::naive::{Backlog, Kind, Listener, Naive, Note};
use crate::pools::backlog_of;

impl Naive {
    /// The waits and subscriptions that would get `note`.
    pub fn recipients(&self, note: &Note) -> impl Iterator<Item = (usize, &Listener)> {
        let listeners = self.listeners.iter().enumerate();
        listeners.filter_map(|(key, it)| {
            Some((key, it.as_ref().filter(|it| it.is_listening() && it.matches(note))?))
        })
    }

    pub fn subscribers(&self, note: &Note) -> impl Iterator<Item = &Backlog> {
        self.recipients(note).filter_map(|(_, listener)| backlog_of(listener))
    }

    pub fn would_hear(&self, tag: &str) -> bool {
        let listening = self.listeners.iter().flatten().filter(|it| it.is_listening());
        tag.len() <= self.limits.tag_len_max()
            && listening.flat_map(|it| &it.wants).any(|want| want.pattern.matches(tag))
    }

    pub fn publish(&mut self, note: Note) -> Result<u64, Error> {
        self.admit(&note)?;
        for key in self.recipients(&note).map(|(key, _)| key).collect::<Vec<_>>() {
            self.offer(key, note);
        }
        Ok(self.record(Ok(note)))
    }

    pub fn publish_retained(&mut self, note: Note) -> Result<u64, Error> {
        self.stopped.map_or(Ok(()), Err)?;
        let capacity = self.limits.capacity(Pool::Retained);
        if self.retained.iter().filter(|it| it.tag != note.tag).count() == capacity {
            return Err(Error::Full { pool: Pool::Retained, capacity });
        }
        let sequence = self.publish(note)?;
        self.clear_retained(note.tag);
        self.retained.push(note);
        Ok(sequence)
    }

    pub fn clear_retained(&mut self, tag: &str) -> Option<Note> {
        self.retained.extract_if(.., |it| it.tag == tag).next()
    }

    pub fn publish_gap(&mut self, gap: Gap) -> Result<u64, Error> {
        self.stopped.map_or(Ok(()), Err)?;
        if gap == Gap::Lost(0) {
            return Ok(self.sequence);
        }
        self.sequence.checked_add(1).ok_or(Error::Exhausted)?;
        let listeners = self.listeners.iter_mut().flatten();
        listeners
            .filter(|it| it.is_listening() && backlog_of(it).is_some())
            .for_each(|it| it.miss(gap));
        Ok(self.record(Err(gap)))
    }

    pub fn reserve(&mut self, scope: usize, bytes: usize) -> Result<usize, Error> {
        self.check_weight(bytes)?;
        let listener = |bytes| Listener {
            scope,
            wants: Vec::new(),
            is_filtered: false,
            deadline: Instant::NEVER,
            kind: Kind::Reservation(bytes),
            ended: None,
        };
        // Nothing is evicted for one that has no slot, or is over its quota.
        Self { serial: 0, ..self.clone() }.join(listener(0))?;
        self.check_byte_quota(scope, bytes)?;
        self.make_room(bytes, false)?;
        self.join(listener(bytes))
    }

    fn record(&mut self, item: Result<Note, Gap>) -> u64 {
        self.sequence += 1;
        self.history.push_back(item);
        while [Pool::HistoryEvents, Pool::HistoryBytes]
            .iter()
            .any(|&pool| self.used(pool) > self.limits.capacity(pool))
        {
            self.history.pop_front();
        }
        self.sequence
    }

    fn check_weight(&self, size: usize) -> Result<(), Error> {
        let max = self.limits.capacity(Pool::EventBytes);
        if size > max { Err(Error::TooLarge { what: Quantity::Weight, size, max }) } else { Ok(()) }
    }

    fn admit(&mut self, note: &Note) -> Result<(), Error> {
        self.stopped.map_or(Ok(()), Err)?;
        let (size, max) = (note.tag.len(), self.limits.tag_len_max());
        if size > max {
            return Err(Error::TooLarge { what: Quantity::TagLen, size, max });
        }
        self.check_weight(note.weight)?;
        if self.sequence == u64::MAX {
            return Err(Error::Exhausted);
        }
        let is_full =
            |it: &Backlog| it.queued().count() >= it.events_max || it.bytes() >= it.bytes_max;
        if self.subscribers(note).any(|it| it.overflow == Overflow::Hold && is_full(it)) {
            return Err(Error::Held);
        }
        self.make_room(note.weight, true)
    }

    fn shortage(&self, weight: usize) -> Option<Pool> {
        let needs = [(Pool::Events, 1), (Pool::EventBytes, weight)];
        let is_short =
            |&(pool, need): &(Pool, usize)| need > self.limits.capacity(pool) - self.used(pool);
        needs.into_iter().find(is_short).map(|(pool, _)| pool)
    }

    fn make_room(&mut self, weight: usize, needs_entries: bool) -> Result<(), Error> {
        let mut emptied = Self { history: Default::default(), ..self.clone() };
        while let Some(key) = emptied.largest(Pool::Events) {
            emptied.evict(key);
        }
        if let Some(pool) = emptied.shortage(weight) {
            return Err(Error::Full { pool, capacity: self.limits.capacity(pool) });
        }
        while needs_entries
            && self.lacks_entries()
            && let Some(key) = self.largest(Pool::Events)
        {
            self.evict_unless_protected(key)?;
        }
        while let Some(pool) = self.shortage(weight) {
            if self.history.pop_front().is_none() {
                self.evict_unless_protected(self.largest(pool).unwrap())?;
            }
        }
        Ok(())
    }

    /// While any subscription is protected, an entry is kept free for each.
    fn lacks_entries(&self) -> bool {
        self.listeners.iter().flatten().any(|it| priority_of(it) == Priority::Protected)
            && self.used(Pool::QueueEntries) + self.used(Pool::Subscriptions)
                > self.limits.capacity(Pool::QueueEntries)
    }

    /// The backlog that is the next to lose an event, by bytes or by events.
    fn largest(&self, pool: Pool) -> Option<usize> {
        let ranks = self.listeners.iter().enumerate().filter_map(|(key, listener)| {
            let listener = listener.as_ref()?;
            let it = backlog_of(listener).filter(|it| it.overflow != Overflow::Hold)?;
            let size = if pool == Pool::EventBytes { it.bytes() } else { it.queued().count() };
            let goes_first = priority_of(listener) == Priority::Expendable;
            (size > 0).then_some((goes_first, size, usize::MAX - it.eviction_order, key))
        });
        ranks.max().map(|(.., key)| key)
    }

    fn evict_unless_protected(&mut self, key: usize) -> Result<(), Error> {
        if priority_of(self.listeners[key].as_ref().unwrap()) == Priority::Protected {
            return Err(Error::Held);
        }
        self.evict(key);
        Ok(())
    }

    fn evict(&mut self, key: usize) {
        let listener = self.listeners[key].as_mut().unwrap();
        listener.backlog().lose_oldest();
        if listener.backlog().overflow == Overflow::Close {
            while listener.backlog().lose_oldest() {}
            listener.ended.get_or_insert(Ended::Overflowed);
        }
    }

    fn offer(&mut self, key: usize, note: Note) {
        let scope = self.listeners[key].as_ref().unwrap().scope;
        let quota_left = self.byte_quota(scope).map_or(usize::MAX, |(left, _)| left);
        let listener = self.listeners[key].as_mut().unwrap();
        let backlog = match &mut listener.kind {
            Kind::Subscription(backlog) => backlog,
            _ if note.weight > quota_left => return listener.ended = Some(Ended::Overflowed),
            wait => return *wait = Kind::Wait(Some(note)),
        };
        let bytes_max = backlog.bytes_max.min(backlog.bytes().saturating_add(quota_left));
        let fits = |it: &Backlog| {
            it.overflow == Overflow::Hold
                || (it.queued().count() < it.events_max && it.bytes() + note.weight <= bytes_max)
        };
        if backlog.overflow == Overflow::KeepLatest && note.weight <= bytes_max {
            backlog.items.retain(|item| !item.is_ok_and(|older| older.tag == note.tag));
        }
        let drops_oldest = matches!(backlog.overflow, Overflow::DropOldest | Overflow::KeepLatest);
        while !fits(backlog) && drops_oldest && note.weight <= bytes_max {
            backlog.lose_oldest();
        }
        let mut is_queued = fits(backlog);
        if is_queued && self.used(Pool::QueueEntries) == self.limits.capacity(Pool::QueueEntries) {
            self.entry_shortages += 1;
            is_queued = self.largest(Pool::Events).map(|key| self.evict(key)).is_some();
        }
        let listener = self.listeners[key].as_mut().unwrap();
        match is_queued && listener.ended.is_none() {
            true => listener.backlog().items.push_back(Ok(note)),
            false => listener.miss(Gap::Lost(1)),
        }
    }
}

/// A priority ends with its subscription.
fn priority_of(listener: &Listener) -> Priority {
    backlog_of(listener)
        .filter(|_| listener.is_listening())
        .map_or(Priority::Normal, |it| it.priority)
}
