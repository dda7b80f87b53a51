//! Races through the real lock layer, futures and timer thread: `.ci/run loom`.
//!
//! A lost wake-up shows as a deadlock. So does a timer thread that outlives its bus. A step
//! does one unit of work here, so that everything has to resume.

#![cfg(loom)]

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use loom::thread;
use tagbus_std::{Block, Bus, Ended, Limits, Outcome, Overflow, Pool, Queue, RecvError, Scope};

/// In the model, the timer thread's clock jumps to a deadline that is near, and never to a far one.
const NEAR: Duration = Duration::from_secs(1);
const FAR: Duration = Duration::from_secs(3600);

type Tag = &'static str;

fn check(race: fn(&Bus<Tag>, &Scope<Tag>)) {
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
    Bus::new(Limits::SMALL.holding_patterns(1).step_budget(1))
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
    check(|bus, scope| {
        let mut wait = scope.wait("x", NEAR).unwrap();
        let publisher = publish(bus, "x");
        assert!(matches!((&mut wait).block(), Ok(_) | Err(Ended::TimedOut)));
        publisher.join().unwrap();
        assert!(wait.try_take() == Ok(None));
    });
}

#[test]
fn publish_against_drop() {
    check(|bus, scope| {
        let [dropped, kept] = [(); 2].map(|()| scope.wait("x", None).unwrap());
        let publisher = publish(bus, "x");
        drop(dropped);
        assert!(kept.block().is_ok() && publisher.join().unwrap());
    });
}

#[test]
fn publish_against_scope_close() {
    check(|bus, scope| {
        let inner = scope.scope("inner").unwrap();
        let wait = inner.wait("x", None).unwrap();
        let (publisher, closer) = (publish(bus, "x"), spawn(move || drop(inner)));
        assert!(matches!(wait.block(), Ok(_) | Err(Ended::Closed)));
        assert!(publisher.join().unwrap() && closer.join().is_ok());
    });
}

#[test]
fn publish_against_shutdown() {
    check(|bus, scope| {
        let wait = scope.wait("x", None).unwrap();
        let publisher = publish(bus, "x");
        bus.shutdown();
        let expected = if publisher.join().unwrap() { Ok("x") } else { Err(Ended::Shutdown) };
        assert_eq!(wait.block().map(|delivery| delivery.event), expected);
    });
}

#[test]
fn a_waker_is_replaced_during_a_wake() {
    check(|bus, scope| {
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
    check(|bus, scope| {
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
