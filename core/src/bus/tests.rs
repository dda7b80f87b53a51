//! That a calm bus takes its fast paths, and how often a call takes the lock.

use core::cell::{Cell, RefCell};
use core::pin::pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use super::handle::Bus;
use super::host::{BusState, Host};
use crate::arena::{Heap, Storage};
use crate::router::{Aim, Deferred, Router};
use crate::types::{Error, Event, Instant, Limits, Pool};

std::thread_local! {
    /// The polls that the task has been charged for.
    static POLLS: Cell<usize> = const { Cell::new(0) };
}

struct Counting<S: Storage = Heap> {
    state: RefCell<BusState<Event<()>, S>>,
    holds: Cell<usize>,
    readings: Cell<usize>,
}

impl Counting {
    fn new(limits: Limits) -> Self {
        let state = BusState::new(Router::with_limits(limits).unwrap()).into();
        let host = Self { state, holds: 0.into(), readings: 0.into() };
        _ = Bus::from_host(&host).drive(Waker::noop());
        host
    }

    fn holds_for<R>(&self, work: impl FnOnce() -> R) -> (usize, R) {
        let (before, result) = (self.holds.get(), work());
        (self.holds.get() - before, result)
    }
}

impl<S: Storage> Host for &Counting<S> {
    type Event = Event<()>;
    type Storage = S;

    const TICKS_PER_SECOND: u32 = 1;

    fn now(&self) -> Instant {
        self.readings.set(self.readings.get() + 1);
        Instant::ZERO
    }

    fn lock<R>(&self, work: impl FnOnce(&mut BusState<Event<()>, S>) -> R) -> R {
        self.holds.set(self.holds.get() + 1);
        work(&mut self.state.borrow_mut())
    }

    fn cooperate<T>(
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        POLLS.set(POLLS.get() + 1);
        poll(cx)
    }
}

fn event(tag: &str) -> Event<()> {
    Event::new(tag, ())
}

fn poll<F: Future>(future: F) -> Poll<F::Output> {
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn each_common_call_takes_the_lock_once() {
    let host = Counting::new(Limits::default());
    let bus = Bus::from_host(&host);
    assert!(bus.try_publishing(|_, _, _| Some(false)).is_some());
    let (opening, scope) = host.holds_for(|| bus.scope("test").unwrap());
    let (subscribing, mut reader) = host.holds_for(|| scope.subscribe("x", 9).unwrap());
    let (waiting, mut wait) = host.holds_for(|| scope.wait("x", None).unwrap());
    let holds = [
        opening,
        subscribing,
        waiting,
        host.holds_for(|| assert!(poll(&mut wait).is_pending())).0,
        host.holds_for(|| bus.publish(event("x")).unwrap()).0,
        host.holds_for(|| assert!(poll(scope.send(event("x"))).is_ready())).0,
        host.holds_for(|| assert!(poll(&mut wait).is_ready())).0,
        host.holds_for(|| reader.try_recv().unwrap()).0,
        host.holds_for(|| reader.stats()).0,
        host.holds_for(|| drop(reader)).0,
    ];
    assert_eq!(holds, [1; 10]);
}

#[test]
fn so_do_the_answer_to_a_request_by_key_and_a_look_at_a_timer() {
    let host = Counting::new(Limits::default());
    let scope = Bus::from_host(&host).scope("test").unwrap();
    let (table, timer) = (scope.requests(1).unwrap(), scope.timer(Instant::ZERO).unwrap());
    let (id, mut response) = table.start(None).unwrap();
    assert!(poll(&mut response).is_pending() && table.finish(id, 7).is_ok());
    assert_eq!(host.holds_for(|| poll(&mut response)), (0, Poll::Ready(Ok(7))));
    assert_eq!(host.holds_for(|| timer.has_fired()), (1, Ok(true)));
}

#[test]
fn a_batch_fills_each_hold_of_the_lock_up_to_the_budget() {
    let host = Counting::new(Limits::default().step_budget(64));
    let bus = Bus::from_host(&host);
    // An event costs four units.
    let (holds, result) = host.holds_for(|| bus.publish_many(&mut std::vec![event("x"); 160]));
    assert_eq!((holds, result), (10, Ok(())));
}

#[test]
fn a_host_with_no_slack_has_its_clock_read_for_every_duration() {
    let host = Counting::new(Limits::default());
    let scope = Bus::from_host(&host).scope("test").unwrap();
    let before = host.readings.get();
    (0..100).for_each(|_| drop(scope.wait("x", Duration::from_secs(1000))));
    assert_eq!(host.readings.get() - before, 100);
}

#[test]
fn a_send_uses_up_its_share_of_the_tasks_turn() {
    let polls = |limits: Limits, readers, weight| {
        let host = Counting::new(limits);
        let scope = Bus::from_host(&host).scope("test").unwrap();
        (0..readers).for_each(|_| core::mem::forget(scope.subscribe("other", 1)));
        let event = Event::with_weight("x", (), weight);
        POLLS.set(0);
        assert!(poll(scope.send(event)).is_ready());
        POLLS.get()
    };
    // A turn is 128 polls. It may fill a 16th of the store, up to 256 KiB, or a quarter of the entries.
    let small = Limits::default().event_bytes(16 * 128 * 1000).queue_entries(4 * 128 * 5);
    assert_eq!([0, 10_000, 1_000_000].map(|weight| polls(small, 0, weight)), [1, 10, 128]);
    assert_eq!((polls(Limits::default(), 0, 20 << 10), polls(small, 35, 0)), (10, 7));
}

#[test]
fn a_send_that_is_dropped_gives_its_reservation_back() {
    let host = Counting::new(Limits::default().waits(7));
    let scope = Bus::from_host(&host).scope("test").unwrap();
    drop(scope.try_reserve(100).unwrap().send(event("x")));
    assert_eq!((scope.bus().gauge(Pool::Waits).used, scope.bus().limits().waits), (0, 7));
}

#[test]
fn a_call_finishes_its_work_in_as_many_holds_as_it_takes_steps() {
    let host = Counting::new(Limits::default().step_budget(1000));
    let (bus, driver) = (Bus::from_host(&host), Waker::noop());
    let (scope, other) = (bus.scope("test").unwrap(), bus.scope("other").unwrap());
    (0..9).for_each(|_| core::mem::forget(scope.wait("x", None)));
    // Nine matches are too many for the fast path, which hands the event over.
    assert_eq!(host.holds_for(|| bus.publish(event("x")).is_ok()), (2, true));
    assert_eq!(host.holds_for(|| other.set_deadline(Instant::from_ticks(9))), (1, Ok(())));
    assert_eq!(host.holds_for(|| scope.close()).0, 2);
    assert_eq!(bus.gauge(Pool::Waits).used, 0);
    assert_eq!(bus.drive(driver), super::driver::Drive::Sleep(Instant::NEVER));
}

#[test]
fn a_scope_and_a_send_with_no_deadline_read_no_clock() {
    let host = Counting::new(Limits::default());
    let before = host.readings.get();
    let scope = Bus::from_host(&host).scope("test").unwrap();
    assert!(poll(scope.send(event("x"))).is_ready() && host.readings.get() == before);
}

#[test]
fn a_call_works_towards_its_aim_and_a_retry_clears_whatever_is_in_its_way() {
    let host = Counting::new(Limits::default().step_budget(1));
    let bus = Bus::from_host(&host);
    let leave_a_teardown = || {
        let scope = bus.scope("closing").unwrap();
        (0..3).for_each(|_| core::mem::forget(scope.timer(None)));
        host.state.borrow_mut().router.close_scope(scope.id());
        core::mem::forget(scope);
    };
    leave_a_teardown();
    bus.run_towards(Aim::Everything, |_| ());
    assert_eq!(bus.gauge(Pool::Scopes).used, 0);

    leave_a_teardown();
    let mut attempts = 0..99;
    let result = bus.retry(|router, _| match attempts.next() {
        Some(_) if router.has_work() => Err(Error::Busy),
        attempt => Ok(attempt),
    });
    assert_eq!(result, Ok(Some(4)));
}

#[test]
fn the_driver_sleeps_as_soon_as_its_step_has_left_no_work() {
    let host = Counting::new(Limits::default().step_budget(1));
    let bus = Bus::from_host(&host);
    host.state.borrow_mut().router.publish(event("x"), &mut Deferred::new()).unwrap();
    while bus.drive(Waker::noop()) == super::driver::Drive::Again {
        assert!(host.state.borrow().router.has_work());
    }
}

/// Runs `work` inside so many wakers.
#[cfg(feature = "std")]
fn at_depth(depth: u8, work: &mut dyn FnMut()) {
    match depth {
        0 => work(),
        _ => crate::router::descend(|| at_depth(depth - 1, work)),
    }
}

#[test]
#[cfg(feature = "std")]
fn a_busy_call_is_retried_except_too_deep_inside_wakers() {
    crate::inline_storage!(
        struct Flat {}
    );

    fn attempts<S: Storage>(router: Router<Event<()>, S>, depth: u8) -> usize {
        let host =
            Counting { state: BusState::new(router).into(), holds: 0.into(), readings: 0.into() };
        let (bus, mut attempts) = (Bus::from_host(&host), 0);
        at_depth(depth, &mut || {
            _ = bus.retry(|router, deferred| {
                attempts += 1;
                // Nobody wants it, so it is left to be dropped.
                _ = router.publish(event("x"), deferred);
                if attempts < 3 { Err(Error::Busy) } else { Ok(()) }
            });
        });
        attempts
    }
    let on_the_heap = || Router::with_limits(Limits::SMALL).unwrap();
    assert_eq!([0, 32].map(|depth| attempts(on_the_heap(), depth)), [3, 1]);
    assert_eq!([0, 32].map(|depth| attempts(Router::<_, Flat>::new(), depth)), [3, 1]);
}

#[test]
fn a_flat_router_has_reached_any_goal_once_it_has_handed_out_its_wakers() {
    crate::inline_storage!(
        struct Flat {}
    );

    let mut router = Router::<&str, Flat>::new();
    let scope = router
        .open_scope(None, "s".into(), crate::types::Quota::UNLIMITED, Instant::NEVER)
        .unwrap();
    let wait = router.wait(scope, "x", None, Instant::NEVER).unwrap();
    router.set_waker(wait, Waker::noop());
    router.close_scope(scope);
    assert!(!router.has_reached(router.goal()));
    router.step(&mut Deferred::new());
    assert!(router.has_reached(router.goal()));
}

#[test]
fn a_worker_takes_the_lock_once_for_a_job() {
    let host = Counting::new(Limits::default());
    let scope = Bus::from_host(&host).scope("test").unwrap();
    let mut worker = scope.subscribe("x", 9).unwrap().into_worker().unwrap();
    scope.bus().publish(event("x")).unwrap();
    assert_eq!(host.holds_for(|| poll(worker.recv()).is_ready()), (1, true));
}

#[test]
fn a_call_that_publishes_nothing_leaves_anothers_delivery_alone() {
    let host = Counting::new(Limits::default());
    let scope = Bus::from_host(&host).scope("test").unwrap();
    (0..9).for_each(|_| core::mem::forget(scope.wait("x", None)));
    host.state.borrow_mut().router.publish(event("x"), &mut Deferred::new()).unwrap();
    scope.bus().retry(|_, _| Ok::<_, Error>(())).unwrap();
    assert!(host.state.borrow().router.has_work());
}

#[test]
fn the_last_caller_of_a_server_that_has_gone_frees_the_endpoint() {
    const ECHO: crate::Endpoint<u8, u8> = crate::Endpoint::new("echo");
    let host = Counting::new(Limits::default());
    let bus = Bus::from_host(&host);
    let (mut calls, mut call) = (bus.serve(ECHO, 1).unwrap(), bus.call(ECHO, 7, None));
    assert!(poll(&mut call).is_pending());
    let (number, caller) = calls.try_next().unwrap().unwrap();
    drop(calls);
    caller.reply(number);
    assert_eq!(poll(&mut call), Poll::Ready(Ok(7)));
    assert_eq!(host.state.borrow().router.gauge(Pool::Endpoints).used, 0);
}
