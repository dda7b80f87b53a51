//! The driver's side of the bus: running deadlines, and learning how long to sleep.

use core::future::poll_fn;
use core::pin::pin;
use core::task::{Poll, Waker};

use super::handle::Bus;
use super::host::Host;
use super::trace::trace;
use crate::router::{Deferred, Goal};
use crate::types::{Ended, Instant};

/// What a driver does after [`Bus::drive`]. It has to obey each case, so none will be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Drive {
    /// There is more work. Let others run, and call again.
    Again,
    /// Call again at this time, which may be [`Instant::NEVER`], or when the waker is woken.
    Sleep(Instant),
    /// The bus has been shut down, and everything on it has ended.
    Stop,
}

impl<H: Host> Bus<H> {
    /// Ends everything on the bus with [`Ended::Shutdown`], and refuses all further work.
    ///
    /// Events that were already accepted are delivered first, and stay readable. To let work in progress
    /// finish, [`drain`](Self::drain) it before.
    pub fn shutdown(&self) {
        self.stop(Ended::Shutdown);
    }
}

/// For adapters, and for loops that drive a bus themselves.
impl<H: Host> Bus<H> {
    /// Reads the clock and takes one step. A bus has one driver.
    ///
    /// After [`Drive::Sleep`], `waker` is woken if the bus needs a call sooner than it said.
    pub fn drive(&self, waker: &Waker) -> Drive {
        let now = self.host.now();
        let mut deferred = Deferred::new();
        let (drive, _replaced) = self.host.lock(|state| {
            state.router.advance(now);
            if let Some(router) = state.router.stepped() {
                router.review_lazy_clock(self.host.clock_slack(), || self.host.now());
            }
            if state.step(Goal::EVERYTHING, &mut deferred) && state.router.has_work() {
                return (Drive::Again, None);
            }
            if state.router.shutdown_reason().is_some() {
                return (Drive::Stop, None);
            }
            if let Some(router) = state.router.stepped() {
                router.raise_deadline_floor();
            }
            state.alarm = state.router.driver_alarm();
            (Drive::Sleep(state.alarm), state.driver.replace(waker.clone()))
        });
        deferred.run();
        drive
    }

    /// Drives the bus until it is shut down, given the executor's own way to sleep.
    ///
    /// On embassy, that is `|at| Timer::at(Instant::from_ticks(at.ticks()))`. It is never
    /// asked to sleep until [`Instant::NEVER`].
    ///
    /// # Cancel safety
    /// Nothing is lost by dropping it, but deadlines do not fire until the bus is driven again.
    pub async fn drive_with<F: Future>(&self, mut sleep_until: impl FnMut(Instant) -> F) {
        let mut alarm = pin!(None);
        poll_fn(|cx| {
            let is_due = match self.drive(cx.waker()) {
                Drive::Stop => return Poll::Ready(()),
                Drive::Again => true,
                Drive::Sleep(until) => {
                    alarm.set((until != Instant::NEVER).then(|| sleep_until(until)));
                    alarm.as_mut().as_pin_mut().is_some_and(|alarm| alarm.poll(cx).is_ready())
                }
            };
            if is_due {
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await;
    }

    /// Shuts the bus down with [`Ended::DriverGone`], so that nothing waits for a deadline
    /// that cannot fire. An adapter calls it when its driver is dropped.
    pub fn abandon(&self) {
        self.stop(Ended::DriverGone);
    }

    fn stop(&self, reason: Ended) {
        trace!(debug, %reason, "the bus is stopping");
        let now = self.host.now();
        let driver = self.host.lock(|state| {
            state.router.advance(now);
            state.router.shutdown(reason);
            state.driver.take()
        });
        self.catch_up(Goal::EVERYTHING);
        if let Some(driver) = driver {
            driver.wake();
        }
    }
}
