//! The life of a listener, be it a wait, a subscription, a timer or a held publisher.
//!
//! [`Router::join`] links it into its scope and the wheel. [`Router::end`] is the only way to
//! stop listening, and [`Router::release`], which ends it first, the only way to free its slot.

use core::task::Waker;

use super::claim::Claim;
use super::interest::Interest;
use super::key::{Key, KeyKind, RawKey};
use super::{Router, ScopeId};
use crate::list::{self, Links};
use crate::slots::{Id, Link, Serial};
use crate::storage::{Blank, Storage};
use crate::store::Grip;
use crate::{Ended, Error, Instant, Tagged};

/// On a host it fills one cache line. Its deadline is in the wheel, armed while it is open.
#[cfg_attr(all(feature = "alloc", target_pointer_width = "64"), repr(align(64)))]
pub(super) struct Listener {
    pub(super) serial: Serial,
    pub(super) since: Instant,
    pub(super) waker: Option<Waker>,
    pub(super) in_scope: Links,
    pub(super) scope: Id,
    pub(super) role: Role,
    pub(super) state: State,
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Role {
    Timer = 0,
    /// It waits for room in `queue`.
    Publisher {
        links: Links,
        queue: Id,
    },
    Wait {
        interest: Interest,
        event: Link,
    },
    Subscription {
        interest: Interest,
        queue: Id,
    },
}

/// Open, served or ended. It takes one byte, where [`Ended`] takes a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct State(u8);

impl State {
    const REASONS: [Ended; 8] = [
        Ended::TimedOut,
        Ended::ScopeTimedOut,
        Ended::Closed,
        Ended::Shutdown,
        Ended::DriverGone,
        Ended::Overflowed,
        Ended::FilterPanicked,
        Ended::Unheard,
    ];
    pub(super) const OPEN: Self = Self(u8::MAX);
    /// It has what it was waiting for.
    pub(super) const SERVED: Self = Self(u8::MAX - 1);

    /// The reason's place in [`Self::REASONS`].
    #[inline]
    pub(super) const fn ended(reason: Ended) -> Self {
        Self(match reason {
            Ended::TimedOut => 0,
            Ended::ScopeTimedOut => 1,
            Ended::Closed => 2,
            Ended::Shutdown => 3,
            Ended::DriverGone => 4,
            Ended::Overflowed => 5,
            Ended::FilterPanicked => 6,
            Ended::Unheard => 7,
        })
    }

    /// Why it has ended, unless it is open or has been served.
    #[inline]
    pub(super) fn reason(self) -> Option<Ended> {
        Self::REASONS.get(usize::from(self.0)).copied()
    }
}

impl Role {
    #[inline]
    pub(super) fn kind(&self) -> KeyKind {
        match self {
            Self::Timer => KeyKind::Timer,
            Self::Publisher { .. } => KeyKind::Publisher,
            Self::Wait { .. } => KeyKind::Wait,
            Self::Subscription { .. } => KeyKind::Subscription,
        }
    }

    #[inline]
    pub(super) fn interest(&self) -> Interest {
        match self {
            Self::Wait { interest, .. } | Self::Subscription { interest, .. } => *interest,
            Self::Timer | Self::Publisher { .. } => Interest::NONE,
        }
    }
}

impl Blank for Listener {
    const BLANK: Self = Self {
        serial: Serial::VACANT,
        since: Instant::ZERO,
        waker: None,
        in_scope: Links::NONE,
        scope: Id::BLANK,
        role: Role::Timer,
        // Any state but `OPEN` will do, and this one is zero.
        state: State::ended(Ended::TimedOut),
    };
}

impl<E: Tagged, S: Storage> Router<E, S> {
    /// Frees a listener, with any outcome or events that it has.
    ///
    /// Returns the waker that it had, to be dropped outside the lock.
    ///
    /// # Errors
    /// [`Ended::Closed`] if the key is stale, in which case nothing changes.
    #[inline]
    pub fn cancel<K: Key>(&mut self, key: K) -> Result<Option<Waker>, Ended> {
        self.cancel_raw(key.raw(), K::KIND)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn cancel_raw(
        &mut self,
        key: RawKey,
        kind: KeyKind,
    ) -> Result<Option<Waker>, Ended> {
        let id = self.find_raw(key, kind).ok_or(Ended::Closed)?;
        Ok(self.release(id, self.listeners[id].role).0)
    }

    /// Has a later step wake `waker`, once, when the listener has something new.
    ///
    /// Returns the waker that it replaces, to be dropped outside the lock. It does nothing for
    /// a listener that has ended, so look at the listener in the same lock hold.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub fn set_waker(&mut self, key: impl Key, waker: &Waker) -> Option<Waker> {
        self.replace_waker(self.find(key)?, waker)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn replace_waker(&mut self, id: Id, waker: &Waker) -> Option<Waker> {
        let listener = &mut self.listeners[id];
        let is_known = listener.waker.as_ref().is_some_and(|known| known.will_wake(waker));
        if is_known || listener.state != State::OPEN {
            return None;
        }
        listener.waker.replace(waker.clone())
    }

    /// Moves a listener's deadline, though not past its scope's.
    ///
    /// Returns false if it has ended, or its deadline has already passed.
    ///
    /// # Errors
    /// [`Error::Busy`] while events are on their way, since they may yet end it.
    pub fn set_deadline(&mut self, key: impl Key, deadline: Instant) -> Result<bool, Error> {
        self.check_delivered()?;
        Ok(self.set_deadline_now(key, deadline))
    }

    /// For a caller that has seen every earlier event delivered.
    pub(crate) fn set_deadline_now(&mut self, key: impl Key, deadline: Instant) -> bool {
        let Some(id) = self.find(key).filter(|&id| self.check_listening(id).is_ok()) else {
            return false;
        };
        self.wheel.disarm(id);
        self.arm(id, deadline);
        true
    }

    /// Takes a slot for a new listener, whose role the caller then fills in.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn join(
        &mut self,
        scope: ScopeId,
        claim: &Claim,
        deadline: Instant,
    ) -> Result<RawKey, Error> {
        let scope = self.check_scope(scope)?;
        self.check_claim(scope.link(), claim)?;
        let serial = self.next_serial()?;

        self.charge(scope.link(), claim);
        let owner = &mut self.scopes[scope];
        let deadline = deadline.min(owner.deadline);
        // A vacant slot has no waker, and its links are set below.
        let id = self.wheel.slots.claim().0;
        let listener = self.listeners.claim(id);
        (listener.serial, listener.since) = (Serial(serial.get()), self.now);
        (listener.scope, listener.role, listener.state) = (scope, Role::Timer, State::OPEN);
        let listeners = self.listeners.all_mut();
        list::push(&mut owner.listeners, listeners, id, |listener| &mut listener.in_scope);
        self.wheel.arm(id, deadline);
        Ok(RawKey { id, serial })
    }

    /// Stops an open listener from listening. It keeps its slot and all that it was given.
    /// Returns the cost.
    #[inline]
    pub(super) fn end(&mut self, id: Id, state: State) -> usize {
        let listener = &self.listeners[id];
        if listener.state == State::OPEN { self.end_open(id, listener.role, state) } else { 1 }
    }

    /// Here and in [`Self::release`] the caller passes the role, which it has just looked at,
    /// so that the code for the other roles falls away.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn end_open(&mut self, id: Id, role: Role, state: State) -> usize {
        self.listeners[id].state = state;
        self.wheel.disarm(id);
        if S::PARTS.holding && matches!(role, Role::Publisher { .. } | Role::Subscription { .. }) {
            self.stop_holding(id, role);
        }
        1 + self.unfile_interest(role.interest())
    }

    /// Frees a listener's slot and all that it refers to. Returns its waker, and the cost.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn release(&mut self, id: Id, role: Role) -> (Option<Waker>, usize) {
        if self.listeners[id].state == State::OPEN {
            self.end_open(id, role, State::SERVED);
        }
        let mut claim = self.remove_interest(role.interest());
        match role {
            Role::Timer => claim.timers = 1,
            Role::Publisher { queue, .. } => {
                claim.waits = 1;
                if S::PARTS.holding {
                    self.admit_next_publisher(queue);
                }
            }
            Role::Wait { event, .. } => {
                claim.waits = 1;
                if let Some(event) = event.get() {
                    self.store.release(event, Grip::Pinned);
                }
            }
            Role::Subscription { queue, .. } => {
                claim.subscriptions = 1;
                if S::PARTS.holding && self.queues.backlogs[queue].grip() == Grip::Pinned {
                    claim.holding_patterns = claim.patterns;
                    claim.holding_entries = self.queues.backlogs[queue].len_max as usize;
                }
                self.queues.close(queue);
            }
        }

        let listener = &mut self.listeners[id];
        listener.serial = Serial::VACANT;
        let (scope, place, waker) = (listener.scope, listener.in_scope, listener.waker.take());
        self.wheel.slots.remove(id);
        let (siblings, listeners) = (&mut self.scopes[scope].listeners, self.listeners.all_mut());
        list::bypass(siblings, listeners, place, |listener| &mut listener.in_scope);
        self.refund(scope.link(), &claim);
        (waker, 1 + claim.patterns)
    }

    /// The slot that `key` names, unless the key is stale.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn find<K: Key>(&self, key: K) -> Option<Id> {
        self.find_raw(key.raw(), K::KIND)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn find_raw(&self, RawKey { id, serial }: RawKey, kind: KeyKind) -> Option<Id> {
        let listener = self.listeners.get(id)?;
        let is_current = listener.serial == Serial(serial.get()) && listener.role.kind() == kind;
        (is_current && !self.is_closing(listener.scope)).then_some(id)
    }

    /// Fails for a listener that has ended, or that later steps are bound to end.
    pub(super) fn check_listening(&self, id: Id) -> Result<(), Ended> {
        let state = self.listeners[id].state;
        if state != State::OPEN {
            Err(state.reason().unwrap_or(Ended::Closed))
        } else if self.wheel.deadline(id) <= self.now {
            Err(self.timeout_reason(id))
        } else {
            self.shutdown_reason().map_or(Ok(()), Err)
        }
    }

    /// When a listener stopped listening, if a deadline or the shutdown stopped it.
    pub(crate) fn ended_at(&self, key: impl Key) -> Option<Instant> {
        let id = self.find(key)?;
        match self.listeners[id].state.reason()? {
            Ended::TimedOut | Ended::ScopeTimedOut => Some(self.wheel.deadline(id)),
            reason if Some(reason) == self.shutdown_reason() => Some(self.now),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn timeout_reason(&self, id: Id) -> Ended {
        if self.wheel.deadline(id) == self.scopes[self.listeners[id].scope].deadline {
            Ended::ScopeTimedOut
        } else {
            Ended::TimedOut
        }
    }

    pub(super) fn arm(&mut self, id: Id, deadline: Instant) {
        self.wheel.arm(id, deadline.min(self.scopes[self.listeners[id].scope].deadline));
    }
}
