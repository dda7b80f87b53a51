//! A busy bus reads the clock once for many waits, whose deadlines are then late but never early.

use std::cell::{Cell, RefCell};

use tagbus_core::adapter::{BusState, Drive};
use tagbus_core::raw::Heap;
use tagbus_core::{Bus, Ended, Host, Instant, Limits, Quota};
use tagbus_tests::{Task, millis};

use crate::at;

/// In ticks, which are milliseconds here.
const SLACK: u64 = 3;

/// The test moves its clock, and stands in for a driver that is never late.
struct Manual {
    state: RefCell<BusState<&'static str, Heap>>,
    time: Cell<u64>,
    readings: Cell<usize>,
    driver: Task,
    /// The driver's alarm, and the wake-ups that it has answered.
    asleep: Cell<(Instant, usize)>,
}

impl Host for &Manual {
    type Event = &'static str;
    type Storage = Heap;
    const TICKS_PER_SECOND: u32 = 1000;

    fn now(&self) -> Instant {
        self.readings.set(self.readings.get() + 1);
        at(self.time.get())
    }

    fn clock_slack(&self) -> u64 {
        SLACK
    }

    fn lock<R>(&self, work: impl FnOnce(&mut BusState<&'static str, Heap>) -> R) -> R {
        work(&mut self.state.borrow_mut())
    }
}

impl Manual {
    fn new() -> Self {
        let state = BusState::with_limits(Limits::default()).unwrap().into();
        let (time, readings, driver, asleep) = Default::default();
        Self { state, time, readings, driver, asleep }
    }

    fn pass(&self, ticks: u64) {
        for tick in 0..=ticks {
            self.time.set(self.time.get() + tick.min(1));
            while self.asleep.get().0 <= at(self.time.get())
                || self.asleep.get().1 < self.driver.wakes()
            {
                let wakes = self.driver.wakes();
                if let Drive::Sleep(until) = Bus::from_host(self).drive(&self.driver.waker()) {
                    self.asleep.set((until, wakes));
                }
            }
        }
    }
}

#[test]
fn a_deadline_is_never_early_and_at_most_the_slack_late() {
    let mut late = 0;
    for seed in 0..30 {
        let (host, mut rng) = (Manual::new(), fastrand::Rng::with_seed(seed));
        let scope = Bus::from_host(&host).scope_with("test", Quota::UNLIMITED, at(700)).unwrap();
        // Each with the earliest and the latest time for its end.
        let mut waits = Vec::new();
        while host.time.get() <= 700 {
            let now = host.time.get();
            for _ in 0..*rng.choice(&[0, 0, 0, 1, 9, 50]).unwrap() * usize::from(now < 450) {
                let duration = rng.u64(100 * SLACK - 9..100 * SLACK + 30);
                let wait = scope.wait("never", millis(duration)).unwrap();
                match rng.u8(..9) {
                    0 => drop(wait),
                    1 if wait.set_deadline(at(650)) => waits.push((wait, 650, 650)),
                    _ if duration < 100 * SLACK => {
                        waits.push((wait, now + duration, now + duration))
                    }
                    _ => waits.push((wait, now + duration, now + duration + SLACK)),
                }
            }
            host.pass(1);
            let now = host.time.get();
            waits.retain_mut(|(wait, earliest, latest)| {
                let is_pending = wait.try_take().is_ok();
                assert!(if is_pending {
                    now < (*latest).min(700)
                } else {
                    now >= (*earliest).min(700)
                });
                late += usize::from(is_pending && now >= *earliest);
                is_pending
            });
        }
    }
    assert!(late > 1000, "the clock was not lazy: {late}");
}

#[test]
fn only_a_busy_bus_saves_readings_and_an_idle_one_lets_its_driver_sleep() {
    let host = Manual::new();
    let scope = Bus::from_host(&host).scope("test").unwrap();
    let readings_for = |waits| {
        host.readings.set(0);
        (0..waits).for_each(|_| drop(scope.wait("never", millis(1000)).unwrap()));
        host.readings.get()
    };
    assert_eq!([readings_for(32), readings_for(3300)], [32, 100]);

    let mut straggler = scope.wait("never", millis(1000)).unwrap();
    host.pass(1000 + SLACK);
    assert_eq!(straggler.try_take(), Err(Ended::TimedOut));
    assert_eq!((host.asleep.get().0, readings_for(10)), (Instant::NEVER, 10));
}

#[test]
fn a_publisher_that_keeps_the_driver_out_counts_the_deadlines_itself() {
    let host = Manual::new();
    let scope = Bus::from_host(&host).scope("test").unwrap();
    let mut waits = [(); 40].map(|()| scope.wait("never", millis(1000)).unwrap());
    for time in 0..1100 {
        host.time.set(time);
        scope.bus().publish("other").unwrap();
    }
    assert!(waits.iter_mut().all(|wait| wait.try_take() == Err(Ended::TimedOut)));
}

#[test]
fn the_clock_is_lazy_only_from_a_burst_of_waits_until_the_bus_is_idle() {
    let host = Manual::new();
    let scope = Bus::from_host(&host).scope("test").unwrap();
    let readings_for = |waits| {
        let before = host.readings.get();
        (0..waits).for_each(|_| drop(scope.wait("x", millis(1000))));
        host.readings.get() - before
    };
    for _ in 0..9 {
        host.pass(SLACK + 1);
        assert_eq!(readings_for(9), 9);
    }
    host.pass(SLACK + 1);
    assert_eq!(readings_for(64), 32);
    host.pass(SLACK);
    assert_eq!(readings_for(9), 0);
    host.pass(3 * SLACK);
    assert_eq!(readings_for(9), 9);
}

#[test]
fn a_wait_that_has_yet_to_get_its_deadline_can_be_given_another_and_calls_are_lazy_too() {
    const ECHO: tagbus_core::Endpoint<(), ()> = tagbus_core::Endpoint::new("echo");
    let host = Manual::new();
    let bus = Bus::from_host(&host);
    let (scope, _server) = (bus.scope("test").unwrap(), bus.serve(ECHO, 1).unwrap());
    (0..32).for_each(|_| drop(scope.wait("x", millis(1000))));
    let [mut moved, mut kept] = [(); 2].map(|()| scope.wait("x", millis(1000)).unwrap());
    let (before, mut call) = (host.readings.get(), bus.call(ECHO, (), millis(1000)));
    assert!(Task::default().poll(&mut call).is_pending() && host.readings.get() == before);
    assert!(moved.set_deadline(at(5000)));
    host.pass(1000 + SLACK);
    assert_eq!((moved.try_take(), kept.try_take()), (Ok(None), Err(Ended::TimedOut)));
}
