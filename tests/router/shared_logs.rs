//! Subscriptions that want the same events share a log, and each still behaves as if it were alone.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tagbus_std::{Filter, Limits, Overflow, Pattern, Pool, Queue};
use tagbus_tests::{Task, in_use};

use crate::{Note, Subscription, drain, note, publish, start};

#[test]
fn each_reader_keeps_its_own_bound_gaps_and_policy() {
    let (bus, scope) = start(Limits::default());
    let queues = [Overflow::DropOldest, Overflow::DropNewest, Overflow::Close]
        .map(|overflow| Queue::new(2).overflow(overflow));
    let mut slow = queues.map(|queue| scope.subscribe("x", queue).unwrap());
    let mut roomy = scope.subscribe("x", 5).unwrap();
    publish(&bus, "x", 1..=5);
    assert_eq!(
        slow.each_mut().map(drain),
        ["Lost(3) 4 5", "1 2 Lost(3)", "1 2 Lost(1) Overflowed"]
    );
    assert_eq!(drain(&mut roomy), "1 2 3 4 5");
}

#[test]
fn a_filter_runs_once_for_all_who_have_it_and_only_for_them() {
    let (bus, scope) = start(Limits::default());
    let runs = Arc::new(AtomicUsize::new(0));
    let multiples_of = |divisor| {
        let runs = runs.clone();
        Filter::new(move |note: &Note| {
            runs.fetch_add(1, Relaxed);
            note.number.is_multiple_of(divisor)
        })
    };
    let (filters, patterns) = ([2, 3].map(multiples_of), [Pattern::glob("*/b/?"), "c".into()]);
    let subscribe = |n: usize| scope.subscribe_where(patterns, &filters[n % 2], 9).unwrap();
    let mut readers = Vec::from_iter((0..100).map(subscribe));
    publish(&bus, "a/b/c", 1..=6);
    assert_eq!(runs.load(Relaxed), 2 * 6);
    assert!(readers.iter_mut().map(drain).eq(["2 4 6", "3 6"].repeat(50)));
}

#[test]
fn a_filter_that_refuses_an_event_is_not_asked_again() {
    for others in [0, 1, 7, 8, 100] {
        let (bus, scope) = start(Limits::default());
        let runs = Arc::new(AtomicUsize::new(0));
        let counted = runs.clone();
        let refuses = Filter::new(move |_: &Note| counted.fetch_add(1, Relaxed) == usize::MAX);
        let join = |_| scope.subscribe("x", 1).unwrap();
        let _earlier = Vec::from_iter((0..others).map(join));
        let _wait = scope.wait_where("x", &refuses, None).unwrap();
        let _reader = scope.subscribe_where("x", &refuses, 1).unwrap();
        let _later = Vec::from_iter((0..others).map(join));
        publish(&bus, "x", 1..=3);
        assert_eq!(runs.load(Relaxed), 2 * 3, "beside {others} others");
    }
}

#[test]
fn a_filter_that_panics_ends_all_who_have_it() {
    let (bus, scope) = start(Limits::default());
    let filter = Filter::new(|note: &Note| note.number < 3 || panic!("on purpose"));
    let mut readers = [(); 3].map(|()| scope.subscribe_where("x", &filter, 9).unwrap());
    publish(&bus, "x", 1..=4);
    assert_eq!(readers.each_mut().map(drain), ["1 2 FilterPanicked"; 3]);
}

#[test]
fn a_reader_loses_nothing_by_falling_further_behind_than_the_log_is_long() {
    let (bus, scope) = start(Limits::default());
    let [mut slow, mut quick] = [(); 2].map(|()| scope.subscribe("x", Queue::SHARED).unwrap());
    let mut batch = Vec::new();
    for round in 0..3 {
        for number in 0..1000 {
            publish(&bus, "x", [number]);
            assert_eq!(drain(&mut quick), number.to_string());
        }
        assert_eq!(slow.try_recv_many(&mut batch, 2000), Ok(1000), "{round}");
        assert!(batch.drain(..).map(|note| note.number).eq(0..1000));
    }
}

#[test]
fn an_event_is_kept_from_one_reader_and_given_to_the_others() {
    let (bus, scope) = start(Limits::default());
    let mut readers = [(); 3].map(|()| scope.subscribe("x", 9).unwrap());
    publish(&bus, "x", [1]);
    assert!(Task::default().poll(&mut scope.send(note("x", 2)).except(&readers[1])).is_ready());
    publish(&bus, "x", [3]);
    assert_eq!(readers.each_mut().map(drain), ["1 2 3", "1 3", "1 2 3"]);
}

#[test]
fn a_request_is_heard_by_readers_of_a_log() {
    let (_bus, scope) = start(Limits::default());
    let _readers = [(); 2].map(|()| scope.subscribe("x", 9).unwrap());
    for number in 1..=3 {
        let mut reply = scope.request_if_heard(None, |_| note("x", number)).unwrap();
        assert_eq!(reply.try_take(), Ok(None));
    }
}

#[test]
fn when_queue_entries_run_out_every_event_is_still_received_or_counted_as_lost() {
    for seed in 0..50 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (bus, scope) = start(Limits::default().queue_entries(rng.usize(1..30)));
        let mut readers = [(); 6].map(|()| (scope.subscribe("x", Queue::SHARED).unwrap(), 0));
        let read = |(reader, next): &mut (Subscription, u64)| {
            for word in drain(reader).split_whitespace() {
                match word.strip_prefix("Lost(") {
                    Some(count) => *next += count.trim_end_matches(')').parse::<u64>().unwrap(),
                    None => assert_eq!(word, std::mem::replace(next, *next + 1).to_string()),
                }
            }
        };
        for number in 0..200 {
            publish(&bus, "x", [number]);
            readers.iter_mut().filter(|_| rng.usize(..3) == 0).for_each(read);
            let entries = bus.gauge(Pool::QueueEntries);
            assert!(entries.used <= entries.peak && entries.peak <= entries.capacity);
        }
        readers.iter_mut().for_each(read);
        assert!(readers.iter().all(|&(_, next)| next == 200), "seed {seed}");
        drop((readers, scope));
        assert_eq!(in_use(&bus), []);
    }
}

#[test]
fn there_can_be_more_groups_of_readers_than_logs() {
    let (bus, scope) = start(Limits::default());
    let subscribe = |n: u64| scope.subscribe((n / 2).to_string(), 1).unwrap();
    let mut readers = Vec::from_iter((0..4000).map(subscribe));
    (0..2000).for_each(|n| publish(&bus, &n.to_string(), [n]));
    assert!(readers.iter_mut().map(drain).eq((0..4000).map(|n| (n / 2).to_string())));
}
