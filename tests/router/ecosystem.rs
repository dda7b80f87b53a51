//! Owned patterns, counters, and events for `tracing`.

use std::sync::{Arc, Mutex};

use tagbus_std::{
    Delivery, Endpoint, Gap, Limits, Pattern, PatternBuf, PatternError, Queue, Regex,
};
use tagbus_tests::Task;
use tracing_subscriber::prelude::*;

use crate::{Bus, at, drain, heavy, note, publish, run_to, start};

#[test]
fn every_kind_of_pattern_parses_back_from_what_it_prints() {
    let regex = Regex::new(r"a:\d+").unwrap();
    let patterns = [
        (Pattern::exact(" a:b "), "exact: a:b "),
        (Pattern::ALL, "prefix:"),
        (Pattern::glob("*/c"), "suffix:/c"),
        (Pattern::contains("*"), "contains:*"),
        (Pattern::glob("a/?/*"), "glob:a/?/*"),
        (Pattern::topic("a/+/#").unwrap(), "topic:a/+/#"),
        (Pattern::regex(&regex), r"regex:a:\d+"),
    ];
    for (pattern, text) in patterns {
        let owned = PatternBuf::from(pattern);
        assert_eq!((owned.to_string().as_str(), owned.as_pattern()), (text, pattern));
        assert_eq!(text.parse(), Ok(owned.clone()));
        assert_eq!(serde_json::from_value::<PatternBuf>(serde_json::json!(owned)).unwrap(), owned);
    }
    assert!(" Topic :a/+".parse::<PatternBuf>().unwrap().as_pattern().matches("a/b"));
    let refusals =
        ["a/*", "mqtt:a", "topic:", "regex:("].map(|text| text.parse::<PatternBuf>().unwrap_err());
    use PatternError::{BadRegex, EmptyTopic, UnknownKind};
    assert_eq!(refusals, [UnknownKind, UnknownKind, EmptyTopic, BadRegex]);
}

#[test]
fn the_counters_outlast_the_listeners_that_they_count() {
    let (bus, scope) = start(Limits::default().history_events(1));
    let mut readers = [(); 2].map(|()| scope.subscribe("a", 2).unwrap());
    let (mut served, _late) = (scope.wait("a", at(5)).unwrap(), scope.wait("b", at(5)).unwrap());
    let _timer = scope.timer(at(5)).unwrap();
    bus.publish_gap(Gap::Lost(10)).unwrap();
    publish(&bus, "a", 1..=5);
    run_to(&bus, 5);
    assert!(served.try_take().is_ok() && drain(&mut readers[0]) == "Lost(13) 4 5");
    assert_eq!(
        drain(&mut scope.subscribe("a", Queue::new(1).with_history()).unwrap()),
        "Evicted 5"
    );
    drop(scope);
    let counters = bus.counters();
    assert_eq!(
        [counters.published, counters.delivered, counters.lost, counters.timed_out],
        [5, 4, 26, 1]
    );
}

#[test]
fn a_made_up_delivery_is_not_taken_for_a_stored_event() {
    let (bus, scope) = start(Limits::default());
    let _reader = scope.subscribe("a", 1).unwrap();
    let made_up = Delivery::from_event(heavy("a", 1, 7), bus.publish(note("a", 1)).unwrap());
    let _room = scope.reserve_for(&made_up).unwrap();
    assert_eq!(bus.gauge(tagbus_std::Pool::EventBytes).used, 8);
}

#[test]
fn losses_and_refusals_are_traced_with_the_lock_released() {
    struct Log(Arc<Mutex<Vec<u8>>>, Bus);

    impl std::io::Write for Log {
        fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
            self.1.position();
            self.0.lock().unwrap().write(line)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let (bus, lines) = (Bus::new(Limits::default().waits(0).event_bytes(9)), Arc::default());
    let log = Mutex::new(Log(Arc::clone(&lines), bus.clone()));
    let subscriber =
        tracing_subscriber::fmt().with_writer(log).with_max_level(tracing::Level::DEBUG);
    // A subscriber for one thread alone would race with the other tests over `tracing`'s caches.
    let this_test = std::thread::current().id();
    let is_own = tracing_subscriber::filter::dynamic_filter_fn(move |_, _| {
        std::thread::current().id() == this_test
    });
    subscriber.finish().with(is_own).init();

    let mut reader = bus.subscribe("a", 1).unwrap();
    publish(&bus, "a", 1..=3);
    assert!(drain(&mut reader) == "Lost(2) 3" && bus.wait("a", None).is_err());
    assert!(bus.publish(heavy("big\n", 1, 10)).is_err());
    assert!(
        Task::default().poll(&mut bus.call(Endpoint::<(), ()>::new("ping"), (), None)).is_ready()
    );
    let lines = String::from_utf8(lines.lock().unwrap().clone()).unwrap();
    let expected = [
        "gap=2 events were lost",
        "the waits pool is full",
        r#"tag="big\n""#,
        r#"endpoint="ping""#,
    ];
    assert!(
        lines.lines().count() == 4
            && lines.lines().zip(expected).all(|(line, it)| line.contains(it)),
        "{lines}"
    );
}
