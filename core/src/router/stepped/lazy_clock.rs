//! The lazy clock: while waits start in quick succession, one reading of the clock serves a batch.
//!
//! Such a wait starts with no deadline of its own, and gets it from the next reading that is taken
//! under the lock. That reading is later than the call, so the deadline is never early. The driver
//! comes back within the slack for as long as the clock is lazy, and stamps the last batch.

use super::records::lazy_clock::{LazyClock, UNSTAMPED_MAX};
use super::state::Stepped;
use crate::arena::{Id, Serial, Storage};
use crate::router::key::{Key, RawKey, WaitKey};
use crate::router::outcome::State;
use crate::types::{Instant, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Returns true if the next wait is to be [stamped later](Self::stamp_later), and otherwise
    /// reads the clock.
    #[inline]
    pub(crate) fn defer_reading(&mut self, slack: u64, read: impl FnOnce() -> Instant) -> bool {
        let can_defer = |clock: &LazyClock| clock.is_lazy && !clock.unstamped.is_full();
        let is_deferred = self.lazy_clock.as_ref().first().is_some_and(can_defer);
        if !is_deferred {
            self.stamp_waits(read());
            self.count_reading(slack);
        }
        is_deferred
    }

    /// Has a wait with no deadline of its own end `ticks` after the next reading.
    #[inline]
    pub(crate) fn stamp_later(&mut self, key: impl Key, ticks: u64) {
        if let [clock] = self.lazy_clock.as_mut() {
            // `defer_reading` has found room.
            _ = clock.unstamped.push((WaitKey(key.raw()), ticks));
        }
    }

    /// The driver's part. Once a period has passed, it stamps the stragglers, and keeps the clock
    /// lazy only if the bus is still busy.
    #[inline]
    pub(crate) fn review_lazy_clock(&mut self, slack: u64, read: impl FnOnce() -> Instant) {
        if self.lazy_clock_alarm() <= self.now {
            self.stamp_waits(read());
            if let [clock] = self.lazy_clock.as_mut() {
                clock.is_lazy = clock.readings > 0;
                (clock.readings, clock.period_end) = (0, self.now.plus(slack));
            }
        }
    }

    /// The latest time at which the driver has to be back.
    #[inline]
    pub(crate) fn driver_alarm(&self) -> Instant {
        self.deadline_floor().min(self.lazy_clock_alarm())
    }

    #[inline]
    fn lazy_clock_alarm(&self) -> Instant {
        let lazy = self.lazy_clock.as_ref().first().filter(|clock| clock.is_lazy);
        lazy.map_or(Instant::NEVER, |clock| clock.period_end)
    }

    /// For a wait that is given another deadline.
    pub(super) fn forget_unstamped(&mut self, id: Id) {
        if let [clock] = self.lazy_clock.as_mut() {
            clock.unstamped.retain(|(key, _)| key.0.id != id);
        }
    }

    /// Tells the router a time that has been read under the lock, and so after every wait began.
    #[cfg_attr(feature = "alloc", inline(never))]
    pub(crate) fn stamp_waits(&mut self, now: Instant) {
        self.advance(now);
        while let [clock] = self.lazy_clock.as_mut()
            && let Some((WaitKey(RawKey { id, serial }), ticks)) = clock.unstamped.pop()
        {
            let listener = &self.listeners[id];
            if listener.serial == Serial(serial.get()) && listener.state == State::OPEN {
                self.wheel.disarm(id);
                self.arm(id, self.now.plus(ticks));
            }
        }
    }

    /// Turns the clock lazy once it has been read for a whole batch of waits within one period.
    #[inline(never)]
    fn count_reading(&mut self, slack: u64) {
        let [clock] = self.lazy_clock.as_mut() else { return };
        if !clock.is_lazy && clock.period_end <= self.now {
            (clock.readings, clock.period_end) = (0, self.now.plus(slack));
        }
        clock.readings = clock.readings.saturating_add(1);
        clock.is_lazy |= clock.readings >= UNSTAMPED_MAX;
    }
}
