//! Small inline storage has an engine of its own. All that a bus on it can be asked has to come out
//! as it does on the heap.

use std::cell::{Cell, RefCell};
use std::fmt::Write;

use tagbus_core::adapter::{BusState, Drive};
use tagbus_core::raw::{Router, Storage};
use tagbus_core::{
    Bus, Delivery, Host, Instant, OccupantKind, Overflow, Pool, Position, Queue, inline_storage,
};
use tagbus_tests::Task;

use crate::{Note, at, heavy, note};

inline_storage!(struct Flat { waits: 6, subscriptions: 5, events: 6, event_bytes: 30, queue_entries: 9 });

struct Manual<S: Storage>(RefCell<BusState<Note, S>>, Cell<u64>);

impl<S: Storage> Host for &Manual<S> {
    type Event = Note;
    type Storage = S;
    const TICKS_PER_SECOND: u32 = 1;

    fn now(&self) -> Instant {
        at(self.1.get())
    }

    fn lock<R>(&self, work: impl FnOnce(&mut BusState<Note, S>) -> R) -> R {
        work(&mut self.0.borrow_mut())
    }
}

/// Returns all that it has been told, a line for each answer.
fn interview<S: Storage>(mut router: Router<Note, S>) -> String {
    let mut told = String::new();
    macro_rules! tell {
        ($($answer:expr),*) => { $(writeln!(told, "{}: {:?}", stringify!($answer), $answer).unwrap();)* };
    }
    tell!(router.seed(7, 7));
    let host = Manual(BusState::new(router).into(), 0.into());
    let bus = Bus::from_host(&host);
    let pass = |ticks| {
        host.1.set(ticks);
        while bus.drive(&Task::default().waker()) == Drive::Again {}
    };
    let (scope, numbers) = (bus.scope("test").unwrap(), |batch: &[Delivery<Note>]| {
        Vec::from_iter(batch.iter().map(|it| it.number))
    });

    // Positions, batches and stamps.
    let mut reader = scope.subscribe("x", Queue::new(3).timestamped()).unwrap();
    let elsewhere = Position { epoch: 1, sequence: 1 };
    tell!(bus.publish(note("y", 0)), reader.position());
    let late = [Queue::new(1).with_history(), Queue::new(1).after(elsewhere)]
        .map(|queue| scope.subscribe("z", queue).unwrap());
    tell!(late[0].position(), late[1].position());
    drop(late);
    host.1.set(3);
    (1..=4).for_each(|number| _ = bus.publish(note("x", number)));
    let mut batch = Vec::new();
    tell!(reader.position(), reader.try_recv(), reader.position());
    tell!(reader.try_recv_many(&mut batch, 9), numbers(&batch), Delivery::published_at(&batch[0]));

    // Reservations.
    let mut room = scope.try_reserve(10).unwrap();
    tell!(bus.publish(heavy("x", 5, 9)), room.try_grow(5), bus.gauge(Pool::EventBytes).used);
    reader.peek_many(&mut batch, 99).consume(0);
    let mut foreign = batch[3].clone();
    foreign.position.epoch += 1;
    for delivery in [&batch[3], &batch[0], &foreign] {
        let pinned = scope.reserve_for(delivery);
        tell!(pinned.is_ok(), bus.gauge(Pool::EventBytes).used);
    }
    let rival = scope.try_reserve(3);
    tell!(room.try_grow(13), room.try_grow(10), room.try_grow(10));
    drop(rival);
    tell!(reader.try_recv(), bus.gauge(Pool::EventBytes).used);
    drop(room);

    // Deadlines, reports and counters.
    let closing = scope.subscribe("x", Queue::new(1).overflow(Overflow::Close)).unwrap();
    let (_served, _pending) = (scope.wait("x", None).unwrap(), scope.wait("y", at(5)).unwrap());
    let (_timers, timed) =
        ([4, 5, 6].map(|it| scope.timer(at(it))), scope.subscribe("y", 1).unwrap());
    timed.set_deadline(at(6));
    tell!(bus.publish(heavy("x", 6, 2)), bus.publish(note("x", 7)));
    tell!(bus.publish_gap(tagbus_core::Gap::Lost(2)));
    let mut waits = Vec::new();
    bus.for_each_occupant(|occupant| {
        if let OccupantKind::Wait { event_bytes, .. } = occupant.kind {
            waits.push(event_bytes);
        }
    });
    waits.sort();
    tell!(waits, timed.ended_at(), scope.ended());
    pass(8);
    let open = scope.subscribe("y", 1).unwrap();
    bus.shutdown();
    tell!(timed.ended_at(), closing.ended_at(), open.ended_at(), open.position());
    tell!(scope.ended(), bus.counters());
    told
}

#[test]
fn a_flat_bus_answers_as_one_on_the_heap_does() {
    let flat = Router::<_, Flat>::new();
    assert!(flat.model_is_flat() && format!("{flat:?}").starts_with("Router {"));
    let on_the_heap = interview(Router::with_limits(Flat::__LIMITS).unwrap());
    interview(flat)
        .lines()
        .zip(on_the_heap.lines())
        .for_each(|(flat, heap)| assert_eq!(flat, heap));
}

#[test]
fn a_flat_router_takes_a_seed_only_until_it_has_had_a_pattern_or_an_event() {
    let (mut listening, mut publishing) = (Router::<Note, Flat>::new(), Router::<_, Flat>::new());
    let scope =
        listening.open_scope(None, "s".into(), tagbus_core::Quota::UNLIMITED, Instant::NEVER);
    listening.wait(scope.unwrap(), "x", None, Instant::NEVER).unwrap();
    publishing.publish(note("x", 0), &mut Default::default()).unwrap();
    assert!(!listening.seed(1, 1) && !publishing.seed(1, 1));
}

#[test]
fn a_flat_bus_reads_no_clock_and_wakes_no_driver_for_a_publish_and_keeps_no_waker_in_vain() {
    let (host, driver) =
        (Manual(BusState::new(Router::<_, Flat>::new()).into(), 0.into()), Task::default());
    let bus = Bus::from_host(&host);
    let mut reader = bus.subscribe("x", 1).unwrap();
    assert_eq!(bus.drive(&driver.waker()), Drive::Sleep(Instant::NEVER));
    host.1.set(9);
    bus.publish(note("x", 1)).unwrap();
    assert_eq!(
        (Delivery::published_at(&reader.try_recv().unwrap().unwrap()), driver.wakes()),
        (at(0), 0)
    );

    let mut router = Router::<Note, Flat>::new();
    let scope = router.open_scope(None, "s".into(), tagbus_core::Quota::UNLIMITED, Instant::NEVER);
    let timer = router.timer(scope.unwrap(), at(9)).unwrap();
    assert!([(); 2].map(|()| router.set_waker(timer, &driver.waker())).iter().all(Option::is_none));
}

#[test]
fn when_a_flat_bus_has_no_queue_entry_left_the_largest_backlog_gives_one_up() {
    inline_storage!(struct Two { queue_entries: 2 });
    inline_storage!(struct Zero { queue_entries: 0 });

    fn lost<S: Storage>(router: Router<Note, S>) -> [u64; 2] {
        let host = Manual(BusState::new(router).into(), 0.into());
        let bus = Bus::from_host(&host);
        let readers = ["a", "b"].map(|tag| bus.subscribe(tag, 9).unwrap());
        ["a", "a", "b"].into_iter().for_each(|tag| _ = bus.publish(note(tag, 0)).unwrap());
        readers.map(|reader| reader.stats().unwrap().lost)
    }
    assert_eq!([lost(Router::<_, Two>::new()), lost(Router::<_, Zero>::new())], [[1, 0], [2, 1]]);
}
