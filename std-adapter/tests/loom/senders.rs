//! Back-pressure: senders that wait, reservations and quotas.

use super::*;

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
fn two_reservations_against_one_quota() {
    check(|_, scope| {
        let tenant = scope.scope_with("tenant", Quota::UNLIMITED.event_bytes(3), None).unwrap();
        let inner = tenant.scope("inner").unwrap();
        let rival = spawn(move || (inner.try_reserve(2), inner));
        let own = tenant.try_reserve(2);
        assert_ne!(own.is_ok(), rival.join().unwrap().0.is_ok());
    });
}
