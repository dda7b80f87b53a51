use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde::{Deserialize, Serialize};
use tagbus_std::simulated::Bus;
use tagbus_std::{
    Error, Event, InlineEvent, Limits, Overflow, PayloadError, Pool, Quantity, Queue, Tagged,
};
use tagbus_tests::{OnDrop, in_use};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Reading<'a> {
    sensor: &'a str,
    millidegrees: i32,
}

#[test]
fn a_typed_payload_is_the_same_bytes_on_hosts_and_devices() {
    let reading = Reading { sensor: "kitchen", millidegrees: -21_500 };
    let on_host = Event::encode("reading", &reading).unwrap();
    let on_device = InlineEvent::<8, 11>::encode("reading", &reading).unwrap();
    assert_eq!(on_host.payload(), on_device.payload());
    assert_eq!(on_device.decode::<Reading>().unwrap(), reading);

    assert!(matches!(on_host.decode::<u8>(), Err(PayloadError::WrongType { expected: "u8" })));
    let too_large = Error::TooLarge { what: Quantity::PayloadLen, size: 11, max: 10 };
    assert_eq!(
        InlineEvent::<8, 10>::encode("reading", &reading),
        Err(PayloadError::DoesNotFit(too_large))
    );
    assert!(matches!(
        InlineEvent::<6, 11>::new("reading", &[]),
        Err(Error::TooLarge { size: 7, .. })
    ));
}

#[test]
fn weight_is_all_the_memory_that_an_event_keeps_alive() {
    let empty = Event::new("", Vec::<String>::new()).weight();
    let mut lines = Vec::with_capacity(10);
    lines.push(String::with_capacity(1000));
    assert_eq!(Event::new("tag", lines).weight() - empty, 3 + 10 * size_of::<String>() + 1000);
}

#[test]
fn an_event_is_stored_once_and_the_last_reader_takes_it_by_move() {
    struct Counted(Arc<AtomicUsize>);

    impl Clone for Counted {
        fn clone(&self) -> Self {
            self.0.fetch_add(1, SeqCst);
            Self(self.0.clone())
        }
    }

    impl Tagged for Counted {
        fn tag(&self) -> &str {
            "x"
        }
    }

    let (bus, clones) = (Bus::new(Limits::default()), Arc::new(AtomicUsize::new(0)));
    let scope = bus.scope("test").unwrap();
    let mut readers = [1, 1].map(|room| scope.subscribe("x", room).unwrap());
    let mut wait = scope.wait("x", None).unwrap();
    bus.publish(Counted(clones.clone())).unwrap();
    assert_eq!((bus.gauge(Pool::Events).used, clones.load(SeqCst)), (1, 0));
    assert!(
        wait.try_take().unwrap().is_some()
            && readers.iter_mut().all(|reader| reader.try_recv().unwrap().is_some())
    );
    assert_eq!(
        (bus.gauge(Pool::Events).used, clones.load(SeqCst), Arc::strong_count(&clones)),
        (0, 2, 1)
    );
}

#[test]
fn payloads_that_own_scopes_are_torn_down_without_deep_recursion() {
    let bus = Bus::new(Limits::default());
    let scope = bus.scope("reader").unwrap();
    let reader = scope.subscribe("x", Queue::SHARED).unwrap();
    for _ in 0..60_000 {
        let owned = bus.scope("owned by a payload").unwrap();
        bus.publish(OnDrop::event("x", move || drop(owned))).unwrap();
    }
    drop(reader);
    assert_eq!(in_use(&bus), [(Pool::Scopes, 1)]);
}

#[test]
fn drops_that_publish_do_not_recurse_even_when_admission_must_wait() {
    let bus = Bus::new(Limits::default());
    let scope = bus.scope("test").unwrap();
    let _holder = scope.subscribe("other", Queue::new(1).overflow(Overflow::Hold)).unwrap();
    let (reader, drops) =
        (scope.subscribe("x", Queue::SHARED).unwrap(), Arc::new(AtomicUsize::new(0)));
    for _ in 0..50_000 {
        let (inner, drops) = (bus.clone(), drops.clone());
        let publish = move || {
            let result =
                inner.publish(OnDrop::event("dropped", || ())).map_err(|refused| refused.error);
            drops.fetch_add(usize::from(matches!(result, Ok(_) | Err(Error::Busy))), SeqCst);
        };
        bus.publish(OnDrop::event("x", publish)).unwrap();
    }
    drop(reader);
    assert_eq!((drops.load(SeqCst), bus.gauge(Pool::Events).used), (50_000, 0));
}

#[test]
fn a_clone_that_panics_in_the_middle_of_a_batch_loses_nothing() {
    struct Fragile(u32, Arc<AtomicUsize>);

    impl Clone for Fragile {
        fn clone(&self) -> Self {
            assert_ne!(self.1.fetch_add(1, SeqCst), 3, "planted");
            Self(self.0, self.1.clone())
        }
    }

    impl Tagged for Fragile {
        fn tag(&self) -> &str {
            "x"
        }
    }

    let (bus, clones) = (Bus::new(Limits::default()), Arc::new(AtomicUsize::new(0)));
    let scope = bus.scope("test").unwrap();
    let [mut reader, _other] = [9, 9].map(|room| scope.subscribe("x", room).unwrap());
    (0..5).for_each(|number| assert!(bus.publish(Fragile(number, clones.clone())).is_ok()));
    let mut batch = Vec::new();
    assert!(catch_unwind(AssertUnwindSafe(|| reader.try_recv_many(&mut batch, 9))).is_err());
    assert_eq!(reader.try_recv_many(&mut batch, 9), Ok(2));
    assert!(batch.iter().map(|delivery| delivery.event.0).eq(0..5));
}

#[test]
fn weights_add_up_all_that_a_payload_keeps_alive() {
    use tagbus_core::{Event, InlineEvent, Tagged, Weigh};

    let text = || String::with_capacity(100);
    assert_eq!([text(), text()].heap_bytes(), 200);
    assert_eq!((Some(text()), "borrowed").heap_bytes(), 100);
    assert_eq!((text(), text()).heap_bytes(), 200);
    assert_eq!(Box::new(text()).heap_bytes(), 100 + size_of::<String>());
    assert_eq!(std::sync::Arc::new(text()).heap_bytes(), 100 + size_of::<String>());

    // Two counts, the tag's three words, and the weight.
    assert_eq!(Event::new("tag", ()).weight(), 6 * size_of::<usize>() + "tag".len());
    let inline = InlineEvent::<8, 8>::new("tag", &[]).unwrap();
    assert_eq!((inline.tag(), inline.weight()), ("tag", size_of_val(&inline)));
}

#[test]
fn events_are_equal_by_tag_and_payload() {
    let is_same =
        |tag, payload| tagbus_core::Event::new(tag, payload) == tagbus_core::Event::new("a", 1);
    assert_eq!([is_same("a", 1), is_same("b", 1), is_same("a", 2)], [true, false, false]);
}
