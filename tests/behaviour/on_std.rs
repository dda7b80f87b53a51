use std::sync::mpsc;
use std::task::Context;
use std::thread;

use futures::FutureExt;

use tagbus_std::{Block, Bus, Ended, Event, Limits, Outcome, Overflow, Queue};
use tagbus_tests::{Task, millis, secs, waker_fn};

#[test]
fn every_call_has_a_blocking_form() {
    let bus = Bus::<Event<u32>>::new(Limits::default());
    let scope = bus.scope("main").unwrap();
    let mut reader = scope.subscribe("n", Queue::new(1).overflow(Overflow::Hold)).unwrap();
    let mut job = scope.gather("ret/", ["a", "b"], secs(3600)).unwrap();
    thread::scope(|threads| {
        threads.spawn(|| {
            (0..1000).for_each(|n| assert!(scope.send(Event::new("n", n)).block().is_ok()));
            ["ret/b", "ret/a"].map(|tag| bus.publish(Event::new(tag, 0)).unwrap())
        });
        (0..1000).for_each(|n| assert_eq!(*reader.recv().block().unwrap().payload(), n));
        assert_eq!(std::iter::from_fn(|| job.next().block()).count(), 2);
    });
    assert_eq!(job.outcome(), Some(Outcome::Complete));
    assert_eq!(scope.wait("never", millis(1)).unwrap().block(), Err(Ended::TimedOut));
    assert!(scope.every(millis(1)).unwrap().tick().block().is_ok());
}

#[cfg(target_os = "linux")]
mod timer_thread {
    use std::path::{Path, PathBuf};

    use super::*;

    /// The thread's directory in `/proc`, learnt from a waker that it runs.
    fn locate(bus: &Bus<&'static str>) -> PathBuf {
        let (found, location) = mpsc::channel();
        let waker =
            waker_fn(move || found.send(std::fs::read_link("/proc/thread-self").unwrap()).unwrap());
        let scope = bus.scope("probe").unwrap();
        let mut wait = scope.wait("never", None).unwrap();
        assert!(
            wait.poll_unpin(&mut Context::from_waker(&waker)).is_pending()
                && wait.set_deadline(millis(1))
        );
        Path::new("/proc").join(location.recv().unwrap())
    }

    #[test]
    fn sleeps_until_the_next_deadline() {
        let bus = Bus::new(Limits::default());
        let status = locate(&bus).join("status");
        let scope = bus.scope("test").unwrap();
        let _waits = (scope.wait("x", None), scope.wait("x", secs(3600)));
        assert!(crate::settles(|| {
            let status = std::fs::read_to_string(&status).unwrap();
            let switches =
                status.lines().filter(|line| line.contains("ctxt_switches")).collect::<String>();
            assert!(!switches.is_empty());
            switches
        }));
    }

    #[test]
    fn ends_when_the_bus_is_dropped_or_shut_down() {
        let [dropped, shut_down] = [(); 2].map(|()| Bus::new(Limits::default()));
        let threads = [&dropped, &shut_down].map(locate);
        assert!(threads.iter().all(|thread| thread.exists()));
        drop(dropped);
        shut_down.shutdown();
        assert!((0..6000).any(|_| {
            thread::sleep(millis(10));
            !threads.iter().any(|thread| thread.exists())
        }));
    }
}

#[test]
fn a_waker_that_parks_the_timer_thread_does_not_swallow_its_wake_up() {
    let bus = Bus::<&str>::new(Limits::default());
    let scope = bus.scope("test").unwrap();
    let (entered, has_entered) = mpsc::channel();
    let (release, is_released) = mpsc::sync_channel(0);
    let parks = waker_fn(move || assert!(entered.send(()).is_ok() && release.send(()).is_ok()));
    let mut wait = scope.wait("never", None).unwrap();
    assert!(
        wait.poll_unpin(&mut Context::from_waker(&parks)).is_pending()
            && wait.set_deadline(millis(50))
    );

    has_entered.recv().unwrap();
    let timer = scope.timer(millis(50)).unwrap();
    thread::sleep(millis(10));
    is_released.recv().unwrap();
    assert!((0..6000).any(|_| {
        thread::sleep(millis(10));
        timer.has_fired() != Ok(false)
    }));
}

#[test]
fn a_busy_task_yields_even_in_a_select_and_costs_no_other_its_turn() {
    let bus = Bus::<&str>::new(Limits::default());
    let scope = bus.scope("test").unwrap();
    let mut readers = [(); 3].map(|()| scope.subscribe("x", Queue::SHARED).unwrap());
    (0..1000).for_each(|_| assert!(bus.publish("x").is_ok()));
    let ([left, right, other], busy, bystander) = (&mut readers, Task::default(), Task::default());

    let rounds = (0..).take_while(|_| {
        busy.poll(&mut left.recv()).is_ready() || busy.poll(&mut right.recv()).is_ready()
    });
    assert_eq!(rounds.count(), 128);
    assert!(busy.wakes() > 0 && bystander.poll(&mut other.recv()).is_ready());
}

#[test]
fn sending_fails_once_the_scopes_deadline_has_passed() {
    let bus = Bus::<&str>::new(Limits::default());
    let scope = bus.scope_with("brief", Default::default(), millis(5)).unwrap();
    thread::sleep(millis(5));
    assert_eq!(scope.send("x").block().unwrap_err().error, Ended::ScopeTimedOut.into());
}

#[test]
fn a_hot_publisher_starves_neither_deadlines_nor_other_threads() {
    let bus = Bus::<&str>::new(Limits::default());
    let scope = bus.scope("test").unwrap();
    let _crowd: Vec<_> = (0..1000).map(|_| scope.subscribe("hot", 1).unwrap()).collect();
    thread::scope(|threads| {
        threads.spawn(|| while bus.publish("hot").is_ok() {});
        for _ in 0..50 {
            let wait = scope.wait("cold", secs(3600)).unwrap();
            assert!(bus.publish("cold").is_ok() && wait.block().is_ok());
            assert_eq!(scope.timer(millis(1)).unwrap().block(), Ok(()));
        }
        bus.shutdown();
    });
}
