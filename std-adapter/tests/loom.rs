//! Races through the real lock layer, futures and timer thread: `.ci/run loom`.
//!
//! A lost wake-up shows as a deadlock. So does a timer thread that outlives its bus. A step
//! mostly does one unit of work here, so that everything has to resume.

#![cfg(loom)]

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use loom::thread;
use tagbus_std::{
    Block, Bus, Ended, Endpoint, Error, Gap, Limits, Outcome, Overflow, Pool, Priority, Queue,
    Quota, RecvError, Response, Scope, Subscription, Tagged,
};

/// In the model, the timer thread's clock jumps to a deadline that is near, and never to a far one.
const NEAR: Duration = Duration::from_secs(1);
const FAR: Duration = Duration::from_secs(3600);

/// Under loom, the clock turns lazy after this many waits with a long duration.
const LAZY_AFTER: usize = 3;

const LIMITS: Limits = Limits::SMALL.holding_patterns(2).quotas(1).retained(1).endpoints(1);

const DOUBLE: Endpoint<u8, u8> = Endpoint::new("double");

type Tag = &'static str;

fn check(race: fn(&Bus<Tag>, &Scope<Tag>)) {
    check_on(start, race);
}

/// Also with steps that are long enough for direct delivery.
fn check_both(race: fn(&Bus<Tag>, &Scope<Tag>)) {
    check(race);
    check_on(|| Bus::new(LIMITS.step_budget(64)), race);
}

fn check_on(start: fn() -> Bus<Tag>, race: fn(&Bus<Tag>, &Scope<Tag>)) {
    model(move || {
        let bus = start();
        let scope = bus.scope("test").unwrap();
        race(&bus, &scope);
        scope.close();
        assert!(Pool::ALL.iter().all(|&pool| bus.gauge(pool).used == 0), "a slot has leaked");
    });
}

fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    model.max_branches = 100_000;
    let body = std::sync::Arc::new(body);
    model.check(move || {
        // The first thread's stack is too small for a router to be built on.
        let body = body.clone();
        spawn(move || body()).join().unwrap();
    });
}

fn start() -> Bus<Tag> {
    Bus::new(LIMITS.step_budget(1))
}

fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 16).spawn(body).unwrap()
}

/// Publishes from another thread, and says whether the event was accepted.
fn publish(bus: &Bus<Tag>, tag: Tag) -> thread::JoinHandle<bool> {
    let bus = bus.clone();
    spawn(move || bus.publish(tag).is_ok())
}

#[test]
fn publish_against_deadline() {
    check_both(|bus, scope| {
        let mut wait = scope.wait("x", NEAR).unwrap();
        let publisher = publish(bus, "x");
        assert!(matches!((&mut wait).block(), Ok(_) | Err(Ended::TimedOut)));
        publisher.join().unwrap();
        assert!(wait.try_take() == Ok(None));
    });
}

#[test]
fn publish_against_drop() {
    check_both(|bus, scope| {
        let [dropped, kept] = [(); 2].map(|()| scope.wait("x", None).unwrap());
        let publisher = publish(bus, "x");
        drop(dropped);
        assert!(kept.block().is_ok() && publisher.join().unwrap());
    });
}

#[test]
fn publish_against_scope_close() {
    check_both(|bus, scope| {
        let inner = scope.scope("inner").unwrap();
        let wait = inner.wait("x", None).unwrap();
        let (publisher, closer) = (publish(bus, "x"), spawn(move || drop(inner)));
        assert!(matches!(wait.block(), Ok(_) | Err(Ended::Closed)));
        assert!(publisher.join().unwrap() && closer.join().is_ok());
    });
}

#[test]
fn publish_against_shutdown() {
    check_both(|bus, scope| {
        let wait = scope.wait("x", None).unwrap();
        let publisher = publish(bus, "x");
        bus.shutdown();
        let expected = if publisher.join().unwrap() { Ok("x") } else { Err(Ended::Shutdown) };
        assert_eq!(wait.block().map(|delivery| delivery.event), expected);
    });
}

#[test]
fn a_waker_is_replaced_during_a_wake() {
    check_both(|bus, scope| {
        let mut wait = scope.wait("x", None).unwrap();
        assert!(Pin::new(&mut wait).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let publisher = publish(bus, "x");
        assert!(wait.block().is_ok() && publisher.join().unwrap());
    });
}

#[test]
fn two_publishers_share_a_fan_out_that_resumes() {
    check(|bus, scope| {
        let mut readers = [(); 2].map(|()| scope.subscribe(["a", "b"], 2).unwrap());
        let other = publish(bus, "a");
        let own = bus.publish("b").unwrap();
        for reader in &mut readers {
            // A publish has delivered its event, and all before it, when it returns.
            assert!(reader.stats().unwrap().matched >= own.sequence);
        }
        other.join().unwrap();
        for reader in &mut readers {
            assert_eq!(
                [(); 2].map(|()| reader.try_recv().unwrap().unwrap().position.sequence),
                [1, 2]
            );
        }
    });
}

#[test]
fn a_held_publisher_against_its_reader() {
    check_both(|bus, scope| {
        let mut reader = scope.subscribe("x", Queue::new(1).overflow(Overflow::Hold)).unwrap();
        bus.publish("x").unwrap();
        let sending = scope.send("x");
        let publisher = spawn(move || sending.block().is_ok());
        assert_eq!([(); 2].map(|()| reader.recv().block().unwrap().position.sequence), [1, 2]);
        assert!(publisher.join().unwrap());
    });
}

#[test]
fn a_reader_that_leaves_frees_the_publisher_that_it_held() {
    check(|bus, scope| {
        let reader = scope.subscribe("x", Queue::new(1).overflow(Overflow::Hold)).unwrap();
        bus.publish("x").unwrap();
        let leaver = spawn(move || drop(reader));
        assert!(scope.send("x").block().is_ok() && leaver.join().is_ok());
    });
}

#[test]
fn a_gathers_last_reply_against_its_deadline() {
    check(|bus, scope| {
        let mut job = scope.gather("ret/", ["a"], NEAR).unwrap();
        let minion = publish(bus, "ret/a");
        let replies = std::iter::from_fn(|| job.next().block()).count();
        let ending = (replies, job.outcome().unwrap(), job.missing().count());
        assert!(matches!(
            ending,
            (1, Outcome::Complete, 0) | (0, Outcome::Ended(Ended::TimedOut), 1)
        ));
        minion.join().unwrap();
    });
}

#[test]
fn an_earlier_deadline_is_armed_while_the_driver_falls_asleep() {
    check(|_, scope| {
        let _distant = scope.timer(FAR).unwrap();
        assert_eq!(scope.timer(NEAR).unwrap().block(), Ok(()));
    });
}

#[test]
fn a_subscription_sees_its_event_before_the_shutdown() {
    check(|bus, scope| {
        let mut reader = scope.subscribe("x", 1).unwrap();
        let other = bus.clone();
        let stopper = spawn(move || (other.publish("x").is_ok(), other.shutdown()));
        assert!(reader.recv().block().is_ok());
        assert_eq!(reader.recv().block().unwrap_err(), RecvError::Ended(Ended::Shutdown));
        stopper.join().unwrap();
    });
}

#[test]
fn the_last_handle_is_dropped_during_a_wake() {
    struct Owner(std::sync::Mutex<Option<(tagbus_std::Wait<Tag>, Scope<Tag>)>>);

    impl std::task::Wake for Owner {
        fn wake(self: std::sync::Arc<Self>) {
            let handles = self.0.lock().unwrap().take();
            drop(handles);
        }
    }

    model(|| {
        let scope = start().scope("test").unwrap();
        let (mut wait, bus) = (scope.wait("x", None).unwrap(), scope.bus().clone());
        let owner = std::sync::Arc::new(Owner(None.into()));
        let poll = Pin::new(&mut wait).poll(&mut Context::from_waker(&owner.clone().into()));
        assert!(matches!(poll, Poll::Pending));
        let timer = scope.timer(NEAR).unwrap();
        *owner.0.lock().unwrap() = Some((wait, scope));
        drop(owner);
        // The timer thread is at work while the wake drops the scope, and then the rest goes.
        bus.publish("x").unwrap();
        drop((timer, bus));
    });
}

#[test]
fn held_senders_go_in_order_whichever_thread_polls_first() {
    check(|bus, scope| {
        let mut reader =
            scope.subscribe(["a", "b"], Queue::new(1).overflow(Overflow::Hold)).unwrap();
        bus.publish("a").unwrap();
        let mut first = scope.send("a").deadline(None);
        assert!(Pin::new(&mut first).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let second = scope.send("b").deadline(None);
        let later = spawn(move || second.block().is_ok());
        assert!(reader.try_recv().is_ok() && first.block().is_ok());
        assert_eq!([(); 2].map(|()| reader.recv().block().unwrap().event), ["a", "b"]);
        assert!(later.join().unwrap());
    });
}

#[test]
fn a_woken_sender_that_gives_up_passes_its_turn_on() {
    check(|bus, scope| {
        let mut reader = scope.subscribe("x", Queue::new(1).overflow(Overflow::Hold)).unwrap();
        bus.publish("x").unwrap();
        let mut first = scope.send("x").deadline(None);
        assert!(Pin::new(&mut first).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let second = scope.send("x").deadline(None);
        let later = spawn(move || second.block().is_ok());
        assert!(reader.try_recv().is_ok());
        drop(first);
        assert!(later.join().unwrap());
    });
}

#[test]
fn a_permit_against_a_reservation_that_is_given_back() {
    check(|bus, scope| {
        let all = bus.limits().capacity(Pool::EventBytes);
        let (room, wait) = (scope.try_reserve(all).unwrap(), scope.wait("x", None).unwrap());
        let leaver = spawn(move || drop(room));
        assert!(scope.permit("x", all).block().unwrap().send("x").block().is_ok());
        assert!(wait.block().is_ok() && leaver.join().is_ok());
    });
}

#[test]
fn a_sender_against_a_protected_reader_that_peeks_or_is_demoted() {
    fn race(bus: &Bus<Tag>, scope: &Scope<Tag>, make_room: fn(&mut Subscription<Tag>)) {
        let mut reader = scope.subscribe("x", Queue::SHARED).unwrap();
        reader.set_priority(Priority::Protected).unwrap();
        let spare = bus.limits().capacity(Pool::EventBytes) - "x".weight();
        let _rest = scope.try_reserve(spare).unwrap();
        bus.publish("x").unwrap();
        let sending = scope.send("x").deadline(None);
        let sender = spawn(move || sending.block().is_ok());
        make_room(&mut reader);
        assert!(sender.join().unwrap());
    }
    check(|bus, scope| race(bus, scope, |it| it.peek_many(&mut Vec::new(), 1).consume(1)));
    check(|bus, scope| race(bus, scope, |it| it.set_priority(Priority::Normal).unwrap()));
}

#[test]
fn a_gap_against_an_event() {
    check_both(|bus, scope| {
        let mut reader = scope.subscribe("x", 2).unwrap();
        let other = bus.clone();
        let bridge = spawn(move || other.publish_gap(Gap::Uncounted).is_ok());
        let is_first = bus.publish("x").unwrap().sequence == 1;
        assert_eq!([(); 2].map(|()| reader.recv().block().is_ok()), [is_first, !is_first]);
        assert!(bridge.join().unwrap());
    });
}

#[test]
fn two_reservations_against_one_quota() {
    check(|_, scope| {
        let tenant = scope.scope_with("tenant", Quota::UNLIMITED.event_bytes(3), None).unwrap();
        let inner = tenant.scope("inner").unwrap();
        let rival = spawn(move || (inner.try_reserve(2), inner));
        let own = tenant.try_reserve(2);
        assert_ne!(own.is_ok(), rival.join().unwrap().0.is_ok());
    });
}

/// Loom switches threads only at its own operations. With one of those inside the lock, others find
/// the lock taken and have to queue.
#[test]
fn three_threads_against_the_lock() {
    use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    model(|| {
        let lock = std::sync::Arc::new(tagbus_core::__private::Lock::new(AtomicUsize::new(0)));
        let add = move || {
            lock.with(|count| {
                let before = count.load(Relaxed);
                thread::yield_now();
                count.store(before + 1, Relaxed);
                before
            })
        };
        let others = [(); 2].map(|()| spawn(add.clone()));
        let own = add();
        assert_eq!(own + others.map(|it| it.join().unwrap()).iter().sum::<usize>(), 3);
    });
}

#[test]
fn readers_of_a_log_wait_and_leave_while_an_event_goes_round() {
    check_both(|bus, scope| {
        let [leader, mut follower] = [(); 2].map(|()| scope.subscribe("x", 2).unwrap());
        // This puts them in step. The next event finds the follower with no waker.
        assert!(bus.publish("x").is_ok() && follower.try_recv().unwrap().is_some());
        assert!(bus.publish("x").is_ok() && follower.try_recv().unwrap().is_some());
        let publisher = publish(bus, "x");
        drop(leader);
        assert_eq!(follower.recv().block().unwrap().position.sequence, 3);
        assert!(publisher.join().unwrap() && follower.try_recv() == Ok(None));
    });
}

#[test]
fn a_reader_that_leaves_its_log_for_a_new_pattern_misses_no_event() {
    check_both(|bus, scope| {
        let [_leader, follower, _last] = [(); 3].map(|()| scope.subscribe("x", 2).unwrap());
        // It waits for the first event, so only the second can be going round when it leaves.
        let _slows_the_first = scope.subscribe("other", 1).unwrap();
        let widener = spawn(move || (follower.add_pattern("y"), follower));
        assert!(["other", "x"].iter().all(|tag| bus.publish(tag).is_ok()));
        let (is_added, mut follower) = widener.join().unwrap();
        assert_eq!((is_added, follower.try_recv_many(&mut Vec::new(), 9)), (Ok(true), Ok(1)));
    });
}

#[test]
fn a_batch_against_its_reader() {
    check_both(|bus, scope| {
        let (mut reader, bus) = (scope.subscribe("x", 2).unwrap(), bus.clone());
        let publisher = spawn(move || bus.publish_many(&mut vec!["x", "x"]));
        assert_eq!([(); 2].map(|()| reader.recv().block().unwrap().position.sequence), [1, 2]);
        assert_eq!(publisher.join().unwrap(), Ok(()));
    });
}

/// Has another thread finish a request, and gives `caller` the response. Returns whether the reply
/// was accepted, and what `caller` got.
fn answer<T>(
    scope: &Scope<Tag>,
    deadline: Duration,
    caller: impl FnOnce(Response<u8, Tag>) -> T,
) -> (bool, T) {
    let pending = std::sync::Arc::new(scope.requests(1).unwrap());
    let ((id, response), table) = (pending.start(deadline).unwrap(), pending.clone());
    let reader = spawn(move || table.finish(id, 7).is_ok());
    let outcome = caller(response);
    (reader.join().unwrap(), outcome)
}

#[test]
fn a_reply_by_key_against_its_deadline() {
    check(|_, scope| {
        let outcome = answer(scope, NEAR, |response| response.block());
        assert!(matches!(outcome, (true, Ok(7)) | (false, Err(Ended::TimedOut))));
    });
}

#[test]
fn a_reply_by_key_against_the_end_of_its_connection() {
    check(|_, scope| {
        let outcome = answer(scope, FAR, |response| {
            scope.close();
            response.block()
        });
        assert!(matches!(outcome, (true, Ok(7)) | (false, Err(Ended::Closed))));
    });
}

#[test]
fn a_reply_by_key_against_a_caller_that_gives_up() {
    check(|_, scope| _ = answer(scope, FAR, |response| drop(response)));
}

#[test]
fn the_driver_counts_a_deadline_that_a_busy_bus_has_put_off() {
    model(|| {
        let bus = Bus::<Tag>::new(LIMITS);
        let scope = bus.scope("test").unwrap();
        for _ in 0..LAZY_AFTER {
            drop(scope.wait("x", FAR));
        }
        let (start, wait) = (bus.now(), scope.wait("x", NEAR).unwrap());
        assert_eq!(wait.block().err(), Some(Ended::TimedOut));
        assert!(bus.between(start, bus.now()) >= NEAR);
    });
}

fn call(
    bus: &Bus<Tag>,
    number: u8,
    deadline: Duration,
) -> thread::JoinHandle<Result<u8, (Error, Option<u8>)>> {
    let bus = bus.clone();
    spawn(move || bus.call(DOUBLE, number, deadline).block().map_err(|it| (it.error, it.request)))
}

#[test]
fn a_caller_against_the_call_that_has_the_only_slot() {
    check(|bus, scope| {
        let (mut server, mut first) = (scope.serve(DOUBLE, 1).unwrap(), bus.call(DOUBLE, 1, None));
        assert!(Pin::new(&mut first).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let second = call(bus, 2, FAR);
        let mut serve = || server.next().block().map(|(number, caller)| caller.reply(2 * number));
        assert_eq!((serve(), first.block(), serve()), (Some(()), Ok(2), Some(())));
        assert_eq!(second.join().unwrap(), Ok(4));
    });
}

#[test]
fn a_call_against_the_end_of_its_server() {
    check(|bus, scope| {
        let (mut server, caller) = (scope.serve(DOUBLE, 1).unwrap(), call(bus, 1, FAR));
        let taken = server.try_next().unwrap();
        drop(server);
        let reply = taken.map(|(_, caller)| caller.reply(2)).map(|()| 2);
        assert_eq!(caller.join().unwrap(), reply.ok_or((Ended::Unheard.into(), Some(1))));
    });
}

#[test]
fn a_call_against_a_drain() {
    check(|bus, scope| {
        let (mut server, caller) = (scope.serve(DOUBLE, 1).unwrap(), call(bus, 1, FAR));
        scope.drain(None).unwrap();
        while let Some((_, caller)) = server.next().block() {
            caller.reply(2);
        }
        assert!(matches!(
            caller.join().unwrap(),
            Ok(2) | Err((Error::Ended(Ended::Drained), Some(1)))
        ));
    });
}

#[test]
fn a_server_that_watches_its_caller_against_the_caller_leaving() {
    check(|bus, scope| {
        let (mut server, mut call) = (scope.serve(DOUBLE, 1).unwrap(), bus.call(DOUBLE, 1, None));
        assert!(Pin::new(&mut call).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let (_, mut caller) = server.try_next().unwrap().unwrap();
        let watching = spawn(move || caller.gone().block());
        drop(call);
        watching.join().unwrap();
    });
}

#[test]
fn a_job_against_a_worker_that_leaves() {
    check_both(|bus, scope| {
        let mut staying = scope.subscribe("x", 1).unwrap().into_worker().unwrap();
        let mut leaving = staying.try_clone().unwrap();
        let mut turn = leaving.recv();
        assert!(Pin::new(&mut turn).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let (worker, publisher) =
            (spawn(move || staying.recv().block().is_ok()), publish(bus, "x"));
        drop(turn);
        assert!(worker.join().unwrap() && publisher.join().unwrap());
    });
}

#[test]
fn a_drain_against_two_workers() {
    check(|_, scope| {
        let first = scope.subscribe("x", 1).unwrap().into_worker().unwrap();
        let workers = [first.try_clone().unwrap(), first]
            .map(|mut it| spawn(move || it.recv().block().err()));
        scope.drain(None).unwrap();
        assert_eq!(
            workers.map(|it| it.join().unwrap()),
            [Some(RecvError::Ended(Ended::Drained)); 2]
        );
    });
}

#[test]
fn a_retained_event_against_a_new_reader() {
    check_both(|bus, scope| {
        let publisher = bus.clone();
        let publisher = spawn(move || publisher.publish_retained("x").is_ok());
        let mut reader = scope.subscribe("x", Queue::latest(1).with_retained()).unwrap();
        assert!(reader.recv().block().is_ok() && publisher.join().unwrap());
        assert!(reader.try_recv() == Ok(None) && bus.clear_retained("x"));
    });
}

#[test]
fn a_producer_against_a_listener_that_comes() {
    check_both(|bus, scope| {
        // `Bus::wait` would go on to detach its scope, and so wake the producer anyway.
        let listener = bus.scope("listener").unwrap();
        let listener = spawn(move || listener.wait("x", None).unwrap().block().is_ok());
        scope.until_heard("x", None).block().unwrap();
        bus.publish("x").unwrap();
        assert!(listener.join().unwrap());
    });
}

#[test]
fn a_scopes_new_deadline_against_the_listener_under_its_cursor() {
    check(|_, scope| {
        // The sweep's first step passes the newest, and leaves the cursor on the next.
        let [kept, dropped, _newest] = [(); 3].map(|()| scope.wait("x", None).unwrap());
        let dropper = spawn(move || drop(dropped));
        scope.set_deadline(NEAR).unwrap();
        assert_eq!(kept.block().err(), Some(Ended::ScopeTimedOut));
        dropper.join().unwrap();
    });
}

/// A flat router, whose calls leave their wakers for another hold of the lock.
mod flat {
    use std::sync::Arc;

    use tagbus_core::adapter::{BusState, Drive};
    use tagbus_core::raw::Router;
    use tagbus_core::{Bus, Host, Instant, inline_storage};

    use super::*;

    inline_storage!(struct Pools { scopes: 2, waits: 3, subscriptions: 0, timers: 0, events: 2 });

    #[derive(Clone)]
    struct Locked(Arc<loom::sync::Mutex<BusState<Tag, Pools>>>);

    impl Host for Locked {
        type Event = Tag;
        type Storage = Pools;

        const TICKS_PER_SECOND: u32 = 1;

        fn now(&self) -> Instant {
            Instant::ZERO
        }

        fn lock<R>(&self, work: impl FnOnce(&mut BusState<Tag, Pools>) -> R) -> R {
            work(&mut self.0.lock().unwrap())
        }
    }

    fn start() -> Bus<Locked> {
        Bus::from_host(Locked(Arc::new(loom::sync::Mutex::new(BusState::new(Router::new())))))
    }

    #[test]
    fn a_closed_waits_slot_is_used_again_only_once_its_task_is_woken() {
        model(|| {
            let bus = start();
            let [closing, other] = ["closing", "other"].map(|name| bus.scope(name).unwrap());
            let wait = closing.wait("x", None).unwrap();
            let sleeper = spawn(move || wait.block());
            let closer = spawn(move || drop(closing));
            let mut next = other.wait("y", None).unwrap();
            assert!(Pin::new(&mut next).poll(&mut Context::from_waker(Waker::noop())).is_pending());
            assert!(sleeper.join().unwrap() == Err(Ended::Closed) && closer.join().is_ok());
        });
    }

    #[test]
    fn a_new_deadline_wakes_the_driver() {
        model(|| {
            let bus = start();
            let driven = bus.clone();
            let driver = spawn(move || {
                let is_armed = |cx: &mut Context<'_>| match driven.drive(cx.waker()) {
                    Drive::Sleep(Instant::NEVER) => Poll::Pending,
                    _ => Poll::Ready(()),
                };
                std::future::poll_fn(is_armed).block();
            });
            let _wait = bus.wait("x", NEAR).unwrap();
            driver.join().unwrap();
        });
    }
}
