use std::time::Duration;

use tagbus_std::{Ended, Error, Instant, Limits, Pool, Schedule};
use tagbus_tests::{in_use, millis, secs};

use crate::{at, run_to, start};

fn ticks(ticks: u64) -> Duration {
    Duration::from_nanos(ticks)
}

#[test]
fn a_timer_fires_on_time_and_can_be_armed_again_in_its_slot() {
    let (bus, scope) = start(Limits::default().timers(1));
    let mut timer = scope.timer(ticks(10)).unwrap();
    for due in [10, 20] {
        run_to(&bus, due - 1);
        assert_eq!(timer.has_fired(), Ok(false));
        run_to(&bus, due);
        assert_eq!(timer.has_fired(), Ok(true));
        timer.reset(ticks(10)).unwrap();
    }
    bus.shutdown();
    assert_eq!(timer.has_fired(), Err(Ended::Shutdown));
}

#[test]
fn the_largest_durations_neither_wrap_nor_fire() {
    let (bus, scope) = start(Limits::default());
    run_to(&bus, 12_345);
    for duration in [Duration::MAX, Duration::MAX / 10, ticks(u64::MAX), ticks(u64::MAX / 10)] {
        let mut wait = scope.wait("x", duration).unwrap();
        let mut periodic = scope.every(Schedule::every(duration).splay(duration, 1)).unwrap();
        bus.host().advance(secs(365 * 86_400));
        assert!(wait.try_take() == Ok(None) && periodic.try_tick().unwrap().is_none());
    }
    assert_eq!(in_use(&bus), [(Pool::Scopes, 1)]);
}

#[test]
fn the_end_of_time_breaks_nothing() {
    let (bus, scope) = start(Limits::default());
    let [last, never] = [at(u64::MAX - 1), Instant::NEVER].map(|due| scope.timer(due).unwrap());
    let mut periodic = scope.every(ticks(1)).unwrap();
    run_to(&bus, u64::MAX - 2);
    assert_eq!(last.has_fired(), Ok(false));
    run_to(&bus, u64::MAX);
    assert_eq!((last.has_fired(), never.has_fired()), (Ok(true), Ok(false)));
    assert_eq!(periodic.try_tick().unwrap().unwrap().missed(), u64::MAX - 2);
    assert!(periodic.try_tick().unwrap().is_none());
}

#[test]
fn a_short_timer_fires_on_time_across_every_power_of_two() {
    for power in 9..64 {
        let (bus, scope) = start(Limits::default());
        let distant = scope.timer(at(u64::MAX - 1)).unwrap();
        run_to(&bus, (1 << power) - 100);
        let timer = scope.timer(ticks(300)).unwrap();
        assert_eq!(bus.host().advance(ticks(299)), at((1 << power) + 200));
        assert_eq!(timer.has_fired(), Ok(false), "2^{power}");
        bus.host().advance(ticks(1));
        assert_eq!((timer.has_fired(), distant.has_fired()), (Ok(true), Ok(false)), "2^{power}");
    }
}

#[test]
fn a_leap_gives_one_tick_that_counts_the_missed() {
    let (bus, scope) = start(Limits::default());
    let mut periodic = scope.every(ticks(10)).unwrap();
    run_to(&bus, 1005);
    let tick = periodic.try_tick().unwrap().unwrap();
    assert_eq!((tick.due(), tick.missed()), (at(1000), 99));
    assert!(periodic.try_tick().unwrap().is_none());
    assert_eq!(bus.host().advance(ticks(0)), at(1010));
}

#[test]
fn late_reading_does_not_make_the_ticks_drift() {
    let (bus, scope) = start(Limits::default().timers(1));
    let mut periodic = scope.every(ticks(10)).unwrap();
    for number in 1..=10_000 {
        run_to(&bus, number * 10 + number % 10);
        let tick = periodic.try_tick().unwrap().unwrap();
        assert_eq!((tick.due(), tick.missed()), (at(number * 10), 0));
    }
}

#[test]
fn splay_is_within_its_bound_and_follows_its_seed() {
    let delays = |seed| {
        let (bus, scope) = start(Limits::default());
        let mut periodic = scope.every(Schedule::every(secs(60)).splay(secs(15), seed)).unwrap();
        let delay = |minute: u64| {
            let due = bus.host().advance(secs(0));
            bus.host().advance_to(due);
            assert_eq!(periodic.try_tick().unwrap().unwrap().due(), due);
            ticks(due.ticks()) - secs(60 * minute)
        };
        (1..=500).map(delay).collect::<Vec<_>>()
    };
    let first = delays(1);
    assert!(first == delays(1) && first != delays(2));
    let (least, most) = (*first.iter().min().unwrap(), *first.iter().max().unwrap());
    assert!(least < millis(500) && (millis(14_500)..=secs(15)).contains(&most));
}

#[test]
fn ticks_are_skipped_and_counted_while_the_runs_are_at_their_cap() {
    let (bus, scope) = start(Limits::default());
    let mut periodic = scope.every(Schedule::every(ticks(10)).max_running(2)).unwrap();
    let mut tick_at = |now| {
        run_to(&bus, now);
        periodic.try_tick().unwrap()
    };
    let (first, second) = (tick_at(10).unwrap(), tick_at(20).unwrap());
    assert!(tick_at(30).is_none() && tick_at(50).is_none());
    drop(first);
    assert!(tick_at(55).is_none());
    let third = tick_at(60).unwrap();
    assert_eq!((second.skipped(), third.skipped(), third.missed()), (0, 3, 0));
    drop((second, third, periodic));
    assert_eq!(in_use(&bus), [(Pool::Scopes, 1)]);
}

#[test]
fn a_periodic_timer_ends_with_its_scope_and_needs_a_period() {
    let (_bus, scope) = start(Limits::default());
    assert!(matches!(scope.every(Duration::ZERO), Err(Error::Zero { .. })));
    assert!(matches!(
        scope.every(Schedule::every(secs(1)).max_running(0)),
        Err(Error::Zero { .. })
    ));
    let mut periodic = scope.every(secs(1)).unwrap();
    scope.close();
    assert_eq!(periodic.try_tick().unwrap_err(), Ended::Closed);
    assert_eq!(periodic.ended(), Some(Ended::Closed));
}

#[test]
fn a_clock_reads_whole_ticks_at_any_rate() {
    let ticks = |elapsed, rate| Instant::from_elapsed(elapsed, rate).ticks();
    let elapsed = std::time::Duration::new(2, 5_999_999);
    assert_eq!(
        [1000, 32_768, 1_000_000_000].map(|rate| ticks(elapsed, rate)),
        [2005, 65_732, 2_005_999_999]
    );
    assert_eq!(ticks(std::time::Duration::MAX, 1000), u64::MAX);
}
