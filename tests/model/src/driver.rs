//! Gives both routers the same operations, and compares all that they say.
//!
//! The real one takes only a few steps after each, so most operations meet work that is paused
//! halfway. It is audited after every step.

use std::collections::BTreeSet;
use std::task::Poll;

use tagbus_core::{
    Deferred, Delivery, Ended, Error, Filter, HoldingKind, Instant, Overflow, Pool, Position,
    Quantity, Queue, Received, Router, ScopeId, Storage, SubscriptionKey, TimerKey, UsageCursor,
    WaitKey,
};

use crate::choices::Choices;
use crate::naive::{Backlog, Kind, Listener, Naive, Note, Scope, is_even};
use crate::pools::{CHUNK_LEN, backlog_of};

#[derive(Clone, Copy)]
enum Key {
    Wait(WaitKey),
    Subscription(SubscriptionKey),
    Timer(TimerKey),
}

/// Calls a method that takes any kind of key.
macro_rules! with_key {
    ($key:expr, |$name:ident| $call:expr) => {
        match $key {
            Key::Wait($name) => $call,
            Key::Subscription($name) => $call,
            Key::Timer($name) => $call,
        }
    };
}

pub struct Driver<'a, S: Storage> {
    real: Router<Note, S>,
    naive: Naive,
    choices: Choices<'a>,
    /// By the naive router's indices. Stale ones stay, and are used.
    scopes: Vec<ScopeId>,
    keys: Vec<Key>,
    /// Subscriptions whose losses the real router may not have reached yet. Reading one of them
    /// early would spare it a loss, which is the one thing that a pause may change.
    losing: BTreeSet<usize>,
}

impl<'a, S: Storage> Driver<'a, S> {
    pub fn run(mut real: Router<Note, S>, is_indexed: bool, mut choices: Choices<'a>) {
        let [serial, sequence] =
            [(); 2].map(|()| if choices.one_in(16) { u64::MAX - 30 } else { 0 });
        real.start_counting_at(serial, sequence);
        let naive = Naive {
            limits: *real.limits(),
            is_indexed,
            now: Instant::ZERO,
            serial,
            sequence,
            stopped: None,
            scopes: Vec::new(),
            listeners: Vec::new(),
            history: Default::default(),
            entry_shortages: 0,
        };
        let mut driver = Self {
            real,
            naive,
            choices,
            scopes: Vec::new(),
            keys: Vec::new(),
            losing: BTreeSet::new(),
        };
        let pace = driver.choices.among(&[1, 2, 4, 12, 256]);
        while !driver.choices.is_finished() {
            driver.operate();
            driver.real.audit();
            for _ in 0..driver.choices.below(pace) {
                if !driver.step() {
                    driver.compare_usage();
                    break;
                }
            }
        }
        driver.finish();
    }

    fn operate(&mut self) {
        let (now, key) = (self.naive.now, self.choices.recent(self.keys.len()));
        let scope = self.choices.recent(self.scopes.len());
        let is_open = |scope: usize| self.naive.scope_ended(scope).is_none();
        match (
            self.choices.below(32),
            scope.filter(|&scope| is_open(scope) || self.choices.one_in(8)),
            key,
        ) {
            (0, parent, _) | (_, parent @ None, _) => self.open_scope(parent),
            (1, Some(scope), _) => {
                assert_eq!(self.real.close_scope(self.scopes[scope]), self.naive.close_scope(scope))
            }
            (2, ..) if self.choices.one_in(16) => {
                let reason = self.choices.among(&[Ended::Shutdown, Ended::DriverGone]);
                self.real.shut_down(reason);
                self.naive.shut_down(reason);
            }
            (2..=4, ..) => {
                let time = self.choices.time(now);
                self.real.advance(time);
                self.naive.advance(time);
            }
            (5..=10, Some(scope), _) => self.listen(scope),
            (11..=12, _, Some(key)) => {
                let is_found = with_key!(self.keys[key], |key| self.real.cancel(key).is_ok());
                assert_eq!(is_found, self.naive.listeners[key].take().is_some());
            }
            (13..=15, _, Some(key)) => self.change(key),
            (16..=22, _, Some(key)) => self.read(key),
            _ => self.publish(),
        }
    }

    fn open_scope(&mut self, parent: Option<usize>) {
        let parent = parent
            .or_else(|| self.choices.recent(self.scopes.len()).filter(|_| self.choices.one_in(4)));
        let (quota, caps) = self.choices.quota(CHUNK_LEN);
        let deadline = if self.choices.one_in(3) {
            self.choices.deadline(self.naive.now)
        } else {
            Instant::NEVER
        };
        let parent_id = parent.map(|parent| self.scopes[parent]);
        let real =
            self.patiently(|real| real.open_scope(parent_id, "scope".into(), quota, deadline));
        assert_eq!(
            real.err(),
            self.naive.open_scope(Scope { parent, caps, deadline, is_open: true }).err()
        );
        self.scopes.extend(real);
    }

    fn listen(&mut self, scope: usize) {
        let (id, deadline) = (self.scopes[scope], self.choices.deadline(self.naive.now));
        let (mut wants, mut filter) =
            (self.choices.wants(), self.choices.one_in(4).then_some(Filter::from_fn(is_even)));
        let patterns: Vec<_> = wants.iter().map(|want| want.pattern).collect();
        let (real, kind) = match self.choices.below(5) {
            0 => {
                (wants, filter) = (Vec::new(), None);
                (self.patiently(|real| real.timer(id, deadline)).map(Key::Timer), Kind::Timer)
            }
            1 | 2 => (
                self.patiently(|real| real.wait(id, &patterns[..], filter.as_ref(), deadline))
                    .map(Key::Wait),
                Kind::Wait(None),
            ),
            _ => {
                let (queue, mut backlog) = self.queue();
                let key = self.patiently(|real| {
                    real.subscribe(id, &patterns[..], filter.as_ref(), queue, deadline)
                });
                if backlog.overflow == Overflow::Hold
                    && self.is_refused_outright(&backlog, key.err())
                {
                    return;
                }
                backlog.eviction_order =
                    key.ok().and_then(|key| self.real.eviction_order(key)).unwrap_or(0);
                (key.map(Key::Subscription), Kind::Subscription(backlog))
            }
        };
        let listener =
            Listener { scope, wants, is_filtered: filter.is_some(), deadline, kind, ended: None };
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

    fn queue(&mut self) -> (Queue, Backlog) {
        let (events_max, bytes_max) =
            (self.choices.among(&[1, 2, 3, 9]), self.choices.among(&[999, 999, 3, 10]));
        let (overflow, newest) = (self.choices.overflow(), self.naive.sequence);
        let queue = Queue::new(events_max).bytes(bytes_max).overflow(overflow);
        let seen = newest.saturating_add(1).saturating_sub(self.choices.below(8) as u64);
        let (queue, after, has_restarted) = match self.choices.below(8) {
            0 => (queue.with_history(), 0, false),
            1 => (queue.after(Position { epoch: 7, sequence: seen }), 0, true),
            2 | 3 => (
                queue.after(Position { epoch: 0, sequence: seen }),
                if seen > newest { 0 } else { seen },
                seen > newest,
            ),
            _ => (queue, newest, false),
        };
        (
            queue,
            Backlog {
                events_max,
                bytes_max,
                overflow,
                replay: (after, newest),
                has_restarted,
                ..Backlog::default()
            },
        )
    }

    fn change(&mut self, key: usize) {
        let (deadline, want) = (self.choices.deadline(self.naive.now), self.choices.want());
        match (self.keys[key], self.choices.below(3)) {
            (Key::Timer(timer), 1..) => {
                assert_eq!(self.real.reset(timer, deadline), self.naive.reset(key, deadline))
            }
            (Key::Subscription(reader), 1) => {
                assert_eq!(
                    self.patiently(|real| real.add_pattern(reader, want.pattern)),
                    self.naive.change_pattern(key, want, true)
                );
            }
            (Key::Subscription(reader), 2) => {
                let has = self.naive.listeners[key]
                    .as_ref()
                    .and_then(|listener| listener.wants.first().copied());
                let want = has.filter(|_| self.choices.one_in(2)).unwrap_or(want);
                assert_eq!(
                    self.patiently(|real| real.remove_pattern(reader, want.pattern)),
                    self.naive.change_pattern(key, want, false)
                );
            }
            (any, _) => {
                let real =
                    self.patiently(|real| with_key!(any, |key| real.set_deadline(key, deadline)));
                assert_eq!(real, Ok(self.naive.set_deadline(key, deadline)));
            }
        }
    }

    fn publish(&mut self) {
        let note = self.choices.note(self.naive.sequence.wrapping_add(1));
        let mut after = self.naive.clone();
        let expected = after.publish(note);
        let runs_out_of_entries = after.entry_shortages > self.naive.entry_shortages;
        // Who then loses depends on the order of delivery among subscribers, which is not promised.
        if self.naive.subscribers(&note).count() > 1 && self.may_run_out_of_entries(&note) {
            return;
        }
        let real = self.patiently(|real| {
            real.publish(note, &mut Deferred::new()).map_err(|refused| refused.error)
        });
        assert_eq!(real.map(|position| position.sequence), expected);

        let lost = |naive: &Naive, key: usize| {
            naive.listeners[key].as_ref().and_then(backlog_of).map(|backlog| backlog.lost)
        };
        self.losing.extend(
            (0..self.keys.len()).filter(|&key| lost(&after, key) != lost(&self.naive, key)),
        );
        self.naive = after;
        if runs_out_of_entries {
            self.settle();
        }
    }

    fn may_run_out_of_entries(&self, note: &Note) -> bool {
        self.naive.used(Pool::QueueEntries) + self.naive.subscribers(note).count()
            > self.naive.limits.capacity(Pool::QueueEntries)
    }

    fn read(&mut self, key: usize) {
        let unwrap = |delivery: Delivery<Note>| {
            assert_eq!(delivery.position.sequence, delivery.number);
            delivery.event
        };
        match self.keys[key] {
            Key::Wait(wait) => assert_eq!(
                self.eventually(|real| real.take(wait).map_ok(unwrap)),
                self.naive.take(key)
            ),
            Key::Timer(timer) => {
                assert_eq!(self.eventually(|real| real.fired(timer)), self.naive.fired(key))
            }
            Key::Subscription(reader) => {
                if self.losing.contains(&key) {
                    self.settle();
                }
                let real = self.eventually(|real| {
                    loop {
                        return Poll::Ready(match real.recv(reader) {
                            Received::Event(delivery) => Ok(Ok(unwrap(delivery))),
                            Received::Gap(gap) => Ok(Err(gap)),
                            Received::Ended(reason) => Err(reason),
                            Received::Empty => return Poll::Pending,
                            Received::Busy => continue,
                        });
                    }
                });
                assert_eq!(real, self.naive.recv(key));
            }
        }
    }

    fn compare_usage(&mut self) {
        for &pool in Pool::ALL {
            let gauge = self.real.gauge(pool);
            assert_eq!(gauge.used, self.naive.used(pool), "{pool}");
            assert!(gauge.used <= gauge.peak && gauge.peak <= gauge.capacity, "{pool}: {gauge:?}");
        }
        let (mut cursor, mut held) = (UsageCursor::default(), [0; 6]);
        while !cursor.is_finished() {
            let Some(holding) = self.real.next_holding(&mut cursor) else { continue };
            held[match holding.kind {
                HoldingKind::Scope => 0,
                HoldingKind::Wait { .. } => 1,
                HoldingKind::Subscription(_) => 2,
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
                let real = self
                    .real
                    .queue_stats(reader)
                    .map(|it| (it.received, it.lost, it.queued, it.queued_bytes));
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
                && (next == Instant::NEVER) == (earliest == Instant::NEVER)
        );
    }

    /// Reads what is left, closes everything, and expects every pool back at zero.
    fn finish(mut self) {
        for key in 0..self.keys.len() {
            let backlog = self.naive.listeners[key].as_ref().and_then(backlog_of);
            (0..backlog.map_or(1, |backlog| backlog.items.len() + 3)).for_each(|_| self.read(key));
        }
        self.real.shut_down(Ended::Shutdown);
        self.scopes.iter().for_each(|&scope| _ = self.real.close_scope(scope));
        self.settle();
        assert!(Pool::ALL.iter().all(|&pool| self.real.gauge(pool).used == 0));
    }

    fn step(&mut self) -> bool {
        let has_more = self.real.step(&mut Deferred::new());
        assert_eq!(has_more, self.real.has_work());
        self.real.audit();
        if !has_more {
            self.losing.clear();
        }
        has_more
    }

    fn settle(&mut self) {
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
    fn eventually<T>(
        &mut self,
        mut look: impl FnMut(&mut Router<Note, S>) -> Poll<T>,
    ) -> Option<T> {
        loop {
            match look(&mut self.real) {
                Poll::Ready(found) => return Some(found),
                Poll::Pending if self.real.has_work() => _ = self.step(),
                Poll::Pending => return None,
            }
        }
    }
}
