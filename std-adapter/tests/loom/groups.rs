//! Work groups, and producers that wait for a listener.

use super::*;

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
