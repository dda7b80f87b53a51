//! The device's bus, with a thread-local standing in for the hardware's clock.

#![cfg(feature = "critical-section")]

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tagbus_core::{
    CallSlots, Clock, Ended, Endpoint, Error, Instant, Outcome, Pattern, Pool, Queue, Quota,
    StaticBus, inline_storage,
};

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
    (0..99).find_map(|_| device.bus().may_sleep_until()).expect("it never comes to rest")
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
    assert_eq!(DEVICE.bus().may_sleep_until(), None, "the loop has not seen the event");
}

#[test]
fn a_clock_that_goes_back_makes_nothing_fire_early() {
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

inline_storage! {
    struct WithAll { endpoints: 1, retained: 2, holding_patterns: 1, quotas: 1 }
}

fn poll<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn calls_need_no_heap_and_their_slots_serve_one_server_after_another() {
    const READ: Endpoint<u8, bool> = Endpoint::new("read");
    static DEVICE: StaticBus<&str, WithAll, Watch> = StaticBus::new();
    static SLOTS: CallSlots<u8, bool, 1> = CallSlots::new();
    let bus = DEVICE.bus();
    for _ in 0..2 {
        let scope = bus.scope("pins").unwrap();
        let mut server = scope.serve_in(READ, &SLOTS).unwrap();
        assert_eq!(bus.serve_in(Endpoint::new("other"), &SLOTS).err(), Some(Error::AlreadyServed));
        (0..2).for_each(|_| bus.idle(|_| {}));

        let [mut first, mut second] = [7, 8].map(|pin| bus.call(READ, pin, None));
        assert!(poll(&mut first).is_pending() && poll(&mut second).is_pending());
        bus.idle(|_| panic!("it sleeps with a call untaken"));
        let (pin, caller) = server.try_next().unwrap().unwrap();
        caller.reply(pin == 7);
        bus.idle(|_| panic!("it sleeps with a reply unread"));
        assert!(poll(&mut first) == Poll::Ready(Ok(true)) && poll(&mut second).is_pending());
        // With the second request still in its slot.
        drop(scope);
        assert!(
            matches!(poll(&mut second), Poll::Ready(Err(it)) if it.error == Ended::Closed.into())
        );
    }
}

#[test]
fn topics_last_values_groups_and_draining_need_no_heap() {
    static DEVICE: StaticBus<&str, WithAll, Watch> = StaticBus::new();
    let bus = DEVICE.bus();
    bus.publish_retained("pin/1").unwrap();
    let pins = bus.subscribe(Pattern::topic("pin/+").unwrap(), Queue::latest(2).with_retained());
    let mut worker = pins.unwrap().into_worker().unwrap();
    ["pin/2", "pin/3", "pin/3/4", "pin/2"]
        .into_iter()
        .for_each(|tag| _ = bus.publish(tag).unwrap());
    bus.drain(None).unwrap();
    assert!(
        std::iter::from_fn(|| worker.try_recv().ok()?)
            .map(|it| it.event)
            .eq(["pin/1", "pin/3", "pin/2"])
    );
    assert_eq!(worker.ended(), Some(Ended::Drained));
}

#[test]
fn what_the_storage_has_no_room_for_is_refused_by_the_name_of_its_limit() {
    static DEVICE: Device = Device::new();
    static SLOTS: CallSlots<(), (), 1> = CallSlots::new();
    let (bus, full) = (DEVICE.bus(), |pool| Some(Error::Full { pool, capacity: 0 }));
    let scope = bus.scope("test").unwrap();
    assert_eq!(bus.serve_in(Endpoint::new("x"), &SLOTS).err(), full(Pool::Endpoints));
    assert_eq!(bus.publish_retained("x").err().map(Error::from), full(Pool::Retained));
    assert_eq!(bus.subscribe("x", Queue::latest(1)).err(), full(Pool::Retained));
    assert_eq!(bus.subscribe("x", 1).unwrap().into_worker().err(), full(Pool::HoldingPatterns));
    assert_eq!([bus.drain(None).err(), scope.set_deadline(None).err()], [full(Pool::Quotas); 2]);
    assert!(bus.retained("x").is_none() && bus.gauge(Pool::Scopes).used == 1);
}

#[test]
fn a_scopes_old_deadline_does_not_pass_while_a_later_one_is_on_its_way() {
    inline_storage!(struct Slow { endpoints: 1, quotas: 1, step_budget: 1 });
    static DEVICE: StaticBus<&str, Slow, Watch> = StaticBus::new();
    static SLOTS: CallSlots<(), (), 1> = CallSlots::new();

    struct Interrupt<F>(F);

    impl<F: Fn()> std::task::Wake for Interrupt<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }

    let scope = DEVICE.bus().scope_with("test", Quota::UNLIMITED, Instant::from_ticks(10)).unwrap();
    let pending = Arc::new(scope.inline_requests::<u8, 1>().unwrap());
    let ((id, mut response), table) = (pending.start(None).unwrap(), pending.clone());
    let interrupt = Waker::from(Arc::new(Interrupt(move || {
        TICKS.set(20);
        DEVICE.bus().now();
        _ = table.finish(id, 7);
    })));
    // The change wakes a server, and comes to this one before the request.
    let mut server = scope.serve_in(Endpoint::new("x"), &SLOTS).unwrap();
    assert!(Pin::new(&mut server.next()).poll(&mut Context::from_waker(&interrupt)).is_pending());
    scope.set_deadline(Instant::from_ticks(50)).unwrap();
    assert_eq!(response.try_take(), Ok(Some(7)));
}
