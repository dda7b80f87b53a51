//! How calls use the lock: for one bounded step at a time, with user code run in between.
//!
//! A call finishes the work that it has caused before it returns, or else wakes the driver.

use core::task::Waker;

use super::handle::Bus;
use super::host::{BusState, Host};
use crate::arena::{Arenas, Storage};
use crate::router::{Aim, Deferred, Goal, Router, Stepped, catch_panic};
use crate::types::sizes::Count;
use crate::types::{Error, Tagged};

pub(super) type RouterOf<H> = Router<<H as Host>::Event, <H as Host>::Storage>;
pub(super) type SteppedOf<H> = Stepped<<H as Host>::Event, <H as Host>::Storage>;

#[cfg(feature = "alloc")]
use core::convert::identity as shared;

/// On a device, all kinds of call share one copy of the code that is given `work`.
#[cfg(not(feature = "alloc"))]
fn shared<A, B, R>(
    work: &mut impl FnMut(&mut A, &mut B) -> R,
) -> &mut dyn FnMut(&mut A, &mut B) -> R {
    work
}

/// What a caller still has to do when it has released the lock.
struct Leftover {
    goal: Option<Goal>,
    driver: Option<Waker>,
}

impl<E: Tagged, S: Storage> BusState<E, S> {
    /// Takes at most one step towards `goal`. It is the last thing that a call does under the lock.
    #[cfg_attr(feature = "alloc", inline(always))]
    fn work_towards(&mut self, goal: Goal, deferred: &mut Deferred<E>) -> Leftover {
        let (mut is_stuck, mut unreached) = (false, None);
        if !self.router.has_reached(goal) {
            is_stuck = self.reentry.is_too_deep();
            if !is_stuck && self.step(goal, deferred) && !self.router.has_reached(goal) {
                self.reentry.leave();
                unreached = Some(goal);
            }
        }
        let needs_driver = is_stuck || self.needs_driver();
        Leftover { goal: unreached, driver: if needs_driver { self.driver.take() } else { None } }
    }

    /// Returns what `end_attempt` compares with: the discarded entries, and the sequence number.
    #[inline]
    fn begin_attempt(&mut self, is_retry: bool, deferred: &mut Deferred<E>) -> (Count, u64) {
        let goal = self.router.goal();
        if is_retry {
            // With no release of the lock before the attempt, or others could make it busy again.
            self.reentry.come_back();
            self.step(Goal { aim: Aim::Unblocked, ..goal }, deferred);
        }
        (goal.discarded, self.router.position().sequence)
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn end_attempt(
        &mut self,
        (discarded, before): (Count, u64),
        deferred: &mut Deferred<E>,
    ) -> Leftover {
        let after = self.router.position().sequence;
        let aim = if after > before { Aim::Delivered(after) } else { Aim::Nothing };
        self.work_towards(Goal { aim, discarded }, deferred)
    }

    /// Whether the driver is asleep, and would sleep past a deadline.
    #[inline]
    pub(super) fn needs_driver(&self) -> bool {
        self.router.driver_alarm() < self.alarm && self.driver.is_some()
    }

    fn may_retry(&mut self) -> bool {
        let may_retry = !self.reentry.is_too_deep();
        if may_retry {
            self.reentry.leave();
        }
        may_retry
    }

    /// There is one copy of the step, however many kinds of call there are.
    #[inline(never)]
    pub(super) fn step(&mut self, goal: Goal, deferred: &mut Deferred<E>) -> bool {
        *self.router.has_news() = true;
        self.router.step_towards(goal, deferred)
    }
}

impl<H: Host> Bus<H> {
    /// Whether calls first try the fast paths in `at_once`.
    pub(super) const HAS_FAST_PATHS: bool = cfg!(feature = "alloc") && !H::Storage::PARTS.flat;

    /// Runs `work` under the lock, and then finishes what it has caused.
    #[inline]
    pub(super) fn run<R>(&self, work: impl FnOnce(&mut RouterOf<H>) -> R) -> R {
        self.run_towards(Aim::Nothing, work)
    }

    /// Like [`Self::run`], for a call that is not done until `aim` is reached.
    #[inline]
    pub(super) fn run_towards<R>(&self, aim: Aim, work: impl FnOnce(&mut RouterOf<H>) -> R) -> R {
        if !Self::HAS_FAST_PATHS {
            // A device has the work done by the one copy of `catch_up`, in another hold of the lock.
            let (goal, result) = self
                .host
                .lock(|state| (Goal { aim, ..state.router.goal() }, work(&mut state.router)));
            self.catch_up(goal);
            return result;
        }
        let mut deferred = Deferred::new();
        let (result, leftover) = self.host.lock(|state| {
            let goal = Goal { aim, ..state.router.goal() };
            (work(&mut state.router), state.work_towards(goal, &mut deferred))
        });
        self.finish(leftover, &mut deferred);
        result
    }

    /// Like [`Self::run`], but steps and tries again for as long as the router is busy. Whatever
    /// `work` publishes is delivered before this returns.
    #[inline]
    pub(super) fn retry<R>(
        &self,
        mut work: impl FnMut(&mut RouterOf<H>, &mut Deferred<H::Event>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let mut result = Err(Error::Busy);
        self.repeat(shared(&mut |router: &mut _, deferred: &mut _| {
            result = work(router, deferred);
            matches!(result, Err(Error::Busy))
        }));
        result
    }

    #[inline]
    fn repeat(&self, mut is_busy: impl FnMut(&mut RouterOf<H>, &mut Deferred<H::Event>) -> bool) {
        let (mut deferred, mut is_retry) = (Deferred::new(), false);
        loop {
            if H::Storage::PARTS.flat {
                let is_busy = self.host.lock(|state| is_busy(&mut state.router, &mut deferred));
                if self.settle(&mut deferred) && is_busy {
                    continue;
                }
                return;
            }
            let leftover = self.host.lock(|state| {
                let start = state.begin_attempt(is_retry, &mut deferred);
                is_retry = is_busy(&mut state.router, &mut deferred) && state.may_retry();
                state.end_attempt(start, &mut deferred)
            });
            self.finish(leftover, &mut deferred);
            if !is_retry {
                return;
            }
        }
    }

    /// Like [`Self::retry`], once every event that was accepted before this call is delivered.
    pub(super) fn after_earlier_events<R>(
        &self,
        mut work: impl FnMut(&mut RouterOf<H>, &mut Deferred<H::Event>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let (now, mut newest) = (self.host.now(), None);
        self.retry(|router, deferred| {
            router.advance(now);
            let newest = *newest.get_or_insert(router.position().sequence);
            if !router.has_delivered(newest) {
                return Err(Error::Busy);
            }
            work(router, deferred)
        })
    }

    /// Works towards the goal of a call that has released the lock without doing so.
    #[cfg_attr(feature = "alloc", cold)]
    pub(super) fn catch_up(&self, goal: Goal) {
        let mut deferred = Deferred::new();
        if H::Storage::PARTS.flat {
            self.settle(&mut deferred);
            return;
        }
        let leftover = self.host.lock(|state| state.work_towards(goal, &mut deferred));
        self.finish(leftover, &mut deferred);
    }

    /// All that a call leaves on a flat router is user code, and this runs it. Too deep inside such
    /// code, it leaves the rest to the calls around it and returns false.
    #[inline(never)]
    fn settle(&self, deferred: &mut Deferred<H::Event>) -> bool {
        let (mut has_left, mut is_stuck) = (false, false);
        loop {
            deferred.run();
            self.host.lock(|state| {
                if has_left {
                    state.reentry.come_back();
                }
                let has_work = state.router.has_work();
                has_left = has_work && state.may_retry();
                is_stuck = has_work && !has_left;
                if has_left {
                    state.step(Goal::EVERYTHING, deferred);
                } else if is_stuck || state.needs_driver() {
                    deferred.wake(state.driver.take());
                }
            });
            if !has_left {
                deferred.run();
                return !is_stuck;
            }
        }
    }

    /// Runs the user code that a step has set aside, and takes any further steps.
    #[inline]
    fn finish(&self, leftover: Leftover, deferred: &mut Deferred<H::Event>) {
        deferred.run();
        if leftover.goal.is_some() || leftover.driver.is_some() {
            self.keep_working(leftover, deferred);
        }
    }

    #[cold]
    fn keep_working(&self, mut leftover: Leftover, deferred: &mut Deferred<H::Event>) {
        loop {
            if let Some(driver) = leftover.driver {
                catch_panic(|| driver.wake());
            }
            let Some(goal) = leftover.goal else {
                return;
            };
            leftover = self.host.lock(|state| {
                state.reentry.come_back();
                state.work_towards(goal, deferred)
            });
            deferred.run();
        }
    }
}
