//! Publishing many events in one call, and asking whether one would be heard.

use tagbus_std::{Ended, Error, Filter, Limits, Overflow, Pattern, Queue, Regex};
use tagbus_tests::Task;

use crate::{Note, at, drain, note, publish, run_to, start};

fn notes(tag: &str, numbers: std::ops::Range<u64>) -> Vec<Note> {
    numbers.map(|number| note(tag, number)).collect()
}

#[test]
fn a_batch_does_what_its_events_would_one_by_one() {
    for seed in 0..100 {
        let outcomes = [true, false].map(|is_batched| {
            let mut rng = fastrand::Rng::with_seed(seed);
            let limits =
                Limits::default().events(rng.usize(20..200)).history_events(rng.usize(..30));
            let (bus, scope) = start(limits.step_budget(*rng.choice(&[1, 256]).unwrap()));
            let subscribe = |_| {
                let glob = *rng.choice(&["a", "a", "b*", "*b", "*", "*c*"]).unwrap();
                scope.subscribe(Pattern::glob(glob), rng.usize(1..100)).unwrap()
            };
            let mut readers = Vec::from_iter((0..seed % 50).map(subscribe));
            let tagged = |number| note(rng.choice(&["a", "b", "bcb", "d"]).unwrap(), number);
            let mut batch = Vec::from_iter((0..150).map(tagged));
            if is_batched {
                assert_eq!((bus.publish_many(&mut batch), batch.len()), (Ok(()), 0));
            }
            batch.into_iter().for_each(|note| _ = bus.publish(note).unwrap());
            (bus.position().sequence, Vec::from_iter(readers.iter_mut().map(drain)))
        });
        assert_eq!(outcomes[0], outcomes[1], "seed {seed}");
    }
}

#[test]
fn a_refused_event_stays_in_the_batch_with_all_those_after_it() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("x", Queue::new(3).overflow(Overflow::Hold)).unwrap();
    let mut batch = notes("x", 0..7);
    assert_eq!((bus.publish_many(&mut batch), &batch), (Err(Error::Held), &notes("x", 3..7)));
    assert_eq!(drain(&mut reader), "0 1 2");
    assert_eq!((bus.publish_many(&mut batch), &batch), (Err(Error::Held), &notes("x", 6..7)));
    bus.shutdown();
    assert_eq!((bus.publish_many(&mut batch), batch.len()), (Err(Ended::Shutdown.into()), 1));
    assert_eq!(drain(&mut reader), "3 4 5 Shutdown");
}

#[test]
fn a_batch_wakes_a_waiting_reader() {
    let (bus, scope) = start(Limits::default());
    let (mut reader, task) = (scope.subscribe("x", 100).unwrap(), Task::default());
    assert!(task.poll(&mut reader.recv()).is_pending());
    bus.publish_many(&mut notes("x", 0..100)).unwrap();
    assert_eq!((task.wakes(), reader.stats().unwrap().queued), (1, 100));
}

#[test]
fn a_tag_is_heard_for_as_long_as_someone_listens_for_it() {
    let (bus, scope) = start(Limits::default());
    let _served = scope.wait("served", None).unwrap();
    let _timed = scope.wait(Pattern::glob("*/timed/*"), at(10)).unwrap();
    let regexes = [r"job/\d+$", r"job/\d+$", r"job/[yz]+$"].map(|it| Regex::new(it).unwrap());
    let _by_regex = regexes.map(|regex| scope.wait(regex, None).unwrap());
    let _filtered = scope.subscribe_where("filtered", &Filter::from_fn(|_| false), 1).unwrap();
    let inner = scope.scope("inner").unwrap();
    let _shared = [&inner, &scope].map(|owner| owner.subscribe("shared", 1).unwrap());
    let tags = ["served", "a/timed/b", "job/7", "job/x", "job/y", "filtered", "shared", ""];
    let heard = || tags.map(|tag| u8::from(bus.would_hear(tag)));
    assert_eq!(heard(), [1, 1, 1, 0, 1, 1, 1, 0]);

    publish(&bus, "served", [1]);
    run_to(&bus, 10);
    inner.close();
    assert_eq!(heard(), [0, 0, 1, 0, 1, 1, 1, 0]);
    bus.shutdown();
    assert_eq!(heard(), [0; 8]);
}
