//! What can be done to a router. Scopes and listeners go by the naive router's indices.

use tagbus_core::{Ended, Gap, Instant, Overflow, Position, Priority, Queue, Quota};

use crate::choices::Choices;
use crate::naive::{Backlog, Caps, Naive, Want};
use crate::pools::CHUNK_LEN;

#[derive(Clone, Debug)]
pub enum Operation {
    OpenScope {
        parent: Option<usize>,
        quota: (Quota, Option<Caps>),
        byte_cap: Option<usize>,
        deadline: Instant,
    },
    CloseScope(usize),
    SetScopeDeadline(usize, Instant),
    Drain(usize, Instant),
    Detach(usize),
    ShutDown(Ended),
    Advance(Instant),
    Listen {
        scope: usize,
        role: Role,
        wants: Vec<Want>,
        is_filtered: bool,
        deadline: Instant,
    },
    Cancel(usize),
    SetDeadline(usize, Instant),
    /// This moves the deadline of anything but a timer.
    Reset(usize, Instant),
    /// These five do nothing to anything but a subscription.
    AddPattern(usize, Want),
    RemovePattern(usize, Want),
    SetPriority(usize, Priority),
    SetBytes(usize, usize),
    /// With the weight to peek at, an event to publish meanwhile, and how many to consume.
    Peek(usize, usize, Option<(&'static str, usize)>, usize),
    Read(usize),
    Reserve {
        scope: usize,
        bytes: usize,
    },
    PublishGap(Gap),
    WouldHear(&'static str),
    Publish {
        tag: &'static str,
        weight: usize,
    },
    Retain {
        tag: &'static str,
        weight: usize,
    },
    ClearRetained(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum Role {
    Timer,
    Wait,
    Subscription(Bounds),
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub events: usize,
    pub bytes: usize,
    pub overflow: Overflow,
    pub start: Start,
}

#[derive(Clone, Copy, Debug)]
pub enum Start {
    Now,
    Beginning,
    Retained,
    After(Position),
}

impl Bounds {
    /// The same queue for each router. Their epoch is 0.
    pub fn queues(self, naive: &Naive) -> (Queue, Backlog) {
        let newest = naive.sequence;
        let queue = Queue::new(self.events).bytes(self.bytes).overflow(self.overflow);
        let (queue, after) = match self.start {
            Start::Now => (queue, Some(newest)),
            Start::Beginning => (queue.with_history(), Some(0)),
            Start::Retained if naive.retained.is_empty() => (queue.with_retained(), Some(newest)),
            Start::Retained => (queue.with_retained(), Some(0)),
            Start::After(seen) => (
                queue.after(seen),
                Some(seen.sequence).filter(|&it| seen.epoch == 0 && it <= newest),
            ),
        };
        let backlog = Backlog {
            events_max: self.events,
            bytes_max: self.bytes,
            overflow: self.overflow,
            replay: (after.unwrap_or(0), newest),
            has_restarted: after.is_none(),
            starts_retained: matches!(self.start, Start::Retained),
            ..Backlog::default()
        };
        (queue, backlog)
    }
}

impl Choices<'_> {
    pub fn operation(&mut self, naive: &Naive) -> Operation {
        let key = self.recent(naive.listeners.len());
        let scope = self.recent(naive.scopes.len());
        let kind = self.below(50);
        let scope = scope.filter(|&scope| naive.refusal(scope).is_none() || self.one_in(8));
        match (kind, scope, key) {
            (0, parent, _) | (_, parent @ None, _) => Operation::OpenScope {
                parent: parent
                    .or_else(|| self.recent(naive.scopes.len()).filter(|_| self.one_in(4))),
                quota: self.quota(CHUNK_LEN),
                byte_cap: self.among(&[None, None, Some(4), Some(12)]),
                deadline: if self.one_in(3) { self.deadline(naive.now) } else { Instant::NEVER },
            },
            (1, Some(scope), _) => Operation::CloseScope(scope),
            (2, ..) if self.one_in(16) => {
                Operation::ShutDown(self.among(&[Ended::Shutdown, Ended::DriverGone]))
            }
            (2..=4, ..) => Operation::Advance(self.time(naive.now)),
            (5..=10, Some(scope), _) => Operation::Listen {
                scope,
                deadline: self.deadline(naive.now),
                wants: self.wants(),
                is_filtered: self.one_in(4),
                role: match self.below(5) {
                    0 => Role::Timer,
                    1 | 2 => Role::Wait,
                    _ => Role::Subscription(self.bounds(naive.sequence)),
                },
            },
            (11..=12, _, Some(key)) => Operation::Cancel(key),
            (13..=15, _, Some(key)) => self.change(key, naive),
            (16..=22, _, Some(key)) => Operation::Read(key),
            (23..=24, _, Some(key)) => Operation::SetPriority(key, self.priority()),
            (28, _, Some(key)) => Operation::SetBytes(key, self.among(&[0, 3, 10, usize::MAX])),
            (25, _, Some(key)) => {
                let meanwhile = self.one_in(2).then(|| (self.tag(), self.weight()));
                Operation::Peek(key, self.among(&[1, 3, 999]), meanwhile, self.below(4))
            }
            (26, Some(scope), _) => Operation::Reserve { scope, bytes: self.weight() },
            // Such subscriptions share a log.
            (37..=39, Some(scope), Some(key)) if let Some(like) = &naive.listeners[key] => {
                Operation::Listen {
                    scope,
                    deadline: self.deadline(naive.now),
                    wants: like.wants.clone(),
                    is_filtered: like.is_filtered,
                    role: Role::Subscription(self.bounds(naive.sequence)),
                }
            }
            (44, Some(scope), _) => Operation::SetScopeDeadline(scope, self.deadline(naive.now)),
            (45, Some(scope), _) if self.one_in(2) => {
                Operation::Drain(scope, self.deadline(naive.now))
            }
            (45, Some(scope), _) => Operation::Detach(scope),
            (46 | 47, ..) => Operation::Retain { tag: self.tag(), weight: self.weight() },
            (48, ..) => Operation::ClearRetained(self.tag()),
            (43, ..) => Operation::WouldHear(self.tag()),
            (27, ..) => Operation::PublishGap(self.among(&[
                Gap::Lost(0),
                Gap::Lost(1),
                Gap::Lost(7),
                Gap::Uncounted,
                Gap::Evicted,
                Gap::Restarted,
            ])),
            _ => Operation::Publish { tag: self.tag(), weight: self.weight() },
        }
    }

    fn bounds(&mut self, newest: u64) -> Bounds {
        let (events, bytes) = (self.among(&[1, 2, 3, 9]), self.among(&[usize::MAX, 999, 3, 10]));
        let overflow = self.overflow();
        let sequence = newest.saturating_add(1).saturating_sub(self.below(8) as u64);
        let start = match self.below(8) {
            0 => Start::Beginning,
            1 => Start::After(Position { epoch: 7, sequence }),
            2 | 3 => Start::After(Position { epoch: 0, sequence }),
            4 => Start::Retained,
            _ => Start::Now,
        };
        Bounds { events, bytes, overflow, start }
    }

    fn change(&mut self, key: usize, naive: &Naive) -> Operation {
        let (deadline, want) = (self.deadline(naive.now), self.want());
        let has = naive.listeners[key].as_ref().and_then(|listener| listener.wants.first());
        match self.below(5) {
            0 => Operation::SetDeadline(key, deadline),
            1 => Operation::Reset(key, deadline),
            2 => Operation::AddPattern(key, want),
            3 => Operation::RemovePattern(key, want),
            _ => Operation::RemovePattern(key, *has.unwrap_or(&want)),
        }
    }
}
