//! Gaps that a bridge publishes.

use tagbus_std::{Gap, Limits, Overflow, Pattern, Queue};

use crate::{drain, publish, start};

#[test]
fn every_reader_gets_a_gap_in_its_place_and_so_does_one_that_reads_history() {
    let (bus, scope) = start(Limits::default().history_events(9));
    let [mut live, mut unrelated] = ["x", "y"].map(|tag| scope.subscribe(tag, 9).unwrap());
    publish(&bus, "x", [1]);
    let counted = bus.publish_gap(Gap::Lost(3)).unwrap();
    publish(&bus, "x", [2]);
    bus.publish_gap(Gap::Uncounted).unwrap();
    publish(&bus, "x", [3]);
    assert_eq!(drain(&mut live), "1 Lost(3) 2 Uncounted 3");
    assert_eq!(drain(&mut unrelated), "Uncounted");
    let replay = |queue| drain(&mut scope.subscribe("x", queue).unwrap());
    assert_eq!(replay(Queue::new(9).with_history()), "1 Lost(3) 2 Uncounted 3");
    assert_eq!(replay(Queue::new(9).after(counted)), "2 Uncounted 3");
}

#[test]
fn a_loss_that_swallows_a_gap_has_a_count_only_if_that_had() {
    for (gap, expected) in [
        (Gap::Lost(3), "Lost(5) 3"),
        (Gap::Uncounted, "Uncounted 3"),
        (Gap::Lost(u64::MAX), "Uncounted 3"),
    ] {
        let (bus, scope) = start(Limits::default());
        let mut reader = scope.subscribe("x", 1).unwrap();
        publish(&bus, "x", [1]);
        bus.publish_gap(gap).unwrap();
        publish(&bus, "x", 2..=3);
        assert_eq!(drain(&mut reader), expected);
    }
}

#[test]
fn a_gap_needs_no_room() {
    let (bus, scope) = start(Limits::default().events(1).queue_entries(1));
    let mut reader = scope.subscribe(Pattern::ALL, Queue::new(1).overflow(Overflow::Hold)).unwrap();
    publish(&bus, "x", [1]);
    bus.publish_gap(Gap::Restarted).unwrap();
    assert_eq!(drain(&mut reader), "1 Restarted");
}

#[test]
fn a_reader_that_resumes_from_its_position_is_not_told_of_a_gap_twice() {
    let (bus, scope) = start(Limits::default().history_events(9));
    let mut first = scope.subscribe("x", 9).unwrap();
    bus.publish_gap(Gap::Uncounted).unwrap();
    publish(&bus, "x", [1]);
    assert!(first.position().is_none() && first.try_recv().is_err());
    let mut second = scope.subscribe("x", Queue::new(9).after(first.position().unwrap())).unwrap();
    assert_eq!(drain(&mut second), "1");
}

#[test]
fn a_gather_that_meets_a_gap_calls_nobody_missing() {
    for has_gap in [false, true] {
        let (bus, scope) = start(Limits::default());
        let mut job = scope.gather("ret/", ["a"], None).unwrap();
        bus.publish_gap(if has_gap { Gap::Uncounted } else { Gap::Lost(0) }).unwrap();
        assert_eq!((job.missing().count(), job.unanswered().count()), (0, 1));
        bus.shutdown();
        while !matches!(job.try_next(), Ok(None)) {}
        assert_eq!(
            (job.missing().count(), job.unknown().count()),
            if has_gap { (0, 1) } else { (1, 0) }
        );
    }
}
