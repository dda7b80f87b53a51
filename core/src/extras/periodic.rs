//! Periodic timers: a one-shot timer that is re-armed along a fixed grid.

use core::fmt;
use core::future::poll_fn;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use futures_core::{FusedStream, Stream};

use crate::bus::{Bus, Host, Scope, Timer};
use crate::types::{Ended, Error, Instant, Quantity, Quota, Ticks};

/// When a [`Periodic`] timer ticks. Where one is expected, a plain `Duration` is a period.
///
/// Tick `n` is due `n` periods after the start, plus its splay, so lateness never adds up.
///
/// ```
/// # use core::time::Duration;
/// # use tagbus_core::Schedule;
/// let schedule = Schedule::every(Duration::from_secs(60))
///     .splay(Duration::from_secs(15), 0xfeed)
///     .max_running(1);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Schedule {
    period: Duration,
    splay: Duration,
    seed: u64,
    max_running: Option<usize>,
}

impl Schedule {
    /// A tick every `period`, the first of them one period from the start.
    pub const fn every(period: Duration) -> Self {
        Self { period, splay: Duration::ZERO, seed: 0, max_running: None }
    }

    /// Delays each tick by its own amount, up to `splay` and always less than a period.
    ///
    /// The same seed gives the same delays. Give each peer its own, so that they spread out.
    pub const fn splay(self, splay: Duration, seed: u64) -> Self {
        Self { splay, seed, ..self }
    }

    /// Skips a tick while `runs` earlier [`Tick`]s are still alive.
    ///
    /// It takes a scope with a quota, and a timer's slot for each live tick.
    pub const fn max_running(self, runs: usize) -> Self {
        let max_running = Some(runs);
        Self { max_running, ..self }
    }
}

impl From<Duration> for Schedule {
    fn from(period: Duration) -> Self {
        Self::every(period)
    }
}

impl<H: Host> Scope<H> {
    /// Starts a periodic timer.
    ///
    /// # Errors
    /// If the period is under one tick or the cap on runs is zero, if there is no room, or
    /// if the scope or the bus has ended.
    pub fn every(&self, schedule: impl Into<Schedule>) -> Result<Periodic<H>, Error> {
        let schedule = schedule.into();
        let period = Ticks::of(schedule.period, H::TICKS_PER_SECOND);
        if period.is_below_one() {
            return Err(Error::Zero { what: Quantity::Period });
        }
        let runs = match schedule.max_running {
            None => None,
            Some(0) => return Err(Error::Zero { what: Quantity::Runs }),
            Some(runs) => {
                Some(self.scope_with("periodic runs", Quota::UNLIMITED.timers(runs), None)?)
            }
        };
        let splay = Ticks::of(schedule.splay, H::TICKS_PER_SECOND).rounded_up();
        let grid = Grid {
            start: Ticks::whole(self.bus().after(Duration::ZERO).ticks()),
            period,
            splay: splay.min(period.rounded_up().saturating_sub(2)),
            seed: schedule.seed,
        };
        Ok(Periodic {
            bus: self.bus().clone(),
            timer: self.ticker(grid.due(1))?,
            grid,
            next: 1,
            skipped: 0,
            runs,
            ended: None,
        })
    }
}

/// The ticks of a [`Schedule`]. It comes from [`Scope::every`].
///
/// If several ticks have come due since the last was taken, because the reader was busy or
/// the clock jumped, it yields only the latest, which says how many were [`missed`](Tick::missed).
///
/// # Cancel safety
/// A tick is used up only in the poll that returns it.
#[must_use = "dropping a timer cancels it"]
pub struct Periodic<H: Host> {
    bus: Bus<H>,
    timer: Timer<H>,
    grid: Grid,
    /// The number of the tick that the timer is armed for.
    next: u64,
    skipped: u64,
    /// Its quota of timers is the cap: each live tick has one that is never armed.
    runs: Option<Scope<H>>,
    ended: Option<Ended>,
}

/// One firing of a [`Periodic`] timer. Under [`Schedule::max_running`], its run lasts until
/// this is dropped, so move it into the task that does the work.
pub struct Tick<H: Host> {
    due: Instant,
    missed: u64,
    skipped: u64,
    _run: Option<Timer<H>>,
}

impl<H: Host> Tick<H> {
    /// When it was due, splay included.
    pub fn due(&self) -> Instant {
        self.due
    }

    /// Ticks that came due before this one while the timer was not being polled.
    pub fn missed(&self) -> u64 {
        self.missed
    }

    /// Ticks since the last one yielded that found no room for another run.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }
}

impl<H: Host> Periodic<H> {
    /// Waits for the next tick.
    ///
    /// # Errors
    /// If the scope or the bus has ended.
    ///
    /// # Cancel safety
    /// A tick is used up only in the poll that returns it.
    pub fn tick(&mut self) -> impl Future<Output = Result<Tick<H>, Ended>> + Unpin {
        poll_fn(|cx| {
            loop {
                let fired = match self.ended {
                    Some(reason) => Err(reason),
                    None => ready!(Pin::new(&mut self.timer).poll(cx)),
                };
                if let Some(tick) = self.take_tick(fired).transpose() {
                    return Poll::Ready(tick);
                }
            }
        })
    }

    /// The next tick, or `None` if it is not due yet.
    ///
    /// # Errors
    /// If the scope or the bus has ended.
    pub fn try_tick(&mut self) -> Result<Option<Tick<H>>, Ended> {
        match self.ended.map_or_else(|| self.timer.has_fired(), Err) {
            Ok(false) => Ok(None),
            fired => self.take_tick(fired.map(drop)),
        }
    }

    /// Why it ended, once a poll has found that it has.
    pub fn ended(&self) -> Option<Ended> {
        self.ended
    }

    /// Arms the timer again after it has fired. Returns the tick, unless that is skipped.
    fn take_tick(&mut self, fired: Result<(), Ended>) -> Result<Option<Tick<H>>, Ended> {
        let mut tick = || {
            fired?;
            let latest = self.grid.latest_due(self.next, self.bus.now());
            let missed = latest - self.next;
            self.next = latest.saturating_add(1);
            if let Err(Error::Ended(reason)) = self.timer.reset(self.grid.due(self.next)) {
                return Err(reason);
            }
            match self.runs.as_ref().map(|runs| runs.timer(None)).transpose() {
                Ok(run) => {
                    let skipped = core::mem::take(&mut self.skipped);
                    Ok(Some(Tick { due: self.grid.due(latest), missed, skipped, _run: run }))
                }
                Err(Error::Ended(reason)) => Err(reason),
                Err(_) => {
                    self.skipped += 1 + missed;
                    Ok(None)
                }
            }
        };
        tick().inspect_err(|&reason| self.ended = Some(reason))
    }
}

impl<H: Host> Unpin for Periodic<H> {}

impl<H: Host> Stream for Periodic<H> {
    type Item = Tick<H>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Tick<H>>> {
        Pin::new(&mut self.tick()).poll(cx).map(Result::ok)
    }
}

impl<H: Host> FusedStream for Periodic<H> {
    fn is_terminated(&self) -> bool {
        self.ended.is_some()
    }
}

impl<H: Host> fmt::Debug for Periodic<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Periodic").field("next", &self.grid.due(self.next)).finish_non_exhaustive()
    }
}

impl<H: Host> fmt::Debug for Tick<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tick")
            .field("due", &self.due)
            .field("missed", &self.missed)
            .field("skipped", &self.skipped)
            .finish()
    }
}

/// The due times of all ticks. The splay is less than a period, so they are in order.
struct Grid {
    start: Ticks,
    period: Ticks,
    splay: u64,
    seed: u64,
}

impl Grid {
    fn due(&self, number: u64) -> Instant {
        let unsplayed = Instant::from_ticks(self.start.advanced(self.period, number).rounded_up());
        unsplayed.plus(split_mix(self.seed, number) % (self.splay + 1))
    }

    /// The last tick that is due at `now`, given that tick `number` is.
    fn latest_due(&self, mut number: u64, now: Instant) -> u64 {
        let now = now.min(Instant::from_ticks(u64::MAX - 1));
        while self.due(number.saturating_add(1)) <= now {
            // Dividing by the rounded-up period cannot overshoot, and at least halves the rest.
            let periods = now.since(self.due(number)) / self.period.rounded_up();
            number += periods.saturating_sub(1).max(1);
        }
        number
    }
}

/// Output `number` of the SplitMix64 generator, which can be had without those before it.
fn split_mix(seed: u64, number: u64) -> u64 {
    let mut bits = seed.wrapping_add(number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_splay_comes_from_split_mix_64() {
        assert_eq!(
            [1, 2].map(|number| split_mix(0, number)),
            [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]
        );
    }

    #[test]
    fn the_latest_due_tick_is_found_after_any_jump() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let period = Ticks::of(Duration::from_micros(rng.u64(31..5000)), 32_768);
            let grid = Grid {
                start: Ticks::whole(rng.u64(..1000)),
                period,
                splay: rng.u64(..=period.rounded_up().saturating_sub(2)),
                seed: rng.u64(..),
            };
            let now = grid.due(1).plus(rng.u64(..u64::MAX / 2) >> rng.u32(..64));
            let latest = grid.latest_due(1, now);
            assert!(grid.due(latest) <= now && now < grid.due(latest + 1));
        }
    }
}
