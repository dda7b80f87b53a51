//! The device's bus, with a thread-local standing in for the hardware's clock.

#![cfg(feature = "critical-section")]

use std::cell::Cell;
use std::time::Duration;

use tagbus_core::{Clock, Ended, Error, Instant, Outcome, StaticBus, inline_storage};

thread_local! {
    static TICKS: Cell<u64> = const { Cell::new(0) };
}

struct Watch;

impl Clock for Watch {
    const TICKS_PER_SECOND: u32 = 32_768;

    fn ticks() -> u64 {
        TICKS.get()
    }
}

inline_storage! {
    struct Pools { waits: 64 }
}

type Device = StaticBus<&'static str, Pools, Watch>;

/// Turns the loop until it would sleep, and returns until when.
fn sleep_time(device: &Device) -> Instant {
    let mut until = None;
    while until.is_none() {
        device.bus().idle(|time| until = Some(time));
    }
    until.unwrap()
}

#[test]
fn durations_round_up_and_the_loop_is_told_how_long_to_sleep() {
    static DEVICE: Device = Device::new();
    let scope = DEVICE.bus().scope("test").unwrap();
    assert_eq!(sleep_time(&DEVICE), Instant::NEVER);

    // 10 ms is 327.68 ticks, and the tick that it starts in does not count.
    let mut wait = scope.wait("x", Duration::from_millis(10)).unwrap();
    assert_eq!(sleep_time(&DEVICE), Instant::from_ticks(329));
    TICKS.set(328);
    assert_eq!((sleep_time(&DEVICE), wait.try_take()), (Instant::from_ticks(329), Ok(None)));
    TICKS.set(329);
    DEVICE.bus().idle(|_| panic!("slept past a timeout"));
    assert_eq!((sleep_time(&DEVICE), wait.try_take()), (Instant::NEVER, Err(Ended::TimedOut)));
}

#[test]
fn an_interrupt_takes_one_step_and_keeps_the_loop_from_sleeping() {
    static DEVICE: Device = Device::new();
    let scope = DEVICE.bus().scope("test").unwrap();
    let mut waits: Vec<_> = (0..64).map(|_| scope.wait("x", None).unwrap()).collect();
    sleep_time(&DEVICE);

    DEVICE.bus().publish_from_interrupt("x").unwrap();
    waits.retain_mut(|wait| wait.try_take() == Ok(None));
    assert!((48..64).contains(&waits.len()), "{} left", waits.len());
    DEVICE.bus().idle(|_| panic!("slept on unfinished work"));
    sleep_time(&DEVICE);
    assert!(waits.iter_mut().all(|wait| wait.try_take() != Ok(None)));

    let _served_at_once = scope.wait("y", None).unwrap();
    DEVICE.bus().publish_from_interrupt("y").unwrap();
    DEVICE.bus().idle(|_| panic!("slept on an event that the loop has not seen"));
}

#[test]
fn clock_1_a_clock_that_goes_back_makes_nothing_fire_early() {
    static DEVICE: Device = Device::new();
    let second = Duration::from_secs(1);
    TICKS.set(3600 * 32_768);
    let scope = DEVICE.bus().scope("test").unwrap();
    assert_eq!(DEVICE.bus().now(), Instant::from_ticks(3600 * 32_768));
    TICKS.set(0);
    let (mut job, mut periodic) =
        (scope.gather("ret/", ["a"], second).unwrap(), scope.every(second).unwrap());
    assert_eq!(sleep_time(&DEVICE), Instant::from_ticks(3601 * 32_768 + 1));
    assert!(
        job.try_next() == Ok(None)
            && job.outcome().is_none()
            && periodic.try_tick().unwrap().is_none()
    );

    TICKS.set(3601 * 32_768 + 1);
    sleep_time(&DEVICE);
    assert!(job.try_next() == Ok(None) && job.outcome() == Some(Outcome::Ended(Ended::TimedOut)));
    assert_eq!(periodic.try_tick().unwrap().unwrap().missed(), 0);
}

#[test]
fn it_takes_a_seed_only_while_it_is_fresh() {
    let device = Device::new();
    assert!(device.seed(7, 8));
    assert_eq!(device.bus().publish("a").unwrap().epoch, 7);
    assert!(!device.seed(9, 10));
    assert!(format!("{device:?}").starts_with("StaticBus"));
}

#[test]
fn requests_by_key_need_no_heap_and_a_reply_keeps_the_loop_awake() {
    static DEVICE: Device = Device::new();
    let scope = DEVICE.bus().scope("test").unwrap();
    let pending = scope.inline_requests::<[u8; 4], 2>().unwrap();
    let (id, mut answered) = pending.start(None).unwrap();
    let (_, mut unanswered) = pending.start(Instant::from_ticks(9)).unwrap();
    assert_eq!(pending.start(None).unwrap_err(), Error::RequestsFull { capacity: 2 });
    assert_eq!(sleep_time(&DEVICE), Instant::from_ticks(9));

    // As an interrupt would.
    std::thread::scope(|threads| _ = threads.spawn(|| pending.finish(id, *b"pong").unwrap()));
    DEVICE.bus().idle(|_| panic!("it sleeps with a reply unread"));
    assert_eq!(answered.try_take(), Ok(Some(*b"pong")));
    TICKS.set(9);
    assert_eq!(
        (sleep_time(&DEVICE), unanswered.try_take()),
        (Instant::NEVER, Err(Ended::TimedOut))
    );
}
