//! How calls use the lock: one bounded hold at a time, with user code run in between.
//!
//! Whoever leaves work unfinished finishes it before returning, or else wakes the driver.

use core::task::Waker;

use super::{Bus, BusState, Host};
use crate::contain::contain;

use crate::{Deferred, Error, Instant, Router, Storage, Tagged};

pub(crate) type RouterOf<H> = Router<<H as Host>::Event, <H as Host>::Storage>;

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
struct Leftover {
    goal: Option<Goal>,
    driver: Option<Waker>,
}

impl<E: Tagged, S: Storage> BusState<E, S> {
    /// Takes at most one step towards `goal`, as the last thing in a hold.
    #[inline(never)]
    fn work_towards(&mut self, goal: Goal, deferred: &mut Deferred<E>) -> Leftover {
        let may_finish = !self.returning.is_too_deep();
        let mut is_met = goal.is_met(&self.router);
        if !is_met && may_finish {
            is_met = !self.step(deferred) || goal.is_met(&self.router);
        }
        let goes_on = !is_met && may_finish;
        if goes_on {
            self.returning.leave();
        }
        let needs_driver = (!is_met && !may_finish) || self.router.deadline_floor() < self.alarm;
        Leftover {
            goal: goes_on.then_some(goal),
            driver: if needs_driver { self.driver.take() } else { None },
        }
    }

    /// One copy of the step, however many kinds of call there are.
    #[inline(never)]
    pub(super) fn step(&mut self, deferred: &mut Deferred<E>) -> bool {
        self.has_stepped = true;
        self.router.step(deferred)
    }
}

impl<H: Host> Bus<H> {
    /// Runs `call` under the lock, and then finishes the work that it gave rise to.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn run<R>(&self, call: impl FnOnce(&mut RouterOf<H>) -> R) -> R {
        self.run_with(
            #[cfg_attr(feature = "alloc", inline(always))]
            |state, _| (call(&mut state.router), Goal::Chores),
        )
    }

    /// Like [`Self::run`], but steps and calls again for as long as the router is busy.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn retry<R>(
        &self,
        mut call: impl FnMut(&mut RouterOf<H>, &mut Deferred<H::Event>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let mut is_retry = false;
        loop {
            // The error goes round the lock. Carried through, it would make each success a
            // large copy of freshly written fields, which stalls the processor.
            let mut refusal = Error::Busy;
            let success = self.run_with(
                #[cfg_attr(feature = "alloc", inline(always))]
                |state, deferred| {
                    // In one hold with the call, so that nobody else can get in between.
                    if core::mem::take(&mut is_retry) {
                        state.returning.come_back();
                        state.step(deferred);
                    }
                    let before = state.router.position().sequence;
                    let success =
                        call(&mut state.router, deferred).map_err(|error| refusal = error).ok();
                    let after = state.router.position().sequence;
                    if success.is_none()
                        && matches!(refusal, Error::Busy)
                        && !state.returning.is_too_deep()
                    {
                        state.returning.leave();
                        is_retry = true;
                    }
                    (success, if after > before { Goal::Delivered(after) } else { Goal::Chores })
                },
            );
            match success {
                Some(success) => return Ok(success),
                None if is_retry => {}
                None => return Err(refusal),
            }
        }
    }

    /// Ends what is due by now, for a caller that has just set a deadline in the past.
    #[cold]
    pub(super) fn run_due(&self) {
        self.run_with(|state, _| ((), Goal::Expired(state.router.now())));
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
    pub(super) fn run_with<R>(
        &self,
        call: impl FnOnce(&mut BusState<H::Event, H::Storage>, &mut Deferred<H::Event>) -> (R, Goal),
    ) -> R {
        let mut deferred = Deferred::new();
        let mut leftover = None;
        let result = self.host.lock(
            #[cfg_attr(feature = "alloc", inline(always))]
            |state| {
                let (result, goal) = call(state, &mut deferred);
                if !goal.is_met(&state.router) || state.router.deadline_floor() < state.alarm {
                    leftover = Some(state.work_towards(goal, &mut deferred));
                }
                result
            },
        );
        deferred.run();
        if let Some(leftover) = leftover.filter(|left| left.goal.is_some() || left.driver.is_some())
        {
            self.finish(leftover, &mut deferred);
        }
        result
    }

    fn finish(&self, mut leftover: Leftover, deferred: &mut Deferred<H::Event>) {
        loop {
            if let Some(driver) = leftover.driver {
                contain(|| driver.wake());
            }
            let Some(goal) = leftover.goal else {
                return;
            };
            leftover = self.host.lock(|state| {
                state.returning.come_back();
                state.work_towards(goal, deferred)
            });
            deferred.run();
        }
    }
}
