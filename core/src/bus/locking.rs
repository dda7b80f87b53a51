//! How calls use the lock: one bounded hold at a time, with user code run in between.
//!
//! Whoever leaves work unfinished finishes it before returning, or else wakes the driver.

use core::convert::identity;
use core::task::Waker;

use super::{Bus, BusState, Host};
use crate::contain::contain;
use crate::{Deadline, Deferred, Error, Instant, Router, Storage, Tagged};

pub(crate) type RouterOf<H> = Router<<H as Host>::Event, <H as Host>::Storage>;

type StateOf<H> = BusState<<H as Host>::Event, <H as Host>::Storage>;

/// How much of the router's work a caller answers for.
#[derive(Clone, Copy)]
pub(super) enum Goal {
    Chores,
    /// Chores, and the events up to this sequence number. Later ones have their own publishers.
    Delivered(u64),
    /// Chores, and the deadlines up to this time.
    Expired(Instant),
    Idle,
}

impl Goal {
    #[cfg_attr(feature = "alloc", inline(always))]
    fn is_met<E: Tagged, S: Storage>(self, router: &Router<E, S>) -> bool {
        match self {
            Self::Chores => !router.has_chores(),
            Self::Delivered(sequence) => router.has_delivered(sequence) && !router.has_chores(),
            Self::Expired(time) => router.deadline_floor() > time && !router.has_chores(),
            Self::Idle => !router.has_work(),
        }
    }
}

/// What is left to do when a hold ends.
#[derive(Default)]
struct Leftover {
    goal: Option<Goal>,
    driver: Option<Waker>,
}

impl<E: Tagged, S: Storage> BusState<E, S> {
    /// Takes at most one step towards `goal`, as the last thing in a hold.
    #[cfg_attr(feature = "alloc", inline(always))]
    fn work_towards(&mut self, goal: Goal, deferred: &mut Deferred<E>, leftover: &mut Leftover) {
        let mut is_stuck = false;
        if !goal.is_met(&self.router) {
            is_stuck = self.returning.is_too_deep();
            if !is_stuck && self.step(deferred) && !goal.is_met(&self.router) {
                self.returning.leave();
                leftover.goal = Some(goal);
            }
        }
        if is_stuck || self.router.deadline_floor() < self.alarm {
            leftover.driver = self.driver.take();
        }
    }

    /// One copy of the step, however many kinds of call there are.
    #[inline(never)]
    pub(super) fn step(&mut self, deferred: &mut Deferred<E>) -> bool {
        self.has_stepped = true;
        self.router.step(deferred)
    }
}

/// Passes a closure on: as itself where speed counts.
#[cfg(feature = "alloc")]
#[inline(always)]
fn lend<A, B, R, F: FnMut(&mut A, &mut B) -> R>(closure: &mut F) -> &mut F {
    closure
}

/// Passes a closure on: as `dyn`, so that a device has one copy of the function that takes it.
#[cfg(not(feature = "alloc"))]
fn lend<'a, A, B, R>(
    closure: &'a mut (impl FnMut(&mut A, &mut B) -> R + 'a),
) -> &'a mut (dyn FnMut(&mut A, &mut B) -> R + 'a) {
    closure
}

impl<H: Host> Bus<H> {
    /// Runs `call` under the lock, and then finishes the work that it gave rise to.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn run<R>(&self, mut call: impl FnMut(&mut RouterOf<H>) -> R) -> R {
        let mut result = None;
        self.hold(
            #[cfg_attr(feature = "alloc", inline(always))]
            |state, _| {
                result = Some(call(&mut state.router));
                Goal::Chores
            },
        );
        result.unwrap_or_else(|| panic!("a hold makes its call"))
    }

    /// Like [`Self::run`], but steps and calls again for as long as the router is busy.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn retry<R>(
        &self,
        mut call: impl FnMut(&mut RouterOf<H>, &mut Deferred<H::Event>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        // Each goes round the lock by itself. Carried through together, they would make every
        // success a large copy of freshly written fields, which stalls the processor.
        let (mut success, mut refusal) = (None, Error::Busy);
        let mut is_busy = identity(
            #[cfg_attr(feature = "alloc", inline(always))]
            |router: &mut RouterOf<H>, deferred: &mut Deferred<H::Event>| {
                success = call(router, deferred).map_err(|error| refusal = error).ok();
                success.is_none() && matches!(refusal, Error::Busy)
            },
        );
        self.persist(lend(&mut is_busy));
        success.ok_or(refusal)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn persist(
        &self,
        is_busy: &mut (impl FnMut(&mut RouterOf<H>, &mut Deferred<H::Event>) -> bool + ?Sized),
    ) {
        let mut is_retry = false;
        loop {
            self.hold(
                #[cfg_attr(feature = "alloc", inline(always))]
                |state, deferred| {
                    // In one hold with the call, so that nobody else can get in between.
                    if is_retry {
                        state.returning.come_back();
                        state.step(deferred);
                    }
                    let before = state.router.position().sequence;
                    is_retry =
                        is_busy(&mut state.router, deferred) && !state.returning.is_too_deep();
                    if is_retry {
                        state.returning.leave();
                    }
                    let after = state.router.position().sequence;
                    if after > before { Goal::Delivered(after) } else { Goal::Chores }
                },
            );
            if !is_retry {
                return;
            }
        }
    }

    /// Adds something to the router, with a deadline that counts from the clock.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn register<K>(
        &self,
        deadline: Deadline,
        mut add: impl FnMut(&mut RouterOf<H>, Instant) -> Result<K, Error>,
    ) -> Result<K, Error> {
        let (mut key, mut refusal) = (None, Error::Busy);
        let mut is_busy = identity(
            #[cfg_attr(feature = "alloc", inline(always))]
            |router: &mut RouterOf<H>, deadline: &mut Instant| {
                key = add(router, *deadline).map_err(|error| refusal = error).ok();
                key.is_none() && matches!(refusal, Error::Busy)
            },
        );
        self.persist_by(deadline, lend(&mut is_busy));
        key.ok_or(refusal)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn persist_by(
        &self,
        deadline: Deadline,
        is_busy: &mut (impl FnMut(&mut RouterOf<H>, &mut Instant) -> bool + ?Sized),
    ) {
        let (now, mut is_past) = (self.host.now(), false);
        let mut is_busy = identity(
            #[cfg_attr(feature = "alloc", inline(always))]
            |router: &mut RouterOf<H>, _: &mut Deferred<H::Event>| {
                router.advance(now);
                let mut deadline = Self::resolve(deadline, router.now());
                is_past = deadline <= router.now();
                is_busy(router, &mut deadline)
            },
        );
        self.persist(lend(&mut is_busy));
        if is_past {
            self.run_due();
        }
    }

    /// Ends what is due by now, for a caller that has just set a deadline in the past.
    #[cold]
    pub(super) fn run_due(&self) {
        self.hold(|state, _| Goal::Expired(state.router.now()));
    }

    /// Like [`Self::retry`], once every event that was accepted before this call is delivered.
    pub(crate) fn after_earlier_events<R>(
        &self,
        mut call: impl FnMut(&mut RouterOf<H>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let (now, mut newest) = (self.host.now(), None);
        self.retry(|router, _| {
            router.advance(now);
            let newest = *newest.get_or_insert(router.position().sequence);
            if !router.has_delivered(newest) {
                return Err(Error::Busy);
            }
            call(router)
        })
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn hold(
        &self,
        mut call: impl FnMut(&mut StateOf<H>, &mut Deferred<H::Event>) -> Goal,
    ) {
        self.hold_lent(lend(&mut call));
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn hold_lent(
        &self,
        call: &mut (impl FnMut(&mut StateOf<H>, &mut Deferred<H::Event>) -> Goal + ?Sized),
    ) {
        let mut deferred = Deferred::new();
        let mut leftover = Leftover::default();
        self.host.lock(
            #[cfg_attr(feature = "alloc", inline(always))]
            |state| {
                let goal = call(state, &mut deferred);
                state.work_towards(goal, &mut deferred, &mut leftover);
            },
        );
        deferred.run();
        if leftover.goal.is_some() || leftover.driver.is_some() {
            self.finish(leftover, &mut deferred);
        }
    }

    #[inline(never)]
    fn finish(&self, mut leftover: Leftover, deferred: &mut Deferred<H::Event>) {
        loop {
            if let Some(driver) = leftover.driver.take() {
                contain(|| driver.wake());
            }
            let Some(goal) = leftover.goal.take() else {
                return;
            };
            self.host.lock(|state| {
                state.returning.come_back();
                state.work_towards(goal, deferred, &mut leftover);
            });
            deferred.run();
        }
    }
}
