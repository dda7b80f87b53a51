//! The router as it is meant to behave: vectors and scans, with every effect at once.
//!
//! Scopes and listeners are never removed from their vectors, so an index is a key.

use std::collections::VecDeque;

use tagbus_core::{Ended, Error, Gap, Instant, Limits, Overflow, Pattern, Priority, Tagged};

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

    pub fn topic(topic: &'static str) -> Self {
        Self { pattern: Pattern::topic(topic).unwrap(), len: topic.len(), is_unanchored: false }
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
    pub byte_cap: Option<usize>,
    /// The earliest of its own and those around it.
    pub deadline: Instant,
    pub own_deadline: Instant,
    pub is_open: bool,
    pub is_draining: bool,
    pub is_detached: bool,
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
    Reservation(usize),
}

#[derive(Clone, Default)]
pub struct Backlog {
    /// Each loss and each published gap is an item of its own.
    pub items: VecDeque<Result<Note, Gap>>,
    pub events_max: usize,
    pub bytes_max: usize,
    pub overflow: Overflow,
    pub priority: Priority,
    pub eviction_order: usize,
    /// The unread part of history is `replay.0 + 1 ..= replay.1`.
    pub replay: (u64, u64),
    pub has_restarted: bool,
    pub starts_retained: bool,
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

    pub fn lose_oldest(&mut self) -> bool {
        let oldest = self.items.iter_mut().find(|item| item.is_ok());
        let has_lost = oldest.map(|item| *item = Err(Gap::Lost(1))).is_some();
        self.lost += u64::from(has_lost);
        has_lost
    }

    /// Takes all that is missing before the next event, as one gap.
    fn take_gap(&mut self) -> Option<Gap> {
        let gaps = std::iter::from_fn(|| self.items.pop_front_if(|item| item.is_err())?.err());
        gaps.reduce(|earlier, later| match (earlier, later) {
            (Gap::Lost(earlier), Gap::Lost(later)) => Gap::Lost(earlier + later),
            _ => [Gap::Restarted, Gap::Evicted]
                .into_iter()
                .find(|gap| [earlier, later].contains(gap))
                .unwrap_or(Gap::Uncounted),
        })
    }
}

impl Listener {
    pub fn backlog(&mut self) -> &mut Backlog {
        let Kind::Subscription(backlog) = &mut self.kind else { panic!("not a subscription") };
        backlog
    }

    pub fn is_listening(&self) -> bool {
        self.ended.is_none() && !matches!(self.kind, Kind::Wait(Some(_)) | Kind::Reservation(_))
    }

    pub fn miss(&mut self, gap: Gap) {
        self.backlog().items.push_back(Err(gap));
        self.backlog().lost += gap.count().unwrap_or(0);
        if self.backlog().overflow == Overflow::Close {
            self.ended.get_or_insert(Ended::Overflowed);
        }
    }

    pub fn matches(&self, note: &Note) -> bool {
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
    pub history: VecDeque<Result<Note, Gap>>,
    pub retained: Vec<Note>,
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

    /// Why a scope refuses anything new but a sender's.
    pub fn refusal(&self, scope: usize) -> Option<Ended> {
        self.scope_ended(scope).or(self.scopes[scope].is_draining.then_some(Ended::Drained))
    }

    pub fn is_within(&self, scope: usize, outer: usize) -> bool {
        scope == outer
            || self.scopes[scope].parent.is_some_and(|parent| self.is_within(parent, outer))
    }

    pub fn open_scope(&mut self, mut scope: Scope) -> Result<usize, Error> {
        self.stopped
            .or(scope.parent.and_then(|parent| self.refusal(parent)))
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
        let is_for_sending = matches!(listener.kind, Kind::Reservation(_));
        let refusal = if is_for_sending { Self::scope_ended } else { Self::refusal };
        refusal(self, listener.scope).map_or(Ok(()), Err)?;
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

    pub fn expire(&mut self) {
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
        self.retained.clear();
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

    /// One that holds publishers keeps its settings.
    pub fn change_backlog(
        &mut self,
        key: usize,
        change: impl FnOnce(&mut Backlog),
    ) -> Result<(), Error> {
        let listener = self.listeners[key].as_mut().ok_or(Ended::Closed)?;
        listener.ended.map_or(Ok(()), Err)?;
        if listener.backlog().overflow != Overflow::Hold {
            change(listener.backlog());
        }
        Ok(())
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
        assert!(
            !listener
                .matches(self.history.iter().flatten().find(|it| it.number == number).unwrap())
        );
    }

    pub fn recv(&mut self, key: usize) -> Option<Next> {
        let Some(listener) = &mut self.listeners[key] else { return Some(Err(Ended::Closed)) };
        let (evicted, (after, through)) =
            (self.sequence - self.history.len() as u64, listener.backlog().replay);
        if listener.backlog().starts_retained && after < through {
            if self.stopped.is_some() {
                listener.backlog().replay.0 = through;
                return Some(Ok(Err(Gap::Evicted)));
            }
            let is_next =
                |it: &&Note| after < it.number && it.number <= through && listener.matches(it);
            let next = self.retained.iter().find(is_next);
            listener.backlog().replay.0 = next.map_or(through, |note| note.number);
            return match next.copied() {
                Some(note) => Some(Ok(Ok(note))),
                None => self.recv(key),
            };
        }
        let has_restarted = std::mem::take(&mut listener.backlog().has_restarted);
        if has_restarted || after < evicted.min(through) {
            listener.backlog().replay.0 = evicted.min(through);
            return Some(Ok(Err(if has_restarted { Gap::Restarted } else { Gap::Evicted })));
        }
        let numbered =
            (1..=self.history.len() as u64).map(|place| evicted + place).zip(&self.history);
        let recorded = numbered
            .filter(|&(number, _)| after < number && number <= through)
            .find(|(_, item)| item.is_err() || item.is_ok_and(|note| listener.matches(&note)));
        listener.backlog().replay.0 = recorded.map_or(through, |(number, _)| number);
        if let Some((_, item)) = recorded {
            return Some(Ok(*item));
        }

        let backlog = listener.backlog();
        if let Some(gap) = backlog.take_gap() {
            return Some(Ok(Err(gap)));
        }
        let Some(item) = backlog.items.pop_front() else {
            return listener.ended.map(Err);
        };
        backlog.received += 1;
        Some(Ok(item))
    }

    pub fn peek(&mut self, key: usize, mut weight: usize) -> Vec<Note> {
        let Some(backlog) = self.listeners[key].as_mut().map(Listener::backlog) else {
            return Vec::new();
        };
        let is_in_history = backlog.has_restarted || backlog.replay.0 < backlog.replay.1;
        if is_in_history || backlog.overflow == Overflow::KeepLatest {
            return Vec::new();
        }
        let is_wanted = |note: &Note| {
            let left = weight.saturating_sub(note.weight);
            std::mem::replace(&mut weight, left) > 0
        };
        backlog.items.iter().map_while(|item| item.ok()).take_while(is_wanted).collect()
    }

    /// What was evicted since it was peeked at is not lost after all.
    pub fn consume(&mut self, key: usize, count: usize) {
        if let Some(backlog) = self.listeners[key].as_mut().map(Listener::backlog) {
            backlog.lost -= backlog.items.drain(..count).filter(Result::is_err).count() as u64;
            backlog.received += count as u64;
        }
    }
}
