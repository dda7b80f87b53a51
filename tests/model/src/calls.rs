//! Typed calls, on a bus whose executor and clock are the script.
//!
//! - A call ends once. It has its own reply if the server gave one in time, and otherwise a reason.
//! - The server gets each request at most once, and a request that is handed back it never got.
//! - No more calls are with the server than it has room for.
//! - No task sleeps if a poll would get it further.
//! - Every value is dropped, and nothing is left in any pool.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use tagbus_core::raw::{Router, Storage};
use tagbus_core::{
    Bus, CallError, CallSlots, Caller, Ended, Endpoint, Error, Instant, Pool, Scope, Server,
    inline_storage,
};

use crate::choices::Choices;
use crate::scripted::{Scripted, Task};

/// A call's number, and a count of the values that are alive.
type Value = (u64, Arc<()>);
type Taken<S> = (Value, Caller<Scripted<S>, Value>);

const ECHO: Endpoint<Value, Value> = Endpoint::new("echo");
const CALLS_MAX: usize = 8;
const SLOTS_LEN: usize = 2;

inline_storage! {
    struct Pools { scopes: 40, quotas: 1, endpoints: 20, step_budget: 1 }
}

thread_local! {
    /// A server's slots stay in use for as long as any of its calls lasts.
    static SLOTS: &'static [CallSlots<Value, Value, SLOTS_LEN>; 20] =
        Box::leak(Box::new([const { CallSlots::new() }; 20]));
}

struct Call {
    number: u64,
    deadline: Instant,
    task: Task<Result<Value, CallError<Value>>>,
}

struct Service<S: Storage> {
    /// Declared first, since it borrows the server.
    waiting: Option<Task<Option<Taken<S>>>>,
    server: Rc<RefCell<Server<Scripted<S>, Value, Value>>>,
    capacity: usize,
    first_call: u64,
}

struct World<S: Storage> {
    bus: Bus<Scripted<S>>,
    scope: Scope<Scripted<S>>,
    service: Option<Service<S>>,
    calls: Vec<Call>,
    in_hand: Vec<Taken<S>>,
    started: u64,
    /// The calls that the server has taken, has answered in time, and has dropped in time.
    taken: BTreeSet<u64>,
    answered: BTreeSet<u64>,
    dropped: BTreeSet<u64>,
    /// The calls before this one may have lost their outcome to a close.
    closed_before: u64,
    values: Arc<()>,
}

#[cfg_attr(not(feature = "heap"), expect(unused_mut))]
pub fn check(mut choices: Choices<'_>) {
    #[cfg(feature = "heap")]
    if !choices.one_in(3) {
        let limits = Pools::__LIMITS.step_budget(choices.among(&[1, 64]));
        return run(Scripted::bus(Router::with_limits(limits).unwrap()), choices);
    }
    run(Scripted::bus(Router::<_, Pools>::new()), choices);
}

fn run<S: Storage + 'static>(bus: Bus<Scripted<S>>, mut choices: Choices<'_>) {
    let (calls, in_hand, taken, answered, dropped, values) = Default::default();
    let scope = bus.scope("service").unwrap();
    let mut world = World {
        bus,
        scope,
        service: None,
        calls,
        in_hand,
        started: 0,
        taken,
        answered,
        dropped,
        closed_before: 0,
        values,
    };
    while !choices.is_finished() {
        world.act(&mut choices);
    }
    let (bus, values) = (world.bus.clone(), world.values.clone());
    drop(world);
    assert!(
        Pool::ALL.iter().all(|&pool| bus.gauge(pool).used == 0) && Arc::strong_count(&values) == 1
    );
}

impl<S: Storage + 'static> World<S> {
    fn act(&mut self, choices: &mut Choices<'_>) {
        let (call, held) = (choices.recent(self.calls.len()), choices.recent(self.in_hand.len()));
        match (choices.below(32), call, held) {
            (0..=3, ..) if self.service.is_none() => self.serve(choices.among(&[1, SLOTS_LEN, 4])),
            (0, ..) if choices.one_in(4) => self.service = None,
            (1, ..) if choices.one_in(8) => {
                self.scope.drain(choices.deadline(self.bus.now())).unwrap()
            }
            (2, ..) if choices.one_in(8) => {
                self.scope.close();
                self.closed_before = self.started + 1;
            }
            (3, ..) => self.bus.host().advance(choices.below(8) as u64),
            (4..=9, ..) if self.calls.len() < CALLS_MAX => {
                self.call(choices.deadline(self.bus.now()))
            }
            (10, Some(call), _) => drop(self.calls.remove(call)),
            (11..=15, Some(call), _) => _ = self.poll_call(call),
            (16..=21, _, Some(held)) => self.answer(held, !choices.one_in(4)),
            (22..=24, ..) => self.settle(),
            _ => _ = self.poll_server(),
        }
    }

    fn serve(&mut self, capacity: usize) {
        if self.scope.ended().is_some() {
            self.scope = self.bus.scope("service").unwrap();
            self.closed_before = self.started + 1;
        }
        let (server, capacity) = match capacity {
            #[cfg(feature = "heap")]
            1 | 4 => (self.scope.serve(ECHO, capacity).ok(), capacity),
            _ => (Self::serve_in_slots(&self.scope), SLOTS_LEN),
        };
        let server = Rc::new(server.unwrap().into());
        self.service =
            Some(Service { waiting: None, server, capacity, first_call: self.started + 1 });
        assert!(Self::serve_in_slots(&self.scope).is_none(), "it has two servers");
    }

    fn serve_in_slots(scope: &Scope<Scripted<S>>) -> Option<Server<Scripted<S>, Value, Value>> {
        let mut attempts = SLOTS.with(|it| *it).iter().map(|slots| scope.serve_in(ECHO, slots));
        attempts.find(|it| it.as_ref().err() != Some(&Error::AlreadyServed)).map(Result::unwrap)
    }

    fn call(&mut self, deadline: Instant) {
        self.started += 1;
        let (bus, request) = (self.bus.clone(), (self.started, self.values.clone()));
        let task = Task::new(async move { bus.call(ECHO, request, deadline).await });
        self.calls.push(Call { number: self.started, deadline, task });
        let is_served = self.service.is_some() && self.scope.ended().is_none();
        assert_eq!(
            self.poll_call(self.calls.len() - 1),
            !is_served,
            "it is refused at once or not at all"
        );
    }

    /// Returns whether it has ended.
    fn poll_call(&mut self, call: usize) -> bool {
        let Poll::Ready(outcome) = self.calls[call].task.poll() else { return false };
        let Call { number, deadline, .. } = self.calls.remove(call);
        let failure = match outcome {
            Ok(reply) => {
                assert!(reply.0 == number && self.answered.contains(&number));
                return true;
            }
            Err(failure) => failure,
        };
        let is_taken = self.taken.contains(&number);
        let is_explained = match failure.error {
            Error::Ended(Ended::Closed) if number < self.closed_before => return true,
            Error::Ended(Ended::TimedOut) => deadline <= self.bus.now(),
            Error::Ended(Ended::ScopeTimedOut) => self.scope.ended() == Some(Ended::ScopeTimedOut),
            Error::Ended(Ended::Unanswered) => self.dropped.contains(&number),
            Error::Ended(Ended::Unheard | Ended::Drained) => !is_taken,
            _ => false,
        };
        assert!(is_explained && !self.answered.contains(&number), "call {number}: {failure}");
        assert_eq!(failure.request.map(|it| it.0), (!is_taken).then_some(number));
        true
    }

    /// Returns whether it has found anything.
    #[expect(clippy::await_holding_refcell_ref, reason = "nothing else borrows the server")]
    fn poll_server(&mut self) -> bool {
        let Some(service) = &mut self.service else { return false };
        let server = service.server.clone();
        let next = async move { server.borrow_mut().next().await };
        let Poll::Ready(next) = service.waiting.get_or_insert_with(|| Task::new(next)).poll()
        else {
            return false;
        };
        service.waiting = None;
        let Some((request, caller)) = next else {
            let has_calls = self.calls.iter().any(|it| it.number >= service.first_call);
            assert!(self.scope.ended().is_some_and(|it| it != Ended::Drained || !has_calls));
            self.service = None;
            return true;
        };
        assert!(self.taken.insert(request.0) && !caller.is_gone());
        self.in_hand.push((request, caller));
        let is_with_server =
            |it: &&Call| it.number >= service.first_call && self.taken.contains(&it.number);
        assert!(self.calls.iter().filter(is_with_server).count() <= service.capacity);
        true
    }

    fn answer(&mut self, held: usize, replies: bool) {
        let (request, caller) = self.in_hand.remove(held);
        let call = self.calls.iter().find(|call| call.number == request.0);
        if caller.is_gone() {
            assert!(call.is_none_or(|call| call.task.is_woken()));
        } else {
            assert!(call.is_some_and(|call| call.deadline > self.bus.now()));
            if replies { &mut self.answered } else { &mut self.dropped }.insert(request.0);
        }
        if replies {
            caller.reply(request);
        }
    }

    /// Runs the tasks that are awake until none is. The others then have nothing to find.
    fn settle(&mut self) {
        loop {
            let is_awake = |it: &Service<S>| it.waiting.as_ref().is_none_or(Task::is_woken);
            if let Some(call) = self.calls.iter().position(|call| call.task.is_woken()) {
                self.poll_call(call);
            } else if self.service.as_ref().is_some_and(is_awake) {
                self.poll_server();
            } else {
                break;
            }
        }
        assert!(!(0..self.calls.len()).any(|call| self.poll_call(call)) && !self.poll_server());
        // So whoever still waits is with the server, or is waiting for the room of one who is.
        let (with, without): (Vec<_>, _) =
            self.calls.iter().partition(|it| self.taken.contains(&it.number));
        let is_full = |it: &Service<S>| {
            with.iter().filter(|call| call.number >= it.first_call).count() == it.capacity
        };
        assert!(without.is_empty() || self.service.as_ref().is_some_and(is_full));
    }
}
