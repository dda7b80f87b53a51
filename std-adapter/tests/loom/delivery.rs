//! Publishing against whatever else can happen to a listener.

use super::*;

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

#[test]
fn a_retained_event_against_a_new_reader() {
    check_both(|bus, scope| {
        // With this to look through, the reader is still among the retained events when "x" comes.
        bus.publish_retained("other").unwrap();
        let publisher = bus.clone();
        let publisher = spawn(move || publisher.publish_retained("x").is_ok());
        let mut reader = scope.subscribe("x", Queue::latest(1).with_retained()).unwrap();
        assert!(reader.recv().block().is_ok() && publisher.join().unwrap());
        assert!(
            reader.try_recv() == Ok(None) && ["x", "other"].iter().all(|it| bus.clear_retained(it))
        );
    });
}
