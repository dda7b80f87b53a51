//! What executors and `select!` rely on, and how calls share out the router's work.

use std::cell::RefCell;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use ::futures::future::FusedFuture;
use ::futures::stream::FusedStream;
use tagbus_std::raw::{Deferred, Heap, Router};
use tagbus_std::{Ended, Filter, GatherOptions, Instant, Limits, Quota};
use tagbus_tests::{Task, secs};

use crate::{Note, at, drain, note, publish, run_to, start};

#[test]
fn each_future_and_stream_knows_when_it_has_ended() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let (mut sending, mut timer) = (scope.send(note("a", 0)), scope.timer(at(5)).unwrap());
    let (mut reader, mut job) =
        (scope.subscribe("b", 1).unwrap(), scope.gather("c", ["d"], None).unwrap());
    let mut periodic = scope.every(secs(1)).unwrap();
    assert!(task.poll(&mut timer).is_pending());
    assert!(!sending.is_terminated() && !timer.is_terminated());
    assert!(!reader.is_terminated() && !job.is_terminated() && !periodic.is_terminated());

    run_to(&bus, 5);
    assert!(task.poll(&mut sending).is_ready() && task.poll(&mut timer).is_ready());
    bus.shutdown();
    assert!(
        drain(&mut reader) == "Shutdown"
            && job.try_next() == Ok(None)
            && periodic.try_tick().is_err()
    );
    assert!(sending.is_terminated() && timer.is_terminated());
    assert!(reader.is_terminated() && job.is_terminated() && periodic.is_terminated());
    assert_eq!(periodic.ended(), Some(Ended::Shutdown));
}

#[test]
fn a_driver_on_any_executor_sleeps_only_for_deadlines_and_ends_with_the_bus() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let naps = RefCell::new(Vec::new());
    let mut driver = pin!(bus.drive_with(|until| {
        naps.borrow_mut().push(until);
        pending::<()>()
    }));
    assert!(task.poll(&mut driver).is_pending());
    let _first = scope.timer(at(70)).unwrap();
    assert!(task.wakes() == 1 && task.poll(&mut driver).is_pending());
    let _as_late = scope.timer(at(70)).unwrap();
    assert_eq!((task.wakes(), naps.take()), (1, vec![at(70)]));
    bus.shutdown();
    assert_eq!((task.wakes(), task.poll(&mut driver)), (2, Poll::Ready(())));
}

#[test]
fn a_deadline_that_is_moved_into_the_past_takes_effect_in_that_call() {
    let (bus, scope) = start(Limits::default().step_budget(1));
    run_to(&bus, 10);
    let mut wait = scope.wait("a", None).unwrap();
    assert!(wait.set_deadline(at(10)));
    assert_eq!(wait.try_take(), Err(Ended::TimedOut));
}

#[test]
fn only_every_32nd_event_pays_for_a_reading_of_the_clock() {
    use std::sync::Mutex;
    use std::sync::atomic::AtomicUsize;

    use tagbus_core::adapter::BusState;
    use tagbus_core::{Bus, Host};

    struct Counting(Mutex<BusState<&'static str, Heap>>, AtomicUsize);

    impl Host for &Counting {
        type Event = &'static str;
        type Storage = Heap;
        const TICKS_PER_SECOND: u32 = 1;

        fn now(&self) -> Instant {
            self.1.fetch_add(1, Relaxed);
            Instant::ZERO
        }

        fn lock<R>(&self, work: impl FnOnce(&mut BusState<&'static str, Heap>) -> R) -> R {
            work(&mut self.0.lock().unwrap())
        }
    }
    let host = Counting(Mutex::new(BusState::with_limits(Limits::SMALL).unwrap()), 0.into());
    // A gather that watches for a stall needs every reading, but only while it lives.
    let scope = Bus::from_host(&host).scope("test").unwrap();
    let job = scope.gather("b", ["c"], GatherOptions::new(None).stall(secs(9))).unwrap();
    host.1.store(0, Relaxed);
    assert!(scope.bus().publish("a").is_ok() && host.1.swap(0, Relaxed) == 1);
    drop(job);
    let positions = Vec::from_iter((0..64).map(|_| Bus::from_host(&host).publish("a").unwrap()));
    assert_eq!(host.1.load(Relaxed), 2);
    // JavaScript's numbers are exact up to here.
    assert!(positions[0].epoch < 1 << 53);
}

#[test]
fn a_filter_is_dropped_with_the_batch_and_not_in_the_step() {
    let mut router = Router::<Note, Heap>::with_limits(Limits::default()).unwrap();
    let scope = router.open_scope(None, "test".into(), Quota::UNLIMITED, Instant::NEVER).unwrap();
    let captured = Arc::new(AtomicBool::new(true));
    let watched = Arc::downgrade(&captured);
    let filter = Filter::new(move |_| captured.load(Relaxed));
    let wait = router.wait(scope, "a", Some(&filter), Instant::NEVER).unwrap();
    drop((filter, router.cancel(wait)));

    let mut deferred = Deferred::new();
    assert!(!router.step(&mut deferred) && watched.strong_count() == 1);
    deferred.run();
    assert_eq!(watched.strong_count(), 0);
}

#[test]
fn limits_keep_what_they_are_given() {
    use tagbus_std::Pool::{HistoryBytes, Quotas};

    let limits = Limits::default().event_bytes(100);
    assert_eq!([3, usize::MAX].map(|it| limits.scopes(9).quotas(it).capacity(Quotas)), [3, 9]);
    let history = |events, bytes| limits.history_events(events).history_bytes(bytes);
    let bytes =
        [history(0, 50), history(1, 50), history(1, 500)].map(|it| it.capacity(HistoryBytes));
    assert_eq!(bytes, [0, 50, 100]);
    assert_eq!(limits.step_budget(0), limits.step_budget(1));
    for budget in [0, usize::MAX] {
        let (bus, scope) = start(limits.step_budget(budget));
        let mut reader = scope.subscribe("a", 1).unwrap();
        publish(&bus, "a", [7]);
        assert_eq!(drain(&mut reader), "7");
    }
}

#[test]
fn dropping_a_full_holding_subscription_wakes_its_publisher_in_that_call() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let queue = tagbus_std::Queue::new(1).overflow(tagbus_std::Overflow::Hold);
    let reader = scope.subscribe("a", queue).unwrap();
    publish(&bus, "a", [1]);
    let mut sending = scope.send(note("a", 2));
    assert!(task.poll(&mut sending).is_pending());
    drop(reader);
    assert_eq!(task.wakes(), 1);
}
