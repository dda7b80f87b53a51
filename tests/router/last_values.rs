//! Retained events, and queues that keep the latest.

use std::task::Poll;

use tagbus_std::{Error, Gap, Limits, Overflow, Pattern, Pool, Queue};
use tagbus_tests::{Task, in_use};

use crate::{Bus, drain, heavy, note, publish, start};

fn retain(bus: &Bus, tag: &str, number: u64) {
    bus.publish_retained(note(tag, number)).unwrap();
}

#[test]
fn a_reader_that_has_stopped_gets_the_newest_of_each_tag_and_has_lost_nothing() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe(Pattern::ALL, Queue::latest(3)).unwrap();
    for (number, tag) in (0..3000).zip(["a", "b", "c"].iter().cycle()) {
        publish(&bus, tag, [number]);
    }
    publish(&bus, "b", [3000]);
    assert_eq!(bus.gauge(Pool::Events).used, 3);
    assert_eq!(drain(&mut reader), "2997 2999 3000");
    let stats = reader.stats().unwrap();
    assert_eq!((stats.matched, stats.received, stats.lost, bus.counters().lost), (3, 3, 0, 0));
}

#[test]
fn a_tag_that_is_pushed_out_and_a_published_gap_show_in_their_places() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe(Pattern::ALL, Queue::latest(3)).unwrap();
    ["a", "b", "c"].into_iter().zip(1..).for_each(|(tag, number)| publish(&bus, tag, [number]));
    bus.publish_gap(Gap::Uncounted).unwrap();
    ["c", "d", "d"].into_iter().zip(4..).for_each(|(tag, number)| publish(&bus, tag, [number]));
    assert_eq!(drain(&mut reader), "Lost(1) 2 Uncounted 4 6");
}

#[test]
fn ten_thousand_tags_each_keep_their_newest() {
    let (bus, scope) = start(Limits::default());
    // The notes of the first queue to keep the latest then have far to catch up.
    let _backlog = scope.subscribe("other", Queue::SHARED).unwrap();
    publish(&bus, "other", 0..50_000);
    let mut readers = [10_000, 20_000]
        .map(|tags| scope.subscribe(Pattern::prefix("tag/"), Queue::latest(tags)).unwrap());
    (0..30_000).for_each(|n| publish(&bus, &format!("tag/{}", n * 7919 % 10_000), [n]));
    for reader in &mut readers {
        assert!(
            std::iter::from_fn(|| reader.try_recv().unwrap())
                .map(|it| it.number)
                .eq(20_000..30_000)
        );
    }
}

#[test]
fn a_new_reader_starts_with_the_retained_events_and_goes_on_with_no_repeat() {
    let (bus, scope) = start(Limits::default().step_budget(1));
    ["a/1", "b/1", "a/2", "a/3", "a/4", "a/1"]
        .into_iter()
        .zip(1..)
        .for_each(|(tag, n)| retain(&bus, tag, n));
    publish(&bus, "a/2", [7]);
    let queue = Queue::new(10).with_retained();
    let mut reader = scope.subscribe(Pattern::prefix("a/"), queue).unwrap();
    let mut of_one_tag = scope.subscribe("a/2", queue).unwrap();
    assert_eq!((reader.position(), reader.try_recv().unwrap().unwrap().number), (None, 3));

    // The first is under the reader's cursor.
    retain(&bus, "a/2", 8);
    retain(&bus, "a/3", 9);
    assert!(bus.clear_retained("a/4") && !bus.clear_retained("a/4"));
    assert_eq!([&mut reader, &mut of_one_tag].map(drain), ["6 8 9", "8"]);
    assert_eq!(drain(&mut scope.subscribe("a/1", queue).unwrap()), "6");
    assert_eq!(["a/3", "a/4"].map(|tag| bus.retained(tag).map(|it| it.number)), [Some(9), None]);
}

#[test]
fn a_retained_event_outlasts_any_flood_and_a_full_pool_refuses_only_new_tags() {
    let (bus, scope) =
        start(Limits::default().retained(2).events(10).event_bytes(50).history_events(10));
    let _stalled = scope.subscribe(Pattern::ALL, Queue::SHARED).unwrap();
    retain(&bus, "a", 1);
    retain(&bus, "b", 2);
    publish(&bus, "flood", 0..1000);

    let (before, refused) = (bus.position(), bus.publish_retained(note("c", 3)).unwrap_err());
    assert_eq!(
        (refused.error, bus.position()),
        (Error::Full { pool: Pool::Retained, capacity: 2 }, before)
    );
    assert!(bus.publish_retained(heavy("a", 4, 49)).is_err());
    retain(&bus, "b", 5);
    assert_eq!(
        drain(&mut scope.subscribe(Pattern::ALL, Queue::latest(1).with_retained()).unwrap()),
        "1 5"
    );
}

#[test]
fn a_send_is_retained_only_once_it_has_had_room() {
    let ((bus, scope), task) = (start(Limits::default()), Task::default());
    let mut holder = scope.subscribe("a", Queue::new(1).overflow(Overflow::Hold)).unwrap();
    retain(&bus, "a", 1);
    let mut sending = scope.send(note("a", 2)).retained();
    assert!(task.poll(&mut sending).is_pending() && bus.retained("a").unwrap().number == 1);
    assert_eq!(drain(&mut holder), "1");
    assert!(matches!(task.poll(&mut sending), Poll::Ready(Ok(_))));
    assert_eq!(bus.retained("a").unwrap().number, 2);
}

#[test]
fn a_shutdown_drops_the_retained_events_and_tells_a_reader_that_had_yet_to_get_them() {
    let (bus, scope) = start(Limits::default());
    retain(&bus, "a", 1);
    let mut reader = scope.subscribe("a", Queue::latest(1).with_retained()).unwrap();
    bus.shutdown();
    assert_eq!(drain(&mut reader), "Evicted Shutdown");
    drop(scope);
    assert_eq!((bus.retained("a"), in_use(&bus)), (None, vec![]));
}

#[test]
fn a_reader_that_clears_what_it_reads_looks_at_each_other_tag_once() {
    let (bus, scope) = start(Limits::default());
    // Looking at them all for each event would take minutes.
    (0..50_000).for_each(|n| retain(&bus, &format!("other/{n}"), n));
    (0..15_000).for_each(|n| retain(&bus, &format!("own/{n}"), n));
    let mut reader =
        scope.subscribe(Pattern::prefix("own/"), Queue::new(1).with_retained()).unwrap();
    let cleared =
        std::iter::from_fn(|| reader.try_recv().unwrap()).filter(|it| bus.clear_retained(&it.tag));
    assert!(cleared.map(|it| it.number).eq(0..15_000));
}

#[test]
fn a_replacement_that_is_too_heavy_is_lost_and_leaves_the_older_event() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe(Pattern::ALL, Queue::latest(9).bytes(1000)).unwrap();
    ["a", "b", "c"].into_iter().zip(1..).for_each(|(tag, number)| publish(&bus, tag, [number]));
    bus.publish(heavy("b", 4, 2000)).unwrap();
    publish(&bus, "c", [5]);
    assert_eq!(drain(&mut reader), "1 2 Lost(1) 5");
    let stats = reader.stats().unwrap();
    assert_eq!((stats.matched, stats.received, stats.lost), (4, 3, 1));
}
