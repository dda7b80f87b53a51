//! Gives both routers the same operations, and compares all that they say.
//!
//! The real one takes only a few steps after each, so most operations meet work that is paused
//! halfway. It is audited after every step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Wake, Waker};

use tagbus_core::raw::{
    Deferred, OccupantCursor, Received, Router, Storage, SubscriptionKey, TimerKey, WaitKey,
};
use tagbus_core::{
    Delivery, Ended, Error, Filter, Instant, OccupantKind, Overflow, Pool, Quantity, ScopeId,
};

use crate::choices::Choices;
use crate::naive::{Backlog, Kind, Listener, Naive, Next, Note, Scope, is_even};
use crate::operation::{Operation, Role};
use crate::pools::backlog_of;

#[derive(Clone, Copy)]
enum Key {
    Wait(WaitKey),
    Subscription(SubscriptionKey),
    Timer(TimerKey),
    Reservation(WaitKey),
}

/// Calls a method that takes any kind of key.
macro_rules! with_key {
    ($key:expr, |$name:ident| $call:expr) => {
        match $key {
            Key::Wait($name) | Key::Reservation($name) => $call,
            Key::Subscription($name) => $call,
            Key::Timer($name) => $call,
        }
    };
}

#[derive(Default)]
pub struct Woken(pub AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct Driver<S: Storage> {
    pub real: Router<Note, S>,
    pub naive: Naive,
    /// By the naive router's indices. Stale ones stay, and are used.
    scopes: Vec<ScopeId>,
    keys: Vec<Key>,
    /// The listeners whose last read found nothing, and left a waker.
    parked: BTreeMap<usize, Arc<Woken>>,
    /// Subscriptions whose losses the real router may not have reached yet. Reading one of them
    /// early would spare it a loss, which is the one thing that a pause may change.
    losing: BTreeSet<usize>,
}

impl<S: Storage> Driver<S> {
    pub fn new(real: Router<Note, S>, is_indexed: bool) -> Self {
        let naive = Naive {
            limits: *real.limits(),
            is_indexed,
            now: Instant::ZERO,
            serial: 0,
            sequence: 0,
            stopped: None,
            scopes: Vec::new(),
            listeners: Vec::new(),
            history: Default::default(),
            retained: Vec::new(),
            entry_shortages: 0,
        };
        let (scopes, keys, parked, losing) = Default::default();
        Self { real, naive, scopes, keys, parked, losing }
    }

    pub fn run(mut self, mut choices: Choices<'_>) {
        [self.naive.serial, self.naive.sequence] =
            [(); 2].map(|()| if choices.one_in(16) { u64::MAX - 30 } else { 0 });
        self.real.start_counting_at(self.naive.serial, self.naive.sequence);
        let pace = choices.among(&[1, 2, 4, 12, 256]);
        while !choices.is_finished() {
            self.apply(choices.operation(&self.naive));
            if (0..choices.below(pace)).any(|_| !self.step()) {
                self.compare_at_rest();
            }
        }
        self.finish();
    }

    pub fn apply(&mut self, operation: Operation) {
        use Operation::{Advance, Cancel, CloseScope, Publish, Read};
        // A bus's call does not return before its sweep is over. Until then, other calls may or may not
        // find that a scope has changed.
        let asks_about_scopes =
            !matches!(operation, Advance(_) | Cancel(_) | CloseScope(_) | Publish { .. } | Read(_));
        if asks_about_scopes && self.real.model_is_sweeping() {
            self.settle();
        }
        match operation {
            Operation::OpenScope { parent, quota: (quota, caps), byte_cap, deadline } => {
                let byte_cap = caps.and(byte_cap);
                let quota = byte_cap.map_or(quota, |bytes| quota.event_bytes(bytes));
                let outer = parent.map(|parent| self.scopes[parent]);
                let real =
                    self.patiently(|real| real.open_scope(outer, "s".into(), quota, deadline));
                let scope = Scope {
                    parent,
                    caps,
                    byte_cap,
                    deadline,
                    own_deadline: deadline,
                    is_open: true,
                    is_draining: false,
                    is_detached: false,
                };
                assert_eq!(real.err(), self.naive.open_scope(scope).err());
                self.scopes.extend(real);
            }
            Operation::CloseScope(scope) => {
                assert_eq!(
                    self.real.close_scope(self.scopes[scope]),
                    self.naive.close_scope(scope)
                );
                // A detached scope goes only when those inside it have been torn down.
                if self.naive.scopes.iter().any(|it| it.is_open && it.is_detached) {
                    self.settle();
                }
            }
            Operation::SetScopeDeadline(scope, deadline) | Operation::Drain(scope, deadline) => {
                let (id, drains) = (self.scopes[scope], matches!(operation, Operation::Drain(..)));
                let real = self.patiently(|real| real.model_change_scope(id, deadline, drains));
                if real != Err(Error::Full { pool: Pool::Quotas, capacity: 0 }) {
                    assert_eq!(real, self.naive.change_scope(scope, deadline, drains));
                }
            }
            Operation::Detach(scope) => {
                self.settle();
                self.real.model_detach(self.scopes[scope]);
                self.naive.scopes[scope].is_detached = true;
            }
            Operation::ClearRetained(tag) => {
                let real = self.real.model_clear_retained(tag).map(note_of);
                assert_eq!(real, self.naive.clear_retained(tag));
            }
            Operation::ShutDown(reason) => {
                self.real.shutdown(reason);
                self.naive.shutdown(reason);
            }
            Operation::Advance(time) => {
                self.real.advance(time);
                self.naive.advance(time);
            }
            Operation::Listen { scope, role, wants, is_filtered, deadline } => {
                let kind = Kind::Timer;
                self.listen(
                    role,
                    Listener { scope, wants, is_filtered, deadline, kind, ended: None },
                );
            }
            Operation::Cancel(key) => {
                let is_found = match self.keys[key] {
                    Key::Reservation(key) => self.real.model_give_back(key),
                    other => with_key!(other, |key| self.real.cancel(key).is_ok()),
                };
                assert_eq!(is_found, self.naive.listeners[key].take().is_some());
                self.parked.remove(&key);
            }
            Operation::Reset(key, deadline) if let Key::Timer(timer) = self.keys[key] => {
                assert_eq!(self.real.reset(timer, deadline), self.naive.reset(key, deadline));
            }
            Operation::SetDeadline(key, deadline) | Operation::Reset(key, deadline) => {
                let any = self.keys[key];
                let real =
                    self.patiently(|real| with_key!(any, |key| real.set_deadline(key, deadline)));
                assert_eq!(real, Ok(self.naive.set_deadline(key, deadline)));
            }
            Operation::AddPattern(key, want) if let Key::Subscription(reader) = self.keys[key] => {
                let real = self.patiently(|real| real.add_pattern(reader, want.pattern));
                assert_eq!(real, self.naive.change_pattern(key, want, true));
            }
            Operation::RemovePattern(key, want)
                if let Key::Subscription(reader) = self.keys[key] =>
            {
                let real = self.patiently(|real| real.remove_pattern(reader, want.pattern));
                assert_eq!(real, self.naive.change_pattern(key, want, false));
            }
            Operation::SetPriority(key, priority)
                if let (Key::Subscription(reader), true) =
                    (self.keys[key], self.has_pressure()) =>
            {
                // It would apply to events that are on their way.
                self.settle();
                let real = self.real.model_set_priority(reader, priority);
                assert_eq!(real, self.naive.change_backlog(key, |it| it.priority = priority));
            }
            Operation::SetBytes(key, bytes)
                if let (Key::Subscription(reader), true) =
                    (self.keys[key], self.has_pressure()) =>
            {
                self.settle();
                let expected = self.naive.change_backlog(key, |it| it.bytes_max = bytes);
                assert_eq!(self.real.model_set_bytes(reader, bytes), expected);
            }
            Operation::Peek(key, weight, meanwhile, count)
                if let Key::Subscription(reader) = self.keys[key] =>
            {
                self.settle();
                let peeked =
                    Vec::from_iter(self.real.model_peek(reader, weight).into_iter().map(note_of));
                assert_eq!(peeked, self.naive.peek(key, weight));
                if let Some((tag, weight)) = meanwhile {
                    self.apply(Operation::Publish { tag, weight });
                    self.settle();
                }
                self.real.model_consume(reader, count.min(peeked.len()));
                self.naive.consume(key, count.min(peeked.len()));
            }
            Operation::Reserve { scope, bytes }
                if self.has_pressure() || cfg!(feature = "heap") =>
            {
                self.settle_if_it_matters(bytes);
                let id = self.scopes[scope];
                let real = self.patiently(|real| real.model_reserve(id, bytes));
                assert_eq!(real.err(), self.naive.reserve(scope, bytes).err());
                self.keys.extend(real.map(Key::Reservation));
            }
            Operation::AddPattern(..)
            | Operation::RemovePattern(..)
            | Operation::SetPriority(..)
            | Operation::SetBytes(..)
            | Operation::Peek(..)
            | Operation::Reserve { .. } => {}
            Operation::PublishGap(gap) => {
                let real = self.patiently(|real| real.model_publish_gap(gap));
                assert_eq!(real.map(|position| position.sequence), self.naive.publish_gap(gap));
                self.losing.extend(0..self.keys.len());
            }
            Operation::WouldHear(tag) => {
                let real = self.patiently(|real| real.model_would_hear(tag));
                assert_eq!(real, Ok(self.naive.would_hear(tag)));
            }
            Operation::Read(key) => self.read(key),
            Operation::Publish { tag, weight } | Operation::Retain { tag, weight } => {
                let note = Note { tag, weight, number: self.naive.sequence.wrapping_add(1) };
                self.publish(note, matches!(operation, Operation::Retain { .. }));
            }
        }
        self.naive.free_abandoned();
        self.real.audit();
    }

    fn listen(&mut self, role: Role, mut listener: Listener) {
        let (scope, deadline) = (self.scopes[listener.scope], listener.deadline);
        let filter = listener.is_filtered.then_some(Filter::from_fn(is_even));
        let patterns: Vec<_> = listener.wants.iter().map(|want| want.pattern).collect();
        let real = match role {
            Role::Timer => {
                (listener.wants, listener.is_filtered) = (Vec::new(), false);
                self.patiently(|real| real.timer(scope, deadline)).map(Key::Timer)
            }
            Role::Wait => {
                listener.kind = Kind::Wait(None);
                self.patiently(|real| real.wait(scope, &patterns[..], filter.as_ref(), deadline))
                    .map(Key::Wait)
            }
            Role::Subscription(bounds) => {
                let (queue, mut backlog) = bounds.queues(&self.naive);
                let key = self.patiently(|real| {
                    real.subscribe(scope, &patterns[..], filter.as_ref(), queue, deadline)
                });
                if key == Err(Error::Full { pool: Pool::Retained, capacity: 0 })
                    || bounds.overflow == Overflow::Hold
                        && self.is_refused_outright(&backlog, key.err())
                {
                    return;
                }
                if bounds.overflow == Overflow::Hold
                    && self.naive.scope_ended(listener.scope).is_none()
                {
                    if let (Some((left, _)), usize::MAX) =
                        (self.naive.byte_quota(listener.scope), bounds.bytes)
                    {
                        backlog.bytes_max = left.max(1);
                    }
                    if let Err(error) =
                        self.naive.check_byte_quota(listener.scope, backlog.bytes_max)
                    {
                        return assert_eq!(key.err(), Some(error));
                    }
                }
                backlog.eviction_order =
                    key.ok().and_then(|key| self.real.eviction_order(key)).unwrap_or(0);
                listener.kind = Kind::Subscription(backlog);
                key.map(Key::Subscription)
            }
        };
        assert_eq!(real.err(), self.naive.join(listener).err());
        self.keys.extend(real);
    }

    /// A holding queue that could never fit is refused before its scope is looked at.
    fn is_refused_outright(&self, backlog: &Backlog, error: Option<Error>) -> bool {
        let capacity = |pool| self.naive.limits.capacity(pool);
        if capacity(Pool::HoldingPatterns) == 0
            && error == Some(Error::Full { pool: Pool::HoldingPatterns, capacity: 0 })
        {
            return true;
        }
        let (size, max) = (backlog.events_max, capacity(Pool::QueueEntries));
        assert_eq!(
            size > max,
            error == Some(Error::TooLarge { what: Quantity::HoldingBound, size, max })
        );
        size > max
    }

    fn publish(&mut self, note: Note, is_retained: bool) {
        let mut after = self.naive.clone();
        let expected = if is_retained { after.publish_retained(note) } else { after.publish(note) };
        let runs_out_of_entries = after.entry_shortages > self.naive.entry_shortages;
        // Who then loses depends on the order of delivery among subscribers, which is not promised.
        if self.naive.subscribers(&note).count() > 1 && self.may_run_out_of_entries(&note) {
            return;
        }
        let metered =
            self.naive.recipients(&note).filter_map(|(_, it)| self.naive.byte_quota(it.scope));
        let metered = Vec::from_iter(metered);
        if metered.len() > 1
            && (metered.iter().any(|&(left, _)| left < metered.len() * note.weight)
                || runs_out_of_entries)
        {
            return;
        }
        let must_settle = self.settle_if_it_matters(note.weight);
        // A bus tries that first, and a loop that drives the router itself never does.
        let is_direct = !note.number.is_multiple_of(3);
        let real = if is_direct && !is_retained && self.real.model_publish_directly(note) {
            Ok(self.real.position())
        } else {
            self.patiently(|real| {
                // An earlier attempt may have discarded a backlog, to keep entries free.
                while must_settle && real.step(&mut Deferred::new()) {}
                if is_retained {
                    return real.model_publish_retained(note, is_direct);
                }
                real.publish(note, &mut Deferred::new()).map_err(|refused| refused.error)
            })
        };
        assert_eq!(real.map(|position| position.sequence), expected);

        let lost = |naive: &Naive, key: usize| {
            naive.listeners[key].as_ref().and_then(backlog_of).map(|backlog| backlog.lost)
        };
        self.losing.extend(
            (0..self.keys.len()).filter(|&key| lost(&after, key) != lost(&self.naive, key)),
        );
        let replaces =
            |it: &Listener| backlog_of(it).is_some_and(|it| it.overflow == Overflow::KeepLatest);
        self.losing.extend(self.naive.recipients(&note).filter(|it| replaces(it.1)).map(|it| it.0));
        self.naive = after;
        // A quota is spent as the event is delivered.
        if runs_out_of_entries || !metered.is_empty() {
            self.settle();
        }
    }

    fn has_pressure(&self) -> bool {
        self.naive.limits.capacity(Pool::HoldingPatterns) > 0
    }

    /// The real router does not wait for a teardown before it evicts history. Returns whether it
    /// matters.
    fn settle_if_it_matters(&mut self, weight: usize) -> bool {
        let is_short =
            [(Pool::Events, 1), (Pool::EventBytes, weight)].into_iter().any(|(pool, need)| {
                let gauge = self.real.gauge(pool);
                gauge.used + need > gauge.capacity
            });
        let matters = is_short && !self.naive.history.is_empty();
        if matters {
            self.settle();
        }
        matters
    }

    fn may_run_out_of_entries(&self, note: &Note) -> bool {
        self.naive.used(Pool::QueueEntries) + self.naive.subscribers(note).count()
            > self.naive.limits.capacity(Pool::QueueEntries)
    }

    fn read(&mut self, key: usize) {
        self.parked.remove(&key);
        // A bus has shorter ways to read than a loop that drives the router itself.
        let is_raw = self.naive.sequence.is_multiple_of(3);
        match self.keys[key] {
            Key::Wait(wait) => {
                let take = if is_raw { Router::take } else { Router::model_take };
                let real = self.eventually(key, |real| take(real, wait).map_ok(note_of));
                assert_eq!(real, self.naive.take(key));
            }
            Key::Reservation(_) => {}
            Key::Timer(timer) => {
                assert_eq!(self.eventually(key, |real| real.fired(timer)), self.naive.fired(key));
            }
            Key::Subscription(reader) => {
                if self.losing.contains(&key) {
                    self.settle();
                }
                if self.naive.sequence % 3 == 1 {
                    for delivery in self.real.model_recv_queued(reader, 2) {
                        assert_eq!(Some(Ok(Ok(note_of(delivery)))), self.naive.recv(key));
                    }
                }
                let recv = if is_raw { Router::recv } else { Router::model_recv };
                let real = self.eventually(key, |real| {
                    std::iter::repeat_with(|| recv(real, reader)).find_map(next_of).unwrap()
                });
                assert_eq!(real, self.naive.recv(key));
            }
        }
    }

    /// Has a subscription look at one event of history, given a budget of 1. Returns false if
    /// it has come to the end of what it can read.
    #[cfg(test)]
    pub fn replay_one(&mut self, key: usize) -> bool {
        let Key::Subscription(reader) = self.keys[key] else { panic!("not a subscription") };
        match next_of(self.real.recv(reader)) {
            None => self.naive.pass_over_one(key),
            Some(Poll::Ready(next)) => assert_eq!(Some(next), self.naive.recv(key)),
            Some(Poll::Pending) => return false,
        }
        true
    }

    /// Checks all that can be compared once the real router has no work left.
    pub fn compare_at_rest(&mut self) {
        self.compare_usage();
        for (&key, woken) in &self.parked {
            let has_news = self.naive.listeners[key].as_ref().is_none_or(|listener| {
                !listener.is_listening()
                    || backlog_of(listener).is_some_and(|it| !it.items.is_empty())
            });
            assert!(!has_news || woken.0.load(Relaxed), "listener {key} was not woken");
        }
    }

    fn compare_usage(&mut self) {
        for &pool in Pool::ALL {
            let gauge = self.real.gauge(pool);
            assert_eq!(gauge.used, self.naive.used(pool), "{pool}");
            assert!(gauge.used <= gauge.peak && gauge.peak <= gauge.capacity, "{pool}: {gauge:?}");
        }
        let (mut cursor, mut held) = (OccupantCursor::default(), [0; 6]);
        while !cursor.is_finished() {
            let Some(holding) = self.real.next_occupant(&mut cursor) else { continue };
            held[match holding.kind {
                OccupantKind::Scope => 0,
                OccupantKind::Wait { .. } => 1,
                OccupantKind::Subscription(_) => 2,
                _ => 3,
            }] += 1;
            (held[4], held[5]) = (held[4] + holding.patterns, held[5] + holding.pattern_bytes);
        }
        assert!(
            held.into_iter().eq(Pool::ALL[..6].iter().map(|&pool| self.naive.used(pool))),
            "{held:?}"
        );

        let mut earliest = Instant::NEVER;
        for (key, listener) in self.keys.iter().zip(&self.naive.listeners) {
            if let Some(listener) = listener.as_ref().filter(|listener| listener.is_listening()) {
                earliest =
                    earliest.min(listener.deadline).min(self.naive.scopes[listener.scope].deadline);
            }
            if let Key::Subscription(reader) = *key {
                let stats = self.real.queue_stats(reader);
                assert!(
                    stats.is_none_or(|it| it.matched == it.received + it.lost + it.queued as u64)
                );
                let real = stats.map(|it| (it.received, it.lost, it.queued, it.queued_bytes));
                assert_eq!(
                    real,
                    listener.as_ref().and_then(backlog_of).map(|it| (
                        it.received,
                        it.lost,
                        it.queued().count(),
                        it.bytes()
                    ))
                );
            }
        }
        let next = self.real.next_deadline();
        assert!(
            self.naive.now < next
                && next <= earliest
                && (next == Instant::NEVER) == (earliest == Instant::NEVER),
            "{next:?} for {earliest:?} at {:?}",
            self.naive.now
        );
    }

    /// Reads what is left, closes everything, and expects every pool back at zero.
    pub fn finish(mut self) {
        for key in 0..self.keys.len() {
            let backlog = self.naive.listeners[key].as_ref().and_then(backlog_of);
            (0..backlog.map_or(1, |backlog| backlog.items.len() + 3)).for_each(|_| self.read(key));
        }
        self.real.shutdown(Ended::Shutdown);
        self.scopes.iter().for_each(|&scope| _ = self.real.close_scope(scope));
        self.settle();
        assert!(Pool::ALL.iter().all(|&pool| self.real.gauge(pool).used == 0));
    }

    pub fn step(&mut self) -> bool {
        let has_more = self.real.step(&mut Deferred::new());
        assert_eq!(has_more, self.real.has_work());
        self.real.audit();
        if !has_more {
            self.losing.clear();
        }
        has_more
    }

    pub fn settle(&mut self) {
        assert!((0..100_000).any(|_| !self.step()), "the work never ends");
    }

    fn patiently<T>(
        &mut self,
        mut call: impl FnMut(&mut Router<Note, S>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        for _ in 0..100_000 {
            match call(&mut self.real) {
                Err(Error::Busy) => _ = self.step(),
                result => return result,
            }
        }
        panic!("it stays busy");
    }

    /// What `look` finds at the earliest, or `None` if it finds nothing once the work is done.
    /// The listener is then left with a waker.
    fn eventually<T>(
        &mut self,
        key: usize,
        mut look: impl FnMut(&mut Router<Note, S>) -> Poll<T>,
    ) -> Option<T> {
        loop {
            match look(&mut self.real) {
                Poll::Ready(found) => return Some(found),
                Poll::Pending if self.real.has_work() => _ = self.step(),
                Poll::Pending => break,
            }
        }
        let waker = Waker::from(self.parked.entry(key).or_default().clone());
        with_key!(self.keys[key], |key| self.real.set_waker(key, &waker));
        None
    }
}

fn note_of(delivery: Delivery<Note>) -> Note {
    assert_eq!(delivery.position.sequence, delivery.number);
    delivery.event
}

/// In the naive router's terms, unless the real one is busy.
fn next_of(received: Received<Note>) -> Option<Poll<Next>> {
    Some(match received {
        Received::Event(delivery) => Poll::Ready(Ok(Ok(note_of(delivery)))),
        Received::Gap(gap) => Poll::Ready(Ok(Err(gap))),
        Received::Ended(reason) => Poll::Ready(Err(reason)),
        Received::Empty => Poll::Pending,
        _ => return None,
    })
}
