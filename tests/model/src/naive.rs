//! The router as it is meant to behave: vectors and scans, with every effect at once.
//!
//! Scopes and listeners are never removed from their vectors, so an index is a key.

use std::collections::VecDeque;

use tagbus_core::{Ended, Error, Gap, Instant, Limits, Overflow, Pattern, Pool, Quantity, Tagged};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Note {
    pub tag: &'static str,
    /// The sequence number that it will get.
    pub number: u64,
    pub weight: usize,
}

impl Tagged for Note {
    fn tag(&self) -> &str {
        self.tag
    }

    fn weight(&self) -> usize {
        self.weight
    }
}

/// The one filter.
pub fn is_even(note: &Note) -> bool {
    note.number.is_multiple_of(2)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Want {
    pub pattern: Pattern<'static>,
    pub len: usize,
    pub is_unanchored: bool,
}

impl Want {
    pub fn glob(glob: &'static str) -> Self {
        // What a glob only needs to start with, end with or contain is stored without its stars.
        let core = glob.trim_matches('*');
        let len = if core.contains(['*', '?', '[']) { glob.len() } else { core.len() };
        Self { pattern: Pattern::glob(glob), len, is_unanchored: false }
    }
}

/// What a subscription's reader meets.
pub type Next = Result<Result<Note, Gap>, Ended>;

/// A quota, for the first six pools.
pub type Caps = [usize; 6];

#[derive(Clone)]
pub struct Scope {
    pub parent: Option<usize>,
    pub caps: Option<Caps>,
    pub deadline: Instant,
    pub is_open: bool,
}

#[derive(Clone)]
pub struct Listener {
    pub scope: usize,
    pub wants: Vec<Want>,
    pub is_filtered: bool,
    pub deadline: Instant,
    pub kind: Kind,
    pub ended: Option<Ended>,
}

#[derive(Clone)]
pub enum Kind {
    Timer,
    Wait(Option<Note>),
    Subscription(Backlog),
}

#[derive(Clone, Default)]
pub struct Backlog {
    /// `None` is an event that was lost.
    pub items: VecDeque<Option<Note>>,
    pub events_max: usize,
    pub bytes_max: usize,
    pub overflow: Overflow,
    pub eviction_order: usize,
    /// The unread part of history is `replay.0 + 1 ..= replay.1`.
    pub replay: (u64, u64),
    pub has_restarted: bool,
    pub received: u64,
    pub lost: u64,
}

impl Backlog {
    pub fn queued(&self) -> impl Iterator<Item = &Note> {
        self.items.iter().flatten()
    }

    pub fn bytes(&self) -> usize {
        self.queued().map(|note| note.weight).sum()
    }

    fn lose_oldest(&mut self) -> bool {
        let has_lost = self.items.iter_mut().find_map(Option::take).is_some();
        self.lost += u64::from(has_lost);
        has_lost
    }

    fn miss(&mut self) {
        self.items.push_back(None);
        self.lost += 1;
    }
}

impl Listener {
    pub fn backlog(&mut self) -> &mut Backlog {
        let Kind::Subscription(backlog) = &mut self.kind else { panic!("not a subscription") };
        backlog
    }

    pub fn is_listening(&self) -> bool {
        self.ended.is_none() && !matches!(self.kind, Kind::Wait(Some(_)))
    }

    fn matches(&self, note: &Note) -> bool {
        self.wants.iter().any(|want| want.pattern.matches(note.tag))
            && (!self.is_filtered || is_even(note))
    }
}

#[derive(Clone)]
pub struct Naive {
    pub limits: Limits,
    pub is_indexed: bool,
    pub now: Instant,
    pub serial: u64,
    pub sequence: u64,
    pub stopped: Option<Ended>,
    pub scopes: Vec<Scope>,
    pub listeners: Vec<Option<Listener>>,
    pub history: VecDeque<Note>,
    /// How often the queue entries have run out.
    pub entry_shortages: usize,
}

impl Naive {
    pub fn scope_ended(&self, scope: usize) -> Option<Ended> {
        let Scope { is_open, deadline, .. } = self.scopes[scope];
        self.stopped
            .or((!is_open).then_some(Ended::Closed))
            .or((deadline <= self.now).then_some(Ended::ScopeTimedOut))
    }

    pub fn is_within(&self, scope: usize, outer: usize) -> bool {
        scope == outer
            || self.scopes[scope].parent.is_some_and(|parent| self.is_within(parent, outer))
    }

    pub fn open_scope(&mut self, mut scope: Scope) -> Result<usize, Error> {
        self.stopped
            .or(scope.parent.and_then(|parent| self.scope_ended(parent)))
            .map_or(Ok(()), Err)?;
        scope.deadline = scope
            .deadline
            .min(scope.parent.map_or(Instant::NEVER, |parent| self.scopes[parent].deadline));
        self.if_it_fits(scope.parent, 1, |grown| grown.scopes.push(scope))?;
        Ok(self.scopes.len() - 1)
    }

    pub fn close_scope(&mut self, scope: usize) -> bool {
        let was_open = self.scopes[scope].is_open;
        for inner in 0..self.scopes.len() {
            if self.is_within(inner, scope) {
                self.scopes[inner].is_open = false;
                self.listeners
                    .iter_mut()
                    .for_each(|slot| _ = slot.take_if(|listener| listener.scope == inner));
            }
        }
        was_open
    }

    pub fn join(&mut self, listener: Listener) -> Result<usize, Error> {
        self.scope_ended(listener.scope).map_or(Ok(()), Err)?;
        self.if_it_fits(Some(listener.scope), 1, |grown| grown.listeners.push(Some(listener)))?;
        self.expire();
        Ok(self.listeners.len() - 1)
    }

    pub fn advance(&mut self, now: Instant) {
        if self.stopped.is_none() {
            self.now = self.now.max(now.min(Instant::from_ticks(u64::MAX - 1)));
            self.expire();
        }
    }

    fn expire(&mut self) {
        for listener in
            self.listeners.iter_mut().flatten().filter(|listener| listener.is_listening())
        {
            let scope_deadline = self.scopes[listener.scope].deadline;
            if listener.deadline.min(scope_deadline) <= self.now {
                listener.ended = Some(if scope_deadline <= listener.deadline {
                    Ended::ScopeTimedOut
                } else {
                    Ended::TimedOut
                });
            }
        }
    }

    pub fn set_deadline(&mut self, key: usize, deadline: Instant) -> bool {
        let listener = self.listeners[key].as_mut().filter(|listener| listener.is_listening());
        let is_moved = listener.map(|listener| listener.deadline = deadline).is_some();
        self.expire();
        is_moved
    }

    pub fn reset(&mut self, key: usize, deadline: Instant) -> Result<(), Ended> {
        let scope = self.listeners[key].as_ref().ok_or(Ended::Closed)?.scope;
        self.scope_ended(scope).map_or(Ok(()), Err)?;
        self.listeners[key].as_mut().unwrap().ended = None;
        self.set_deadline(key, deadline);
        Ok(())
    }

    pub fn shutdown(&mut self, reason: Ended) {
        let reason = *self.stopped.get_or_insert(reason);
        self.listeners
            .iter_mut()
            .flatten()
            .filter(|it| it.is_listening())
            .for_each(|it| it.ended = Some(reason));
        self.history.clear();
    }

    pub fn change_pattern(
        &mut self,
        key: usize,
        want: Want,
        is_wanted: bool,
    ) -> Result<bool, Error> {
        let listener = self.listeners[key].as_mut().ok_or(Ended::Closed)?;
        listener.ended.map_or(Ok(()), Err)?;
        let (scope, changes) = (listener.scope, listener.wants.contains(&want) != is_wanted);
        if !is_wanted {
            listener.wants.retain(|kept| *kept != want);
        } else if changes {
            self.if_it_fits(Some(scope), 0, |grown| {
                grown.listeners[key].as_mut().unwrap().wants.push(want)
            })?;
        }
        Ok(changes)
    }

    /// The subscriptions that would get `note`.
    pub fn subscribers(&self, note: &Note) -> impl Iterator<Item = (usize, &Backlog)> {
        self.listeners.iter().enumerate().filter_map(|(key, listener)| match listener {
            Some(it @ Listener { kind: Kind::Subscription(backlog), .. })
                if it.is_listening() && it.matches(note) =>
            {
                Some((key, backlog))
            }
            _ => None,
        })
    }

    pub fn publish(&mut self, note: Note) -> Result<u64, Error> {
        self.admit(&note)?;
        self.sequence += 1;
        for listener in
            self.listeners.iter_mut().flatten().filter(|it| it.is_listening() && it.matches(&note))
        {
            if let Kind::Wait(event) = &mut listener.kind {
                *event = Some(note);
            }
        }
        for key in self.subscribers(&note).map(|(key, _)| key).collect::<Vec<_>>() {
            self.offer(key, note);
        }
        self.history.push_back(note);
        while [Pool::HistoryEvents, Pool::HistoryBytes]
            .iter()
            .any(|&pool| self.used(pool) > self.limits.capacity(pool))
        {
            self.history.pop_front();
        }
        Ok(self.sequence)
    }

    fn admit(&mut self, note: &Note) -> Result<(), Error> {
        self.stopped.map_or(Ok(()), Err)?;
        let limits = self.limits;
        let sizes = [
            (Quantity::TagLen, note.tag.len(), limits.tag_len_max()),
            (Quantity::Weight, note.weight, limits.capacity(Pool::EventBytes)),
        ];
        if let Some(&(what, size, max)) = sizes.iter().find(|(_, size, max)| size > max) {
            return Err(Error::TooLarge { what, size, max });
        }
        if self.sequence == u64::MAX {
            return Err(Error::Exhausted);
        }
        let is_full =
            |it: &Backlog| it.queued().count() >= it.events_max || it.bytes() >= it.bytes_max;
        if self
            .subscribers(note)
            .any(|(_, backlog)| backlog.overflow == Overflow::Hold && is_full(backlog))
        {
            return Err(Error::Held);
        }

        let shortage = |naive: &Self| {
            let needs = [(Pool::Events, 1), (Pool::EventBytes, note.weight)];
            needs
                .into_iter()
                .find(|&(pool, need)| need > limits.capacity(pool) - naive.used(pool))
                .map(|(pool, _)| pool)
        };
        let mut evicted = self.clone();
        while let Some(pool) = shortage(&evicted) {
            if evicted.history.pop_front().is_none()
                && !evicted.evict(pool)
                && !evicted.evict(Pool::Events)
            {
                return Err(Error::Full { pool, capacity: limits.capacity(pool) });
            }
        }
        *self = evicted;
        Ok(())
    }

    /// Takes an event from the largest backlog, by bytes or by events.
    fn evict(&mut self, pool: Pool) -> bool {
        let size =
            |it: &Backlog| if pool == Pool::EventBytes { it.bytes() } else { it.queued().count() };
        let sizes = self.listeners.iter().enumerate().filter_map(|(key, listener)| match &listener
            .as_ref()?
            .kind
        {
            Kind::Subscription(it) if it.overflow != Overflow::Hold && size(it) > 0 => {
                Some((size(it), usize::MAX - it.eviction_order, key))
            }
            _ => None,
        });
        let Some((.., key)) = sizes.max() else { return false };
        let listener = self.listeners[key].as_mut().unwrap();
        listener.backlog().lose_oldest();
        if listener.backlog().overflow == Overflow::Close {
            while listener.backlog().lose_oldest() {}
            listener.ended.get_or_insert(Ended::Overflowed);
        }
        true
    }

    fn offer(&mut self, key: usize, note: Note) {
        let backlog = self.listeners[key].as_mut().unwrap().backlog();
        let fits = |it: &Backlog| {
            it.overflow == Overflow::Hold
                || (it.queued().count() < it.events_max && it.bytes() + note.weight <= it.bytes_max)
        };
        while !fits(backlog)
            && backlog.overflow == Overflow::DropOldest
            && note.weight <= backlog.bytes_max
        {
            backlog.lose_oldest();
        }
        let mut is_queued = fits(backlog);
        if is_queued && self.used(Pool::QueueEntries) == self.limits.capacity(Pool::QueueEntries) {
            self.entry_shortages += 1;
            is_queued = self.evict(Pool::QueueEntries);
        }
        let listener = self.listeners[key].as_mut().unwrap();
        if is_queued && listener.ended.is_none() {
            return listener.backlog().items.push_back(Some(note));
        }
        listener.backlog().miss();
        if listener.backlog().overflow == Overflow::Close {
            listener.ended = Some(Ended::Overflowed);
        }
    }

    /// `None` is a wait that is still pending.
    pub fn take(&mut self, key: usize) -> Option<Result<Note, Ended>> {
        let outcome = match &self.listeners[key] {
            None => Err(Ended::Closed),
            Some(Listener { kind: Kind::Wait(Some(note)), .. }) => Ok(*note),
            Some(listener) => Err(listener.ended?),
        };
        self.listeners[key] = None;
        Some(outcome)
    }

    pub fn fired(&self, key: usize) -> Option<Result<(), Ended>> {
        let reason =
            self.listeners[key].as_ref().map_or(Some(Ended::Closed), |listener| listener.ended)?;
        Some(if reason == Ended::TimedOut { Ok(()) } else { Err(reason) })
    }

    /// A read that is cut short has gone past the next event of history, which it must not want.
    #[cfg(test)]
    pub fn pass_over_one(&mut self, key: usize) {
        let listener = self.listeners[key].as_mut().unwrap();
        listener.backlog().replay.0 += 1;
        let number = listener.backlog().replay.0;
        assert!(!listener.matches(self.history.iter().find(|it| it.number == number).unwrap()));
    }

    pub fn recv(&mut self, key: usize) -> Option<Next> {
        let Some(listener) = &mut self.listeners[key] else { return Some(Err(Ended::Closed)) };
        let (evicted, (after, through)) =
            (self.sequence - self.history.len() as u64, listener.backlog().replay);
        let has_restarted = std::mem::take(&mut listener.backlog().has_restarted);
        if has_restarted || after < evicted.min(through) {
            listener.backlog().replay.0 = evicted.min(through);
            return Some(Ok(Err(if has_restarted { Gap::Restarted } else { Gap::Evicted })));
        }
        let retained = self
            .history
            .iter()
            .find(|it| after < it.number && it.number <= through && listener.matches(it));
        listener.backlog().replay.0 = retained.map_or(through, |note| note.number);
        if let Some(note) = retained {
            return Some(Ok(Ok(*note)));
        }

        let backlog = listener.backlog();
        let lost = backlog.items.iter().take_while(|item| item.is_none()).count();
        if lost > 0 {
            backlog.items.drain(..lost);
            return Some(Ok(Err(Gap::Lost(lost as u64))));
        }
        let Some(note) = backlog.items.pop_front().flatten() else {
            return listener.ended.map(Err);
        };
        backlog.received += 1;
        Some(Ok(Ok(note)))
    }
}
