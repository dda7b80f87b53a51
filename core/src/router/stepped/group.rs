//! Work groups: several workers take events from one subscription's queue.
//!
//! No event is given to a worker before it asks, so one that leaves takes none with it. Each event
//! wakes the worker that has been idle for longest. One that is woken and then takes no event wakes
//! the next in its place, and that is also how the end reaches them all.

use core::task::Waker;

use super::records::listener::Purpose;
use super::state::Stepped;
use crate::arena::{Id, Storage};
use crate::router::key::{SubscriptionKey, WaitKey};
use crate::router::outcome::State;
use crate::router::received::Received;
use crate::types::{Ended, Error, Instant, Pool, Tagged};

/// What stands for a group's reader, so that no sender takes the group for its own subscription.
const MANY_TASKS: usize = usize::MAX;

/// What a worker's call leaves to be done outside the lock.
#[derive(Default)]
pub(crate) struct Handover {
    /// The next worker, to be woken.
    pub(crate) next: Option<Waker>,
    /// Wakers to be dropped.
    replaced: [Option<Waker>; 2],
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    pub(crate) fn add_worker(&mut self, key: SubscriptionKey) -> Result<WaitKey, Error> {
        if !S::PARTS.pressure {
            return Err(self.full(Pool::HoldingPatterns));
        }
        let (id, _, queue) = self.find_subscription(key).ok_or(Ended::Closed)?;
        if self.queues.log_of(queue).is_some() {
            self.check_delivered()?;
        }
        let scope = self.scope_id(self.listeners[id].scope);
        let worker = self.join_as_waiter(scope, (Purpose::WorkerBusy, queue.0), Instant::NEVER)?;
        self.stop_sharing(queue);
        self.queues.backlogs[queue].is_watched = true;
        let gate = &mut self.pressure.gates[queue];
        (gate.workers, gate.reader) = (gate.workers + 1, MANY_TASKS);
        Ok(worker)
    }

    /// Takes what comes next in a worker's group. If that is nothing, and it has a waker, it is idle.
    #[inline]
    pub(crate) fn recv_as_worker(
        &mut self,
        (key, worker): (SubscriptionKey, WaitKey),
        waker: Option<&Waker>,
        handover: &mut Handover,
    ) -> Received<E> {
        let Some(id) = self.find(worker) else { return Received::Ended(Ended::Closed) };
        let mut received = self.recv(key);
        if let (Received::Empty, Some(reason)) = (&received, self.listeners[id].state.reason()) {
            // The same step of time ends the subscription, but may not have reached it yet.
            received = Received::Ended(reason);
        }
        match (&received, waker) {
            (Received::Empty, Some(waker)) => handover.replaced[0] = self.become_idle(id, waker),
            (Received::Event(_), _) if self.is_listening(key) => _ = self.become_busy(id, handover),
            _ => self.stand_down(id, handover),
        }
        received
    }

    /// For a worker that has stopped waiting.
    pub(crate) fn stop_idling(&mut self, worker: WaitKey, handover: &mut Handover) {
        if let Some(id) = self.find(worker) {
            self.stand_down(id, handover);
        }
    }

    /// Frees a worker, and the subscription too if it was the last.
    pub(crate) fn remove_worker(
        &mut self,
        (key, worker): (SubscriptionKey, WaitKey),
        handover: &mut Handover,
    ) {
        let Some(id) = self.find(worker) else { return };
        self.stand_down(id, handover);
        let queue = Id(*self.waiter(id).1);
        let gate = &mut self.pressure.gates[queue];
        gate.workers -= 1;
        if gate.workers == 0 {
            handover.replaced[1] = self.cancel(key).ok().flatten();
        }
        self.release(id, self.listeners[id].role);
    }

    /// The waker of whoever is to hear a listener's news.
    #[inline(always)]
    pub(super) fn take_waker(&mut self, id: Id) -> Option<Waker> {
        let listener = &mut self.listeners[id];
        match listener.role.queue() {
            Some(queue) if S::PARTS.pressure && self.pressure.gates[queue].workers > 0 => {
                self.wake_a_worker(queue)
            }
            _ => listener.waker.take(),
        }
    }

    #[inline]
    fn is_listening(&self, key: SubscriptionKey) -> bool {
        self.listeners[key.0.id].state == State::OPEN
    }

    fn wake_a_worker(&mut self, queue: Id) -> Option<Waker> {
        // A teardown frees workers without taking them out of the line, and wakes them itself.
        let is_closing = self.is_closing(self.listeners[self.queues.backlogs[queue].owner()].scope);
        let idle = &mut self.pressure.gates[queue].idle;
        let id = idle.first.get().filter(|_| !is_closing)?;
        idle.remove(self.listeners.all_mut(), id);
        *self.waiter(id).0 = Purpose::WorkerBusy;
        self.listeners[id].waker.take()
    }

    #[inline]
    fn become_idle(&mut self, id: Id, waker: &Waker) -> Option<Waker> {
        let (purpose, &mut queue) = self.waiter(id);
        if core::mem::replace(purpose, Purpose::WorkerIdle) != Purpose::WorkerIdle {
            self.pressure.gates[Id(queue)].idle.append(self.listeners.all_mut(), id);
        }
        self.replace_waker(id, waker)
    }

    /// Returns its queue.
    #[inline]
    fn become_busy(&mut self, id: Id, handover: &mut Handover) -> Id {
        let (purpose, &mut queue) = self.waiter(id);
        if core::mem::replace(purpose, Purpose::WorkerBusy) == Purpose::WorkerIdle {
            self.pressure.gates[Id(queue)].idle.remove(self.listeners.all_mut(), id);
            handover.replaced[0] = self.listeners[id].waker.take();
        }
        Id(queue)
    }

    /// For a worker that takes no event. It may have been woken for one, so another is if there is news.
    fn stand_down(&mut self, id: Id, handover: &mut Handover) {
        let queue = self.become_busy(id, handover);
        let backlog = &self.queues.backlogs[queue];
        if !backlog.has_nothing_to_read() || self.listeners[backlog.owner()].state != State::OPEN {
            handover.next = self.wake_a_worker(queue);
        }
    }
}
