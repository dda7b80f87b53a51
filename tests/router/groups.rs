//! Work groups.

use std::task::Poll;

use futures::StreamExt;
use tagbus_std::simulated::{Subscription, Worker};
use tagbus_std::{Ended, Error, Gap, Limits, Overflow, Queue, RecvError};
use tagbus_tests::{Task, in_use, secs};

use crate::{Bus, Note, at, drain, note, publish, run_to, start};

fn three(subscription: Subscription<Note>) -> [Worker<Note>; 3] {
    let first = subscription.into_worker().unwrap();
    [first.try_clone().unwrap(), first.try_clone().unwrap(), first]
}

#[test]
fn what_a_leaving_member_had_not_read_goes_to_the_others() {
    let bus = Bus::new(Limits::default());
    let [mut first, mut second, mut leaving] = three(bus.subscribe("job", 100).unwrap());
    assert!(Task::default().poll(&mut leaving.next()).is_pending());
    publish(&bus, "job", 0..30);
    drop(leaving);
    publish(&bus, "job", 30..60);

    let take = |n| {
        if n % 2 == 0 { &mut first } else { &mut second }.try_recv().unwrap().map(|it| it.number)
    };
    assert!((0..99).map_while(take).eq(0..60));
    assert_eq!(first.stats().unwrap().received, 60);
    drop((first, second));
    assert_eq!(in_use(&bus), []);
}

#[test]
fn each_event_wakes_one_idle_member_and_one_that_gives_up_passes_its_turn_on() {
    let bus = Bus::new(Limits::default());
    let mut workers = three(bus.subscribe("job", 100).unwrap());
    let tasks = [(); 3].map(|()| Task::default());
    let [mut first, mut second, mut third] = workers.each_mut().map(Worker::recv);
    assert!(
        tasks
            .iter()
            .zip([&mut first, &mut second, &mut third])
            .all(|(task, it)| task.poll(it).is_pending())
    );
    let wakes = || tasks.each_ref().map(Task::wakes);

    publish(&bus, "job", [1]);
    assert_eq!(wakes(), [1, 0, 0]);
    drop(first);
    assert_eq!(wakes(), [1, 1, 0]);
    assert!(matches!(tasks[1].poll(&mut second), Poll::Ready(Ok(job)) if job.number == 1));
    assert_eq!(wakes(), [1, 1, 0]);
}

#[test]
fn one_member_gets_a_gap_and_all_get_the_end() {
    let bus = Bus::new(Limits::default());
    let mut workers = three(bus.subscribe("job", Queue::new(1).overflow(Overflow::Close)).unwrap());
    let tasks = [(); 3].map(|()| Task::default());
    assert!(
        tasks.iter().zip(&mut workers).all(|(task, it)| task.poll(&mut it.next()).is_pending())
    );
    publish(&bus, "job", 1..3);
    assert_eq!(workers[0].try_recv().unwrap().unwrap().number, 1);
    assert_eq!(workers[1].try_recv(), Err(RecvError::Gap(Gap::Lost(1))));
    for (task, worker) in tasks.iter().zip(&mut workers) {
        assert_eq!((task.wakes(), task.poll(&mut worker.next())), (1, Poll::Ready(None)));
        assert_eq!(worker.ended(), Some(Ended::Overflowed));
    }
}

#[test]
fn a_group_is_one_reader_beside_others_and_holds_a_producer_of_its_own_scope() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let [mut bystander, shared] = [(); 2].map(|()| scope.subscribe("job", 10).unwrap());
    publish(&bus, "job", [1]);
    let mut late = shared.into_worker().unwrap();
    let hold = Queue::new(1).overflow(Overflow::Hold);
    let mut holding = scope.subscribe("job", hold).unwrap().into_worker().unwrap();
    publish(&bus, "job", [2]);

    // Slow workers are no deadlock.
    let mut sending = scope.send(note("job", 3));
    for _ in 0..3 {
        assert!(task.poll(&mut sending).is_pending());
        bus.host().advance(secs(31));
    }
    assert!(holding.try_recv().unwrap().is_some());
    assert!(matches!(task.poll(&mut sending), Poll::Ready(Ok(_))));
    assert_eq!(drain(&mut bystander), "1 2 3");
    assert!(std::iter::from_fn(|| late.try_recv().unwrap()).map(|it| it.number).eq(1..4));
}

#[test]
fn a_member_needs_a_waits_slot_and_ends_with_its_scope() {
    let bus = Bus::new(Limits::default().waits(1));
    let scope = bus.scope_with("group", tagbus_std::Quota::UNLIMITED, at(10)).unwrap();
    let mut only = scope.subscribe("job", 10).unwrap().into_worker().unwrap();
    assert!(matches!(only.try_clone(), Err(Error::Full { capacity: 1, .. })));
    publish(&bus, "job", [1]);
    run_to(&bus, 10);
    assert!(only.try_recv().unwrap().is_some());
    assert_eq!(only.try_recv(), Err(RecvError::Ended(Ended::ScopeTimedOut)));
}

#[test]
fn a_member_that_takes_the_last_event_of_an_ended_group_passes_the_end_on() {
    let (bus, scope) = start(Limits::default());
    let subscription = scope.subscribe("job", 9).unwrap();
    assert!(subscription.set_deadline(secs(5)));
    let mut workers = three(subscription);
    let tasks = [(); 3].map(|()| Task::default());
    for (task, worker) in tasks.iter().zip(&mut workers) {
        assert!(task.poll(&mut worker.next()).is_pending());
    }
    publish(&bus, "job", [1]);
    bus.host().advance(secs(5));
    assert_eq!(tasks.each_ref().map(Task::wakes), [1, 1, 0]);
    assert!(workers[0].try_recv().unwrap().is_some());
    assert_eq!(tasks[2].wakes(), 1);
}
